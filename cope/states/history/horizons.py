"""Two ways in which a log shows a horizon: episodes that all end at one step, and counters."""

import numpy as np

from cope.core.arrays import Array
from cope.core.conventions import SURELY_SEEN
from cope.core.transitions import UNKNOWN, Transitions
from cope.logs.labels import positions, vocabulary
from cope.states.history.past import Past
from cope.states.points import evenly

LOOK = 16
"""So many transitions usually show at once that a column is no counter."""


def step_limit(transitions: Transitions) -> int | None:
    """The number of steps at which all episodes that get so far end, whatever their state."""
    timeline, terminated = transitions.ordered, transitions.terminated
    if not terminated.any():
        return None
    lengths = timeline.lengths(terminated)
    ends = np.append(timeline.openings(terminated)[1:], len(timeline.group)) - 1
    last = timeline.group[ends[lengths == lengths.max()]]
    if not terminated[last].all():
        return None
    # How likely were these endings, by the same pairs at earlier steps? Some episode is longest.
    rows, ended = (
        transitions.at_cell(transitions.by_cell(own))[last]
        - np.bincount(transitions.cell[last])[transitions.cell[last]]
        for own in (transitions.count, transitions.count * terminated)
    )
    surprise = np.sort(np.log((rows + 1) / (ended + 1)))[:-1].sum()
    return int(lengths.max()) if surprise > 2 * SURELY_SEEN else None


def counters(transitions: Transitions) -> tuple[str, ...]:
    """The state columns that rise at every step."""
    labels, known = transitions.labels, np.flatnonzero(transitions.next_state != UNKNOWN)
    if len(known) < 2:
        return ()
    found, few = [], known[evenly(len(known), LOOK)]
    for place, heading in enumerate(labels.state_columns):
        pairs = zip(transitions.state[few], transitions.next_state[few], strict=True)
        if all(_rises(labels.states[a][place], labels.states[b][place]) for a, b in pairs):
            rank = _ranks(transitions, place)
            if (rank[transitions.next_state[known]] > rank[transitions.state[known]]).all():
                found.append(heading)
    if transitions.features is not None and transitions.next_features is not None:
        now, then = transitions.features, transitions.next_features
        for place in np.flatnonzero((then[few] > now[few]).all(axis=0)).tolist():
            found += [labels.features[place]] * bool((then[known, place] > now[known, place]).all())
    return tuple(found)


def follows_step(transitions: Transitions, heading: str) -> bool:
    """Whether a column says no more than the step does."""
    past, labels = Past(transitions), transitions.labels
    if transitions.features is not None and heading in labels.features:
        rank = past.of_rows(transitions.features[:, labels.features.index(heading)])
    else:
        place = labels.state_columns.index(heading)
        rank = past.of_rows(_ranks(transitions, place)[transitions.state])
    by_step = np.zeros(past.step.max() + 1, rank.dtype)
    by_step[past.step] = rank
    return bool((by_step[past.step] == rank).all())


def _rises(before: object, after: object) -> bool:
    return isinstance(before, str) == isinstance(after, str) and before < after  # type: ignore[operator]


def _ranks(transitions: Transitions, place: int) -> Array:
    values = [state[place] for state in transitions.labels.states]
    return positions(values, vocabulary(values))
