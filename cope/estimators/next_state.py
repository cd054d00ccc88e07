"""A term g(a, s') in the reward, solved for after the regression on Φ is projected out."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg, minres

from cope.core.arrays import Array, apply
from cope.inference.interval import Imbalance
from cope.states.regression import Regression, gram_matrix
from cope.states.sequels import Sequels, sequels

PRECISION = 1e-6
"""A direction of g that Φ explains but for this share is not told apart from it."""


@dataclass(frozen=True, eq=False)
class NextStateTerm:
    """Weighted least squares. The fit has a prior by which g varies as much as the rewards do."""

    regression: Regression
    variance: Array
    """The noise in each block."""

    @property
    def size(self) -> int:
        return int(self._z.mixed.shape[1])

    def fit(self, outcome: Array) -> tuple[Array, float]:
        """ĝ at each group, and the score statistic of g = 0."""
        features = self.regression.features
        residual = outcome - features.at_rows(self.regression.fit(outcome))
        score = self._z.totals(residual / self.variance.take(features.block))
        prior = 1 / features.transitions.reward_variance
        g = self._solve(score, prior, noisy=True)
        statistic = float(score @ g)
        if features.is_tabular and features.posterior.gap is not None:
            g = self._solve(score, prior, noisy=False)
        return self._z.at_rows(g), statistic

    def balancing(self, gap: Array) -> tuple[Array, Array]:
        """Weights, and their moments of Φ. With those undone, they add the moments Zᵀ gap."""
        features = self.regression.features
        g = self._solve(self._z.totals(gap), 0, noisy=not features.is_tabular)
        weights = self._z.at_rows(g) / self.variance.take(features.block)
        return weights, features.moments(weights)

    def imbalance(self, gap: Array) -> Imbalance:
        """What it can cost that weights differ by `gap` from those that match the next states."""
        transitions = self.regression.features.transitions
        rows = self._z.gram(np.ones(len(self.variance))).diagonal()
        missed = self._z.totals(gap) * np.sqrt(transitions.rows / (rows + 1))
        return Imbalance(missed[None], np.sqrt([transitions.reward_variance]))

    @property
    def _z(self) -> Sequels:
        return sequels(self.regression.features)

    def _solve(self, right: Array, prior: float, *, noisy: bool) -> Array:
        """Solve with ZᵀZ less what Φ explains of it, and a ridge of `prior` or else a tiny one.

        With the draws' noise in, the matrix is the variance of the scores, and never singular. But
        it shrinks g. Smooth features need that, as some of their g always mimic U.
        """
        inverse, mixed, solver = self.regression.inverse, self._z.mixed, cg
        if (noise := gram_matrix(self.regression.features).noise) is not None:
            inverse, solver = (
                (inverse - inverse @ noise @ inverse, cg) if noisy else (inverse, minres)
            )
        inverse, across, gram = (
            inverse / self.variance[:, None, None],
            mixed.T,
            self._z.gram(1 / self.variance),
        )
        ridge = prior or PRECISION * (gram.diagonal() + 1 / self.variance.max())

        def product(g: Array) -> Array:
            explained = apply(inverse, (mixed @ g).reshape(inverse.shape[:2]))
            return np.asarray(gram @ g - across @ explained.ravel() + ridge * g)

        system, jacobi = (
            LinearOperator((self.size,) * 2, function, dtype=float)
            for function in (product, (1 / (gram.diagonal() + ridge)).__mul__)
        )
        return np.asarray(solver(system, right, rtol=PRECISION, maxiter=300, M=jacobi)[0])
