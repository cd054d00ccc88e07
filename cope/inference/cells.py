"""Ridge regression on the posterior within each cell, with the cell's own mean left free."""

from dataclasses import dataclass

import numpy as np

from cope.core.arrays import Array, apply, divide, outer_by, sum_by
from cope.inference.linear import LinearModel


@dataclass(frozen=True, eq=False)
class Cells:
    """A partition of the groups, with the spectrum of the posterior's variation in each part."""

    cell: Array
    posterior: Array
    count: Array
    rows: Array
    mean: Array
    """p[cell, u], the mean posterior."""
    spread: Array
    """The eigenvalues of Cov(φ/√p): the share of each contrast of U that the posterior reveals."""
    contrasts: Array
    """[cell, u, k]: the eigenvectors, as functions of u with mean zero under p."""

    @property
    def size(self) -> int:
        return len(self.rows)

    def model(self, ridge: Array | float) -> LinearModel:
        """The model that penalises Var_p μ by `ridge` × the cell's rows."""
        inverse = self.inverse(ridge)
        return LinearModel(
            self.cell, self.size, self.posterior, self.count, lambda mass: apply(inverse, mass)
        )

    def inverse(self, ridge: Array | float) -> Array:
        gain = (self.spread > 0) / (self.spread + np.reshape(ridge, (-1, 1)))
        slopes = np.einsum("cuk,cvk->cuv", self.contrasts * gain[:, None, :], self.contrasts)
        inverse: Array = (1 + slopes) / self.rows[:, None, None]
        return inverse

    def shift(self, mass: Array) -> Array:
        """How far mass[cell, u] lies from the cell's own mix of U, along each contrast."""
        return apply(self.contrasts.swapaxes(1, 2), mass)

    def variance(self, values: Array, scatter: Array) -> tuple[Array, float]:
        """Each cell's variance, and the pooled one, of groups with these means and scatters.

        Each borrows one row's worth from the next level up, so that a thin cell never looks sure.
        """
        centre = sum_by(self.cell, self.count * values, self.size) / self.rows
        within = scatter + self.count * (values - centre.take(self.cell)) ** 2
        squares, total = sum_by(self.cell, within, self.size), self.rows.sum()
        between = self.rows @ (centre - self.rows @ centre / total) ** 2
        pooled = (squares.sum() + (squares.sum() + between) / total) / (total - self.size + 1)
        return (squares + pooled) / self.rows, float(pooled)


def make_cells(cell: Array, posterior: Array, count: Array) -> Cells:
    """`cell` numbers the parts from zero, and none is empty."""
    rows = np.bincount(cell, count)
    size, values = len(rows), posterior.shape[1]
    if values == 1:
        nothing = np.zeros((size, 1, 0))
        return Cells(cell, posterior, count, rows, np.ones((size, 1)), nothing[:, 0], nothing)
    mean = sum_by(cell, count[:, None] * posterior, size) / rows[:, None]
    whiten = np.sqrt(divide(1.0, mean))
    centred = (posterior - mean.take(cell, axis=0)) * whiten.take(cell, axis=0)
    covariance = outer_by(cell, count, centred, size) / rows[:, None, None]
    # √p is no contrast. Giving it the eigenvalue −1 puts it first, to be dropped.
    root = np.sqrt(mean)
    spread, vectors = np.linalg.eigh(covariance - root[:, :, None] * root[:, None, :])
    spread = np.where(spread[:, 1:] > 1e-11, spread[:, 1:], 0)
    return Cells(cell, posterior, count, rows, mean, spread, whiten[:, :, None] * vectors[:, :, 1:])
