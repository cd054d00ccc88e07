"""Run any estimator as if there were no confounder."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cope.core.arrays import dots, normalise
from cope.core.policies import averaged_over_confounder
from cope.core.stages import (
    Confidence,
    Estimate,
    Estimator,
    Features,
    Gram,
    Penalty,
    Question,
    Ratio,
    RatioMethod,
    Solver,
)
from cope.core.tally import Tally, without_confounder


def _averaged(tally: Tally, question: Question) -> Question:
    """The target averaged over U. The behaviour policy becomes the empirical π_b(a|s)."""
    target, prior = question.target, normalise(tally.support.sum(axis=(0, 1)))
    if isinstance(target, np.ndarray):
        return Question(dots(target, prior)[:, :, None], question.criterion)
    return Question(averaged_over_confounder(target, tally), question.criterion)


@dataclass(frozen=True)
class BlindRatio:
    inner: RatioMethod

    def ratio(self, tally: Tally, question: Question) -> Ratio:
        return self.inner.ratio(without_confounder(tally), _averaged(tally, question))


@dataclass(frozen=True)
class BlindFeatures:
    inner: Features

    def gram(self, tally: Tally, question: Question, ratio: Any, confidence: Confidence) -> Gram:
        blind = without_confounder(tally)
        return self.inner.gram(blind, _averaged(tally, question), ratio, confidence)


@dataclass(frozen=True)
class BlindSolver:
    inner: Solver
    reads_penalty: ClassVar[bool] = True

    def solve(self, tally: Tally, gram: Any, C: Penalty) -> Estimate:
        return self.inner.solve(without_confounder(tally), gram, C)


def ignoring_confounder(name: str, estimator: Estimator) -> Estimator:
    return Estimator(
        name,
        BlindRatio(estimator.ratio),
        BlindFeatures(estimator.features),
        BlindSolver(estimator.solver),
        estimator.continuous and ignoring_confounder(name, estimator.continuous),
    )
