"""The two linear systems of a Markov chain: its visits, and its values."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import bicgstab, splu

from cope.core.arrays import Array
from cope.errors import SolverError

DENSE_STATES = 200
ITERATIONS = 400
"""Chains that need more mix slowly. Those tend to be banded, and so cheap to factorise."""


class Chain:
    """A = I − P + duration·e_pinᵀ, for transitions P that may lose mass.

    For a sum of rewards P is discounted, terminations leave it, and there is no pin. Then
    visits(start) is the expected visits and values(r) the value function.

    For an average, visits(e_pin) is the stationary distribution, and values(r) solves the Poisson
    equation with the average reward as its entry at `pin`. The chain may be periodic.
    """

    def __init__(
        self, transitions: Any, pin: int | None = None, duration: Array | None = None
    ) -> None:
        size = transitions.shape[0]
        column = np.ones(size) if duration is None else duration
        self._matrix: Any
        if size <= DENSE_STATES:
            self._matrix = np.eye(size) - transitions.toarray()
            if pin is not None:
                self._matrix[:, pin] += column
        else:
            rest = sparse.eye_array(size, format="csr")
            if pin is not None:
                rest += sparse.csr_array(
                    (column, np.full(size, pin, np.int32), np.arange(size + 1, dtype=np.int32)),
                    (size, size),
                )
            self._matrix = rest - transitions.tocsr()

    def visits(self, start: Array, tolerance: float = 1e-10, guess: Array | None = None) -> Array:
        """Solve Aᵀν = start. The tolerance and the guess matter only for a large chain."""
        return self._solve(start, True, tolerance, guess)

    def values(self, reward: Array, tolerance: float = 1e-10) -> Array:
        """Solve A h = reward."""
        return self._solve(reward, False, tolerance, None)

    def _solve(
        self, right: Array, transposed: bool, tolerance: float, guess: Array | None
    ) -> Array:
        try:
            if isinstance(self._matrix, np.ndarray):
                return np.asarray(linalg.lapack.dgetrs(*self._dense, right, int(transposed))[0])
            if "_sparse" not in vars(self):
                matrix = self._matrix.T if transposed else self._matrix
                # From zero, BiCGSTAB breaks down on a right side with one entry. Its tests for
                # breakdown are absolute, so the right side is scaled to length one.
                size = float(np.linalg.norm(right)) or 1.0
                right = right / size
                start = np.full(len(right), np.abs(right).mean()) if guess is None else guess / size
                with np.errstate(all="ignore"):
                    answer, _ = bicgstab(matrix, right, start, rtol=tolerance, maxiter=ITERATIONS)
                    if np.linalg.norm(matrix @ answer - right) <= 10 * tolerance:
                        return np.asarray(answer * size)
                right = right * size
            return np.asarray(self._sparse.solve(right, "T" if transposed else "N"))
        except RuntimeError as error:
            raise SolverError(f"The policy's chain has no unique solution: {error}") from None

    @cached_property
    def _dense(self) -> tuple[Array, Array]:
        factors, pivots, singular = linalg.lapack.dgetrf(self._matrix)
        if singular:
            raise RuntimeError("its matrix is singular.")
        return factors, pivots

    @cached_property
    def _sparse(self) -> Any:
        return splu(self._matrix.tocsc())
