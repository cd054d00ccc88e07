"""The weights under one reading of the reward, with all their sources of error."""

from dataclasses import dataclass

import numpy as np

from cope.core.arrays import Array, apply
from cope.core.stages import Confidence
from cope.estimators.next_state import NextStateTerm
from cope.estimators.readings import Reading, hidden_variance
from cope.estimators.reward_model import reward_variance
from cope.inference.flow import Flow
from cope.inference.influence import RewardFit, evaluate_flow
from cope.inference.interval import Errors, Imbalance
from cope.inference.ranges import limits_and_reach, slow_mixing
from cope.inference.unlogged import worst_cases
from cope.states.regression import balanced, imputed
from cope.states.spectrum import Spectrum


@dataclass(frozen=True, eq=False)
class Problem:
    flow: Flow
    spectrum: Spectrum
    target: Array
    C: float
    confidence: Confidence

    def imbalance(self, missed: Array, variance: Array, span: float) -> Imbalance:
        """For an outcome with these variances in the blocks, and this range."""
        mass = np.abs(self.target @ self.flow.features.unit)
        return Imbalance(missed, np.sqrt(variance * self.spectrum.rows), span * mass)


@dataclass(frozen=True, eq=False)
class Solution:
    errors: Errors
    outcome: Array | None
    """The outcome whose imbalance a reward model may correct for, if there is one."""
    relaxation: float


def solve_reading(problem: Problem, reading: Reading) -> Solution:
    flow, confidence = problem.flow, problem.confidence
    transitions = flow.features.transitions
    fitted = _balance if reading in ("confounder", "additive") else _importance
    fit, imbalances = fitted(problem, reading)
    found = evaluate_flow(flow, problem.target, fit)
    outcome = None
    if fitted is _balance:
        outcome = transitions.reward
        outcome = outcome if fit.sequel_effect is None else outcome - fit.sequel_effect
    if flow.ratio.C is not None:
        outcome, imbalances = _with_future(problem, found.ahead)

    value = float(fit.weights @ (transitions.count * transitions.reward))
    std_error, freedom = found.influence.spread(transitions)
    limits, reach = limits_and_reach(flow, value, std_error, confidence)
    stretch, relaxation = slow_mixing(flow, found, std_error, freedom, confidence.level)
    unlogged = worst_cases(flow, found.values, value, confidence)
    errors = Errors(value, found.influence, imbalances, unlogged, reach, limits, stretch)
    return Solution(errors, outcome, relaxation)


def _importance(problem: Problem, reading: Reading) -> tuple[RewardFit, dict[str, Imbalance]]:
    """The weights dβ, which are right for a reward that the logged transition explains."""
    features, target = problem.flow.features, problem.target
    transitions, regression = features.transitions, imputed(features)
    weights = _with_total(problem, problem.flow.ratio.weights / transitions.rows)
    fit = RewardFit(regression, target, weights, regression.fit(transitions.reward))
    if reading == "determined":
        return fit, {}
    if (
        reading == "transition"
    ):  # Where U is not revealed, nothing has tested that it has no effect.
        missed = problem.spectrum.missed(target, 0)
        return fit, {"confounder": _of_reward(problem, missed)}
    spread = features.posterior.spread(features.own(apply(regression.inverse, target)))
    cost = transitions.count * np.sqrt(hidden_variance(features))
    return fit, {"interaction": Imbalance(spread, cost)}


def _balance(problem: Problem, reading: Reading) -> tuple[RewardFit, dict[str, Imbalance]]:
    """Weights that balance U, and if the reading is additive, the next state too."""
    features, ratio, target = problem.flow.features, problem.flow.ratio, problem.target
    transitions, regression = features.transitions, balanced(features, problem.spectrum, problem.C)
    weights = regression.weights(target) + (0 if ratio.detail is None else ratio.detail)
    effect, imbalances = None, {}
    if reading == "additive":
        term = NextStateTerm(regression, reward_variance(features))
        matching = ratio.weights / transitions.rows
        added, moments = term.balancing(matching - weights)
        weights, target = weights + added - regression.weights(moments), target - moments
        effect, imbalances["next state"] = (
            term.fit(transitions.reward)[0],
            term.imbalance(matching - weights),
        )
    mu = regression.fit(transitions.reward if effect is None else transitions.reward - effect)
    imbalances["confounder"] = _of_reward(problem, problem.spectrum.missed(target, problem.C))
    return RewardFit(regression, target, _with_total(problem, weights), mu, effect), imbalances


def _of_reward(problem: Problem, missed: Array) -> Imbalance:
    features = problem.flow.features
    return problem.imbalance(
        missed, reward_variance(features), np.ptp(features.transitions.reward_range)
    )


def _with_future(problem: Problem, ahead: Array) -> tuple[Array, dict[str, Imbalance]]:
    """If the posterior left the next state out, R + γ h(s') is one outcome to be balanced."""
    flow, spectrum = problem.flow, problem.spectrum
    features, transitions = flow.features, flow.features.transitions
    assert flow.ratio.C is not None
    foreseen = features.at_rows(flow.onward.fit(ahead))
    ahead = np.where(flow.onward.weight == 0, foreseen, ahead)
    outcome = transitions.reward + ahead
    variance = features.variance(outcome - features.given_pair(outcome), transitions.scatter)
    missed = spectrum.missed(problem.target, flow.ratio.C)
    joint = problem.imbalance(missed, variance, np.ptp(transitions.reward_range) + np.ptp(ahead))
    future = np.sqrt(transitions.count / transitions.rows) * (ahead - features.given_pair(ahead))
    return outcome, {
        "confounder": Imbalance(joint.missed, joint.cost, joint.most, future, spectrum.rows),
        "own ridge": _of_reward(problem, spectrum.missed(problem.target, problem.C) - missed),
    }


def _with_total(problem: Problem, weights: Array) -> Array:
    """Spread over the rows what rounding has left of the target's total mass."""
    transitions = problem.flow.features.transitions
    total = problem.flow.mass.sum() if problem.flow.criterion.is_sum else 1.0
    return np.asarray(weights + (total - transitions.count @ weights) / transitions.rows)
