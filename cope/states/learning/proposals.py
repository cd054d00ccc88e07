"""Which terms might explain a residual? A coarse screen finds the columns, and a scan the knots."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cope.core.arrays import TINY, Array, divide
from cope.core.conventions import FEW_ROWS
from cope.states.learning.terms import Factor, Term, parts_of, unit_scaled, values_of

BINS = 256
SHORTLIST = 6
"""How many of the screen's best finds of each kind are scanned."""
MOST_FACTORS = 3


@dataclass(frozen=True, eq=False)
class _Bins:
    """A column in order, cut between its values into bins of about one size."""

    order: Array
    ordered: Array
    begins: Array
    knots: Array

    @classmethod
    def of(cls, column: Array) -> _Bins:
        ordered = column[order := np.argsort(column)]
        cuts = ordered.searchsorted(ordered[np.arange(1, BINS) * len(column) // BINS], "right")
        cuts = np.unique(np.append(cuts, ordered.searchsorted(ordered[-1])))
        cuts = cuts[(cuts > 0) & (cuts < len(column))]
        knots = (ordered[cuts - 1].astype(float) + ordered[cuts]) / 2
        return cls(order, ordered, np.append(0, cuts), knots)

    def above(self, values: Array) -> Array:
        """Sums of values [..., ordered row]: over all rows, and then above each knot."""
        sums = np.add.reduceat(values, self.begins, axis=-1)
        return np.asarray(sums[..., ::-1].cumsum(axis=-1, dtype=float)[..., ::-1])

    def best_step(self, residual: Array) -> float:
        below, sums = self.begins[1:], self.above(residual.take(self.order))[1:]
        return float((sums**2 / below / (1 - below / len(residual))).max(initial=0))


@dataclass(frozen=True, eq=False)
class Proposer:
    columns: Array
    """[column, row], standardised."""

    @cached_property
    def threshold(self) -> float:
        """2 log p for about p terms, which noise seldom passes (Foster and George 1994).

        Even one column has a step and a hinge at every knot, for each of several residuals.
        """
        count = len(self.columns)
        return 2 * float(np.log(4 * count * (count + 8) + 16 * BINS))

    def proposals(self, residual: Array, chosen: Sequence[Term]) -> dict[Term, float]:
        """Terms, each with a rough χ² for this residual."""
        residual = residual / np.float32(residual.std())
        found: dict[Term, float] = {}
        for parent, column in dict.fromkeys(self._screened(residual, chosen)):
            for factor, score in self._scanned(residual, parent, column):
                if score > self.threshold / 3:
                    term = tuple(sorted((*parent, factor)))
                    found[term] = max(score, found.get(term, 0))
        return found

    @cached_property
    def _bins(self) -> list[_Bins]:
        return [_Bins.of(column) for column in self.columns]

    @cached_property
    def _coarse(self) -> tuple[list[Term], Array]:
        """An odd and an even function of each column."""
        factors = [Factor(place) for place, bins in enumerate(self._bins) if len(bins.knots)]
        factors += [
            Factor(f.column, "fold") for f in factors if len(self._bins[f.column].knots) > 1
        ]
        terms: list[Term] = [(factor,) for factor in factors]
        return terms, _standardised(values_of(terms, self.columns))

    def _screened(self, residual: Array, chosen: Sequence[Term]) -> Iterator[tuple[Term, int]]:
        """Pairs of a term and a column, whose functions may be worth multiplying with it."""
        rows, (coarse, values) = len(residual), self._coarse
        steps = [bins.best_step(residual) for bins in self._bins]
        yield from (((), column) for column in _best(np.array(steps), self.threshold / 4))
        yield from dict.fromkeys(((), f.column) for term in chosen for f in term)

        pairs = np.triu(np.square((values * residual) @ values.T) / rows)
        for place in _best(pairs.ravel(), self.threshold / 2):
            first, second = (coarse[own] for own in divmod(place, len(coarse)))
            yield from ((first, second[0].column), (second, first[0].column))

        parents = [t for t in dict.fromkeys([*chosen, *parts_of(chosen)]) if len(t) < MOST_FACTORS]
        scores = (_standardised(values_of(parents, self.columns)) * residual) @ values.T
        for place in _best(np.square(scores).ravel() / rows, self.threshold / 2):
            yield parents[place // len(coarse)], coarse[place % len(coarse)][0].column
        # A factor's kind and knot were chosen before the others of its term were known.
        products = [term for term in chosen if len(term) > 1][: 2 * SHORTLIST]
        yield from (((*t[:k], *t[k + 1 :]), t[k].column) for t in products for k in range(len(t)))

    def _scanned(
        self, residual: Array, parent: Term, column: int
    ) -> Iterator[tuple[Factor, float]]:
        """The line, and the best step and hinge beside it, from sums over the column's bins."""
        bins = self._bins[column]
        knots, x, each = bins.knots, bins.ordered, np.empty((7, len(residual)), np.float32)
        p = values_of([parent], self.columns)[0].take(bins.order)
        each[0], each[2], each[6] = p * residual.take(bins.order), p * p, p != 0
        each[1], each[3], each[5] = each[0] * x, each[2] * x, each[0] ** 2
        each[4] = each[3] * x
        sums = bins.above(each)
        (e0, e1, s0, s1, s2, noise, rows), whole = sums[:, 1:], sums[:, 0]
        if parent:
            yield Factor(column), whole[1] ** 2 / max(each[1] @ each[1], whole[4], TINY)
        if len(knots) < 2:
            return
        # Uneven noise must not pass for an effect, on whichever side has the fewer rows.
        fewer = rows < whole[6] / 2
        spread = divide(
            *(
                np.where(fewer, own, total - own)
                for own, total in ((noise, whole[5]), (s0, whole[2]))
            )
        )
        spread = np.where(np.minimum(rows, whole[6] - rows) >= FEW_ROWS, spread.clip(1), np.inf)
        inverse = np.linalg.inv(whole[[[2, 3], [3, 4]]] + np.eye(2))
        for kinds, score, mixed, square in (
            (("above", "below"), e0, np.array([s0, s1]), s0),
            (
                ("rise", "fall"),
                e1 - knots * e0,
                np.array([s1 - knots * s0, s2 - knots * s1]),
                s2 - 2 * knots * s1 + knots**2 * s0,
            ),
        ):
            fit = inverse @ mixed
            left = np.maximum(square - (fit * mixed).sum(axis=0), 1e-4 * square)
            scores = divide((score - whole[:2] @ fit) ** 2, left) / spread
            best = int(np.argmax(scores))
            for kind in kinds[: 1 + bool(parent)]:
                yield Factor(column, kind, float(knots[best])), float(scores[best])


def _best(scores: Array, least: float) -> list[int]:
    places = np.flatnonzero(scores > least)
    best: list[int] = places[np.argsort(-scores[places])[:SHORTLIST]].tolist()
    return best


def _standardised(values: Array) -> Array:
    values -= values.mean(axis=1, keepdims=True)
    return unit_scaled(values)
