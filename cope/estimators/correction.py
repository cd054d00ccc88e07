"""From the interval's centre to the value: corrections for imbalance, and for noise."""

import numpy as np

from cope.confounders.mixture import confounder_effects
from cope.core.arrays import Array, apply, dots
from cope.core.memory import remembered
from cope.core.stages import Interval
from cope.estimators.reward_model import pooled_system, reward_residual, reward_spectrum
from cope.estimators.weights import Solution
from cope.states.features import Features


def correction(features: Features, solution: Solution, interval: Interval) -> tuple[float, bool]:
    """Σ e · μ̂, which the bias bound contains; and whether a mixture gave μ̂.

    A mixture is tried only where the bound is a notable part of the interval.
    """
    if not (solution.balances and interval.bias_bound):
        return 0.0, False
    if solution.other_outcome is None:
        effect, by_shape = _of_reward(features, interval.bias_bound > interval.std_error / 2)
    else:
        effect, by_shape = _effect(
            features, reward_residual(features) + solution.other_outcome, False
        )
    total = np.vdot(solution.missed, effect)
    return float(np.clip(total, -interval.bias_bound, interval.bias_bound)), by_shape


def needless_detail(solution: Solution) -> float:
    """The part of the doubly robust term that is taken for noise, by the non-negative garrote.

    Where the features suffice that term is nothing else, and for a rule with a threshold it can be
    most of the variance. So it counts only as far as it passes Akaike's price for a coefficient.
    The interval keeps all of it.
    """
    added, variance = solution.detail
    return added if added**2 <= 2 * variance else 2 * variance / added


@remembered
def _of_reward(features: Features, by_shape: bool) -> tuple[Array, bool]:
    return _effect(features, reward_residual(features), by_shape)


def _effect(features: Features, outcome: Array, by_shape: bool) -> tuple[Array, bool]:
    """[block, c]: U's effect along the contrasts, varying no more than the outcome does.

    It is one function for each action, under a prior by which that varies as much as the noise.
    `by_shape` asks for the mixture's instead, in the cells where that is borne out.
    """
    spectrum, transitions = reward_spectrum(features), features.transitions
    residual, (states, actions, _) = outcome - features.given_pair(outcome), transitions.shape
    loadings, information, _, score = pooled_system(features, spectrum, residual)
    pooled = np.linalg.solve(information + np.eye(score.shape[1]), score[:, :, None])[:, :, 0]
    effect = apply(loadings, pooled[features.block_action])
    if mixture := confounder_effects(transitions) if by_shape else None:
        cells, effects = mixture
        change = np.zeros((states * actions, effects.shape[1]))
        change[cells] = effects - pooled[cells % actions]
        moments = features.totals(transitions.expected * change.take(transitions.cell, axis=0))
        effect = effect + spectrum.along(moments)
    most = features.variance(residual, transitions.scatter) * spectrum.rows
    allowed = np.sqrt(most / np.maximum(dots(effect, effect), most + 1e-300))
    return effect * allowed[:, None], mixture is not None


def tilted(features: Features, weights: Array, change: float) -> tuple[Array, float]:
    """W = n w + tilt × (R − E[R | s, a]), which moves mean(W·R) by `change` and keeps the mass."""
    transitions = features.transitions
    weights, centred = transitions.rows * weights, transitions.reward - transitions.mean_reward
    for apart in (reward_residual(features), centred) if change else ():
        squares = transitions.scatter.sum() + (transitions.count * apart) @ centred
        if squares > 1e-9 * transitions.rows * transitions.reward_variance:
            tilt = float(change * transitions.rows / squares)
            return weights + tilt * apart, tilt
    return weights, 0.0
