"""The ratio from flow balance: E[d(S) (h(S) − γ β h(S'))] = E[h(S₀)] for every feature h.

Unlike the paper's moment, this holds however the logged states are distributed. For labelled
states it makes d the visits of the β-weighted empirical chain, over the log's own.
"""

from dataclasses import dataclass, field

import numpy as np

from cope.confounders.prior import action_chances, choices, prior
from cope.core.arrays import TINY, Array, divide, normalise
from cope.core.conventions import FEW_ROWS
from cope.core.criteria import Criterion
from cope.core.endings import LOST, censored, destination
from cope.core.stages import Confidence, Estimand, Notes
from cope.core.transitions import Transitions
from cope.errors import InputError
from cope.estimators.penalty import narrowest_penalty
from cope.inference.closed import exit_chances
from cope.inference.concerns import trap_concern
from cope.inference.flow import FlowRatio, chain_matrix, chain_of, inflow, site_mass
from cope.inference.overlap import Overlap, find_overlap, pooled_shift
from cope.states.choice import features_of
from cope.states.features import Features
from cope.states.regression import balanced, full_spectrum, imputed, onward, sequel_spectrum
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
        if censored(transitions).all() and not features.is_tabular:
            raise InputError(
                "No row of the log has a next state, so the ratio cannot be estimated."
            )
        wanted = features.as_logged() if self.as_logged else features.policy_table(estimand.target)
        overlap = None if self.as_logged else find_overlap(features, estimand.behavior)
        policy = wanted if overlap is None else overlap.redirect(wanted)
        chosen = choices(features, policy)

        C = None if transitions.uses_next_state else _chain_penalty(features, chosen)
        sequel = onward(features, C)
        edges = features.moves(chosen, sequel)
        moves = chain_matrix(features, edges, criterion)
        if closed := exit_chances(features, moves, policy, criterion):
            moves = chain_matrix(features, edges, criterion, closed[0])
        chain = chain_of(features, moves, criterion)
        visits = chain.visits(source, 1e-9)
        mass = site_mass(features, visits)

        # Two corrections move a little mass within states. What it carries onward is added once.
        shift, borrowed, predicted = _by_chance(features, overlap, mass, wanted)
        detail = None
        if not (self.as_logged or features.is_tabular):
            detail = features.unexpressed(mass[:, None] * action_chances(features, policy))
        added = None if detail is None else sequel.weight * detail
        added = added if shift is None else sequel.weights(features.target(shift))
        if added is not None:
            source = source + criterion.gamma * features.arrivals(transitions.count * added)
            visits = chain.visits(source, 1e-9, visits)
            mass = site_mass(features, visits)

        target = features.target(mass[:, None, None] * chosen + (0 if shift is None else shift))
        now = imputed(features) if C is None else balanced(features, full_spectrum(features), C)
        unlogged = None
        if not self.as_logged:
            exits = closed[0] if closed else None
            unlogged = _unlogged(features, overlap, mass.clip(0), wanted, policy, exits, criterion)
        traps = None
        if closed and not criterion.is_sum:
            traps = np.where((closed[0] > 0) & (closed[0] < 1 / FEW_ROWS), closed[1], -1)
        notes = Notes().plus(
            trap_concern(mass, closed[0], traps, criterion) if closed else None,
            unlogged_mass=0 if unlogged is None else unlogged.sum() / mass.clip(0).sum(),
            predicted_mass=predicted / mass.sum(),
            converged=True,
        )
        return FlowRatio(
            d=divide(mass * transitions.rows, features.site_rows),
            weights=transitions.rows * (now.weights(target) + (0 if detail is None else detail)),
            notes=notes,
            visits=visits,
            policy=policy,
            moves=(moves.data, moves.indices, moves.indptr),
            unlogged=unlogged,
            traps=traps,
            shift=shift,
            borrowed=borrowed,
            detail=detail,
            C=C,
            as_logged=self.as_logged,
        )


def _chain_penalty(features: Features, chosen: Array) -> float:
    """Bias and noise both scale with the outcome's spread, so no outcome is needed to choose."""
    target = features.target(features.site_rows[:, None, None] * chosen)
    variance = np.ones(len(target))
    return narrowest_penalty(sequel_spectrum(features), target, variance, Confidence().level)


def _by_chance(
    features: Features, overlap: Overlap | None, mass: Array, wanted: Array
) -> tuple[Array | None, Array | None, float]:
    """For the pairs missing by chance: the shift, each pair's whole change, and their own mass."""
    if overlap is None or not features.is_tabular:
        return None, None, 0.0
    missed = mass[:, None, None] * choices(features, wanted) * (overlap.missing & ~overlap.avoided)
    if np.abs(missed).sum() < TINY:
        return None, None, 0.0
    moved = (missed.sum(axis=1, keepdims=True) * overlap.fallback - missed).sum(axis=2)
    shift = pooled_shift(features, overlap, moved, action_chances(features, wanted))
    mix = normalise(prior(features).by_site[:, None] * (features.transitions.support > TINY))
    return shift[:, :, None] * mix, moved + shift, float(missed.sum())


def _unlogged(
    features: Features,
    overlap: Overlap | None,
    mass: Array,
    wanted: Array,
    policy: Array,
    exits: Array | None,
    criterion: Criterion,
) -> Array | None:
    """[site, action]: visits to avoided pairs, steps into dead ends, and unseen exits."""
    transitions, chances = features.transitions, []
    if overlap is not None and overlap.avoided.any():
        chances.append(action_chances(features, wanted * overlap.avoided))
    if exits is not None:
        chances.append(exits[:, None] * action_chances(features, policy))
    lost = (destination(transitions) == LOST) * imputed(features, sequel=True).weight
    if lost.any():
        share = features.given_pair(lost) if features.is_tabular else lost
        ending = np.zeros((len(mass), transitions.shape[1]))
        ending[features.site, transitions.action] = share
        chances.append(criterion.gamma * ending * action_chances(features, policy))
    unlogged = mass[:, None] * sum(chances)
    return unlogged if unlogged.any() else None
