"""The paper's weights and its direct baseline, in kernel features."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from cope.balancing.baselines import FixedWeights
from cope.balancing.paper import paper_penalty
from cope.continuous.design import Design, design_of
from cope.continuous.space import Space
from cope.continuous.transitions import FeatureRatio
from cope.core.arrays import Array
from cope.core.stages import Confidence, Estimate, Gram, Penalty, Question, weighted_estimate
from cope.core.tally import Tally
from cope.kernels import Kernel


@dataclass(frozen=True, eq=False)
class RidgePath:
    """The coefficients of the weights for every C, from one eigendecomposition."""

    directions: Array
    eigenvalues: Array
    loadings: Array

    def coefficients(self, C: float) -> Array:
        floor = 1e-12 * self.eigenvalues.max(initial=0)
        return np.asarray(
            self.directions @ (self.loadings / np.maximum(self.eigenvalues + C, floor))
        )


def kernel_root(design: Design, term: tuple[Kernel, Kernel], by_action: bool) -> Array:
    """R, with Φ R Rᵀ Φ' the product of the two kernels, times δ(a, a') if `by_action`."""
    actions, bases = design.shape[0], design.bases
    sides = (
        _thin(basis.roots[k])
        for basis, k in zip((bases.state, bases.confounder), term, strict=True)
    )
    return np.asarray(
        np.kron(np.eye(actions) if by_action else np.ones((actions, 1)), np.kron(*sides))
    )


def _thin(root: Array) -> Array:
    """A root of the same matrix with no more columns than rows."""
    return root if root.shape[1] <= len(root) else np.asarray(np.linalg.qr(root.T, mode="r")).T


@dataclass(frozen=True, eq=False)
class PathGram(Gram):
    path: RidgePath


@dataclass(frozen=True)
class KernelFeatures:
    """XᵀX from two halves of the draws, symmetrised, with its negative eigenvalues clipped."""

    space: Space = field(default_factory=Space)

    def gram(
        self, tally: Tally, question: Question, ratio: FeatureRatio, confidence: Confidence
    ) -> PathGram:
        design = design_of(tally, self.space)
        root = _thin(np.hstack([kernel_root(design, term, True) for term in design.bases.plain]))
        eigenvalues, vectors = np.linalg.eigh(root.T @ design.grams.shadow @ root)
        directions = root @ vectors
        return PathGram(
            ratio.notes, RidgePath(directions, eigenvalues.clip(0), ratio.target @ directions)
        )


@dataclass(frozen=True)
class PathWeights:
    """W = n X (XᵀX + C I)⁻¹ t."""

    space: Space = field(default_factory=Space)
    reads_penalty: ClassVar[bool] = True

    def solve(self, tally: Tally, gram: PathGram, C: Penalty) -> Estimate:
        C = paper_penalty(C)
        weights = tally.rows * design_of(tally, self.space).at_rows(gram.path.coefficients(C))
        return weighted_estimate(tally, weights, gram.notes.plus(C=C))


@dataclass(frozen=True)
class FeatureRegression:
    """The regression of R on Φ with U imputed from the posterior, read off at t."""

    corrected: bool = False
    """Whether to add the mean of dβ (R − μ̂), which makes the estimate doubly robust."""

    def gram(
        self, tally: Tally, question: Question, ratio: FeatureRatio, confidence: Confidence
    ) -> FixedWeights:
        design, base = design_of(tally, Space()), ratio.weights * self.corrected
        left = tally.rows * ratio.target - design.moments(base)
        weights = design.imputed_weights(left)
        return FixedWeights(ratio.notes, base + weights)
