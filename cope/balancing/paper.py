"""The paper's balancing weights, with the kernel δ(s,s') δ(a,a') δ(u,u')."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cope.balancing.moments import gram_blocks, target_moments
from cope.core.arrays import Array, apply, dots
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
class SpectralGram(Gram):
    """XᵀX = V Λ Vᵀ in blocks, and t. One decomposition serves every C."""

    eigenvalues: Array
    eigenvectors: Array
    target: Array

    def coefficients(self, C: float) -> Array:
        """(XᵀX + C I)⁻¹ t, without the directions in which X is zero."""
        spanned = self.eigenvalues > 1e-12 * self.eigenvalues.max(axis=-1, keepdims=True)
        inverse = np.divide(1, self.eigenvalues + C, out=np.zeros(spanned.shape), where=spanned)
        rotated = apply(self.eigenvectors.swapaxes(-1, -2), self.target)
        return apply(self.eigenvectors, inverse * rotated)


@dataclass(frozen=True)
class DeltaFeatures:
    def gram(
        self, tally: Tally, question: Question, ratio: Ratio, confidence: Confidence
    ) -> SpectralGram:
        eigenvalues, eigenvectors = np.linalg.eigh(gram_blocks(tally))
        target = target_moments(tally, question.target, ratio.d)
        return SpectralGram(ratio.notes, eigenvalues, eigenvectors, target)


def paper_penalty(C: Penalty) -> float:
    return 1.0 if C == "auto" else C


@dataclass(frozen=True)
class FreeWeights:
    """W = n X (XᵀX + C I)⁻¹ t, which minimises ‖XᵀW/n − t‖² + C‖W‖²/n²."""

    reads_penalty: ClassVar[bool] = True

    def solve(self, tally: Tally, gram: SpectralGram, C: Penalty) -> Estimate:
        C = paper_penalty(C)
        weights = tally.rows * dots(tally.posterior, tally.at_cell(gram.coefficients(C)))
        return weighted_estimate(tally, weights, gram.notes.plus(C=C))
