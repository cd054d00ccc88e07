"""Positivity: which of the target's (s, a) the log lacks, and why.

A pair is missing *by chance* if its state is thin. A pooled model predicts it. It is *avoided* if
the logging policy all but never takes it. Then only the range of the outcomes bounds it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import digamma, expit, ndtri

from cope.confounders.prior import action_chances
from cope.core.arrays import TINY, Array, divide, normalise, sum_by
from cope.core.conventions import ALARM, FEW_ROWS, HINT, SURELY_SEEN
from cope.core.memory import remembered
from cope.core.transitions import Transitions
from cope.states.features import Features
from cope.states.points import SAMPLE, evenly
from cope.states.smooth import Smooth
from cope.states.support import action_leverages, propensity
from cope.states.tall import times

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
        nowhere = ~self.fallback.any(axis=1, keepdims=True)
        return np.asarray(policy * (~self.missing | nowhere) + moved * self.fallback)


def find_overlap(features: Features, behavior: Array | None) -> Overlap | None:
    """None if nothing is missing."""
    if isinstance(features, Smooth):
        return _by_region(features)
    overlap = _by_count(features)
    if overlap is None or behavior is None:
        return overlap
    # The log speaks for propensities down to where all less likely pairs expect three rows between
    # them. The pooled model may reach halfway from there to zero.
    chance = action_chances(features, behavior)
    order = np.argsort(chance, axis=None)
    expected = (features.site_rows[:, None] * chance).ravel()[order].cumsum()
    place = min(int(expected.searchsorted(-np.log(HINT))), len(order) - 1)
    least = float(chance.ravel()[order[place]])
    absent = overlap.missing.all(axis=2, keepdims=True)
    avoided = np.where(absent, chance[:, :, None] < max(least / 2, TINY), overlap.avoided)
    return replace(
        overlap, avoided=avoided, log_propensity=np.log(chance.clip(max(least / 2, TINY)))
    )


@remembered
def _by_count(features: Features) -> Overlap | None:
    support, visits = features.transitions.support, features.site_rows
    rows, excluded = support.sum(axis=2, keepdims=True), _excluded(features.transitions, np.log(2))
    # Under log 2 expected rows, a pair is likelier to have none than any.
    missing = ((support <= TINY) | excluded) & (visits > 0)[:, None, None]
    if not missing.any():
        return None
    avoided = excluded | _structural_zeros(rows[:, :, 0].round(), visits)[:, :, None]
    return Overlap(missing, avoided, features.as_logged(), _log_propensity(rows[:, :, 0]))


def _excluded(transitions: Transitions, enough: float) -> Array:
    """[label, action, u]: the values of U of which a pair has far too few rows to fit."""
    support = transitions.support
    usual = normalise(support.sum(axis=1, keepdims=True)) * support.sum(axis=2, keepdims=True)
    scarce = support < np.clip(HINT * usual, np.log(2), enough)
    return np.asarray(scarce & (usual - support > SURELY_SEEN))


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
    """The states that are far from all rows of an action, or outside its common support."""
    transitions, (fitted, error) = features.transitions, propensity(features)
    # A fit at a state is worth 1 / leverage rows: of all actions together, or of one.
    shares = normalise(features.block_rows.reshape(-1, features.actions))
    expected = shares[features.block // features.actions] / (2 * error).clip(TINY) ** 2
    rows = (1 / action_leverages(features, -1 / np.log(HINT)).clip(TINY)).clip(1)
    avoided = (rows < -np.log(HINT)) & (expected >= FEW_ROWS * rows)
    for own in features.strata:
        for action, score in enumerate((fitted[own] + SIGNIFICANT * error[own]).T):
            avoided[own, action] |= _below_support(score, transitions.action[own] == action)
    for action in range(features.actions):
        avoided[:, action] |= _past_an_edge(features, action)
    avoided[features.site, transitions.action] = False
    excluded = _excluded(transitions, FEW_ROWS * features.rank)
    if not (avoided.any() or excluded.any()):
        return None
    missing = avoided[:, :, None]
    missing = missing | excluded[transitions.state] if excluded.any() else missing
    return Overlap(missing, missing, normalise(fitted.clip(ALARM)[:, :, None] * ~missing, axis=1))


def _past_an_edge(features: Smooth, action: int) -> Array | bool:
    """The states beyond a plane that no row of the action crosses, as where a score forbids it.

    Least squares blurs such an edge. The likelihood of P(a | s) = c · expit(w · s) sharpens it.
    """
    log, rows = features.transitions, evenly(len(features.site), 10 * SAMPLE)
    taken, count = log.action[rows] == action, log.count[rows]
    lowest = np.argsort(propensity(features)[0][rows, action])[: int(HINT * len(rows))]
    usual = count[lowest].sum() * np.average(taken, weights=count)
    if usual < FEW_ROWS / 2 or count[lowest] @ taken[lowest] > usual / 5:
        return False
    from scipy.optimize import minimize

    x = features.state[rows, : features.bases.state.plain].astype(float)

    def loss(theta: Array) -> tuple[float, Array]:
        most, inside = expit(theta[0]), expit(x @ theta[1:])
        chance = (most * inside).clip(TINY, 1 - 1e-9)
        slope = count * (chance - taken) / (1 - chance)
        gradient = np.append(slope.sum() * (1 - most), (slope * (1 - inside)) @ x)
        return float(-count @ np.log(np.where(taken, chance, 1 - chance))), gradient

    start = np.append(1, 4 * np.linalg.lstsq(x.T @ x, (taken - taken.mean()) @ x)[0])
    theta = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 100}).x
    below = _below_support(times(features.state[:, : x.shape[1]], theta[1:]), log.action == action)
    # A plane can be fitted around about as many rows of the action as it has coefficients.
    return below if np.average(taken, weights=count) * (log.count @ below) > x.shape[1] else False


def _below_support(score: Array, taken: Array) -> Array:
    """The states whose propensity is below that of all rows that took the action.

    The score is an upper confidence limit, so that a row's own action cannot decide its place. If
    k states rank below all takers, and ten or more takers are among the next k, the gap is no
    accident: its chance is 2⁻¹⁰ < ALARM.
    """
    below = score < score[taken].min(initial=np.inf)
    reach = min(2 * int(below.sum()), len(score) - 1)
    takers = (score[taken] <= np.partition(score, reach)[reach]).sum()
    return np.asarray(below & (takers > -np.log2(ALARM) or below.all()))
