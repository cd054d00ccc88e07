"""Models of π_b(a | s, u). A *context* is a matrix with one row of state features per log row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from cope.core.arrays import Array, normalise, sum_by
from cope.core.tally import Label, Tally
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

    def context(self, tally: Tally) -> Any:
        return _one_hot(self.states, tally)

    def chances(self, context: Any) -> Array:
        """[row, u, action]."""
        return np.asarray(self.parameters.take(context.indices, axis=0))

    def refitted(self, context: Any, action: Array, expected: Array) -> "TableBehavior":
        """The M step, for rows that have each class the `expected` number of times."""
        states, classes, actions = self.parameters.shape
        counts = sum_by(context.indices * actions + action, expected, states * actions)
        counts = counts.reshape(states, actions, classes).swapaxes(1, 2)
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

    def context(self, tally: Tally) -> Any:
        if tally.features is None or not set(self.features) <= set(tally.labels.features):
            raise InputError(f"The model needs the numeric state columns {listing(self.features)}.")
        columns = [tally.labels.features.index(name) for name in self.features]
        x = ((tally.features[:, columns] - self.mean) / self.deviation).clip(-5, 5)
        labels = _one_hot(self.states, tally).toarray()[:, :-1]
        return np.hstack([np.ones((len(x), 1)), labels, x, x**2 / 4, np.tanh(2 * x)])

    def chances(self, context: Any) -> Array:
        logits = np.tensordot(context, np.log(self.parameters), 1)
        return np.asarray(softmax(logits, axis=2))

    def refitted(self, context: Any, action: Array, expected: Array) -> "SoftmaxBehavior":
        """One step that is sure to raise the likelihood: Böhning's bound on the curvature."""
        coefficients, chances = np.log(self.parameters), self.chances(context)
        taken = np.eye(chances.shape[2])[action]
        for u, weight in enumerate(expected.T):
            weighted = context.T * weight
            slope = weighted @ (taken - chances[:, u]) - coefficients[:, u]
            curvature = weighted @ context / 2 + np.eye(len(weighted))
            coefficients[:, u] += np.linalg.solve(curvature, slope)
        return replace(self, parameters=np.exp(coefficients))


Behavior = TableBehavior | SoftmaxBehavior


def blank_behavior(tally: Tally, classes: int, *, pooled: bool = False) -> Behavior:
    """A model in which all actions are equally likely. A `pooled` one ignores the state."""
    states, actions = () if pooled else tally.labels.states, tally.shape[1]
    if pooled or tally.features is None:
        return TableBehavior(states, np.full((len(states) + 1, classes, actions), 1 / actions))
    states = states if 1 < len(states) <= MOST_LABELS else ()
    size = 1 + len(states) + 3 * tally.features.shape[1]
    deviation = np.where(np.ptp(tally.features, axis=0) > 0, tally.features.std(axis=0), 1)
    scaling = tally.labels.features, tally.features.mean(axis=0), deviation
    return SoftmaxBehavior(states, np.ones((size, classes, actions)), *scaling)


def _one_hot(states: tuple[tuple[Label, ...], ...], tally: Tally) -> Any:
    """Which of `states` each group has, with a last column for none of them."""
    place = {tuple(map(label_key, state)): number for number, state in enumerate(states)}
    own = np.array([place.get(tuple(map(label_key, s)), len(states)) for s in tally.labels.states])
    rows = len(tally.state)
    parts = np.ones(rows), own[tally.state], np.arange(rows + 1)
    return sparse.csr_array(parts, (rows, len(states) + 1))
