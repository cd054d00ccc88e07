"""From an estimate's sources of error to its interval. Paired differences subtract them first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from cope.core.arrays import Array, dots
from cope.core.conventions import FEW_ROWS
from cope.core.pooling import clusters, has_memory
from cope.core.stages import Interval
from cope.core.transitions import Transitions

Sides = tuple[float, float]
"""A figure for the lower end of an interval, and one for the upper."""


def _less[Part: Any](first: Mapping[str, Part], second: Mapping[str, Part]) -> dict[str, Part]:
    """The difference of each named part. One that a side lacks is zero there."""
    alone = {name: -part for name, part in second.items()}
    return alone | {
        name: part - second[name] if name in second else part for name, part in first.items()
    }


def _times[Part: Any](parts: Mapping[str, Part], factor: float) -> dict[str, Part]:
    return {name: part * factor for name, part in parts.items()}


@dataclass(frozen=True, eq=False)
class Influence:
    """Row i of group g moves the estimate by slope[g] × (R_i − the group's mean) + offset[g]."""

    slope: Array
    offset: Array
    start: Array
    """What a row adds by opening an episode."""
    unseen: Mapping[str, Array]
    """Errors that no residual shows, each as a vector whose squared length is its variance."""

    def __sub__(self, other: Influence) -> Influence:
        own = (self.slope - other.slope, self.offset - other.offset, self.start - other.start)
        return Influence(*own, _less(self.unseen, other.unseen))

    def __mul__(self, factor: float) -> Influence:
        own = (self.slope * factor, self.offset * factor, self.start * factor)
        return Influence(*own, _times(self.unseen, factor))

    def spread(self, transitions: Transitions) -> tuple[float, float]:
        """The standard error, and its degrees of freedom by Satterthwaite's approximation.

        The variance is the larger of the martingale sum over rows and the sum over trajectories.
        One imagined episode starts in a random logged state, so that few starts never look sure.
        """
        count, starts = transitions.count, transitions.starts
        within, between = self.slope**2 * transitions.scatter / count, self.offset**2
        variance, most = count @ (within + between), np.inf
        if (found := clusters(transitions)).size >= FEW_ROWS or has_memory(transitions):
            sums, most = found.totals(self.offset, self.slope), found.size - 1
            variance, most = max((variance, np.inf), (sums @ sums * found.size / most, most))
        opening = self.start**2
        imagined = count @ opening / transitions.rows
        variance += starts @ opening + imagined + sum(np.vdot(v, v) for v in self.unseen.values())
        if not variance > 0:
            return 0.0, np.inf
        within, between, opening = within / variance, between / variance, opening / variance
        squares = count @ (between**2 + 6 * between * within + 3 * within**2) + starts @ opening**2
        freedom = 2 / max(squares + (imagined / variance) ** 2, 1e-12)
        return float(np.sqrt(variance)), float(np.clip(freedom, 2, most))


@dataclass(frozen=True, eq=False)
class Imbalance:
    """What the weights fail to match, and what that can cost.

    The bias is Σ missed · effect over the lines, where no effect is longer than `deviation`.
    """

    missed: Array
    deviation: Array
    most: Array | float = np.inf
    """What each line can cost at most, by the range of the outcomes."""
    future: Array | None = None
    """If the outcome includes γ h(s'): a vector whose length is that term's deviation."""
    extra: float = 0.0

    def __neg__(self) -> Imbalance:
        return self

    def __sub__(self, other: Imbalance) -> Imbalance:
        extra = 0.0
        if self.future is not None and other.future is not None:
            # Even a shared imbalance biases the difference, as the two value functions differ.
            shared = min(self._lengths.sum(), other._lengths.sum())
            extra = float(shared * np.linalg.norm(self.future - other.future))
        deviation, most = np.maximum(self.deviation, other.deviation), self.most + other.most
        return Imbalance(self.missed - other.missed, deviation, most, extra=extra)

    def __mul__(self, factor: float) -> Imbalance:
        most, extra = self.most * factor, self.extra * factor
        return replace(self, missed=self.missed * factor, most=most, extra=extra)

    @property
    def _lengths(self) -> Array:
        return np.asarray(np.sqrt(dots(self.missed, self.missed)))

    def bound(self) -> float:
        """By Cauchy–Schwarz."""
        return float(np.minimum(self.deviation * self._lengths, self.most).sum() + self.extra)


@dataclass(frozen=True, eq=False)
class Unlogged:
    """The target's visits to what the log cannot show, and how wrong each could make it."""

    visits: Array
    below: Array
    above: Array
    """How far the outcome of one such visit could lie from what the estimate assumes."""
    most: Sides = (np.inf, np.inf)
    """The most that all of them together could take away or add."""

    def __neg__(self) -> Unlogged:
        return Unlogged(self.visits, self.above, self.below, self.most[::-1])

    def __sub__(self, other: Unlogged) -> Unlogged:
        extra = self.visits - other.visits
        return Unlogged(
            np.abs(extra),
            np.where(extra > 0, self.below, other.above),
            np.where(extra > 0, self.above, other.below),
            (self.most[0] + other.most[1], self.most[1] + other.most[0]),
        )

    def __mul__(self, factor: float) -> Unlogged:
        most = (self.most[0] * factor, self.most[1] * factor)
        return replace(self, visits=self.visits * factor, most=most)

    def widening(self) -> Array:
        return np.asarray(
            np.minimum([(self.visits * r).sum() for r in (self.below, self.above)], self.most)
        )


@dataclass(frozen=True, eq=False)
class Rare:
    """Outcomes so rare that the log may have missed them."""

    weights: Array
    reach: Sides
    """How far below and above the usual such an outcome could lie."""

    def __neg__(self) -> Rare:
        return Rare(-self.weights, self.reach)

    def __sub__(self, other: Rare) -> Rare:
        below, above = np.maximum(self.reach, other.reach)
        return Rare(self.weights - other.weights, (below, above))

    def __mul__(self, factor: float) -> Rare:
        return Rare(self.weights * factor, self.reach)

    def jumps(self, count: Array, std_error: float) -> Array:
        """For each side, how much the variance would grow for each unit that the value moved.

        This is the score interval's idea. A value that is δ higher needs more of the highest
        outcomes, which bring their own variance. For a proportion it gives Wilson's interval.
        """
        reach, parts = np.array(self.reach), (self.weights.clip(0), (-self.weights).clip(0))
        squares = np.array([count @ part**2 for part in parts])
        noise = std_error**2 / (squares.sum() or np.inf)
        gain = (reach**2 - noise).clip(0) / reach.clip(1e-150)
        up, down = squares / [count @ part or 1 for part in parts]
        return np.asarray(np.maximum(up * gain, down * gain[::-1]))


@dataclass(frozen=True, eq=False)
class Errors:
    """An estimate, and each way in which it can be off."""

    centre: float
    influence: Influence
    imbalances: Mapping[str, Imbalance]
    unlogged: Mapping[str, Unlogged]
    rare: Mapping[str, Rare]
    limits: Sides = (-np.inf, np.inf)
    """The least and greatest possible value."""
    stretch: Sides = (1.0, 1.0)
    """The factors on the standard error, if it rests on a few moves of the chain."""

    def __sub__(self, other: Errors) -> Errors:
        return Errors(
            self.centre - other.centre,
            self.influence - other.influence,
            _less(self.imbalances, other.imbalances),
            _less(self.unlogged, other.unlogged),
            _less(self.rare, other.rare),
            (self.limits[0] - other.limits[1], self.limits[1] - other.limits[0]),
            (max(*self.stretch, *other.stretch),) * 2,
        )

    def __mul__(self, factor: float) -> Errors:
        """By a positive factor."""
        return Errors(
            self.centre * factor,
            self.influence * factor,
            _times(self.imbalances, factor),
            _times(self.unlogged, factor),
            _times(self.rare, factor),
            (self.limits[0] * factor, self.limits[1] * factor),
            self.stretch,
        )

    def interval(self, transitions: Transitions, level: float) -> Interval:
        std_error, freedom = self.influence.spread(transitions)
        bias = sum(imbalance.bound() for imbalance in self.imbalances.values())
        z = ndtri((1 + level) / 2)
        stretch = np.array(self.stretch if freedom < 2 * FEW_ROWS else (1, 1))
        student = std_error * stretch * stdtrit(freedom, (1 + level) / 2) / z
        jumps = [part.jumps(transitions.count, std_error) for part in self.rare.values()]
        jump = z / 2 * np.sum(jumps, axis=0)
        half = half_width(np.maximum(student, jump + np.hypot(jump, std_error)), bias, level)
        sides = np.array([-1, 1])
        plain = self.centre + sides * half
        widened = plain + sides * sum(part.widening() for part in self.unlogged.values())
        lower, upper = widened.clip(*self.limits)
        below, above = np.abs([lower, upper] - plain.clip(*self.limits))
        return Interval(*map(float, (lower, upper, std_error, bias, below, above)))


def spanning(readings: Sequence[Errors], transitions: Transitions, level: float) -> Interval:
    """The interval that holds under each reading of the log. Its parts are the first reading's."""
    first, *others = (errors.interval(transitions, level) for errors in readings)
    for other in others:
        lower, upper = min(first.lower, other.lower), max(first.upper, other.upper)
        beyond = max(first.lower - lower, upper - first.upper)
        first = replace(first, lower=lower, upper=upper, bias_bound=first.bias_bound + beyond)
    return first


def half_width(std_error: Array | float, bias: Array | float, level: float) -> Array:
    """The `level` quantile of |N(bias, std_error²)|, by Newton's method."""
    shift = np.minimum(bias, 40 * std_error) / np.maximum(std_error, 1e-300)
    x = np.maximum(shift + ndtri(level), ndtri((1 + level) / 2))
    for _ in range(3 if shift.any() else 0):
        density = np.exp(-((x - shift) ** 2) / 2) + np.exp(-((x + shift) ** 2) / 2)
        x = x - (ndtr(x - shift) - ndtr(-x - shift) - level) * np.sqrt(2 * np.pi) / density
    width: Array = bias + (x - shift) * std_error
    return width
