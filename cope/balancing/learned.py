"""Choose the kernel's scales by marginal likelihood."""

from dataclasses import dataclass

import numpy as np

from cope.balancing.hierarchy import TERMS, Hierarchy, quadratic_forms
from cope.balancing.moments import gram_blocks
from cope.core.arrays import Array, apply, dots, sum_by
from cope.core.tally import Tally, per_log
from cope.inference.rewards import reward_shape, reward_variance

SAMPLE = 1_000
"""Seven scales are learned well enough from about this many (s, a, u)."""
ITERATIONS = 30
LEARNING_PRECISION, SOLVING_PRECISION = 1e7, 1e9
"""The most rows × signal / noise that double precision can carry. Past it, noise is added."""
WITH_CONFOUNDER = np.array(["u" in term for term in TERMS])


@dataclass(frozen=True, eq=False)
class LearnedKernel:
    scales: Array
    """The scale of each term. Over the rows, the kernel's mean diagonal is one."""
    penalty: float
    """The noise over the signal: the automatic C."""
    noise: float
    """The noise variance, in the reward's units."""
    next_penalty: float | None
    """The noise over the variance of g(s'), if the reward shows such a term."""


def kernel_reward(tally: Tally) -> Array:
    """What the kernel has to explain: the centred reward, less any effect of the next state."""
    shape = reward_shape(tally)
    centred: Array = tally.reward - tally.mean_reward
    return centred - shape.next_effect if shape.next_variance else centred


@per_log
def learn_kernel(tally: Tally) -> LearnedKernel:
    shape, unit = reward_shape(tally), reward_variance(tally)
    reward = kernel_reward(tally) / np.sqrt(unit)
    squares = sum_by(tally.state, tally.scatter / unit + tally.count * reward**2, tally.shape[0])
    states = _sample_states(tally, squares)
    moments = tally.by_cell(reward[:, None] * tally.expected)[states]
    scales, noise = maximise_evidence(
        gram_blocks(tally)[states], moments, squares[states].sum(), tally.visits[states].sum()
    )
    sharpness = tally.count @ dots(tally.posterior, tally.posterior) / tally.rows
    signal = scales @ np.where(WITH_CONFOUNDER, sharpness, 1)
    next_penalty = noise * unit / shape.next_variance if shape.next_variance else None
    penalty = max(noise / signal, tally.rows / SOLVING_PRECISION)
    return LearnedKernel(
        scales / signal, float(penalty), float(penalty * signal * unit), next_penalty
    )


def maximise_evidence(
    blocks: Array, moments: Array, squares: float, rows: float
) -> tuple[Array, float]:
    """The scales and the noise, from XᵀX, XᵀR and RᵀR of standardised rewards."""
    scales = np.where(WITH_CONFOUNDER & (blocks.shape[2] == 1), 0.0, 0.2)
    noise, least_noise = 1.0, rows / LEARNING_PRECISION
    for _ in range(ITERATIONS):
        assumed = max(noise, least_noise)
        model = Hierarchy(blocks, scales / assumed)
        fitted = model.inverse(moments)
        noise = max((squares - np.vdot(moments, fitted)) / max(rows - 1, 1), 1e-12)
        explained = quadratic_forms(moments - apply(blocks, fitted)) / assumed**2
        scales, moved = mackay_update(scales, explained, model.traces() / assumed)
        if moved + abs(np.log(max(noise, least_noise) / assumed)) < 0.02:
            break
    return scales, float(noise)


def mackay_update(scales: Array, explained: Array, expected: Array) -> tuple[Array, float]:
    """Multiply each scale by rᵀK r / tr(K P), where P is the data's precision and r = P × data.

    A term that the log cannot see keeps its scale. Also returns how far the used terms moved.
    """
    used = scales * expected.clip(0)
    factor = ((scales * explained + 1e-20) / (used + 1e-20)).clip(0.05, 20)
    moved = np.abs(np.log(factor)) @ np.minimum(used, 1)
    return (scales * factor).clip(1e-12 * (scales > 0), 10), float(moved)


def _sample_states(tally: Tally, squares: Array) -> Array:
    """States spread evenly over the log, chosen without regard to their names."""
    logged = np.flatnonzero(tally.visits)
    wanted = max(64, SAMPLE // (tally.shape[1] * tally.shape[2]))
    if len(logged) <= wanted:
        return logged
    ranked = logged[np.lexsort((squares[logged].round(9), tally.visits[logged]))]
    return np.asarray(ranked[((np.arange(wanted) + 0.5) * len(logged) / wanted).astype(int)])
