"""Directions in feature space, ranked by how much of each the posterior reveals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from cope.continuous.design import Design, Grams
from cope.continuous.lookup import Tall, cross, times
from cope.continuous.points import evenly
from cope.core.arrays import Array, divide
from cope.inference.interval import NO_RANGE, Imbalance, half_width

RIDGES = 10 ** np.arange(-5, 1.1, 0.25)
CUT_OFF = 2.5
PROBES = 1_000
DECAY = 0.35
"""The factor by which a reward's terms in a well-revealed U are assumed to fall per degree."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The generalised eigenvectors of the shadow Gram matrix against the imputed one.

    An eigenvalue is 1 for a function of what is logged, and 0 for a contrast of U that the
    posterior cannot see or a region without rows. Features of the next state may follow X's.
    """

    design: Design
    extra: Tall
    metric: Array
    vectors: Array
    revealed: Array
    observed: Array
    """The observed Gram matrix in these directions. It includes the draws' noise."""

    def moments(self, values: Array) -> Array:
        return np.append(self.design.moments(values), self.extra_moments(values))

    def extra_moments(self, values: Array) -> Array:
        return cross(self.extra, values[:, None], self.design.tally.count)[:, 0]

    def at_rows(self, coefficients: Array) -> Array:
        own, added = np.split(coefficients, [len(self.design.constant)])
        return np.asarray(self.design.at_rows(own) + times(self.extra, added))

    def gain(self, ridge: float) -> Array:
        """A regularised 1/Λ. It is exact where Λ = 1, so the state's features stay balanced.

        Little-revealed directions are mostly high orders of U, in which the bias bound allows a
        reward less. So the ridge cuts them off more sharply than Tikhonov's would.
        """
        kept = self.revealed**CUT_OFF
        spread = kept * self.revealed + ridge * self.observed.diagonal()
        return np.minimum(divide(kept * (1 + ridge), spread), divide(1.0, self.revealed))

    def inverse(self, moments: Array, ridge: float) -> Array:
        return np.asarray((self.vectors * self.gain(ridge)) @ (self.vectors.T @ moments))

    def missed(self, target: Array, ridge: float) -> Array:
        """The target's moments that the weights of this ridge leave unmatched."""
        left = (1 - self.revealed * self.gain(ridge)) * (self.vectors.T @ target)
        return np.asarray(self.metric @ (self.vectors @ left))

    def imbalance(self, target: Array, ridge: float, deviation: Array) -> Imbalance:
        """The discrete bound, with each of a sample of logged states and an action as a cell."""
        own, added = np.split(self.missed(target, ridge), [len(self.design.constant)])
        local = np.einsum("iaj,akj->iak", local_mass(self.design, own), self._whitening)
        missed = local.reshape(-1, local.shape[2])
        missed = np.vstack([missed, np.eye(1, missed.shape[1]) * np.linalg.norm(added)])
        deviations = np.append(np.tile(deviation, len(local)), deviation.max())
        return Imbalance(
            missed, np.outer(deviations, self._decay**self.design.bases.orders), NO_RANGE
        )

    def best_ridge(self, target: Array, noise: float, deviation: Array, level: float) -> float:
        """The ridge of the narrowest interval, for these standard deviations of R and of μ."""
        rotated = self.vectors.T @ target
        coefficients = [self.gain(ridge) * rotated for ridge in RIDGES]
        errors = noise * np.sqrt([max(c @ self.observed @ c, 0) for c in coefficients])
        biases = np.array([self.imbalance(target, ridge, deviation).bound() for ridge in RIDGES])
        return float(RIDGES[np.argmin(half_width(errors, biases, level))])

    @cached_property
    def _decay(self) -> float:
        """DECAY if the log reveals enough of U to show strong curvature; else up to one."""
        design = self.design
        if design.shape[2] == 1:
            return 1.0
        whole, seen = design.action_grams, design.action_blocks(design.grams.shadow)
        # What the state and the action alone say of U does not count.
        tied = whole[:, :, 0, 0, 1]
        known = np.vdot(tied, np.linalg.solve(whole[:, :, 0, :, 0], tied[:, :, None]))
        share = (seen[:, 0, 1, 0, 1].sum() - known) / (whole[:, 0, 1, 0, 1].sum() - known)
        return float(np.interp(share, [0.25, 0.45], [1, DECAY]))

    @cached_property
    def _whitening(self) -> Array:
        """For each action, the map that makes χ orthonormal among its rows."""
        actions, m, r = self.design.shape
        blocks = self.metric[: actions * m * r, : actions * m * r].reshape(
            actions, m, r, actions, m, r
        )
        square = np.einsum("ajak->ajk", blocks[:, 0, :, :, 0, :])
        return np.asarray(np.linalg.inv(np.linalg.cholesky(square / square[:, :1, :1])))


def local_mass(design: Design, moments: Array) -> Array:
    """[probe, action, j]: moments as masses at a sample of the logged states."""
    probes = evenly(len(design.state), PROBES)
    share = design.tally.count[probes] / design.tally.count[probes].sum()
    density = linalg.solve(
        design.state_gram, np.hstack(list(moments.reshape(design.shape))), assume_a="pos"
    )
    masses: Array = (share[:, None] * design.state[probes]) @ density
    return masses.reshape(len(probes), design.shape[0], -1)


def find_spectrum(design: Design, grams: Grams, extra: Tall | None = None) -> Spectrum:
    count, matrices = (
        design.tally.count,
        [grams.imputed + design.ridge, grams.shadow, grams.observed],
    )
    if extra is None:
        extra = np.zeros((len(count), 0))
    else:
        mixed, own = design.moments(extra), cross(extra, extra, count)
        corners = own + np.eye(len(own)), own, own
        matrices = [
            np.block([[m, mixed], [mixed.T, c]]) for m, c in zip(matrices, corners, strict=True)
        ]
    revealed, vectors = linalg.eigh(matrices[1], matrices[0])
    observed = vectors.T @ matrices[2] @ vectors
    # The draws' noise scatters the eigenvalues of unrevealed directions this far around zero.
    floor = 3 * (observed.diagonal() - revealed) * np.sqrt(2 * len(revealed) / count.sum())
    revealed = np.where(revealed > np.maximum(floor, 1e-9), revealed, 0)
    return Spectrum(design, extra, matrices[0], vectors, revealed, observed)
