"""Terms as in MARS, with steps beside the hinges."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from cope.core.arrays import Array
from cope.states.learning.network import bend

_WORDS = {
    "linear": "{0}",
    "above": "[{0} > {1:.3g}]",
    "below": "[{0} < {1:.3g}]",
    "rise": "max({0} − {1:.3g}, 0)",
    "fall": "max({1:.3g} − {0}, 0)",
    "fold": "|{0} − {1:.3g}|",
}


@dataclass(frozen=True, order=True)
class Factor:
    """A function of one standardised column."""

    column: int
    kind: str = "linear"
    knot: float = 0.0

    def __call__(self, columns: Array) -> Array:
        x = columns[self.column]
        if self.kind == "linear":
            return np.asarray(x)
        x = self.knot - x if self.kind in ("below", "fall") else x - self.knot
        if self.kind == "fold":
            return np.asarray(np.abs(x))
        return np.asarray(x.clip(0) if self.kind in ("rise", "fall") else (x > 0).astype(x.dtype))


Term = tuple[Factor, ...]
"""A product. The empty one is the constant."""


def parts_of(terms: Sequence[Term]) -> list[Term]:
    """Each product without one of its factors."""
    return [(*t[:k], *t[k + 1 :]) for t in terms if len(t) > 1 for k in range(len(t))]


def values_of(terms: Sequence[Term], columns: Array) -> Array:
    """[term, row], from columns [column, row]."""
    values = np.ones((len(terms), columns.shape[1]), columns.dtype)
    for row, term in zip(values, terms, strict=True):
        for factor in term:
            row *= factor(columns)
    return values


@dataclass(frozen=True, eq=False)
class Surface:
    """The hidden units of a network whose inputs are terms."""

    inputs: tuple[Term, ...] = ()
    weights: Array = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    """[unit, input]."""

    def __call__(self, columns: Array) -> Array:
        return bend(self.weights @ values_of(self.inputs, columns))


@dataclass(frozen=True, eq=False)
class Terms:
    terms: tuple[Term, ...]
    indices: Array
    """[index, column]: linear scores, which terms read as columns after the log's own."""
    index_names: tuple[str, ...]
    surface: Surface = field(default_factory=Surface)

    @property
    def size(self) -> int:
        return len(self.terms) + len(self.surface.weights)

    def columns(self, points: Array) -> Array:
        """[column, row], from standardised points [row, column]."""
        own = np.ascontiguousarray(points[:, : self.indices.shape[1]].T)
        return np.vstack([own, self.indices.astype(own.dtype) @ own])

    def __call__(self, points: Array) -> Array:
        """[row, term]."""
        columns = self.columns(points)
        return np.vstack([values_of(self.terms, columns), self.surface(columns)]).T

    def names(self, columns: Sequence[str], mean: Array, deviation: Array) -> list[str]:
        """Each term in the log's own headings and units."""
        headings, scores = [*columns, *self.index_names], (0, len(self.index_names))
        mean, deviation = np.pad(mean, scores), np.pad(deviation, scores, constant_values=1)

        def name(factor: Factor) -> str:
            knot = mean[factor.column] + deviation[factor.column] * factor.knot
            words = _WORDS[factor.kind].format(headings[factor.column], knot)
            return words.replace("− -", "+ ").replace(" − 0|", "|")

        names = [" × ".join(map(name, term)) for term in self.terms]
        if inputs := sorted({factor.column for term in self.surface.inputs for factor in term}):
            names.append("a smooth surface in " + ", ".join(headings[k] for k in inputs))
        return list(dict.fromkeys(names))


def unit_scaled(values: Array) -> Array:
    """Each row, in place, with a mean square of one. A ridge of one is then one row's worth."""
    values /= np.sqrt(np.einsum("ij,ij->i", values, values) / values.shape[1] + 1e-12)[:, None]
    return values
