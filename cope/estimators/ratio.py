"""The ratio from flow balance: E[d(S) (h(S) − γ β h(S'))] = E[h(S₀)] for every feature h.

Unlike the paper's moment, this holds however the logged states are distributed. For labelled
states it makes d the visits of the β-weighted empirical chain, over the log's own.
"""

from dataclasses import dataclass, field

import numpy as np

from cope.confounders.prior import action_chances, choices
from cope.core.arrays import Array, divide
from cope.core.stages import Confidence, Estimand, Notes
from cope.core.transitions import Transitions
from cope.estimators.penalty import best_penalty
from cope.inference.closed import unseen_exits
from cope.inference.concerns import trap_concern
from cope.inference.flow import FlowRatio, chain_matrix, chain_of, inflow, site_mass
from cope.inference.overlap import Overlap, find_overlap
from cope.inference.pooled_model import predict_missing
from cope.inference.unlogged import unlogged_chances
from cope.policies.by_row import averaged_over_confounder, row_policy
from cope.states.choice import features_of
from cope.states.features import Features
from cope.states.regression import balanced, full_spectrum, imputed, onward, sequel_spectrum
from cope.states.smooth import Smooth
from cope.states.space import Space


@dataclass(frozen=True)
class FlowBalance:
    """β comes from the behaviour policy that the posterior implies, which has the least variance.

    A supplied behaviour policy says which unlogged pairs are missing by chance.
    """

    space: Space = field(default_factory=Space)
    as_logged: bool = False
    """Whether to value the logging policy, and ignore the target."""

    def ratio(self, transitions: Transitions, estimand: Estimand) -> FlowRatio:
        features, criterion = features_of(transitions, self.space), estimand.criterion
        source = inflow(features, criterion)

        # The target, moved onto what the log shows.
        wanted = features.as_logged() if self.as_logged else features.policy_table(estimand.target)
        overlap = None if self.as_logged else find_overlap(features, estimand.behavior)
        policy = wanted if overlap is None else overlap.redirect(wanted)
        chosen = choices(features, policy)

        # Its chain, and where that spends its time.
        C = None if transitions.uses_next_state else _chain_penalty(features, chosen)
        sequel = onward(features, C)
        edges = features.moves(chosen, sequel)
        moves = chain_matrix(features, edges, criterion)
        if exits := unseen_exits(features, moves, policy, criterion):
            moves = chain_matrix(features, edges, criterion, exits.chance)
        chain = chain_of(features, moves, criterion)
        visits = chain.visits(source, 1e-9 if overlap is None else 1e-5)
        mass = site_mass(features, visits)

        # A correction moves a little mass within states. What that carries onward is added once.
        prediction = predict_missing(features, overlap, mass, wanted)
        detail = None if self.as_logged else _detail(features, estimand, overlap, mass, policy)
        added = 0.0 if detail is None else sequel.weight * detail
        added = sequel.weights(features.target(prediction.shift)) if prediction else added
        if overlap is not None or detail is not None:
            source = source + criterion.gamma * features.arrivals(transitions.count * added)
            visits = chain.visits(source, 1e-9, visits)
            mass = site_mass(features, visits)

        shift = prediction.shift if prediction else 0
        now = imputed(features) if C is None else balanced(features, full_spectrum(features), C)
        weights = now.weights(features.target(mass[:, None, None] * chosen + shift))
        chances = unlogged_chances(features, overlap, exits, wanted, policy, criterion)
        unlogged = None if self.as_logged or chances is None else mass.clip(0)[:, None] * chances
        return FlowRatio(
            d=divide(mass * transitions.rows, features.site_rows),
            weights=transitions.rows * (weights if detail is None else weights + detail),
            notes=Notes().plus(
                trap_concern(mass, exits, criterion) if exits else None,
                unlogged_mass=0 if unlogged is None else unlogged.sum() / mass.clip(0).sum(),
                predicted_mass=prediction.mass / mass.sum() if prediction else 0,
                converged=True,
            ),
            visits=visits,
            policy=policy,
            moves=(moves.data, moves.indices, moves.indptr),
            unlogged=unlogged if unlogged is not None and unlogged.any() else None,
            avoided=None
            if overlap is None
            else action_chances(features, wanted * overlap.avoided).sum(axis=1),
            exits=exits,
            prediction=prediction,
            detail=detail,
            C=C,
            as_logged=self.as_logged,
        )


def _chain_penalty(features: Features, chosen: Array) -> float:
    """Bias and noise both scale with the outcome's spread, so no outcome is needed to choose."""
    target = features.target(features.site_rows[:, None, None] * chosen)
    variance = np.ones(len(target))
    return best_penalty(sequel_spectrum(features), target, variance, Confidence().level)


def _detail(
    features: Features, estimand: Estimand, overlap: Overlap | None, mass: Array, policy: Array
) -> Array | None:
    """Weights for what smooth features miss of the target, as a function of the state alone."""
    if not isinstance(features, Smooth):
        return None
    if policy.shape[2] > 1:
        averaged = averaged_over_confounder(row_policy(estimand.target), features.transitions)
        policy = features.policy_table(averaged)
        policy = policy if overlap is None else overlap.redirect(policy)
    return features.unexpressed(mass[:, None] * policy.mean(axis=2))
