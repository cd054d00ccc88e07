"""Kernel terms for what the two policies know about the reward.

A logger that sees U tends to pick the actions that suit it, and a target is usually chosen for
earning more. Shrinking toward a kernel that ignores this errs the same way in every cell.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cope.core.arrays import Array, normalise
from cope.core.tally import Tally
from cope.inference.linear import LinearModel

EVIDENCE = 2.0
"""A trend is kept once its squared z-score exceeds this."""


@dataclass(frozen=True, eq=False)
class Trends:
    features: Array
    """[trend, cell, u]."""
    penalties: Array
    """The noise over each coefficient's prior variance."""

    def rebalanced(
        self,
        model: LinearModel,
        residual: Callable[[Array], Array],
        weights: Array,
        mass: Array,
        scale: float,
    ) -> Array:
        """The weights of `model` with these terms added, their penalties times `scale`."""
        if not len(self.features):
            return weights
        columns = np.stack([model.at_rows(feature) for feature in self.features])
        left = np.stack([residual(column) for column in columns])
        information = (columns * model.count) @ left.T + np.diag(scale * self.penalties)
        missed = self.features.reshape(len(columns), -1) @ mass.ravel()
        missed -= columns @ (model.count * weights)
        moved: Array = weights + np.linalg.lstsq(information, missed)[0] @ left
        return moved


def find_trends(
    tally: Tally, target: Array, model: LinearModel, unexplained: Array, noise: float
) -> Trends:
    """Test log π_b and π_e against the reward that `model` leaves unexplained."""
    propensity = np.log(normalise(tally.support + 0.5, axis=1))
    features, penalties = [], []
    for table in (propensity - propensity.mean(axis=1, keepdims=True), target):
        feature = table.reshape(-1, tally.shape[2])
        column = model.at_rows(feature)
        information = (tally.count * column) @ model.residual(column)
        if information < 1e-9 * (tally.count @ column**2) + 1e-12:
            continue
        slope = (tally.count * column) @ unexplained / information
        variance = slope**2 - EVIDENCE * noise / information
        if variance > 0:
            features.append(feature)
            penalties.append(noise / variance)
    return Trends(np.array(features), np.array(penalties))
