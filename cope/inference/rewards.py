"""Find out how the reward depends on the next state.

The posterior is a function of the next state, so balancing would mistake an effect of the next
state for one of the confounder.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from cope.core.arrays import Array, renumber, representatives, sum_by
from cope.core.tally import Tally, per_log
from cope.inference.cells import Cells, make_cells
from cope.inference.linear import NextStateTerm, outcomes

EXACT = 1e-7
"""A ridge too small to matter."""


@dataclass(frozen=True, eq=False)
class RewardShape:
    kind: Literal["determined", "additive", "interacting"]
    """R is a function of (s, a, s'); or μ(s, a, u) + g(s') and noise; or neither."""
    next_effect: Array
    """ĝ(s') at each group."""
    next_variance: float
    """The variance of g, or zero if the log shows no sign of it."""


@per_log
def pair_cells(tally: Tally) -> Cells:
    """One cell for each logged (s, a)."""
    cell = renumber(tally.cell, tally.shape[0] * tally.shape[1])[1]
    return make_cells(cell, tally.posterior, tally.count)


@per_log
def triples(tally: Tally) -> Array:
    """Number each group's (s, a, s')."""
    outcome, pairs = outcomes(tally), pair_cells(tally)
    count = int(outcome.max()) + 1
    return renumber(pairs.cell * count + outcome, pairs.size * count)[1]


@per_log
def triple_cells(tally: Tally) -> Cells:
    return make_cells(triples(tally), tally.posterior, tally.count)


@per_log
def reward_variance(tally: Tally) -> float:
    centred = tally.reward - tally.mean_reward
    return float(tally.scatter.sum() + tally.count @ centred**2) / tally.rows


@per_log
def reward_shape(tally: Tally) -> RewardShape:
    nothing = np.zeros(len(tally.count))
    if tally.extremes[:, 0].min() == tally.extremes[:, 1].max() or _is_determined(tally):
        return RewardShape("determined", nothing, 0.0)
    if not tally.is_confounded:  # Then equal weights in a cell balance the next state already.
        return RewardShape("additive", nothing, 0.0)
    return _fit_shape(tally)


def _triple_scatter(tally: Tally) -> tuple[Array, Array]:
    triple = triples(tally)
    rows = np.bincount(triple, tally.count)
    mean = np.bincount(triple, tally.count * tally.reward) / rows
    return rows, np.bincount(
        triple, tally.scatter + tally.count * (tally.reward - mean[triple]) ** 2
    )


def _is_determined(tally: Tally) -> bool:
    """Whether enough repeated rows agree in their reward."""
    negligible = 1e-14 * tally.rows * reward_variance(tally)
    enough = max(10, 0.05 * tally.rows)
    if tally.scatter.sum() > negligible:
        return False
    if tally.rows - len(tally.count) >= enough:
        return True
    rows, scatter = _triple_scatter(tally)
    return bool(scatter.sum() <= negligible and tally.rows - len(rows) >= enough)


def _fit_shape(tally: Tally) -> RewardShape:
    """Fit the additive model by weighted least squares. Test g, and then what is left."""
    triple, pairs, outcome = triples(tally), pair_cells(tally), outcomes(tally)
    rows, scatter = _triple_scatter(tally)
    variance, calibration = _noise(tally, rows, scatter)
    unit = reward_variance(tally)
    reward = (tally.reward - tally.mean_reward) / np.sqrt(unit)
    weight = tally.count * (unit / variance)[triple]
    cells = make_cells(pairs.cell, tally.posterior, weight)
    model = cells.model(EXACT)
    effect = NextStateTerm(model, outcome, penalty=0.1).effect(reward)
    effect -= tally.count @ effect / tally.rows
    explained = (weight * model.residual(reward)) @ effect
    freedom = max(1, int(outcome.max()))
    next_variance = 0.0
    if chdtrc(freedom, max(explained, 0)) < 0.01:
        next_variance = (1 - freedom / explained) * (tally.count @ effect**2) / tally.rows

    left = np.bincount(triple, weight * model.residual(reward - effect))
    misfit = calibration @ (left**2 / np.bincount(triple, weight))
    used = cells.size + int(np.count_nonzero(cells.spread > EXACT)) + freedom
    if len(rows) < len(triple):  # The posterior varies within triples, and fits there instead.
        used = cells.size + freedom
    interacts = chdtrc(max(1, len(rows) - used), misfit) < 0.002 and misfit > 12
    kind: Literal["additive", "interacting"] = "interacting" if interacts else "additive"
    return RewardShape(kind, effect * np.sqrt(unit), next_variance * unit)


def _noise(tally: Tally, rows: Array, scatter: Array) -> tuple[Array, Array]:
    """Each triple's own variance, and the factor that makes a squared t-score's mean one."""
    pairs, borrowed = pair_cells(tally), 10
    cell = pairs.cell[representatives(triples(tally), len(rows))]
    freedom = rows - 1
    overall = (scatter.sum() + reward_variance(tally)) / (freedom.sum() + 1)
    pair_freedom = sum_by(cell, freedom, pairs.size)
    by_pair = (sum_by(cell, scatter, pairs.size) + borrowed * overall) / (pair_freedom + borrowed)
    own = (scatter + borrowed * by_pair[cell]) / (freedom + borrowed)
    # A triple without scatter may only have missed a rare reward.
    varied = scatter > 1e-14 * rows * overall
    return np.where(varied, own, by_pair[cell]), 1 - 2 * freedom / (freedom + borrowed) ** 2
