"""The paper's estimate of the stationary ratio d: iterated, optimally weighted GMM."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from cope.core.arrays import Array, sum_by
from cope.core.stages import Concern, Notes, Question, Ratio
from cope.core.tally import UNKNOWN, Tally
from cope.errors import InputError
from cope.ratios.importance import beta

MOST_STATES = 3_000


@dataclass(frozen=True)
class IteratedGMM:
    """d from the moments m_i = [(β_i d(s_i) − d(s'_i)) ψ(s'_i), d(s_i) − 1, d(s'_i) − 1]."""

    alpha: float = 1e-6
    """The penalty α‖·‖²/4 on the test function."""
    iterations: int = 50
    tolerance: float = 1e-7

    def ratio(self, tally: Tally, question: Question) -> Ratio:
        importance = beta(tally, question)
        d, notes = self.iterate(*_one_hot_moments(tally, importance))
        return Ratio(d, d[tally.state] * importance, notes)

    def iterate(
        self, slope: Array, covariance: Callable[[Array], Array], flat: Array
    ) -> tuple[Array, Notes]:
        """Minimise (Aθ − b)ᵀ(Ω + αI)⁻¹(Aθ − b), with Ω taken at the previous θ.

        `slope` is A, and `flat` the θ of d = 1. What the moments leave open stays as in `flat`.
        """
        offset = np.zeros(len(slope))
        offset[-2:] = 1
        system = np.column_stack([slope, offset - slope @ flat])
        theta, converged, done = flat, False, 0
        while done < self.iterations and not converged:
            root = np.linalg.cholesky(covariance(theta) + self.alpha * np.eye(len(slope)))
            white = linalg.solve_triangular(root, system, lower=True, check_finite=False)
            step = linalg.lstsq(white[:, :-1], white[:, -1], 1e-12, lapack_driver="gelsy")[0]
            converged = bool(np.abs(flat + step - theta).max() < self.tolerance)
            theta, done = flat + step, done + 1
        concern = Concern(
            "ratio_not_converged",
            f"The GMM ratio still moved after {done} iterations, as happens when states have few "
            "rows. Use more rows, or the balanced estimator.",
        )
        notes = Notes().plus(None if converged else concern, iterations=done, converged=converged)
        return theta, notes


def _one_hot_moments(
    tally: Tally, importance: Array
) -> tuple[Array, Callable[[Array], Array], Array]:
    """A, θ ↦ Ω and the flat θ, when ψ is one-hot and so θ is d."""
    states = tally.shape[0]
    if states > MOST_STATES:
        raise InputError(
            f"The paper's GMM ratio takes at most {MOST_STATES:,} states, and this log has "
            f"{states:,}. The balanced estimator takes more."
        )
    known = tally.next_state != UNKNOWN
    if not known.any():
        raise InputError("No row of the log has a next state, so the ratio cannot be estimated.")
    here, there, importance = tally.state[known], tally.next_state[known], importance[known]
    share = tally.count[known] / tally.count[known].sum()
    leaving, arriving = sum_by(here, share, states), sum_by(there, share, states)
    flow = sum_by(there * states + here, share * importance, states**2).reshape(states, states)
    slope = np.vstack([flow - np.diag(arriving), leaving, arriving])

    def covariance(d: Array) -> Array:
        gap = importance * d[here] - d[there]
        norms = np.stack([d[here] - 1, d[there] - 1], axis=1)
        omega = np.diag(sum_by(there, share * gap**2, states + 2))
        omega[:-2, -2:] = sum_by(there, (share * gap)[:, None] * norms, states)
        omega[-2:, :-2] = omega[:-2, -2:].T
        omega[-2:, -2:] = norms.T @ (share[:, None] * norms)
        return omega

    return slope, covariance, np.ones(states)
