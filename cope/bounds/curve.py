"""Confidence bounds against Γ, and the Γ at which a verdict tips."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from operator import sub

import numpy as np

from cope.bounds.coarse import coarsened
from cope.bounds.rows import Rows, by_reward
from cope.bounds.tilt import Follower, greatest, phases_of
from cope.core.arrays import Array
from cope.core.memory import remembered
from cope.core.stages import Confidence, Estimand, Schedule
from cope.core.transitions import Transitions
from cope.errors import InputError
from cope.estimators.balanced import BalancedMoments, BalancedWeights
from cope.estimators.ratio import FlowBalance
from cope.inference.flow import Flow, FlowRatio
from cope.inference.interval import Errors, Influence, Sides
from cope.states.choice import features_of
from cope.states.space import Space

DEFAULT_ODDS = (1.0, 1.1, 1.25, 1.5, 2.0, 3.0)
MOST_ODDS = 100.0
SATURATED = 1e6
"""Larger odds move no bound by more than rounding would."""


def check_odds(odds: Sequence[float] | float) -> list[float]:
    values = list(np.atleast_1d(odds).tolist())
    if not values or not all(
        isinstance(value, int | float) and 1 <= value < np.inf for value in values
    ):
        raise InputError(f"Each of the odds must be a number of at least 1, but they are {values}.")
    return [float(value) for value in values]


@dataclass(frozen=True, eq=False)
class Bounds:
    """Bounds on one policy's value, or on the first of two minus the second."""

    signed: list[tuple[float, Follower]]
    errors: Errors
    """The errors of the estimate that assumes no confounding."""
    level: float
    plain: float
    """That estimate, without its correction for unlogged pairs."""

    @classmethod
    def of(
        cls,
        transitions: Transitions,
        estimands: Sequence[Estimand],
        confidence: Confidence,
    ) -> Bounds:
        """The log has labelled states, and its rows are grouped by their reward."""
        criterion = estimands[0].criterion
        ratios, errors = zip(
            *(_unconfounded(transitions, e, confidence) for e in estimands), strict=True
        )
        rows, schedules = (
            Rows(transitions, criterion),
            [Schedule(r.policies, r.begins) for r in ratios],
        )
        begins = phases_of(criterion, schedules)
        signed = [((-1.0) ** k, Follower(rows, own, begins)) for k, own in enumerate(schedules)]
        plain = sum(sign * follower.run(np.ones(1)).value for sign, follower in signed)
        return cls(signed, reduce(sub, errors), confidence.level, plain)

    def end(self, side: int, odds: float) -> tuple[float, float]:
        """The upper (side = 1) or lower (−1) bound: as estimated, and with its sampling error."""
        rows, errors = self.signed[0][1].rows, self.errors
        signed = [(side * sign, follower) for sign, follower in self.signed]
        found = greatest(rows, signed, min(odds, SATURATED))
        estimate = side * found.value + errors.centre - self.plain
        own = found.influence
        influence = Influence(
            side * own.slope, side * own.offset, own.start, errors.influence.unseen
        )
        moved = replace(errors, centre=estimate + side * found.shortfall, influence=influence)
        interval = moved.interval(rows.transitions, self.level)
        return float(
            np.clip(estimate, *errors.limits)
        ), interval.upper if side > 0 else interval.lower


@remembered
def _unconfounded(
    log: Transitions, estimand: Estimand, confidence: Confidence
) -> tuple[FlowRatio, Errors]:
    ratio = FlowBalance().ratio(log, estimand)
    gram = BalancedMoments().gram(log, estimand, ratio, confidence)
    return ratio, BalancedWeights().solve(log, gram, "auto").errors[0]


@dataclass(frozen=True, eq=False)
class Curve:
    """Bounds against Γ, for any log without a confounder."""

    bounds: Bounds
    centre: float
    limits: Sides
    shifts: dict[int, Array]
    """For each side, what moves a coarse log's two ends at Γ = 1 onto those of the log itself."""

    @classmethod
    def of(cls, log: Transitions, estimands: Sequence[Estimand], confidence: Confidence) -> Curve:
        if not log.is_continuous:
            bounds = Bounds.of(by_reward(log), estimands, confidence)
            return cls(bounds, bounds.errors.centre, bounds.errors.limits, {})
        ratios, each = zip(*(_unconfounded(log, own, confidence) for own in estimands), strict=True)
        features, errors = features_of(log, Space()), reduce(sub, each)
        coarse, lifted = coarsened(
            [Flow(features, own, estimands[0].criterion) for own in ratios], estimands
        )
        bounds = Bounds.of(by_reward(coarse), lifted, Confidence(confidence.level))
        bounds = replace(bounds, errors=replace(bounds.errors, limits=(-np.inf, np.inf)))
        interval = errors.interval(log, confidence.level)
        shifts = {
            side: np.subtract((errors.centre, end), bounds.end(side, 1))
            for side, end in ((-1, interval.lower), (1, interval.upper))
        }
        return cls(bounds, errors.centre, errors.limits, shifts)

    def end(self, side: int, odds: float) -> Array:
        return np.asarray(
            np.add(self.bounds.end(side, odds), self.shifts.get(side, 0)).clip(*self.limits)
        )

    def at(self, odds: Sequence[float]) -> dict[str, Array]:
        order, curves = np.argsort(odds), dict[str, Array]()
        for side, names in ((-1, ("least", "lower")), (1, ("greatest", "upper"))):
            ends = np.array([self.end(side, odds[place]) for place in order.tolist()])
            # What a weaker confounder can do, a stronger one can.
            widening = side * np.maximum.accumulate(side * ends, axis=0)
            curves |= dict(zip(names, widening[np.argsort(order)].T, strict=True))
        return curves

    def tipping_odds(self) -> float:
        """The least Γ at which the bounds include zero: 1 if they do already, inf beyond 100."""
        from scipy.optimize import brentq

        side = -1 if self.centre > 0 else 1

        @cache
        def overshoot(log_odds: float) -> float:
            return float(side * self.end(side, float(np.exp(log_odds)))[1])

        if overshoot(0) >= 0:
            return 1.0
        below = 0.0
        for above in np.log([1.5, 3, 10, MOST_ODDS]):
            if overshoot(above) >= 0:
                return float(np.exp(brentq(overshoot, below, above, xtol=1e-3)))
            below = above
        return np.inf
