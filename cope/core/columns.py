"""A log's state, column by column: as the user wrote it, and as numbers for a regression."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from cope.core.arrays import Array
from cope.core.transitions import BLANK, Label, Labels, Transitions


def state_columns(transitions: Transitions) -> dict[str, Array]:
    """Each group's state by heading, as policies see it."""
    labels = transitions.labels
    columns = {name: own[transitions.state] for name, own in label_columns(labels).items()}
    numbers = () if transitions.features is None else transitions.features.T
    for heading, values in zip(labels.features, numbers, strict=True):
        if heading in labels.levels:
            columns[heading] = _array(labels.levels[heading])[values.astype(np.intp)]
        elif heading not in labels.derived:
            is_whole = heading in labels.whole and heading not in labels.blanks
            columns[heading] = values.astype(np.int64) if is_whole else values
    return columns


def with_derived(log: Transitions, columns: Mapping[str, Sequence[Array]]) -> Transitions:
    """With numbers that no policy sees: at each state, each next state, and any entrant."""
    entrants, labels = log.entrants, log.labels
    places = [log.features, log.next_features, *([entrants.features] if entrants else [])]
    now, then, *entering = (
        np.column_stack([np.asarray(numbers), *added])
        for numbers, added in zip(places, zip(*columns.values(), strict=True), strict=True)
    )
    labels = replace(
        labels, features=(*labels.features, *columns), derived=(*labels.derived, *columns)
    )
    entrants = entrants and replace(entrants, features=entering[0])
    return replace(log, labels=labels, features=now, next_features=then, entrants=entrants)


def label_columns(labels: Labels) -> dict[str, Array]:
    """Each joint label's parts."""
    return dict(
        zip(labels.state_columns, map(_array, zip(*labels.states, strict=True)), strict=True)
    )


def _array(values: Sequence[Label]) -> Array:
    """Numbers stay numbers beside text, and among nothing else a blank is NaN."""
    kinds = set(map(type, values))
    if len(kinds) > 1 and all(value == BLANK for value in values if isinstance(value, str)):
        return np.array([np.nan if value == BLANK else value for value in values], float)
    return np.array(values, object if len(kinds) > 1 else None)


def describe_row(
    transitions: Transitions, group: int, headings: Container[str] | None = None
) -> str:
    columns = state_columns(transitions).items()
    values = ((name, own.item(group)) for name, own in columns if not headings or name in headings)
    parts = [f"{n}={v:.4g}" if isinstance(v, float) else f"{n}={v!r}" for n, v in values]
    return ", ".join(parts[:6] + ["…"] * (len(parts) > 6)) or "any state"


def design_names(labels: Labels) -> list[str]:
    empty = np.zeros((0, len(labels.features)))
    return [name for name, _ in _design(labels, np.zeros(0, np.intp), empty)]


def design(labels: Labels, state: Array, features: Array | None) -> Array:
    """[row, column]: the numbers with NaN for blanks, a flag for each blank, and dummies."""
    features = np.zeros((len(state), 0)) if features is None else features
    if len(labels.states) == 1 and not (labels.levels or labels.blanks):
        return features
    return np.array([values for _, values in _design(labels, state, features)], float).T


def _design(labels: Labels, state: Array, features: Array) -> Iterator[tuple[str, Array]]:
    """The labels come last, so that those of added history move no other column."""
    columns = dict(zip(labels.features, features.T, strict=True))
    yield from ((name, values) for name, values in columns.items() if name not in labels.levels)
    yield from ((f"{name} is blank", np.isnan(columns[name])) for name in labels.blanks)
    for name, levels in labels.levels.items():
        for code, level in list(enumerate(levels))[len(levels) <= 2 :]:
            yield f"{name} = {level}", columns[name] == code
    for name, own in zip(labels.state_columns, zip(*labels.states, strict=True), strict=True):
        levels, values = tuple(dict.fromkeys(own)), np.array(own, object)
        for level in levels[len(levels) <= 2 :]:
            yield f"{name} = {level}", (values == level)[state]
