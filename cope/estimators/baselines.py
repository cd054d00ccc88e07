"""Estimators that need no balancing, each written as weights on the rewards."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cope.core.arrays import TINY, Array
from cope.core.stages import (
    Confidence,
    Estimand,
    Estimate,
    Gram,
    Notes,
    Penalty,
    Ratio,
    weighted_estimate,
)
from cope.core.transitions import Transitions, without_confounder
from cope.estimators.moments import target_moments
from cope.estimators.ratio import FlowBalance
from cope.states.choice import features_of
from cope.states.regression import imputed
from cope.states.space import Space


@dataclass(frozen=True, eq=False)
class FixedWeights(Gram):
    weights: Array


@dataclass(frozen=True)
class AsGiven:
    """The solver for weights that the gram stage has settled."""

    reads_penalty: ClassVar[bool] = False

    def solve(self, transitions: Transitions, gram: FixedWeights, C: Penalty) -> Estimate:
        return weighted_estimate(transitions, gram.weights, gram.notes)


@dataclass(frozen=True)
class Importance:
    """W = dβ."""

    def gram(
        self, transitions: Transitions, estimand: Estimand, ratio: Ratio, confidence: Confidence
    ) -> FixedWeights:
        return FixedWeights(ratio.notes, ratio.weights)


@dataclass(frozen=True)
class Regression:
    """Σ t(s,a,u) μ̂(s,a,u), where μ̂ is the mean reward with U imputed from the posterior."""

    corrected: bool = False
    """Whether to add the mean of dβ (R − μ̂), which makes the estimate doubly robust."""

    def gram(
        self, transitions: Transitions, estimand: Estimand, ratio: Ratio, confidence: Confidence
    ) -> FixedWeights:
        features = features_of(transitions, Space())
        base = ratio.weights * self.corrected
        left = transitions.rows * target_moments(features, estimand.target, ratio.d)
        left -= features.moments(base)
        weights = base + imputed(features, plain=True).weights(left)
        if features.is_tabular:  # Where (s, a, u) has no rows, μ̂ is the overall mean.
            weights += left[features.target(transitions.support) <= TINY].sum() / transitions.rows
        return FixedWeights(ratio.notes, weights)


@dataclass(frozen=True)
class AsLogged:
    """No correction: the mean reward per row, or the log's own return. It ignores the target."""

    def ratio(self, transitions: Transitions, estimand: Estimand) -> Ratio:
        if estimand.criterion.is_sum:
            return FlowBalance(as_logged=True).ratio(without_confounder(transitions), estimand)
        groups = len(transitions.count)
        sites = groups if transitions.is_continuous else transitions.shape[0]
        return Ratio(np.ones(sites), np.ones(groups), Notes())
