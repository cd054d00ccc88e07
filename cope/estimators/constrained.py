"""The paper's balancing QP with constraints on the weights."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from cope.core.stages import Estimate, Penalty, weighted_estimate
from cope.core.transitions import Transitions
from cope.errors import InputError, SolverError
from cope.estimators.paper import SpectralGram, paper_penalty


@dataclass(frozen=True)
class ConstrainedWeights:
    """Minimise ‖XᵀW/n − t‖² + C‖W‖²/n² over one weight for each distinct row."""

    nonnegative: bool = False
    mean_one: bool = False
    cap: float | None = None
    """The largest absolute weight."""
    reads_penalty: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.cap is not None and not (self.cap >= 1 if self.mean_one else self.cap > 0):
            rule = "at least 1, for weights of mean one" if self.mean_one else "positive"
            raise InputError(f"cap must be {rule}, but it is {self.cap!r}.")

    def solve(self, transitions: Transitions, gram: SpectralGram, C: Penalty) -> Estimate:
        if transitions.is_continuous:
            raise InputError("Constrained weights take no numeric states or draws.")
        import cvxpy

        cp: Any = cvxpy
        C, n = paper_penalty(C), transitions.rows
        groups, values = transitions.posterior.shape
        feature = (transitions.cell[:, None] * values + np.arange(values)).ravel()
        group = np.repeat(np.arange(groups), values)
        moments = sparse.csr_array(
            (transitions.expected.ravel() / n, (feature, group)), (gram.target.size, groups)
        )
        weights, share = cp.Variable(groups), transitions.count / n
        # Times n, the objective is of order one, which the solver's tolerances assume.
        objective = n * cp.sum_squares(moments @ weights - gram.target.ravel())
        objective += C * cp.sum_squares(cp.multiply(np.sqrt(share), weights))
        cap = np.inf if self.cap is None else self.cap
        constraints = [weights >= 0] if self.nonnegative else []
        constraints += [share @ weights == 1] if self.mean_one else []
        constraints += [weights <= cap, weights >= -cap] if self.cap is not None else []
        problem = cp.Problem(cp.Minimize(objective), constraints)
        try:
            problem.solve(solver=cp.CLARABEL)
        except cp.SolverError as error:
            raise SolverError(f"The constrained balancing problem failed: {error}") from None
        if problem.status != cp.OPTIMAL:
            raise SolverError(
                f"The constrained balancing problem ended as {problem.status!r}. "
                "Loosen the cap or raise C."
            )
        found = np.clip(weights.value, 0 if self.nonnegative else -cap, cap)
        return weighted_estimate(transitions, found, gram.notes.plus(C=C))
