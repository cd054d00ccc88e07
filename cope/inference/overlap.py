"""Positivity: which of the target's (s, a) the log lacks, and why.

A pair is missing *by chance* if its state is thin. A pooled model predicts it. It is *avoided* if
the logging policy all but never takes it. Then only the range of the outcomes bounds it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import digamma, ndtri

from cope.confounders.prior import action_chances, prior
from cope.core.arrays import TINY, Array, divide, normalise, sum_by
from cope.core.conventions import ALARM, HINT, SURELY_SEEN
from cope.core.memory import remembered
from cope.states.features import Features
from cope.states.smooth import Smooth

SIGNIFICANT = -float(ndtri(ALARM))


@dataclass(frozen=True, eq=False)
class Overlap:
    """The first three are arrays [site, action, u], with one u if that makes no difference."""

    missing: Array
    avoided: Array
    fallback: Array
    """The policy that takes over where a pair is missing: what the log did in that state."""
    log_propensity: Array | None = None
    """[state, action]: log π_b up to a constant in each state, as given or as the log shows it."""

    def redirect(self, policy: Array) -> Array:
        moved = (policy * self.missing).sum(axis=1, keepdims=True)
        return np.asarray(policy * ~self.missing + moved * self.fallback)


def find_overlap(features: Features, behavior: Array | None) -> Overlap | None:
    """None if nothing is missing."""
    if isinstance(features, Smooth):
        return _by_region(features)
    overlap = _by_count(features)
    if overlap is None or behavior is None:
        return overlap
    # The log speaks for propensities down to where all less likely pairs expect three rows between
    # them. The pooled model may reach halfway from there to zero.
    propensity = action_chances(features, behavior)
    order = np.argsort(propensity, axis=None)
    expected = (features.site_rows[:, None] * propensity).ravel()[order].cumsum()
    least = propensity.ravel()[order[min(expected.searchsorted(-np.log(HINT)), len(order) - 1)]]
    absent = overlap.missing.all(axis=2, keepdims=True)
    avoided = np.where(absent, propensity[:, :, None] < max(least / 2, TINY), overlap.avoided)
    return replace(
        overlap, avoided=avoided, log_propensity=np.log(propensity.clip(max(least / 2, TINY)))
    )


@remembered
def _by_count(features: Features) -> Overlap | None:
    support, visits = features.transitions.support, features.site_rows
    rows, usual = support.sum(axis=2, keepdims=True), prior(features).by_site[:, None]
    # A value of U is avoided if a pair has surely too few rows of it, and likelier none than any.
    excluded = (support < np.log(2)) & (rows * usual - support > SURELY_SEEN)
    missing = ((support <= TINY) | excluded) & (visits > 0)[:, None, None]
    if not missing.any():
        return None
    avoided = excluded | _structural_zeros(rows[:, :, 0].round(), visits)[:, :, None]
    return Overlap(missing, avoided, features.as_logged(), _log_propensity(rows[:, :, 0]))


def _log_propensity(rows: Array) -> Array:
    """E[log π_b | the pair's rows], if propensities have a gamma distribution about their means.

    Its shape comes from how much more the counts vary than Poisson's would.
    """
    expected = np.outer(rows.sum(axis=1), normalise(rows.sum(axis=0)))
    excess = np.sum((rows - expected) ** 2 - expected * (1 - normalise(rows.sum(axis=0))))
    shape = 1 / np.clip(excess / np.sum(expected**2), ALARM, 1)
    return np.asarray(digamma(rows + shape) - np.log1p(divide(shape, expected)))


def _structural_zeros(rows: Array, visits: Array) -> Array:
    """[state, action]: the unlogged pairs that are too many for chance.

    Among states of about one size, let f_k pairs have k rows. If the density of their propensities
    does not pile up at zero (a gamma distribution of shape at least one), then f₀ ≤ f₁² / f₂. That
    is tested for each action and for all together. A state with one row shows nothing of this,
    and is judged by those of the next size.
    """
    size = (np.log2(visits.clip(2)) - 1).astype(int) // 2
    counts = np.stack(
        [sum_by(size, (rows == k) * (visits > 1)[:, None], size.max() + 1) for k in range(3)]
    )

    def too_many(none: Array, once: Array, twice: Array) -> Array:
        allowed = (once + SIGNIFICANT * np.sqrt(once)) ** 2 / (twice + 1)
        return np.asarray(none - SIGNIFICANT * np.sqrt(none) > allowed)

    together = counts.sum(axis=2, keepdims=True)
    structural = too_many(*counts) | too_many(*together) | (together[1] == 0)
    return np.asarray((rows == 0) & structural[size])


@remembered
def _by_region(features: Smooth) -> Overlap | None:
    """Avoided are the states with a lower propensity than any in which the action was taken.

    This is the rule of common support. It ranks states by an upper confidence limit, so that a
    row's own action cannot decide its place. If k states rank below all takers, and ten or more
    takers are among the next k, the gap is no accident: its chance is 2⁻¹⁰ < ALARM.
    """
    fitted, error = features.propensity
    avoided = np.zeros(fitted.shape, bool)
    for action, score in enumerate((fitted + SIGNIFICANT * error).T):
        takers = score[features.block == action]
        below = score < takers.min(initial=np.inf)
        reach = min(2 * int(below.sum()), len(score) - 1)
        if (takers <= np.partition(score, reach)[reach]).sum() > -np.log2(ALARM) or not len(takers):
            avoided[:, action] = below & (reach > 0)
    if not avoided.any():
        return None
    propensity = normalise(fitted.clip(ALARM) * ~avoided)
    return Overlap(avoided[:, :, None], avoided[:, :, None], propensity[:, :, None])
