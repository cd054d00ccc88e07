"""Both ratios, with d and its test functions in the span of ψ."""

from dataclasses import dataclass, field, replace

import numpy as np

from cope.continuous.design import Design, design_of
from cope.continuous.lookup import cross, times
from cope.continuous.points import confounder_of
from cope.continuous.space import Space
from cope.continuous.transitions import FeatureRatio, start_features, transitions_of, with_total
from cope.core.arrays import Array, divide
from cope.core.criteria import Criterion
from cope.core.moves import inflow
from cope.core.policies import LoggedPolicy, row_policy
from cope.core.stages import Notes, Question, Ratio
from cope.core.tally import UNKNOWN, Tally, without_confounder
from cope.errors import SolverError
from cope.ratios.gmm import IteratedGMM

LEAST_PROPENSITY = 0.05


@dataclass(frozen=True)
class FeatureFlow:
    """E[d(S) (h(S) − γ β h(S'))] = E[h(S₀)] for every h in the span of ψ."""

    space: Space = field(default_factory=Space)
    refined: bool = True
    """Whether to add weights for the target's detail outside that span."""

    def ratio(self, tally: Tally, question: Question) -> FeatureRatio:
        design, moves = design_of(tally, self.space), transitions_of(tally, self.space)
        policy, criterion = row_policy(question.target), question.criterion
        choices = design.choices(policy)
        inflow(tally, criterion)  # Refuses a criterion that this log cannot serve.
        ridge = 0.0
        if not tally.uses_next_state:
            plain = design.target(choices, np.ones(len(choices)))
            ridge = moves.spectrum.best_ridge(plain, 1.0, np.ones(design.shape[0]), 0.95)
        onward = _policy_matrix(design, choices) @ moves.inverse(moves.moments, ridge)
        system, source = _flow_equation(design, onward, criterion)
        try:
            rough = np.zeros(len(choices))
            if self.refined:
                pilot = times(design.state, np.linalg.solve(system.T, source))
                rough = _rough_weights(design, design.plain_choices(policy), pilot)
            d = times(
                design.state,
                np.linalg.solve(
                    system.T, source + _carried(design, moves.weight * rough, criterion)
                ),
            )
        except np.linalg.LinAlgError:
            raise SolverError("The policy's flow equation has no unique solution.") from None
        target = design.target(choices, d)
        weights = tally.rows * (moves.weights(target, ridge) + moves.weight * rough)
        return FeatureRatio(
            d, weights, Notes().plus(converged=True), choices, target, system, ridge, rough
        )


def _rough_weights(design: Design, choices: Array, d: Array) -> Array:
    """The part of d π_e / (n π_b) that ψ cannot express.

    A target can follow detail of the state that the features miss, and so can the reward. These
    weights pick up what the two share. They are orthogonal to every smooth function of (s, a).
    """
    tally, rough = design.tally, np.zeros(len(d))
    for action, gram in enumerate(design.action_grams[:, :, 0, :, 0]):
        taken = tally.action == action
        logged = times(design.state, np.linalg.solve(design.state_gram, gram[0] / tally.rows))
        wanted = taken * d * choices[:, action] / logged.clip(LEAST_PROPENSITY, 1) / tally.rows
        smooth = np.linalg.solve(gram, design.state_moments(wanted[:, None])[:, 0])
        rough += wanted - taken * times(design.state, smooth)
    return with_total(tally, rough, 0)


def _carried(design: Design, weights: Array, criterion: Criterion) -> Array:
    """The features of the states to which these weights take their mass."""
    tally, weights = design.tally, design.tally.count * weights
    onward = cross(design.following, np.ones((len(weights), 1)), weights * ~tally.terminated)[:, 0]
    if not criterion.is_sum and tally.terminated.any():
        onward += start_features(design) * (weights @ tally.terminated)
    return np.asarray(criterion.gamma * onward)


