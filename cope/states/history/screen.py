"""Does the past predict what the state does not?

Every product of an innovation with something earlier has mean zero if the state is enough, even
across the ends of trajectories. So a log is screened by dot products alone. The likeliest signs
are tested each at the level ALARM, and all others together.
"""

import numpy as np
from scipy.special import chdtri, ndtri

from cope.core.arrays import Array, divide
from cope.core.conventions import ALARM
from cope.core.memory import remembered
from cope.core.timeline import Timeline
from cope.core.transitions import Transitions
from cope.logs.wide import is_wide
from cope.states.features import Features
from cope.states.history.innovations import Innovations, innovations, lagged_columns
from cope.states.history.sample import LEAST_ROWS, MOST_ROWS, most_rows, runs_of, timeline_of

NEAR, FAR = 8, 32
"""How many steps back an action's effect is looked for: on all rows, and on some."""
SHARE = 16
"""Where estimating is cheap, the full screen reads one row in so many."""
_LIKELY, _OTHER = ndtri(ALARM / 2) ** 2, ndtri(ALARM / 2 / 300) ** 2
"""The squared z-scores that raise the alarm. There are about 300 other signs."""


@remembered
def shows_memory(features: Features, *, thorough: bool = False) -> bool:
    """Unless it is `thorough`, it takes a small part of the time of an estimate."""
    transitions, found = features.transitions, innovations(features)
    wanted = max(LEAST_ROWS, int(transitions.rows) // SHARE, len(transitions.count) // 2)
    wanted = (
        most_rows(transitions) if thorough or transitions.is_continuous else min(wanted, MOST_ROWS)
    )
    if wanted < min(transitions.rows, MOST_ROWS) and _carries_over(transitions, found):
        return True
    if is_wide(transitions):
        scores = lagged_columns(features)
        if scores.max(initial=0) > chdtri(1, ALARM / (len(found.outcomes) * len(scores) or 1)):
            return True
    timeline = timeline_of(transitions, wanted)
    return _any_sign(found, timeline, timeline.steps(transitions.terminated))


def _carries_over(transitions: Transitions, found: Innovations) -> bool:
    """The commonest kind of memory: an action's effect on the next few rewards."""
    timeline, sums, squares = transitions.ordered, np.zeros((len(found.actions), NEAR)), 0.0
    spreads = np.square(found.actions) @ transitions.count / transitions.rows
    for run in runs_of(transitions, MOST_ROWS):
        group = timeline.group[run].astype(np.intp)
        if len(group) > NEAR:
            reward = found.outcomes[0].take(group)
            reward += timeline.deviation[run] / np.float32(found.scale)
            sums += [
                np.correlate(reward[1:], x.take(group[:-NEAR]), "valid") for x in found.actions
            ]
            squares += float(reward @ reward)
    scores = divide(sums**2, squares * spreads[:, None])
    return bool((scores[:, 0] > _LIKELY).any() or (scores > _OTHER).any())


def _any_sign(found: Innovations, timeline: Timeline, step: Array) -> bool:
    outcomes, actions, states = found.at(timeline)
    count, last = len(actions), int(step.max())
    later = np.vstack(
        [outcomes, outcomes[:2] * actions[0], outcomes[:2] * states[0], outcomes[0] * states[1:]]
    )
    windows = _window_sums(np.vstack([actions[0], outcomes[:2]]), step)
    earlier = np.vstack([actions, outcomes[:4], actions[0], windows])
    earlier[-len(windows) - 1, 1:] *= actions[0, :-1]
    earlier[:, :-1] *= (step[1:] > 0).astype(np.float32)
    times = np.empty((4, len(step)), np.float32)
    times[0], times[2], times[3] = step, step == 0, step == last
    times[1] = np.square(times[0] - np.float32(last / 2))
    times -= times.mean(axis=1, keepdims=True)

    noise = np.einsum("ij,ij->i", later, later) / len(step)
    energy, spread = (np.einsum("ij,ij->i", own, own) for own in (earlier, times))
    for left, right, size, likely in (
        (later[:, 1:], earlier[:, :-1], energy, count),
        (outcomes[:2, 2:], earlier[:, :-2], energy, 0),
        (later, times, spread, 1),
    ):
        sums = np.square(left @ right.T, dtype=float)
        needed = np.full(sums.shape, _OTHER)
        needed[:2, :likely] = _LIKELY
        # Where the noise is uneven, the products' own squares give the variance.
        for i, j in np.argwhere(sums > needed * np.outer(noise[: len(left)], size)):
            if sums[i, j] > needed[i, j] * (np.square(left[i]) @ np.square(right[j])):
                return True
    lags = min(FAR, last, len(step) // 2)
    pairs = [(0, j, lags) for j in range(count)] + [(1, 0, min(lags, NEAR))]
    for effect, cause, reach in pairs if lags > 1 else ():
        sums = np.correlate(outcomes[effect, 1:], earlier[cause, :-reach], "valid")
        if float(np.abs(sums).max()) ** 2 > _OTHER * noise[effect] * energy[cause] > 0:
            return True
    return _steps_differ(outcomes[0], step, float(noise[0]))


def _window_sums(series: Array, step: Array) -> Array:
    """Over the last few rows of an episode. They show effects that are too thin at any one lag."""
    totals = np.zeros((len(series), len(step) + 1), np.float32)
    np.cumsum(series, axis=1, out=totals[:, 1:])
    begins = (np.arange(len(step)) - step.clip(max=2 * NEAR)).clip(0)
    return np.asarray(totals[:, 1:] - totals.take(begins, axis=1))


def _steps_differ(outcome: Array, step: Array, noise: float) -> bool:
    """Pearson's test of a mean for each step, which sees what no smooth trend does."""
    step = step.astype(np.intp)
    rows, squares = np.bincount(step), np.bincount(step, outcome) ** 2
    needed = chdtri(np.count_nonzero(rows), ALARM)
    if divide(squares / (noise or np.inf), rows).sum() <= needed:
        return False
    variances = np.maximum(np.bincount(step, np.square(outcome)), rows * noise)
    return bool(divide(squares, variances).sum() > needed)
