"""A log's states and confounder values as standardised points for kernels."""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from cope.core.arrays import Array, divide
from cope.core.columns import design
from cope.core.memory import remembered
from cope.core.transitions import Entrants, Transitions
from cope.kernels import CONFOUNDER, Points
from cope.logs.labels import positions, vocabulary
from cope.logs.layout import suffix
from cope.policies.by_row import Atom
from cope.states.tall import slices

SAMPLE = 2_000
DESIGN = "(design)"
"""The name by which a kernel reads all numbers and dummies."""


def evenly(size: int, most: int) -> Array:
    """Up to `most` positions spread over `size`, without keeping step with any period."""
    if size <= most:
        return np.arange(size)
    return np.unique((np.arange(most) * (np.sqrt(5) - 1) / 2 % 1 * size).astype(np.intp))


@dataclass(frozen=True, eq=False)
class Standardiser:
    mean: Array
    deviation: Array
    distinct: list[int]
    """The columns that are neither constant nor a copy of an earlier one."""

    @classmethod
    def of(cls, rows_of: Callable[[slice], Array], count: int) -> Standardiser:
        """Of a matrix that is read in batches. A blank counts as its column's mean."""
        sums, seen, squares = np.zeros(1), np.zeros(1), np.zeros((1, 1))
        for values in map(rows_of, slices(count)):
            sums, seen = sums + np.nansum(values, axis=0), seen + np.sum(~np.isnan(values), axis=0)
        mean = divide(sums, seen)
        for values in map(rows_of, slices(count)):
            centred = values - mean
            np.copyto(centred, 0, where=np.isnan(centred))
            squares = squares + centred.T @ centred
        deviation = np.sqrt(squares.diagonal() / count)
        deviation = np.where(varied := deviation > 1e-12 * np.abs(mean), deviation, np.inf)
        alike = np.abs(squares / np.outer(deviation, deviation)) > (1 - 1e-9) * count
        return cls(mean, deviation, np.flatnonzero(varied & ~np.triu(alike, 1).any(0)).tolist())

    def __call__(self, values: Array) -> Array:
        standard: Array = values - self.mean
        standard /= self.deviation
        np.copyto(standard, 0, where=np.isnan(standard))
        return standard


@remembered
def standardiser(transitions: Transitions) -> Standardiser:
    """Of the state's design."""
    labels, state, numbers = transitions.labels, transitions.state, transitions.features
    return Standardiser.of(
        lambda rows: design(labels, state[rows], None if numbers is None else numbers[rows]),
        len(state),
    )


@dataclass(frozen=True, eq=False)
class States:
    """States that become points a few at a time, as all would be another copy of the log."""

    state: Array
    features: Array | None
    as_points: Callable[[Array, Array | None], Points]

    def __len__(self) -> int:
        return len(self.state)

    def __getitem__(self, rows: Array | slice) -> Points:
        return self.as_points(
            self.state[rows], None if self.features is None else self.features[rows]
        )

    def batches(self, rows: Array | None = None) -> Iterator[Points]:
        for own in slices(len(self if rows is None else rows)):
            yield self[own if rows is None else rows[own]]

    @property
    def layout(self) -> Points:
        """No points, but the names of their columns."""
        return self[:0]

    def column_values(self, columns: Array | list[int]) -> Array:
        return np.vstack([own.values[:, columns] for own in self.batches()])


@remembered
def state_points(transitions: Transitions) -> tuple[States, States, States]:
    """Each group's state, its next state, and each entrant's: the design, and then labels' codes.

    An unknown next state is an arbitrary finite point.
    """
    labels, standardise = transitions.labels, standardiser(transitions)
    entrants = transitions.entrants or Entrants(
        transitions.state[:0], np.zeros((0, len(labels.features)))
    )
    codes = np.zeros((len(labels.states), len(labels.state_columns)))
    for place, values in enumerate(zip(*labels.states, strict=True)):
        codes[:, place] = positions(values, vocabulary(values))
    coded = [labels.features.index(heading) for heading in labels.levels]
    numeric = [heading for heading in labels.features if heading not in labels.levels]
    places = dict(zip(numeric, count())) | dict(
        zip([*labels.levels, *labels.state_columns], count(size := len(standardise.mean)))
    )
    columns = {name: [i] for h, i in places.items() for name in (suffix(h, "state"), h)}
    columns[DESIGN] = standardise.distinct
    kinds = (
        [i for i in standardise.distinct if i < len(numeric)],
        [*range(size, size + len(places) - len(numeric))],
    )

    def points(state: Array, features: Array | None) -> Points:
        parts = [standardise(design(labels, state, features))]
        parts += [features[:, coded]] if coded and features is not None else []
        parts += [codes[state]] if codes.size else []
        return Points(np.hstack(parts) if len(parts) > 1 else parts[0], columns, *kinds)

    return (
        States(transitions.state, transitions.features, points),
        States(transitions.next_state, transitions.next_features, points),
        States(entrants.state, entrants.features, points),
    )


@dataclass(frozen=True, eq=False)
class Confounder:
    """A posterior as weighted atoms: each row's draws, or the labelled values."""

    transitions: Transitions
    standardise: Standardiser
    sample: Points

    @property
    def atoms(self) -> int:
        return (
            self.transitions.shape[2]
            if self.transitions.draws is None
            else self.transitions.draws.shape[1]
        )

    def each(self) -> Iterator[tuple[Atom, Array | float, Points]]:
        """Each atom: as a policy takes it, its weight at each group, and as a kernel takes it."""
        draws = self.transitions.draws
        for place in range(self.atoms):
            if draws is None:
                yield (
                    place,
                    self.transitions.posterior[:, place : place + 1],
                    self.sample[place : place + 1],
                )
            else:
                yield draws[:, place], 1 / self.atoms, _points(self.standardise(draws[:, place]))


@remembered
def confounder_of(transitions: Transitions) -> Confounder:
    if transitions.draws is None:
        names = transitions.labels.confounders
        numeric = not any(isinstance(name, str) for name in names)
        values = np.array(names if numeric else range(len(names)), float)[:, None]
    else:
        groups, each, _ = transitions.draws.shape
        values = transitions.draws[np.divmod(evenly(groups * each, SAMPLE), each)]
    standardise = Standardiser.of(values.__getitem__, len(values))
    return Confounder(weakref.proxy(transitions), standardise, _points(standardise(values)))


def _points(values: Array) -> Points:
    every = list(range(values.shape[1]))
    return Points(values, {CONFOUNDER: every}, every, every)
