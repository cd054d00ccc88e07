"""Least squares for a network with one hidden layer, by Levenberg and Marquardt's method."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cope.core.arrays import Array

CURVATURE_ROWS = 16
"""For each parameter."""


def bend(x: Array) -> Array:
    """A smooth |x|. Beside a line it is a smooth hinge."""
    return np.asarray(np.sqrt(x * x + 1))


@dataclass(frozen=True, eq=False)
class Network:
    """outcome ≈ c · [bend(weights @ inputs), fixed], with one row's worth of ridge on each number.

    Arrays are [function, row].
    """

    inputs: Array
    fixed: Array
    outcome: Array
    weights: Array
    damping: float = 10.0

    @cached_property
    def _features(self) -> Array:
        return np.vstack([bend(self.weights @ self.inputs), self.fixed])

    @cached_property
    def _coefficients(self) -> Array:
        features = self._features
        gram = features @ features.T + np.eye(len(features))
        return np.linalg.solve(gram, features @ self.outcome).astype(features.dtype)

    @cached_property
    def residual(self) -> Array:
        return np.asarray(self.outcome - self._coefficients @ self._features)

    @cached_property
    def loss(self) -> float:
        parts = self.residual, self._coefficients, self.weights
        return sum(float(np.vdot(part, part)) for part in parts)

    def improved(self, trials: int) -> Network:
        """The coefficients are solved for at each trial, so only the weights are damped."""
        best, damping, count = self, self.damping, self.weights.size
        for _ in range(trials):
            information, score = best._normal_equations
            damped = information + np.diag(damping * (np.arange(len(score)) < count))
            step = np.linalg.solve(damped, score)[:count].astype(self.weights.dtype)
            trial = replace(self, weights=best.weights + step.reshape(self.weights.shape))
            best, damping = (trial, damping / 3) if trial.loss < best.loss else (best, damping * 4)
        return replace(best, damping=damping)

    @cached_property
    def _normal_equations(self) -> tuple[Array, Array]:
        """The curvature only steers, so some of the rows serve for it."""
        units, features = len(self.weights), self._features
        slopes = self._coefficients[:units, None] * (self.weights @ self.inputs) / features[:units]
        score = np.append((slopes * self.residual) @ self.inputs.T, features @ self.residual)
        stride = max(1, len(self.outcome) // (CURVATURE_ROWS * len(score)))
        by_weight = slopes[:, None, ::stride] * self.inputs[:, ::stride].copy()
        jacobian = np.vstack([by_weight.reshape(self.weights.size, -1), features[:, ::stride]])
        information = stride * (jacobian @ jacobian.T) + np.eye(len(score))
        return information, score - np.append(self.weights, self._coefficients)
