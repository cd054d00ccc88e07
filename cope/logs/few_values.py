"""Numeric states that take only a few values are labels, which need no smoothing."""

from dataclasses import replace

import numpy as np

from cope.core.arrays import Array, representatives
from cope.core.transitions import UNKNOWN, Transitions
from cope.logs.grouping import refine, regrouped, transition_groups, varies

MOST_STATES = 60
"""As many as the functions that smooth features would spend on the state."""


def as_labels(transitions: Transitions) -> Transitions:
    """The log with labelled states if there are at most √rows of them, and otherwise as it is."""
    now, then = transitions.features, transitions.next_features
    most = min(MOST_STATES, np.sqrt(transitions.rows))
    if now is None or then is None or len(np.unique(now[: 4 * MOST_STATES], axis=0)) > most:
        return transitions
    known = transitions.next_state != UNKNOWN
    label = np.concatenate([transitions.state, transitions.next_state[known]])
    numbers = np.vstack([now, then[known]])
    joint, size = refine(label, transitions.shape[0], list(numbers.T))
    one, state = representatives(joint, size), joint[: len(now)]
    if size > most or _rounded_apart(numbers[one]) or _target_varies(transitions, state, size):
        return transitions
    next_state = np.full(len(known), UNKNOWN)
    next_state[known] = joint[len(now) :]
    old = transitions.labels
    labels = replace(
        old,
        state_columns=old.state_columns + old.features,
        states=tuple((*old.states[label[i]], *map(_tidy, numbers[i].tolist())) for i in one),
        features=(),
        from_numbers=True,
    )
    labelled = replace(
        transitions,
        labels=labels,
        state=state,
        next_state=next_state,
        features=None,
        next_features=None,
    )
    if labelled.is_continuous:
        return labelled
    group, size = transition_groups(labelled)
    one = representatives(group, size)
    details = [c for table in labelled.details for c in table.T if varies(c, group, one).any()]
    return regrouped(labelled, *refine(group, size, details))


def _tidy(number: float) -> int | float:
    return int(number) if number.is_integer() else number


def _rounded_apart(numbers: Array) -> bool:
    """Whether two values of a column are so close that they may be one, rounded in two ways."""
    return any((np.diff(np.unique(c)) < np.ptp(c) / MOST_STATES**2).any() for c in numbers.T)


def _target_varies(transitions: Transitions, state: Array, size: int) -> bool:
    columns = () if transitions.target is None else transitions.target.T
    return any(varies(column, state, representatives(state, size)).any() for column in columns)
