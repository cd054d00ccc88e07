"""Tests of the assumption that U is drawn afresh at each step, whatever the state.

Under it, a row's posterior minus the prior has mean zero given the state and all earlier rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtr

from cope.core.arrays import Array, divide, dots, normalise, sum_by
from cope.core.stages import Concern
from cope.core.tally import Tally, per_log

ALARM = 1e-3
"""The chance that each test withholds a verdict for no reason."""
VISIBLE = 0.01
"""Smaller effects than this can come from rounding the posterior."""


@dataclass(frozen=True, eq=False)
class Prior:
    by_state: Array
    """P(u | s)."""
    pooled: bool
    """Whether all states share one estimate."""
    concern: Concern | None = None


@per_log
def prior(tally: Tally) -> Prior:
    """The confounder's distribution: pooled over states, unless the log hints that they differ."""
    totals = tally.support.sum(axis=1)
    overall = normalise(totals.sum(axis=0))
    shared = np.broadcast_to(overall, totals.shape)
    if not tally.is_confounded:
        return Prior(shared, pooled=True)
    visits = tally.visits[:, None]
    excess = totals - visits * overall
    deviations = tally.count[:, None] * (tally.posterior - overall) ** 2
    squares = sum_by(tally.state, deviations, len(totals))
    variance = (squares + 10 * squares.sum(axis=0) / tally.rows) / (visits + 10)
    statistic = divide(excess**2, visits * variance).sum(axis=0)
    freedom = max(1, int(np.count_nonzero(visits)) - 1)
    chance = _any_value(chdtrc(freedom, statistic))
    gap = np.sqrt(divide(excess**2, visits).sum(axis=0).max() / tally.rows)
    if chance > 0.05:
        return Prior(shared, pooled=True)
    return Prior(
        normalise(totals), False, state_concern(gap) if chance < ALARM and gap > VISIBLE else None
    )


def state_concern(gap: float) -> Concern:
    return Concern(
        "confounder_depends_on_state",
        f"The confounder seems to depend on the state: its mean posterior differs between states "
        f"by about {gap:.2f}. The method assumes that it is independent of the state and drawn "
        "afresh at each step (iid), so verdicts are withheld. Check the model of the posterior.",
        withholds_verdict=True,
    )


@per_log
def persistence(tally: Tally) -> Concern | None:
    """A concern if posteriors within a trajectory are correlated."""
    if not tally.is_confounded:
        return None
    return persistence_of(tally, tally.posterior - prior(tally).by_state[tally.state])


def persistence_of(tally: Tally, surprise: Array) -> Concern | None:
    """The same, for any per-group vectors that have mean zero given the past."""
    if not len(tally.successions):
        return None
    blocks, squares = tally.blocks, dots(surprise, surprise)
    variance = tally.count @ squares / tally.rows
    neighbours = dots(*surprise[tally.successions.T])
    count = int(blocks.block.max()) + 1
    sums = sum_by(blocks.block, blocks.count[:, None] * surprise[blocks.group], count)
    own = sum_by(blocks.block, blocks.count * squares[blocks.group], count)
    lengths = sum_by(blocks.block, blocks.count, count)
    if variance < 1e-12:
        return None
    # Products of successive rows, and of all pairs of rows in a trajectory.
    for products, pairs in (
        (neighbours, len(neighbours)),
        (dots(sums, sums) - own, lengths @ (lengths - 1)),
    ):
        score = abs(products.sum()) / np.sqrt(products @ products + 1e-300)
        correlation = products.sum() / max(pairs, 1) / variance
        if 2 * ndtr(-score) < ALARM and abs(correlation) > VISIBLE:
            return Concern(
                "confounder_persists",
                "The confounder seems to persist within trajectories: the posteriors of a "
                f"trajectory's rows have correlation {correlation:.2f}. The method assumes that "
                "it is drawn afresh at each step (iid), so the interval may miss and verdicts "
                "are withheld. Add what persists to the state, if it was recorded.",
                withholds_verdict=True,
            )
    return None


def _any_value(chances: Array) -> float:
    """Bonferroni's correction over confounder values. Two values are one test."""
    return float(chances.min() * (len(chances) if len(chances) > 2 else 1))
