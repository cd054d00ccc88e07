"""Models of π_b(a | s, u). A *context* is a matrix with one row of state features per log row.

With one class, and the values of U as its actions, each is a model of P(u | s) too.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from cope.core.arrays import Array, normalise, sum_by
from cope.core.columns import design, design_names
from cope.core.transitions import Label, Transitions
from cope.errors import InputError, listing
from cope.logs.labels import label_key

BORROWED = 2.0
"""How many rows' worth a state borrows from how the classes act in all states."""
MOST_LABELS = 60


@dataclass(frozen=True, eq=False)
class TableBehavior:
    """A table, for labelled states. Its last row serves states that the fit did not see."""

    states: tuple[tuple[Label, ...], ...]
    parameters: Array
    """π_b[state, u, action]."""

    def context(self, transitions: Transitions) -> Any:
        return _one_hot(self.states, transitions)

    def chances(self, context: Any) -> Array:
        """[row, u, action]."""
        return np.asarray(self.parameters.take(context.indices, axis=0))

    def refitted(self, context: Any, expected: Array) -> TableBehavior:
        """The M step, from each row's expected counts [row, u, action]."""
        counts = sum_by(context.indices, expected, len(self.parameters))
        pooled = normalise(counts.sum(axis=0) + 0.5)
        overall = normalise(counts.sum(axis=(0, 1)) + 0.5)
        prior = normalise((counts.sum(axis=1, keepdims=True) + overall) * pooled / overall)
        return replace(self, parameters=normalise(counts + BORROWED * prior))


@dataclass(frozen=True, eq=False)
class SoftmaxBehavior:
    """A multinomial logit for each class, on the labels and on curves of the numeric columns."""

    states: tuple[tuple[Label, ...], ...]
    parameters: Array
    """The exponentials of the coefficients [feature, u, action], so that all are positive."""
    features: tuple[str, ...]
    mean: Array
    deviation: Array

    def context(self, transitions: Transitions) -> Any:
        own, names = transitions.labels, design_names(transitions.labels)
        # A label or a blank that this log lacks is a column of zeros.
        flags = (
            *(f"{name} = " for name in own.levels),
            *(f"{name} is blank" for name in own.features),
        )
        if lacking := [n for n in self.features if n not in names and not n.startswith(flags)]:
            raise InputError(f"The model needs the numeric state columns {listing(lacking)}.")
        columns = np.pad(design(own, transitions.state, transitions.features), ((0, 0), (0, 1)))
        columns = columns[:, [names.index(n) if n in names else -1 for n in self.features]]
        x = np.nan_to_num((columns - self.mean) / self.deviation).clip(-5, 5)
        labels = _one_hot(self.states, transitions).toarray()[:, :-1]
        return np.hstack([np.ones((len(x), 1)), labels, x, x**2 / 4, np.tanh(2 * x)])

    def chances(self, context: Any) -> Array:
        logits = np.tensordot(context, np.log(self.parameters), 1)
        return np.asarray(softmax(logits, axis=2))

    def refitted(self, context: Any, expected: Array) -> SoftmaxBehavior:
        """One step that is sure to raise the likelihood: Böhning's bound on the curvature."""
        coefficients, chances = np.log(self.parameters), self.chances(context)
        for u, weight in enumerate(expected.sum(axis=2).T):
            slope = context.T @ (expected[:, u] - weight[:, None] * chances[:, u])
            slope -= coefficients[:, u]
            curvature = (context.T * weight) @ context / 2 + np.eye(len(slope))
            coefficients[:, u] += np.linalg.solve(curvature, slope)
        return replace(self, parameters=np.exp(coefficients))


Behavior = TableBehavior | SoftmaxBehavior


def blank_behavior(transitions: Transitions, classes: int, *, pooled: bool = False) -> Behavior:
    """A model in which all actions are equally likely. A `pooled` one ignores the state."""
    states, actions = () if pooled else transitions.labels.states, transitions.shape[1]
    if pooled or transitions.features is None:
        return TableBehavior(states, np.full((len(states) + 1, classes, actions), 1 / actions))
    states = states if 1 < len(states) <= MOST_LABELS else ()
    # The joint label has its own part, in place of the design's last dummies.
    own = replace(transitions.labels, state_columns=(), states=((),))
    names, columns = design_names(own), design(own, transitions.state, transitions.features)
    deviation = np.nanstd(columns, axis=0)
    scaling = tuple(names), np.nanmean(columns, axis=0), np.where(deviation > 0, deviation, 1)
    size = 1 + len(states) + 3 * len(names)
    return SoftmaxBehavior(states, np.ones((size, classes, actions)), *scaling)


def _one_hot(states: tuple[tuple[Label, ...], ...], transitions: Transitions) -> Any:
    """Which of `states` each group has, with a last column for none of them."""
    place = {tuple(map(label_key, state)): number for number, state in enumerate(states)}
    own = np.array(
        [place.get(tuple(map(label_key, s)), len(states)) for s in transitions.labels.states]
    )
    rows = len(transitions.state)
    parts = np.ones(rows), own[transitions.state], np.arange(rows + 1)
    return sparse.csr_array(parts, (rows, len(states) + 1))