def _policy_matrix(design: Design, choices: Array) -> Array:
    """Row k is t for the ratio d = ψ_k."""
    actions, m, r = design.shape
    blocks = [design.state_moments(design.state, c) for c in choices.reshape(len(choices), -1).T]
    matrix = np.reshape(blocks, (actions, r, m, m)).transpose(2, 0, 3, 1)
    return np.asarray(matrix.reshape(m, -1) / design.tally.rows)


def _flow_equation(design: Design, onward: Array, criterion: Criterion) -> tuple[Array, Array]:
    system = design.state_gram - criterion.gamma * onward[:, :-1]
    if criterion.is_sum:
        return system, start_features(design)
    if design.tally.terminated.any():
        system -= np.outer(onward[:, -1], start_features(design))
    mean = design.state_gram[0]
    return system + np.outer(mean, mean), mean


@dataclass(frozen=True)
class FeatureGMM:
    """The paper's iterated GMM. With restarts, which it does not cover, flow balance."""

    space: Space = field(default_factory=Space)
    method: IteratedGMM = field(default_factory=lambda: IteratedGMM(tolerance=1e-5))

    def ratio(self, tally: Tally, question: Question) -> FeatureRatio:
        if question.criterion.is_sum or tally.terminated.any():
            return FeatureFlow(self.space).ratio(tally, question)
        design = design_of(tally, self.space)
        choices = design.choices(row_policy(question.target))
        beta = self._beta(design, question, choices)
        share = tally.count * (tally.next_state != UNKNOWN)
        share /= share.sum()
        here, there = design.state, design.following

        def covariance(theta: Array) -> Array:
            d, d_next = times(here, theta), times(there, theta)
            gap, norms = beta * d - d_next, np.stack([d - 1, d_next - 1], axis=1)
            mixed, corner = cross(there, norms, share * gap), cross(norms, norms, share)
            omega = np.block([[cross(there, there, share * gap**2), mixed], [mixed.T, corner]])
            return np.asarray(omega + np.diag(1e-6 * omega.diagonal()))

        arriving, leaving = cross(there, there, share), cross(here[:, :1], here, share)
        slope = np.vstack([cross(there, here, share * beta) - arriving, leaving, arriving[0]])
        theta, notes = self.method.iterate(slope, covariance, np.eye(design.shape[1])[0])
        d = times(here, theta)
        return FeatureRatio(d, d * beta, notes, choices, design.target(choices, d))

    def _beta(self, design: Design, question: Question, choices: Array) -> Array:
        """E[π_e/π_b] at each row: from the supplied π_b, or learned by least squares."""
        tally = design.tally
        if question.behavior is None:
            plain = design.target(choices, np.ones(len(choices)))
            return np.asarray(tally.rows * design.imputed_weights(plain))
        taken, beta = (np.arange(len(choices)), tally.action), np.zeros(len(choices))
        target, behavior = row_policy(question.target), row_policy(question.behavior)
        for atom, weight, _ in confounder_of(tally).each():
            beta += np.ravel(weight) * divide(
                target.at(tally, atom)[taken], behavior.at(tally, atom)[taken]
            )
        return np.asarray(beta)


def _own_action(tally: Tally) -> Array:
    return np.asarray(np.eye(tally.shape[1])[tally.action])


@dataclass(frozen=True)
class FeatureLogged:
    """The logging policy, which at each row does what the row did. It ignores the target."""

    long_run: bool = True
    """False to take an average reward as the plain mean of the rows."""

    def ratio(self, tally: Tally, question: Question) -> Ratio:
        if not (self.long_run or question.criterion.is_sum):
            return Ratio(np.ones(len(tally.count)), np.ones(len(tally.count)), Notes())
        blind = without_confounder(tally) if tally.is_confounded else tally
        ratio = FeatureFlow(refined=False).ratio(
            blind, Question(LoggedPolicy(_own_action), question.criterion)
        )
        return replace(ratio, weights=ratio.d)
