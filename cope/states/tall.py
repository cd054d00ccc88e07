"""Products with tall matrices, taken in batches so that no large copy is made."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from cope.core.arrays import Array

BATCH = 4_096


@dataclass(frozen=True, eq=False)
class Lookup:
    """The matrix [table[index], beside], which is never formed whole."""

    table: Array
    index: Array
    beside: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), self.table.shape[1] + self.beside.shape[1]

    def __getitem__(self, rows: Array | slice) -> Array:
        found = self.table.take(self.index[rows], axis=0)
        return np.hstack([found, self.beside[rows]]) if self.beside.shape[1] else np.asarray(found)

    def of_rows(self, rows: Array) -> Lookup:
        return Lookup(self.table[self.index[rows]], np.arange(len(rows)), self.beside[rows])

    def times(self, coefficients: Array) -> Array:
        """matrix @ coefficients, with no row of the table copied."""
        own, others = np.split(coefficients, [self.table.shape[1]])
        return np.asarray(times(self.table, own)[self.index] + self.beside @ others)

    def totals(self, weights: Array) -> Array:
        """weights @ matrix."""
        by_entry = np.bincount(self.index % max(len(self.table), 1), weights, len(self.table))
        return np.append(cross(self.table, by_entry[:, None]), weights @ self.beside)


class Tall(Protocol):
    """A matrix that gives its rows on request."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Any, /) -> Any: ...


@dataclass(frozen=True, eq=False)
class Placed:
    """Each row of a matrix in its own of `count` runs of columns, with zeros in the others."""

    matrix: Tall
    run: Array
    count: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.run), self.count * self.matrix.shape[1]

    def __getitem__(self, rows: Array | slice) -> Array:
        own = self.matrix[rows]
        if self.count == 1:
            return np.asarray(own)
        is_here = self.run[rows, None] == np.arange(self.count)
        return np.asarray((is_here[:, :, None] * own[:, None]).reshape(len(own), -1))


def slices(count: int) -> list[slice]:
    return [slice(begin, begin + BATCH) for begin in range(0, count, BATCH)]


def cross(left: Tall, right: Tall, weight: Array | None = None) -> Array:
    """Σ_i weight_i left_i right_iᵀ, in double precision."""
    sums = np.zeros((left.shape[1], right.shape[1]))
    for rows in slices(left.shape[0]):
        batch = left[rows].astype(float, copy=False)
        other = batch if right is left else right[rows]
        sums += batch.T @ (other if weight is None else weight[rows, None] * other)
    return sums


def times(matrix: Tall, coefficients: Array) -> Array:
    """matrix @ coefficients, in double precision."""
    out = np.empty((matrix.shape[0], *coefficients.shape[1:]))
    for rows in slices(len(out)):
        out[rows] = matrix[rows] @ coefficients
    return out
