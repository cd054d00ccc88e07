"""What the estimating stages need of single rows. With it, a log can do without its timeline."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

import numpy as np
from scipy import sparse

from cope.core.arrays import Array, renumber
from cope.core.conventions import FEW_ROWS
from cope.core.memory import remembered
from cope.core.threads import in_threads
from cope.core.transitions import Transitions

CHUNK = 1 << 16
"""Rows at a time, so that temporary arrays stay in the processor's cache."""
EXACT_ROWS = 1 << 18
"""Up to this many rows, each trajectory is a cluster of its own."""
MOST_CLUSTERS, MOST_ENTRIES = 512, 1 << 21
BATCHES = 10
"""As in the method of batch means, more would each be too short to forget the last."""
BIN_EDGES = np.linspace(-4, 4, 129)
"""In standard deviations of a cell. There is one more bin beyond each end."""


def _summary[T](function: Callable[[Transitions], T]) -> Callable[[Transitions], T]:
    @wraps(function)
    def stored(transitions: Transitions) -> T:
        if function.__name__ not in transitions.summaries:
            transitions.summaries[function.__name__] = function(transitions)
        found: T = transitions.summaries[function.__name__]
        return found

    return stored


def pooled(transitions: Transitions) -> Transitions:
    """The log with its summaries in place of its rows. For discrete logs that is far smaller."""
    for summary in (clusters, successions, fourth_moment, histograms, longest):
        summary(transitions)
    return transitions if transitions.lasting else replace(transitions, timeline=None)


def _chunks(transitions: Transitions) -> Iterator[tuple[int, Array, Array]]:
    timeline = transitions.ordered
    for begin in range(0, len(timeline.group), CHUNK):
        rows = slice(begin, begin + CHUNK)
        yield begin, timeline.group[rows], timeline.deviation[rows]


@dataclass(frozen=True, eq=False)
class Clusters:
    """Each entry has the rows of one group in one cluster: a trajectory, or a run of them.

    A few long trajectories whose rows are correlated are cut into batches instead.
    """

    cluster: Array
    group: Array
    count: Array
    excess: Array
    """The sum of (reward − the group's mean reward)."""

    @property
    def size(self) -> int:
        return int(self.cluster[-1]) + 1

    def totals(self, offset: Array, slope: Array) -> Array:
        """Each cluster's sum of offset[group] + slope[group] × (reward − the group's mean)."""
        counts, excesses = self._matrices(len(offset))
        return np.asarray(counts @ offset + excesses @ slope)

    @remembered
    def _matrices(self, groups: int) -> list[Any]:
        starts = self.cluster.searchsorted(np.arange(self.size + 1))
        places, shape = (self.group.astype(np.int32), starts.astype(np.int32)), (self.size, groups)
        return [
            sparse.csr_array((x.astype(float), *places), shape) for x in (self.count, self.excess)
        ]


def has_memory(transitions: Transitions) -> bool:
    return bool(transitions.lasting or (transitions.history and transitions.history.has_memory))


@_summary
def clusters(transitions: Transitions) -> Clusters:
    timeline, groups = transitions.ordered, len(transitions.count)
    rows = len(timeline.group)
    edges = np.array([0, rows]) if timeline.edges is None else timeline.edges
    if len(edges) <= BATCHES and has_memory(transitions):
        edges = np.union1d(edges, np.linspace(0, rows, BATCHES + 1).astype(np.intp))
    if rows > EXACT_ROWS:
        wanted = int(np.clip(MOST_ENTRIES // groups, 2 * FEW_ROWS, MOST_CLUSTERS))
        edges = np.unique(edges[edges.searchsorted(np.linspace(0, rows, wanted + 1))])
    size = len(edges) - 1
    if size * groups > rows:  # Adding up would save nothing.
        cluster = np.arange(size, dtype=np.int32).repeat(np.diff(edges))
        return Clusters(cluster, timeline.group, np.ones(rows, np.int8), timeline.deviation)
    begins = np.unique(np.append(edges.searchsorted(np.arange(0, rows, 4 * CHUNK)), size))

    def totals(first: int, last: int) -> Array:
        """[count or excess, entry], of a run of clusters."""
        own, entries = slice(edges[first], edges[last]), (last - first) * groups
        key = np.arange(0, entries, groups).repeat(np.diff(edges[first : last + 1]))
        key += timeline.group[own]
        sums = np.bincount(key, timeline.deviation[own], entries)
        return np.array([np.bincount(key, minlength=entries), sums])

    count, excess = np.hstack([*in_threads(totals, begins[:-1].tolist(), begins[1:].tolist())])
    used = np.flatnonzero(count)
    return Clusters(*np.divmod(used, groups), count[used], excess[used])


@_summary
def successions(transitions: Transitions) -> Array:
    """A sample of (a row's group, the group of the next row of its episode)."""
    timeline = transitions.ordered
    stride = (1 + len(timeline.group) // CHUNK) | 1  # Odd, or it could skip half of a period.
    rows = np.arange(0, len(timeline.group), stride)
    rows = rows[timeline.continues(transitions.terminated, rows)]
    return np.stack([timeline.group.take(rows), timeline.group.take(rows + 1)], axis=1)


@_summary
def longest(transitions: Transitions) -> int:
    """The most steps that an episode has in the log."""
    return int(transitions.ordered.lengths(transitions.terminated).max(initial=1))


@_summary
def fourth_moment(transitions: Transitions) -> float:
    """The mean fourth power of the rewards' deviations, within and between groups."""
    total = transitions.count @ np.square(np.square(transitions.reward - transitions.mean_reward))
    for _, _, deviation in _chunks(transitions):
        squares = np.square(deviation, dtype=float)
        total += squares @ squares
    return float(total) / transitions.rows


@dataclass(frozen=True, eq=False)
class Histograms:
    """The rewards of the well-logged cells in which they vary, each in its own standard units."""

    cell: Array
    spread: Array
    """The standard deviation."""
    count: Array
    """[cell, bin]."""


@_summary
def histograms(transitions: Transitions) -> Histograms:
    cells, cell = renumber(transitions.cell, transitions.shape[0] * transitions.shape[1])
    count, bins = transitions.count, len(BIN_EDGES) + 1
    rows = np.bincount(cell, count)
    apart = transitions.reward - (np.bincount(cell, count * transitions.reward) / rows)[cell]
    variance = np.bincount(cell, transitions.scatter + count * apart**2) / rows
    kept = (rows >= FEW_ROWS) & (variance > 1e-12 * transitions.reward_variance)
    kept &= transitions.shape[2] > 1  # Only a confounder with labelled values has use for them.
    counts = np.zeros((kept.sum() + 1) * bins)
    width = np.sqrt(variance) * (BIN_EDGES[1] - BIN_EDGES[0])
    scale = np.divide(1, width, out=np.zeros(len(width)), where=kept)[cell]
    shift, first = apart * scale + bins / 2, bins * (np.cumsum(kept) * kept)[cell]
    for _, group, deviation in _chunks(transitions) if kept.any() else ():
        group = group.astype(np.intp)
        place = (deviation * scale.take(group) + shift.take(group)).clip(0, bins - 1)
        counts += np.bincount(place.astype(np.intp) + first.take(group), minlength=len(counts))
    return Histograms(cells[kept], np.sqrt(variance[kept]), counts.reshape(-1, bins)[1:])
