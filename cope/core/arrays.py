"""Small array operations that the stages share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TINY = 1e-12
"""A count or probability below this is zero."""


def sum_by(index: Array, values: Array, size: int) -> Array:
    """out[k] = Σ values[i] over the i with index[i] = k."""
    if values.ndim == 1:
        return np.bincount(index, values, size).astype(float, copy=False)
    columns = values.reshape(len(values), int(np.prod(values.shape[1:])))
    out = np.empty((size, columns.shape[1]))
    for j in range(columns.shape[1]):
        out[:, j] = np.bincount(index, columns[:, j], size)
    return out.reshape(size, *values.shape[1:])


def outer_by(index: Array, weight: Array, vectors: Array, size: int) -> Array:
    """out[k] = Σ weight[i] vectors[i] vectors[i]ᵀ over the i with index[i] = k."""
    return np.stack(
        [sum_by(index, (weight * column)[:, None] * vectors, size) for column in vectors.T], axis=1
    )


def divide(top: Array | float, bottom: Array, otherwise: float = 0.0) -> Array:
    """top / bottom, or `otherwise` where bottom is not positive."""
    out = np.full(np.broadcast_shapes(np.shape(top), bottom.shape), otherwise)
    np.divide(top, bottom, out=out, where=bottom > TINY)
    return out


def normalise(weights: Array, axis: int | tuple[int, ...] = -1) -> Array:
    """Scale to a sum of one along `axis`. All-zero slices stay zero."""
    return divide(weights, weights.sum(axis, keepdims=True))


def dots(left: Array, right: Array) -> Array:
    """Dot products along the last axis."""
    out: Array = np.einsum("...i,...i->...", left, right)
    return out


def apply(matrices: Array, vectors: Array) -> Array:
    """Multiply each matrix of a stack by its vector."""
    out: Array = np.einsum("...ij,...j->...i", matrices, vectors)
    return out


def renumber(key: Array, size: int) -> tuple[Array, Array]:
    """The sorted distinct values of `key`, all in [0, size), and each entry's rank among them."""
    if size > max(4 * len(key), 1 << 12):
        distinct, rank = np.unique(key, return_inverse=True)
        return distinct, rank
    present = np.zeros(size, bool)
    present[key] = True
    distinct = np.flatnonzero(present)
    if len(distinct) == size:
        return distinct, key
    ranks = np.empty(size, np.intp)
    ranks[distinct] = np.arange(len(distinct))
    return distinct, ranks.take(key)


def representatives(group: Array, size: int) -> Array:
    """The position of one member of each group."""
    position = np.empty(size, np.intp)
    position[group] = np.arange(len(group))
    return position
