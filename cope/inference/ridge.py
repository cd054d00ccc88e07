"""Choose the cell-by-cell weights whose interval is narrowest."""

from dataclasses import dataclass

import numpy as np

from cope.core.arrays import Array, divide, dots
from cope.inference.cells import Cells
from cope.inference.interval import Imbalance, half_width
from cope.inference.linear import LinearModel, NextStateTerm

RIDGES = np.append(10 ** np.arange(-7, 1, 0.5), 1e9)
PRICES = 2.0 ** np.arange(-2, 7)
"""Rates, per standard error, at which variance is traded for bias."""


@dataclass(frozen=True, eq=False)
class Balance:
    """A problem: weights that match mass[cell, u], when outcomes have these variances."""

    cells: Cells
    mass: Array
    variance: Array
    span: float
    other_variance: float
    """The part of the estimate's variance that the weights do not change."""
    level: float

    def ridges(self) -> Array:
        """Each cell's ridge.

        At a given price of variance in bias the cells are independent, so a search over the
        price covers every choice worth making.
        """
        cells = self.cells
        squares = cells.shift(self.mass)[:, None, :] ** 2
        spread = cells.spread[:, None, :]
        kept = spread / (spread + RIDGES[:, None])
        bias = np.sqrt(self.variance[:, None] * dots(squares, (1 - kept) ** 2))
        per_row = self.variance / cells.rows
        added = per_row[:, None] * dots(squares, kept / (spread + RIDGES[:, None]))
        least = self.other_variance + per_row @ self.mass.sum(axis=1) ** 2
        prices = PRICES / np.sqrt(least + 1e-300)
        picks = np.stack([np.argmin(bias + price * added, axis=1) for price in prices], axis=1)
        biases, variances = (
            x[np.arange(len(x))[:, None], picks].sum(axis=0) for x in (bias, added)
        )
        best = np.argmin(half_width(np.sqrt(least + variances), biases, self.level))
        ridges: Array = RIDGES[picks[:, best]]
        return ridges

    def imbalance(self, model: LinearModel, weights: Array) -> Imbalance:
        cost = np.sqrt(self.variance[:, None] * divide(1.0, self.cells.mean))
        return Imbalance(self.mass - model.moments(weights), cost, self.span)

    def width(self, model: LinearModel, weights: Array) -> float:
        noise = (model.count * weights**2) @ self.variance.take(model.cell)
        bias = self.imbalance(model, weights).bound()
        return float(half_width(np.sqrt(self.other_variance + noise), bias, self.level))

    def lasting_bias(self) -> float:
        """The part of the bias bound in well-logged cells that no weights remove."""
        cells = self.cells
        blind = cells.shift(self.mass) * (cells.spread == 0) * (cells.rows >= 30)[:, None]
        return float(np.sqrt(self.variance * dots(blind, blind)).sum())

    def with_next_state(self, outcome: Array, exact: Array) -> tuple[Array, Array]:
        """Ridges, and weights that also give each next state the mass that `exact` does."""
        ridges, tried = self.ridges(), []
        precision = (self.variance.mean() / self.variance).clip(max=1e4).take(self.cells.cell)
        # If the next state explains most of the posterior, balancing both costs much more than
        # `ridges` foresaw, and balancing U less closely can be better.
        for floor in (0, 1e-4, 1e-3, 1e-2, 1e-1, 1):
            model = self.cells.model(np.maximum(ridges, floor))
            free = model.weights(self.mass)
            term = NextStateTerm(model, outcome, precision)
            weights = term.rebalanced(free, exact)
            width = self.width(model, weights)
            unbalanced = self.span * np.abs(term.totals(weights - exact)).sum()
            if unbalanced < 0.02 * width:
                tried.append((width, np.maximum(ridges, floor), weights))
                if not floor and width <= 1.2 * self.width(model, free):
                    break
        tried.append((self.width(model, exact), np.full(len(ridges), RIDGES[-1]), exact))
        return min(tried, key=lambda found: found[0])[1:]
