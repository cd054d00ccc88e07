"""Directions in feature space, ranked by how much of each the posterior reveals."""

from dataclasses import dataclass

import numpy as np

from cope.core.arrays import Array, apply, divide
from cope.states.features import Features, GramMatrix

ROUNDING = 1e-8
"""A posterior that varies less than this, in variance, is constant but for rounding."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Each block's generalised eigenvectors of the shadow Gram matrix against the imputed one.

    Each has a sum of squares of one over the block's rows.
    """

    exact: Array
    """[block, k, ψ]: the functions of the state and action, which weights match exactly."""
    contrasts: Array
    """[block, k, c]: the functions of U with mean zero given the state and action."""
    revealed: Array
    """λ[block, c]: the share of each contrast's variance that the posterior explains."""
    observed: Array
    """λ, and the variance that the noise of a few draws adds to it."""
    rows: Array

    def along(self, moments: Array) -> Array:
        """[block, c]: each contrast's part of these moments."""
        return apply(self.contrasts.swapaxes(1, 2), moments)

    def gain(self, C: float) -> Array:
        """A regularised 1/λ, which minimises imbalance² + C × the weights' sum of squares / N."""
        revealed, rows = self.revealed, self.rows[:, None].clip(1)
        if np.isinf(C):
            return 0 * revealed
        noisy = np.divide(self.observed, revealed, out=np.ones(revealed.shape), where=revealed > 0)
        return np.asarray((revealed > 0) / np.maximum(revealed + C * noisy / rows, ROUNDING))

    def inverse(self, C: float) -> Array:
        """[block, k, k]: the inverse of XᵀX, with the ridge C on the contrasts alone."""
        scaled = self.contrasts * self.gain(C)[:, None, :]
        return np.asarray(
            self.exact @ self.exact.swapaxes(1, 2) + scaled @ self.contrasts.swapaxes(1, 2)
        )

    def missed(self, target: Array, C: float) -> Array:
        """[block, c]: the part of `target` that weights with this ridge leave unmatched."""
        return np.asarray((1 - self.revealed * self.gain(C)) * self.along(target))


def whitening(features: Features, imputed: Array) -> Array:
    """W with Wᵀ G W = I in each block, but for directions that have no rows."""
    if features.is_tabular:
        root = np.sqrt(divide(1.0, imputed.diagonal(axis1=1, axis2=2)))
        return np.asarray(root[:, :, None] * np.eye(imputed.shape[1]))
    return np.linalg.inv(np.linalg.cholesky(imputed)).swapaxes(1, 2)


def find_spectrum(features: Features, gram: GramMatrix, functions: int | None = None) -> Spectrum:
    """The spectrum of the features with the first `functions` of χ, or all of them."""
    m, r = features.rank, features.posterior.size
    kept = np.flatnonzero(features.balanced & (np.arange(m * r) % r < (functions or r)))
    white = np.zeros((len(gram.imputed), m * r, len(kept)))
    white[:, kept] = whitening(features, gram.imputed[:, kept][:, :, kept])
    rows = apply(gram.imputed, features.unit) @ features.unit
    if len(kept) == m:
        nothing = np.zeros((len(white), 0))
        return Spectrum(white, white[:, :, :0], nothing, nothing, rows)

    # The exact directions have λ = 1, as a contrast may. Moving them far below zero parts the two.
    across = white.swapaxes(1, 2)
    exact = across @ gram.imputed @ np.kron(np.eye(m), features.posterior.one[:, None])
    exact = np.linalg.qr(exact)[0] if m > 1 else exact * np.sqrt(divide(1.0, rows))[:, None, None]
    shifted = across @ gram.shadow @ white - 10 * exact @ exact.swapaxes(1, 2)
    revealed, vectors = np.linalg.eigh(shifted)
    revealed, contrasts = revealed[:, m:], white @ vectors[:, :, m:]

    noise = 0 * revealed
    floor = ROUNDING + np.zeros(revealed.shape)
    if features.ridge is not None:  # The ridge's rows reveal nothing, though they seem to.
        floor += divide(1.0, rows)[:, None]
        floor += (contrasts * (features.imagined @ contrasts)).sum(axis=1)
    if gram.noise is not None:
        noise = (contrasts * (gram.noise @ contrasts)).sum(axis=1)
        # Noise alone spreads k null eigenvalues over a semicircle with this edge (Wigner), where k
        # counts those that could be null. No true one is negative, so the least is noise too.
        unit = noise * np.sqrt(divide(8.0, rows))[:, None]
        doubtful = (revealed <= unit * np.sqrt(revealed.shape[1])).sum(axis=1, keepdims=True)
        edge = unit * np.sqrt(doubtful)
        floor = np.maximum(np.maximum(floor, edge), -revealed[:, :1])
    seen = revealed > floor
    return Spectrum(white @ exact, contrasts, seen * revealed, seen * (revealed + noise), rows)
