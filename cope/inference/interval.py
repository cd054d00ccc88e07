"""From an estimate's sources of error to its interval. Paired differences subtract them first."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from cope.core.arrays import Array, dots
from cope.core.stages import Interval
from cope.core.tally import Tally

MANY_TRAJECTORIES = 30
NO_RANGE = 1e30
"""The span of an outcome whose range does not cap its bias bound."""


@dataclass(frozen=True, eq=False)
class Influence:
    """Row i of group g moves the estimate by slope[g] × (R_i − the mean reward) + offset[g]."""

    slope: Array
    offset: Array
    hidden: Array
    """[group, k]: standard deviations per row of the noise that fitting hides from residuals."""
    start: Array
    """What a row adds by opening an episode."""
    thin: float
    """The correction made for thin cells. It is only approximate, so it counts as an error too."""

    def __sub__(self, other: "Influence") -> "Influence":
        width = max(self.hidden.shape[1], other.hidden.shape[1])
        one, two = (
            replace(side, hidden=np.pad(side.hidden, ((0, 0), (0, width - side.hidden.shape[1]))))
            for side in (self, other)
        )
        return Influence(*(mine - vars(two)[name] for name, mine in vars(one).items()))

    def plus(self, offset: Array, hidden: Array) -> "Influence":
        """With one more source of error."""
        return replace(
            self, offset=self.offset + offset, hidden=np.column_stack([self.hidden, hidden])
        )

    def std_error(self, tally: Tally) -> float:
        """The larger of the martingale sum over rows and the sum over trajectories."""
        variance = self.slope**2 @ tally.scatter + tally.count @ self.offset**2
        blocks = tally.blocks
        if (count := int(blocks.block.max()) + 1) >= MANY_TRAJECTORIES:
            terms = blocks.count * self.offset.take(blocks.group)
            terms += blocks.excess * self.slope.take(blocks.group)
            sums = np.bincount(blocks.block, terms)
            variance = max(variance, sums @ sums * count / (count - 1))
        variance += tally.count @ dots(self.hidden, self.hidden) + tally.starts @ self.start**2
        return float(np.sqrt(variance + self.thin**2 + self._unseen_variance(tally)))

    def _unseen_variance(self, tally: Tally) -> float:
        """A few imagined rows, so that what the log happened to miss does not look impossible.

        As in Agresti and Coull's interval, two rewards of a surprising size fall on heavy rows.
        That size is √(E R⁴ / E R²) about the mean, which for a rare event is the event itself.
        Three imagined episodes start in random logged states.
        """
        squares = tally.count * self.slope**2
        heavy = squares @ self.slope**2 / (squares.sum() or 1)
        surprise = tally.powers[2] / (tally.powers[0] or 1)
        return float(2 * heavy * surprise + 3 * (tally.count @ self.start**2) / tally.rows)


@dataclass(frozen=True, eq=False)
class Imbalance:
    """The target's mass that the weights miss, and what that can cost."""

    missed: Array
    """e[cell, u], which sums to zero in each cell."""
    cost: Array
    """sd(R | cell) / √p(u)."""
    span: float
    """The range of the rewards."""
    future: Array | None = None
    """If the outcome includes γ h(s'): a vector whose length is that term's deviation."""
    per_deviation: float = 0.0
    """The bound for an outcome of deviation one."""
    extra: float = 0.0

    def with_future(self, future: Array, deviation: float) -> "Imbalance":
        return replace(self, future=future, per_deviation=self.bound() / max(deviation, 1e-300))

    def __sub__(self, other: "Imbalance") -> "Imbalance":
        if other.missed.shape != self.missed.shape:  # One side has no confounder to balance.
            return max(self, other, key=Imbalance.bound)
        extra = 0.0
        if self.future is not None and other.future is not None:
            # Even a shared imbalance biases the difference, as the two value functions differ.
            apart = float(np.linalg.norm(self.future - other.future))
            extra = apart * min(self.per_deviation, other.per_deviation)
        cost, span = np.maximum(self.cost, other.cost), max(self.span, other.span)
        return Imbalance(self.missed - other.missed, cost, span, extra=extra)

    def bound(self) -> float:
        """B = Σ_cells sd √(Σ_u e²/p), by Cauchy–Schwarz; in no cell more than the range allows."""
        scaled = self.missed * self.cost
        by_range = self.span * np.abs(self.missed).sum(axis=1) / 2
        return float(np.minimum(np.sqrt(dots(scaled, scaled)), by_range).sum() + self.extra)


@dataclass(frozen=True, eq=False)
class Gaps:
    """The target's visits to what the log does not show, and how wrong each could make it."""

    visits: Array
    below: Array
    above: Array
    """How far the outcome of one such visit could lie from what the estimate assumes."""
    most: tuple[float, float]
    """The most that all of them together could take away or add."""

    def __sub__(self, other: "Gaps") -> "Gaps":
        extra = self.visits - other.visits
        return Gaps(
            np.abs(extra),
            np.where(extra > 0, self.below, other.above),
            np.where(extra > 0, self.above, other.below),
            (self.most[0] + other.most[1], self.most[1] + other.most[0]),
        )

    def widening(self) -> tuple[float, float]:
        below, above = (float((self.visits * room).sum()) for room in (self.below, self.above))
        return min(below, self.most[0]), min(above, self.most[1])


@dataclass(frozen=True, eq=False)
class ErrorTerms:
    """An estimate that does not rest on a kernel, and the three ways in which it can be off."""

    centre: float
    influence: Influence
    imbalance: Imbalance
    gaps: Gaps

    def __sub__(self, other: "ErrorTerms") -> "ErrorTerms":
        return ErrorTerms(*(mine - vars(other)[name] for name, mine in vars(self).items()))

    def interval(self, tally: Tally, level: float) -> Interval:
        std_error, bias = self.influence.std_error(tally), self.imbalance.bound()
        half = float(half_width(std_error, bias, level))
        below, above = self.gaps.widening()
        lower, upper = self.centre - half - below, self.centre + half + above
        return Interval(lower, upper, std_error, bias, below, above)


def half_width(std_error: Array | float, bias: Array | float, level: float) -> Array:
    """The `level` quantile of |N(bias, std_error²)|, by Newton's method."""
    shift = np.minimum(bias, 40 * std_error) / np.maximum(std_error, 1e-300)
    x = np.maximum(shift + ndtri(level), ndtri((1 + level) / 2))
    for _ in range(5):
        density = np.exp(-((x - shift) ** 2) / 2) + np.exp(-((x + shift) ** 2) / 2)
        x = x - (ndtr(x - shift) - ndtr(-x - shift) - level) * np.sqrt(2 * np.pi) / density
    width: Array = bias + (x - shift) * std_error
    return width
