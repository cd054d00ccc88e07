"""What becomes of the target's probability for actions that a state's rows do not show."""

import numpy as np

from cope.core.arrays import TINY, Array, divide, normalise
from cope.core.tally import Tally
from cope.ratios.importance import implied_behavior


def logged_choice(tally: Tally, wanted: Array) -> Array:
    """Where the wanted (a, u) has no rows, do as the log does in that state."""
    kept = wanted * (tally.support > TINY)
    missing = (wanted - kept).sum(axis=1, keepdims=True)
    return normalise(kept + missing * implied_behavior(tally), axis=(1, 2))


def stand_in_shift(tally: Tally, wanted: Array, expected_rows: Array | None) -> Array | None:
    """A change of mass[s, a, u], summing to zero in each state, that undoes the fallback's bias.

    A target tends to prefer good actions, so `logged_choice` undervalues it. A pair that expects
    λ rows is unlogged with odds 1 / (e^λ − 1). Weighted by those odds, the logged pairs stand in
    for the unlogged ones, and show how much better they do than the rest of their state.
    """
    logged = tally.support > TINY
    missing = wanted.sum(where=~logged)
    if missing < TINY:
        return None
    others = tally.support.sum(axis=1, keepdims=True) - tally.support
    stand_in = wanted * (logged & (others > 1e-6))
    if expected_rows is None:
        stand_in = _by_count(stand_in, tally.support.sum(axis=2, keepdims=True))
    else:
        stand_in /= np.expm1(np.clip(expected_rows, 0.25, 30))[:, :, None]
    total = stand_in.sum()
    if total < TINY:
        return None
    # A few stand-ins say little, and none may speak for much more than its own odds.
    number = total**2 / (stand_in.sum(axis=2) ** 2).sum()
    stand_in *= min(missing / total, 3) * number / (number + 10)
    taken = divide(stand_in, others)
    shift: Array = stand_in - tally.support * (taken.sum(axis=1, keepdims=True) - taken)
    return shift


def _by_count(mass: Array, rows: Array) -> Array:
    """Without π_b, extend the trend from pairs of two or three rows, through one, toward none."""
    single, few = mass * (rows < 1.5), mass * (np.abs(rows - 2.5) < 1)
    reach = 0.6 * min(few.sum() / max(single.sum(), TINY), 1)
    return np.asarray((1 + reach) * single - reach * few * single.sum() / max(few.sum(), TINY))


def unseen_chance(tally: Tally, prior: Array) -> Array:
    """[s, a, u]: the chance that the log has no row of it.

    That is 1 for an unlogged pair. It is exp(−N) for a value of U that the pair all but excludes.
    """
    rare = tally.support <= 0.05 * prior[:, None, :] * tally.support.sum(axis=2, keepdims=True)
    return np.exp(-tally.support, out=np.zeros(rare.shape), where=rare)
