"""A log's rows in time: their order, their gaps, and what one step is."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cope.core.arrays import Array


@dataclass(frozen=True)
class Cadence:
    """What a step is, and what the log calls it."""

    kind: Literal["even", "missing", "scheduled", "irregular", "rows"] = "even"
    """Evenly spaced; so, but for lost rows; on a calendar with days off; at any times; or each row,
    as the user said."""
    first: float = 0
    spacing: float = 1
    visits: tuple[float, ...] = ()
    """The log's name for each step, if all trajectories follow one uneven schedule."""

    def name(self, step: int) -> int | float:
        """An episode's step in the log's own numbers if they all start alike, and else from 0."""
        beyond = step - len(self.visits) + 1
        if self.visits:
            number = self.visits[min(step, len(self.visits) - 1)] + max(beyond, 0) * self.spacing
        else:
            number = self.first + step * self.spacing
        number = round(float(number), 9)
        return int(number) if number.is_integer() else number


@dataclass(frozen=True, eq=False)
class Timeline:
    """Every row, in order of trajectory and step. `terminated` always has an entry per group."""

    group: Array
    deviation: Array
    """The row's reward less its group's mean, in single precision."""
    edges: Array | None
    """Where each trajectory begins, and then the number of rows. None if the log names none."""
    stepped: bool
    """Whether a trajectory's rows are known to follow each other in time."""
    gaps: Array | None = None
    """[2, gap]: each row before which steps were lost, and how many."""

    def of_rows(self, rows: Array) -> Timeline:
        """These rows alone, which are in order."""
        edges, gaps = self.edges, self.gaps
        if edges is not None:
            edges = np.unique(rows.searchsorted(edges))
        if gaps is not None:
            gaps = gaps[:, np.isin(gaps[0], rows)]
            gaps = np.stack([rows.searchsorted(gaps[0]), gaps[1]]) if gaps.size else None
        return Timeline(self.group.take(rows), self.deviation.take(rows), edges, self.stepped, gaps)

    def continues(self, terminated: Array, rows: Array) -> Array:
        """Whether each of `rows` is followed by the next step of its episode."""
        if self.edges is None or not self.stepped:
            return np.zeros(len(rows), bool)
        last = self.edges.take(self.edges.searchsorted(rows, "right")) == rows + 1
        if self.gaps is not None:
            last |= np.isin(rows + 1, self.gaps[0])
        return np.asarray(~(last | terminated.take(self.group.take(rows))))

    def openings(self, terminated: Array) -> Array:
        """The first row that the log has of each episode."""
        if self.edges is None or not self.stepped:
            return np.zeros(0, np.intp)
        if not terminated.any():
            return self.edges[:-1]
        opens = np.append(True, terminated.take(self.group[:-1]))
        opens[self.edges[:-1]] = True
        return np.flatnonzero(opens)

    def starts(self, terminated: Array) -> Array:
        """The openings before which no step was lost."""
        openings = self.openings(terminated)
        return openings if self.gaps is None else np.setdiff1d(openings, self.gaps[0], True)

    def lengths(self, terminated: Array) -> Array:
        """The steps of each episode up to its last row, lost ones included."""
        openings = self.openings(terminated)
        lengths = np.diff(openings, append=len(self.group))
        if self.gaps is not None:
            np.add.at(lengths, openings.searchsorted(self.gaps[0], "right") - 1, self.gaps[1])
        return lengths

    def steps(self, terminated: Array) -> Array:
        """How many steps of its episode came before each row."""
        openings, advance = self.openings(terminated), np.ones(len(self.group), np.int32)
        advance[openings] = 1 - np.append(1, self.lengths(terminated)[:-1])
        if self.gaps is not None:
            advance[self.gaps[0]] += self.gaps[1]
        return np.cumsum(advance, dtype=np.int32)
