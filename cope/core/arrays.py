"""Small array operations that the stages share."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TINY = 1e-12
"""A count or probability below this is zero."""
GLANCE = 1 << 14
"""So many entries of a long column often show all of its values, and save reading the rest."""


def sum_by(index: Array, values: Array, size: int) -> Array:
    """out[k] = Σ values[i] over the i with index[i] = k."""
    if values.ndim == 1:
        return np.bincount(index, values, size).astype(float, copy=False)
    columns = values.reshape(len(values), math.prod(values.shape[1:]))
    out = np.empty((size, columns.shape[1]))
    for j in range(columns.shape[1]):
        out[:, j] = np.bincount(index, columns[:, j], size)
    return out.reshape(size, *values.shape[1:])


def divide(top: Array | float, bottom: Array) -> Array:
    """top / bottom, or zero where bottom is not positive."""
    return np.asarray(top / np.where(bottom > TINY, bottom, np.inf))


def normalise(weights: Array, axis: int | tuple[int, ...] = -1) -> Array:
    """Scale to a sum of one along `axis`. All-zero slices stay zero."""
    return divide(weights, weights.sum(axis, keepdims=True))


def dots(left: Array, right: Array) -> Array:
    """Dot products along the last axis."""
    if left.shape[-1] == right.shape[-1] == 1:
        return np.asarray(left[..., 0] * right[..., 0])
    return np.asarray(np.einsum("...i,...i->...", left, right))


def apply(matrices: Array, vectors: Array) -> Array:
    """Multiply each matrix of a stack by its vector."""
    if vectors.shape[-1] == 1:
        return np.asarray(matrices[..., 0] * vectors)
    out: Array = np.einsum("...ij,...j->...i", matrices, vectors)
    return out


def renumber(key: Array, size: int) -> tuple[Array, Array]:
    """The sorted distinct values of `key`, all in [0, size), and each entry's rank among them."""
    if size > max(4 * len(key), 1 << 12):
        return _renumber_by_sorting(key, size)
    present = np.zeros(size, bool)
    present[key[:GLANCE]] = True
    if not present.all():
        present[key[GLANCE:]] = True
    distinct = np.flatnonzero(present)
    if len(distinct) == size:
        return distinct, key
    ranks = np.empty(size, np.intp)
    ranks[distinct] = np.arange(len(distinct))
    return distinct, ranks.take(key)


def _renumber_by_sorting(key: Array, size: int) -> tuple[Array, Array]:
    bits = len(key).bit_length()
    if size >> (63 - bits) or not len(key):
        distinct, rank = np.unique(key, return_inverse=True)
        return distinct, rank
    # Sorting keys with their positions packed in is several times quicker than an argsort.
    packed = key.astype(np.int64) << bits
    packed |= np.arange(len(key))
    packed.sort()
    ordered = packed >> bits
    new = np.append(True, ordered[1:] != ordered[:-1])
    rank = np.empty(len(key), np.intp)
    rank[packed & ((1 << bits) - 1)] = np.cumsum(new) - 1
    return ordered.compress(new), rank


def representatives(group: Array, size: int) -> Array:
    """The position of the last member of each group."""
    position = np.full(size, -1)
    for begin in (max(len(group) - GLANCE, 0), 0):
        position[group[begin:]] = np.arange(begin, len(group))
        if not begin or position.min() >= 0:
            break
    return position


def roundest(low: float, high: float) -> float:
    """A number strictly between these, with as few digits as possible."""
    for decimals in range(-15, 16):
        own = round(math.floor(low * 10.0**decimals + 1) / 10.0**decimals, decimals)
        if low < own < high:
            return own + 0.0
    return (low + high) / 2
