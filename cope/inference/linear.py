"""Linear models of the reward, R ≈ Σ_u φ(u) μ(cell, u) + g(s'), used both ways.

Each is given by one symmetric map, (XᵀX + penalty)⁻¹. Applied to XᵀR it gives the fitted μ.
Applied to a target's mass it gives the balancing weights.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from cope.core.arrays import Array, divide, dots, renumber, sum_by
from cope.core.tally import Tally, per_log


@dataclass(frozen=True, eq=False)
class LinearModel:
    cell: Array
    cells: int
    posterior: Array
    count: Array
    inverse: Callable[[Array], Array]
    """The map, on arrays [cell, u]."""

    def at_rows(self, table: Array) -> Array:
        """X μ."""
        return dots(self.posterior, table.take(self.cell, axis=0))

    def moments(self, values: Array) -> Array:
        """Xᵀ v, for a value that all rows of a group share."""
        return sum_by(self.cell, (self.count * values)[:, None] * self.posterior, self.cells)

    def weights(self, mass: Array) -> Array:
        """The weight of each group's rows, with Σ w R = Σ mass × μ̂."""
        return self.at_rows(self.inverse(mass))

    def fit(self, values: Array) -> Array:
        return self.inverse(self.moments(values))

    def residual(self, values: Array) -> Array:
        left: Array = values - self.at_rows(self.fit(values))
        return left


@per_log
def outcomes(tally: Tally) -> Array:
    """Number each group's (next state, terminated): the argument of g.

    A cut row's next state could be any, so each group of cut rows is an outcome of its own.
    """
    known, groups = 2 * tally.shape[0] + 2, len(tally.count)
    key = 2 * (tally.next_state + 1) + tally.terminated
    return renumber(np.where(key == 0, known + np.arange(groups), key), known + groups)[1]


@dataclass(frozen=True, eq=False)
class NextStateTerm:
    """g(s'), added to a model. It is solved for after the model has been projected out."""

    model: LinearModel
    outcome: Array
    precision: Array | float = 1.0
    """One over the noise variance of each group. It must be constant within a cell."""
    penalty: float = 0.0

    def totals(self, values: Array) -> Array:
        return np.bincount(self.outcome, self.model.count * values)

    def effect(self, values: Array) -> Array:
        """ĝ at each group."""
        right = self.totals(self.precision * self.model.residual(values))
        return self._solve(right).take(self.outcome)

    def residual(self, values: Array) -> Array:
        return self.model.residual(values - self.effect(values))

    def rebalanced(self, weights: Array, exact: Array) -> Array:
        """The least change to `weights` that gives each next state the mass that `exact` does."""
        push = self._solve(self.totals(exact - weights)).take(self.outcome)
        moved: Array = weights + self.precision * self.model.residual(push)
        return moved

    def _solve(self, right: Array) -> Array:
        scale = self.totals(self.precision * np.ones(len(self.outcome)))
        damping = self.penalty + 1e-11 * scale
        shape = (len(right),) * 2

        def product(g: Array) -> Array:
            left = self.model.residual(g.take(self.outcome))
            out: Array = self.totals(self.precision * left) + damping * g
            return out

        jacobi = divide(scale.max(), scale + self.penalty)
        answer, _ = cg(
            LinearOperator(shape, product, dtype=float),
            right,
            rtol=1e-9,
            atol=1e-300,
            maxiter=300,
            M=LinearOperator(shape, lambda g: jacobi * g, dtype=float),
        )
        return np.asarray(answer)
