"""Rules in order. The first whose conditions all hold decides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cope.core.arrays import Array
from cope.core.transitions import BLANK, UNKNOWN, Label
from cope.logs.labels import join, loose_key, positions

STEP, CONFOUNDER = "(step)", "(confounder)"
"""The names of the two columns that are no part of the state."""


@dataclass(frozen=True)
class Range:
    least: float = -np.inf
    most: float = np.inf
    has_least: bool = True
    has_most: bool = True

    def holds(self, x: Array) -> Array:
        for end in (self.least, self.most):  # A column in single precision has them rounded.
            x = np.where(x == np.float32(end), end, x) if np.isfinite(end) and end % 1 else x
        above = (x >= self.least) if self.has_least else (x > self.least)
        return np.asarray(above & ((x <= self.most) if self.has_most else (x < self.most)))


Condition = Label | Range | None
"""None matches anything."""


@dataclass(frozen=True, eq=False)
class Rules:
    name: str
    conditions: Mapping[str, Sequence[Condition]]
    """For each column that the rules read, its distinct conditions."""
    codes: Array
    """[column, rule]: which of those each rule has."""
    chances: Array
    """[rule, action]. A last column has the chance of doing as the logging policy would."""

    def given(self, column: str, value: Label) -> Rules:
        """The rules that hold at one value of a column, and that no longer read it."""
        if column not in self.conditions:
            return self
        place = list(self.conditions).index(column)
        exact, masks = _compared(self.conditions[column], np.array([value]))[1:]
        holds = exact == 0
        holds[list(masks)] = [mask[0] for mask in masks.values()]
        kept = holds[self.codes[place]]
        others = {name: own for name, own in self.conditions.items() if name != column}
        return Rules(
            self.name, others, np.delete(self.codes, place, 0)[:, kept], self.chances[kept]
        )

    def table(self, columns: Mapping[str, Array], size: int) -> Array:
        """[site, action + 1], for the sites' values by column. It is zero where no rule holds."""
        rules, first = len(self.chances), np.full(size, len(self.chances))
        found = [_compared(own, columns[name]) for name, own in self.conditions.items()]
        # Rules that differ only in their exact labels are looked up together, as in a join.
        patterns = [
            np.where(np.isin(codes, list(masks)), codes, UNKNOWN)
            for codes, (_, _, masks) in zip(self.codes, found, strict=True)
        ]
        pattern = (
            join(
                [np.zeros(rules, np.intp), *(own + 1 for own in patterns)],
                [1, *(len(c) + 1 for c in self.conditions.values())],
            )[0]
            if rules
            else first[:0]
        )
        for number in range(pattern.max(initial=-1) + 1):
            own, holds = np.flatnonzero(pattern == number), np.ones(size, bool)
            keys = [np.zeros(len(own) + size, np.intp)]
            for codes, (values, exact, masks) in zip(self.codes, found, strict=True):
                if (code := codes[own[0]]) in masks:
                    holds &= masks[code][values]
                else:
                    keys.append(np.append(exact[codes[own]], values) + 1)
            key, count = join(keys, [int(column.max()) + 1 for column in keys])
            rule = np.full(count, rules)
            np.minimum.at(rule, key[: len(own)], own)
            at_sites = key[len(own) :]
            matching = rule.take(at_sites)
            np.minimum(first, matching, out=first, where=holds)
        return np.asarray(np.pad(self.chances, ((0, 1), (0, 0)))[first])


def _compared(
    conditions: Sequence[Condition], column: Array
) -> tuple[Array, Array, dict[int, Array]]:
    """Each site's place among the column's distinct values; each label's place there; and for the
    other conditions, by their codes, the values for which they hold."""
    if column.dtype.kind in "if" and not any(isinstance(own, Label) for own in conditions):
        numbers, values, exact = column, np.arange(len(column)), np.full(len(conditions), UNKNOWN)
    elif column.dtype.kind in "if":
        numbers, values = np.unique(column, return_inverse=True)
        wanted = np.array(
            [np.nan if own == BLANK else as_number(own, np.inf) for own in conditions]
        )
        single = wanted.clip(-1e38, 1e38).astype(np.float32)
        wanted = np.where(np.isin(wanted, numbers) | (wanted == wanted.round()), wanted, single)
        exact = numbers.searchsorted(wanted).clip(max=len(numbers) - 1)
        exact[~np.isclose(numbers[exact], wanted, 1e-12, 0, equal_nan=True)] = UNKNOWN
    else:
        import pandas as pd

        values, distinct = pd.factorize(column, use_na_sentinel=False)
        labels = distinct.tolist()
        numbers = np.array([as_number(label) for label in labels])
        exact = positions((None if isinstance(c, Range) else c for c in conditions), labels)
    masks = {
        code: np.ones(len(numbers), bool) if own is None else own.holds(numbers)
        for code, own in enumerate(conditions)
        if own is None or isinstance(own, Range)
    }
    return values, exact, masks


def as_number(label: object, otherwise: float = np.nan) -> float:
    key = None if isinstance(label, Range) else loose_key(label)
    return otherwise if key is None or isinstance(key, str) else float(key)
