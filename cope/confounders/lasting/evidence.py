"""A log's signs, laid out for EM, with the model's parameters as one vector.

The vector has logits for the first class, for the switches and for each sign's table. A reward of
many values adds a mean for each class and context, and a mixture of Gaussians for the noise that
all share but for its scale. That keeps a skewed or heavy-tailed reward from passing for a class.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cope.confounders.lasting.passes import Packing, Smoothed, smooth
from cope.confounders.lasting.signs import Signs, dense
from cope.core.arrays import Array, divide, representatives
from cope.logs.labels import join

BORROWED = 0.1
"""The rows by which each table is drawn toward its pooled form. Whole rows would bias it."""


@dataclass(frozen=True, eq=False)
class Table:
    entry: Array
    """For each pattern: its pair of a context and a level, or one past the last if it is blank."""
    context: Array
    """Each pair's."""

    @cached_property
    def _firsts(self) -> Array:
        return np.flatnonzero(np.diff(self.context, prepend=-1))

    def totals(self, values: Array) -> Array:
        """[class, pair]: the sum over the pairs of its context."""
        return np.asarray(np.add.reduceat(values, self._firsts, axis=1).take(self.context, axis=1))


@dataclass(frozen=True, eq=False)
class Evidence:
    """Arrays by tick are packed. A step that was lost is a tick at which everything is blank."""

    packing: Packing
    place: Array
    """Each row's."""
    pattern: Array
    """Numbers for the ticks that agree in all their levels and contexts."""
    tables: tuple[Table, ...]
    reward: Array
    context: Array
    paid: Array
    """For a reward of many values: it, its context, and where it is seen. Else they are empty."""
    components: int
    """Of its noise."""

    @classmethod
    def of(cls, signs: Signs, age: Array, tick: Array, components: int) -> Evidence:
        """`age` is of each tick, and `tick` of each of the rows that are used, which come first."""
        packing, rows = Packing.of(age), slice(len(tick))
        place, entries, contexts = np.argsort(packing.tick)[tick], [], []
        measured = np.zeros(0), np.zeros(0, np.intp), np.zeros(0, bool)

        def packed(values: Array, blank: float) -> Array:
            found = np.full(len(age), blank, values.dtype)
            found[place] = values
            return found

        for sign in (own for own in signs.values() if own.seen[rows].any()):
            value, context, seen = sign.value[rows], sign.context[rows], sign.seen[rows]
            if sign.is_measured:
                measured = packed(value, 0), packed(dense(context)[0], 0), packed(seen, False)
                continue
            pair, count = join([context[seen], value[seen]], [context.max() + 1, value.max() + 1])
            entries.append(np.full(len(age), count))
            entries[-1][place[seen]] = pair
            contexts.append(dense(context[seen][representatives(pair, count)])[0])
        pattern, count = join([0 * age, *entries], [1, *(len(own) + 1 for own in contexts)])
        one = representatives(pattern, count)
        tables = tuple(Table(e[one], c) for e, c in zip(entries, contexts, strict=True))
        return cls(packing, place, pattern, tables, *measured, components * bool(len(measured[0])))

    @cached_property
    def contexts(self) -> int:
        """Each has a mean for each class. A last one has the class's log scale."""
        return int(self.context.max(initial=-2)) + 2

    def freedom(self, classes: int) -> int:
        each = sum(len(own.context) - int(own.context[-1]) - 1 for own in self.tables)
        return classes * (classes + each + self.contexts) + 3 * self.components

    def parts(self, theta: Array) -> list[Array]:
        """The first class's logits, the switches', each table's, the means, and the noise."""
        sizes = [len(own.context) for own in self.tables] + [self.contexts]
        each, rest = sum(sizes) + 1, len(theta) - 3 * self.components
        classes = round((np.sqrt(each**2 + 4 * rest) - each) / 2)
        by_class = np.split(
            theta[:rest].reshape(classes, -1), np.cumsum([1, classes, *sizes[:-1]]), 1
        )
        return [*by_class, theta[rest:].reshape(3, -1)]

    def chain(self, theta: Array) -> tuple[Array, Array]:
        """P(u₀), and P(u' | u)."""
        start, switching = (np.exp(own.clip(-30, 30)) for own in self.parts(theta)[:2])
        return start[:, 0] / start.sum(), switching / switching.sum(axis=1, keepdims=True)

    def expect(self, theta: Array, tilt: Array | float = 0) -> tuple[Smoothed, Array]:
        """The E step. Also gives P(component | class, row), as [component, class, tick]."""
        *logits, means, noise = self.parts(theta)[2:]
        by_pattern = np.zeros((len(means), self.pattern.max() + 1))
        for table, own in zip(self.tables, (own.clip(-50, 50) for own in logits), strict=True):
            chances = np.hstack([own - np.log(table.totals(np.exp(own))), 0 * own[:, :1]])
            by_pattern += chances.take(table.entry, axis=1)
        log_chance, shares = by_pattern.take(self.pattern, axis=1) + tilt, np.ones((1, 1, 1))
        if self.components:
            weight, centre, spread = noise[:, :, None, None]
            spread = (spread + means[:, -1:]).clip(-7, 7)
            density = self.reward - means.take(self.context, axis=1) - centre
            density *= density * (-np.exp(-2 * spread) / 2)
            density += weight - np.logaddexp.reduce(weight) - spread
            if self.components > 1:
                shares = np.exp(density.clip(-600, out=density), out=density)
                shares /= (total := shares.sum(axis=0))
                density = np.log(total)[None]
            log_chance += density[0] * self.paid
        return smooth(self.packing, log_chance, *self.chain(theta)), shares

    def maximise(self, found: Smoothed, shares: Array, noise: Array) -> Array:
        """The M step. `noise` has the components' log weights, centres and log spreads so far."""
        posterior = found.posterior
        parts = [np.log(found.firsts + BORROWED)[:, None], np.log(found.switches + BORROWED)]
        parts = [parts[0] - parts[0].mean(), parts[1] - parts[1].mean(axis=1, keepdims=True)]
        by_pattern = [np.bincount(self.pattern, own) for own in posterior]
        for table in self.tables:
            size = len(table.context)
            counts = np.array(
                [np.bincount(table.entry, own, size + 1)[:size] for own in by_pattern]
            )
            pooled = counts.sum(axis=0, keepdims=True)
            counts += BORROWED * pooled / table.totals(pooled)
            parts.append(np.log(counts / table.totals(counts)))
        if self.components:
            means, noise = self._gaussians(shares * (posterior * self.paid), noise)
            parts.append(means)
        return np.append(np.hstack(parts), noise)

    def _gaussians(self, weights: Array, noise: Array) -> tuple[Array, Array]:
        precision = np.exp(-2 * noise[2].clip(-7, 7))
        total, shift = np.tensordot([precision, precision * noise[1]], weights, 1)
        sums, rows = (
            np.array([np.bincount(self.context, own, self.contexts) for own in each])
            for each in (total * self.reward - shift, total)
        )
        means = (sums + BORROWED * divide(sums.sum(axis=0), rows.sum(axis=0))) / (rows + BORROWED)
        left = self.reward - means.take(self.context, axis=1)
        # [component, class]. A row of unit variance keeps any from closing in on a point.
        count, sums, squares = (
            np.einsum("jkt,kt->jk", weights, own) for own in (1 + 0 * left, left, left**2)
        )
        centre = noise[1][:, None]
        scale = (precision @ (squares - 2 * centre * sums + centre**2 * count) + 1) / (
            count.sum(0) + 1
        )
        scale /= np.exp(np.average(np.log(scale), weights=count.sum(axis=0) + 1))
        centre = (sums @ (1 / scale) / (count @ (1 / scale) + 1))[:, None]
        rows = count.sum(axis=1) + 1
        variance = ((squares - 2 * centre * sums + centre**2 * count) @ (1 / scale) + 1) / rows
        # The means hold the level, so the noise has none.
        means += (level := rows @ centre[:, 0] / rows.sum())
        means[:, -1] = np.log(scale) / 2
        return means, np.array(
            [np.log(rows / rows.sum()), centre[:, 0] - level, np.log(variance) / 2]
        )

    def step(self, theta: Array, tilt: Array | float = 0) -> tuple[Array, Smoothed]:
        found, shares = self.expect(theta, tilt)
        return self.maximise(found, shares, self.parts(theta)[-1]), found

    def begun(self, posterior: Array, stickiness: float = 0.9) -> Array:
        """Parameters from a guess [class, row] at the posterior."""
        classes, count = len(posterior), self.components
        packed = np.full((classes, len(self.pattern)), 1 / classes)
        packed[:, self.place] = posterior[:, : len(self.place)]
        switches = 1e3 * (stickiness * np.eye(classes) + (1 - stickiness) / classes)
        found = Smoothed(packed, packed, packed, packed.sum(axis=1), switches, packed[0])
        theta = self.maximise(
            found, np.full((max(count, 1), 1, 1), 1 / max(count, 1)), np.zeros((3, count))
        )
        self.parts(theta)[-1][2] += 0.7 * (np.arange(count) - (count - 1) / 2)
        return theta
