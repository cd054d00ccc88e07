"""Estimators that need no balancing, each written as weights on the rewards."""

from dataclasses import dataclass
from typing import ClassVar

from cope.balancing.moments import target_moments
from cope.core.arrays import TINY, Array, divide, dots
from cope.core.stages import (
    Confidence,
    Estimate,
    Gram,
    Penalty,
    Question,
    Ratio,
    weighted_estimate,
)
from cope.core.tally import Tally


@dataclass(frozen=True, eq=False)
class FixedWeights(Gram):
    weights: Array


@dataclass(frozen=True)
class AsGiven:
    """The solver for weights that the gram stage has settled."""

    reads_penalty: ClassVar[bool] = False

    def solve(self, tally: Tally, gram: FixedWeights, C: Penalty) -> Estimate:
        return weighted_estimate(tally, gram.weights, gram.notes)


@dataclass(frozen=True)
class Importance:
    """W = dβ."""

    def gram(
        self, tally: Tally, question: Question, ratio: Ratio, confidence: Confidence
    ) -> FixedWeights:
        return FixedWeights(ratio.notes, ratio.weights)


@dataclass(frozen=True)
class Regression:
    """Σ t(s,a,u) μ̂(s,a,u), where μ̂ is the mean reward with U imputed from the posterior."""

    corrected: bool = False
    """Whether to add the mean of dβ (R − μ̂), which makes the estimate doubly robust."""

    def gram(
        self, tally: Tally, question: Question, ratio: Ratio, confidence: Confidence
    ) -> FixedWeights:
        t = target_moments(tally, question.target, ratio.d)
        if not self.corrected:
            return FixedWeights(ratio.notes, regression_weights(tally, t))
        reached = tally.by_cell(ratio.weights[:, None] * tally.expected) / tally.rows
        return FixedWeights(ratio.notes, ratio.weights + regression_weights(tally, t - reached))


def regression_weights(tally: Tally, t: Array) -> Array:
    """The W with mean(W·R) = Σ t μ̂. Where (s, a, u) has no rows, μ̂ is the overall mean."""
    per_row = dots(tally.posterior, tally.at_cell(divide(t, tally.support)))
    weights: Array = tally.rows * per_row + t[tally.support <= TINY].sum()
    return weights
