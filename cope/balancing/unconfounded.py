"""Run any estimator as if there were no confounder."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cope.core.arrays import dots, normalise
from cope.core.policies import Atom, AveragedPolicy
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
    if target.sees_confounder:
        values: tuple[Atom, ...] = tuple(range(len(prior)))
        if tally.draws is not None:
            ranked = np.argsort(tally.draws[:, 0, 0])
            values = tuple(tally.draws[ranked[(np.arange(32) * 2 + 1) * len(ranked) // 64], 0])
            prior = np.full(32, 1 / 32)
        target = AveragedPolicy(target, values, prior)
    return Question(target, question.criterion)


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
