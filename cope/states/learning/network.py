"""Least squares for a network with one hidden layer, by Levenberg and Marquardt's method."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cope.core.arrays import Array

TRIALS = 45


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

    def fitted(self) -> "Network":
        """The coefficients are solved for at each trial, so only the weights are damped."""
        best, damping, count = self, 10.0, self.weights.size
        information, score = best._normal_equations()
        for _ in range(TRIALS):
            damped = information + np.diag(damping * (np.arange(len(score)) < count))
            step = np.linalg.solve(damped, score)[:count].astype(self.weights.dtype)
            weights = best.weights + step.reshape(self.weights.shape)
            trial = replace(self, weights=weights)
            if trial.loss < best.loss:
                best, damping = trial, damping / 3
                information, score = best._normal_equations()
            else:
                damping *= 4
        return best

    def _normal_equations(self) -> tuple[Array, Array]:
        units = len(self.weights)
        slopes = self._coefficients[:units, None] * (self.weights @ self.inputs)
        by_weight = (slopes / self._features[:units])[:, None] * self.inputs
        jacobian = np.vstack([by_weight.reshape(self.weights.size, -1), self._features])
        score = jacobian @ self.residual - np.append(self.weights, self._coefficients)
        return jacobian @ jacobian.T + np.eye(len(jacobian)), score
