"""Nyström features of several kernels, reduced to one orthonormal basis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from cope.core.arrays import Array
from cope.kernels import Kernel, Linear, Points
from cope.states.points import DESIGN, evenly
from cope.states.tall import slices

PRIORITY = 100.0
"""The weight that keeps a finite kernel's features among the principal components."""


@dataclass(frozen=True, eq=False)
class Basis:
    """Functions of mean square one. The first is the constant, and the rest have mean zero."""

    landmarks: Mapping[Kernel, Points]
    mixing: Array
    offset: Array
    roots: Mapping[Kernel, Array]
    """For each kernel, the R with k(x, x') ≈ basis(x) R Rᵀ basis(x')."""
    variances: Array
    """Of each function after the constant, under the sum of the kernels."""
    plain: int
    """How many functions, at the front, span the constant, the labels and the linear terms."""

    @property
    def size(self) -> int:
        return len(self.offset)

    def __call__(self, points: Points, dtype: type = float) -> Array:
        out: Array = np.empty((len(points.values), self.size), dtype)
        for rows in slices(len(out)):
            batch = points[rows]
            columns = np.hstack([kernel(batch, at) for kernel, at in self.landmarks.items()])
            out[rows] = columns @ self.mixing + self.offset
        return out


def fit_basis(kernels: Sequence[Kernel], sample: Points, rank: int, tolerance: float) -> Basis:
    """Keep at most `rank` functions, and none with under `tolerance` of a kernel's variance."""
    landmarks, whitening, features = dict[Kernel, Points](), [], []
    candidates = sample[_candidates(sample, max(128, 3 * rank))]
    for kernel in kernels:
        if kernel == Linear(DESIGN):  # Its landmarks are the axes.
            axes = np.eye(sample.values.shape[1])[sample.columns[DESIGN]]
            landmarks[kernel] = replace(sample, values=axes)
            whitening.append(np.eye(len(axes)))
            features.append(kernel(sample, landmarks[kernel]))
            continue
        gram = kernel(candidates, candidates)
        root, order, found, _ = linalg.lapack.dpstrf(gram, tolerance / 10 * gram.diagonal().mean())
        kept = found if kernel.is_finite else min(found, rank + 4)
        landmarks[kernel] = candidates[order[:kept] - 1]
        whitening.append(linalg.solve_triangular(root[:kept, :kept], np.eye(kept)))
        features.append(kernel(sample, landmarks[kernel]) @ whitening[-1])
    count = len(sample.values)
    weight = np.concatenate(
        [
            np.full(f.shape[1], PRIORITY**k.is_finite / np.sqrt((f**2).sum() / count + 1e-300))
            for k, f in zip(kernels, features, strict=True)
        ]
    )
    stacked = np.hstack(features) * weight
    mean = stacked.mean(axis=0)
    stacked -= mean
    variances, vectors = np.linalg.eigh(stacked.T @ stacked / count)
    chosen = np.flatnonzero(variances > tolerance)[::-1][: rank - 1]
    rotation = np.pad(vectors[:, chosen] / np.sqrt(variances[chosen]), ((0, 0), (1, 0)))
    constant = np.eye(len(chosen) + 1)[0]
    values = stacked @ rotation + constant
    return Basis(
        landmarks,
        linalg.block_diag(*whitening) @ (weight[:, None] * rotation),
        constant - mean @ rotation,
        {k: values.T @ f / count for k, f in zip(kernels, features, strict=True)},
        variances[chosen],
        1 + int(np.count_nonzero(variances[chosen] > len(kernels))),
    )


def _candidates(sample: Points, count: int) -> Array:
    """Points that may become landmarks. Every label has one, so that none is lost."""
    spread = evenly(len(sample.values), count)
    if sample.labels == sample.numeric:
        return spread
    firsts = np.unique(sample.values[:, sample.labels], axis=0, return_index=True)[1]
    return np.union1d(spread, firsts)
