"""Each row's posterior, as the moments of the confounder's features χ(U)."""

from dataclasses import dataclass

import numpy as np

from cope.core.arrays import Array, apply, dots


@dataclass(frozen=True, eq=False)
class Posterior:
    """For labelled values χ is one-hot, and `mean` says it all. For draws, χ₀ is the constant."""

    mean: Array
    """E[χ(U) | row]."""
    square: Array | None = None
    """E[χ χᵀ | row], for draws."""
    gap: Array | None = None
    """For draws, the difference between two halves of them, scaled to have the noise of `mean`."""

    @property
    def size(self) -> int:
        return int(self.mean.shape[1])

    @property
    def one(self) -> Array:
        """The coefficients of the function 1."""
        return np.ones(self.size) if self.square is None else np.eye(1, self.size)[0]

    def with_itself(self, j: int) -> Array:
        """E[χ_j χ | row]."""
        if self.square is None:
            return np.asarray(self.mean * (np.arange(self.size) == j))
        return self.square[:, j]

    def same_draw(self, f: Array, g: Array) -> Array:
        """E[f(U) g(U) | row], for coefficients [group, j]."""
        return dots(f, self.mean * g if self.square is None else apply(self.square, g))

    def other_draw(self, f: Array, g: Array) -> Array:
        """E[f(U) | row] E[g(U) | row], without the bias that shared draws would cause."""
        product = dots(f, self.mean) * dots(g, self.mean)
        return np.asarray(
            product - (0 if self.gap is None else dots(f, self.gap) * dots(g, self.gap))
        )

    def spread(self, f: Array) -> Array:
        """A vector for each row, linear in f, whose length is the deviation of f(U) given the row.

        With draws, all rows are taken to have the mean of their covariances.
        """
        if self.square is None:
            return np.asarray(np.sqrt(self.mean) * (f - dots(f, self.mean)[:, None]))
        assert self.gap is not None
        between = (self.mean.T @ self.mean - self.gap.T @ self.gap) / len(self.mean)
        variances, directions = np.linalg.eigh(self.square.mean(axis=0, dtype=float) - between)
        return np.asarray(f @ (directions * np.sqrt(variances.clip(0))))
