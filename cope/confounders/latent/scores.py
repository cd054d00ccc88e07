"""The model's scores, and what they say of how its fitting error reaches an estimate."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from cope.confounders.latent.em import distinct
from cope.confounders.latent.model import Evidence, LatentModel
from cope.core.arrays import Array, dots, sum_by
from cope.core.memory import remembered
from cope.core.transitions import UNKNOWN, Transitions, as_recorded


@dataclass(frozen=True, eq=False)
class Scores:
    """Derivatives of log P(u, proxies, a | s) in the logits of the model's probabilities."""

    model: LatentModel
    evidence: Evidence
    pattern: Array
    """The row of `evidence` that each group of the log has."""

    @cached_property
    def posterior(self) -> Array:
        return self.model.infer(self.evidence)[0]

    @cached_property
    def residuals(self) -> list[Array]:
        """For each proxy and then the action: [row, u, level], the outcome minus its chance."""
        evidence, found = self.evidence, []
        for table, level in zip(self.model.readings, evidence.levels.T, strict=True):
            gap = np.eye(len(table))[level][:, None, :] - table.T
            found.append(gap * (level != UNKNOWN)[:, None, None])
        chances = self.model.behavior.chances(evidence.context)
        return [*found, np.eye(chances.shape[2])[evidence.action][:, None, :] - chances]

    def weighted(self, weight: Array) -> Any:
        """[row, parameter]: Σ_u weight[row, u] × the score of the row if its class were u."""
        rows = len(weight)
        *readings, action = (
            (weight[:, :, None] * r[:, :, 1:]).reshape(rows, -1) for r in self.residuals
        )
        prior = weight - weight.sum(axis=1, keepdims=True) * self.model.prior_at(self.evidence)
        context, local, shared = self.evidence.context, [action], readings
        (shared if self.model.by_state is None else local).append(prior[:, 1:])
        by_state = [context * column[:, None] for column in np.hstack(local).T]
        if not sparse.issparse(context):
            return np.hstack([*by_state, *shared])
        return sparse.hstack([*by_state, sparse.csr_array(np.hstack(shared))], format="csr")

    @cached_property
    def observed(self) -> Any:
        return self.weighted(self.posterior)

    @cached_property
    def _information(self) -> Any:
        """Σ score scoreᵀ, and about a row's worth for the priors. It is block-arrow shaped."""
        matrix = self.observed.T @ (self.observed * self.evidence.count[:, None])
        matrix = sparse.csc_array(matrix) + 0.25 * sparse.eye_array(matrix.shape[0], format="csc")
        return splu(matrix, diag_pivot_thresh=0)

    def influence(self, gradient: Array) -> Array:
        """Each row's effect on a function of the parameters with this gradient."""
        return np.asarray(self.observed @ self._information.solve(gradient))

    def unexplained(self, values: Array) -> Array:
        """values[row, k], less their regression on the scores: what fitting cannot absorb."""
        return np.asarray(
            values - self.influence(self.observed.T @ (self.evidence.count[:, None] * values))
        )


def scores_of(model: LatentModel, transitions: Transitions) -> Scores:
    knows_history = transitions.history is not None and transitions.history.in_model
    evidence = model.evidence(transitions if knows_history else as_recorded(transitions))
    if not sparse.issparse(evidence.context):
        return Scores(model, evidence, np.arange(len(transitions.count)))
    return Scores(model, *distinct(evidence))


@remembered
def _own_scores(transitions: Transitions) -> Scores:
    return scores_of(transitions.model, transitions)


def fit_influence(transitions: Transitions, sensitivity: Array) -> tuple[Array, Array]:
    """A row's effect on an estimate through the fit, by the delta method.

    `sensitivity[group, u]` is the estimate's derivative in one row's φ(u). Returns the effect and
    zeros. For a model from another log, it returns zeros and a standard deviation per row.
    """
    scores, phi = _own_scores(transitions), transitions.posterior
    pull = transitions.expected * (sensitivity - dots(phi, sensitivity)[:, None])
    gradient = scores.weighted(sum_by(scores.pattern, pull, len(scores.posterior))).sum(axis=0)
    effect, model = scores.influence(np.asarray(gradient))[scores.pattern], scores.model
    if model.rows == transitions.rows and np.isclose(
        model.infer(scores.evidence)[1], model.log_likelihood, 1e-9
    ):
        return effect - transitions.count @ effect / transitions.rows, 0 * effect
    return 0 * effect, effect * np.sqrt(transitions.rows / model.rows)
