"""Confidence bounds against Γ, and the Γ at which a verdict tips."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtri

from cope.bounds.tilt import Follower, Rows, greatest
from cope.core.arrays import Array
from cope.core.criteria import Criterion
from cope.core.stages import Confidence, Question
from cope.core.tally import Tally
from cope.errors import InputError
from cope.inference.centre import find_centre
from cope.inference.influence import Flow
from cope.inference.interval import ErrorTerms
from cope.ratios.flow import FlowBalance

DEFAULT_ODDS = (1.0, 1.1, 1.25, 1.5, 2.0, 3.0)
MOST_ODDS = 100.0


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
    terms: ErrorTerms
    """The errors of the estimate that assumes no confounding."""
    level: float
    plain: float
    """That estimate, without its correction for unlogged pairs."""
    _scores: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def of(
        cls, tally: Tally, targets: Sequence[Array], criterion: Criterion, confidence: Confidence
    ) -> "Bounds":
        rows, terms = Rows(tally, criterion), []
        for target in targets:
            ratio = FlowBalance().ratio(tally, Question(target, criterion))
            terms.append(find_centre(Flow(tally, ratio, criterion), confidence).terms)
        signed = [(sign, Follower(rows, t)) for sign, t in zip((1.0, -1.0), targets, strict=False)]
        plain = sum(sign * follower.run(np.ones(1)).value for sign, follower in signed)
        return cls(
            signed, terms[0] if len(terms) == 1 else terms[0] - terms[1], confidence.level, plain
        )

    def end(self, side: int, odds: float) -> tuple[float, float]:
        """The upper (side = 1) or lower (−1) bound: as estimated, and with its sampling error."""
        rows, terms = self.signed[0][1].rows, self.terms
        signed = [(side * sign, follower) for sign, follower in self.signed]
        found = greatest(rows, signed, odds, self._scores.get(side))
        self._scores[side] = found.score
        error = replace(found.influence, hidden=terms.influence.hidden).std_error(rows.tally)
        margin = (
            ndtri((1 + self.level) / 2) * error + found.shortfall + terms.gaps.widening()[side > 0]
        )
        estimate = side * found.value + terms.centre - self.plain
        return estimate, float(estimate + side * margin)

    def curve(self, odds: Sequence[float]) -> dict[str, Array]:
        order, curves = np.argsort(odds), dict[str, Array]()
        for side, names in ((-1, ("least", "lower")), (1, ("greatest", "upper"))):
            ends = np.array([self.end(side, odds[place]) for place in order])
            # What a weaker confounder can do, a stronger one can.
            widening = side * np.maximum.accumulate(side * ends, axis=0)
            curves |= dict(zip(names, widening[np.argsort(order)].T, strict=True))
        return curves

    def tipping_odds(self) -> float:
        """The least Γ at which the bounds include zero: 1 if they do already, inf beyond 100."""
        from scipy.optimize import brentq

        side = -1 if self.terms.centre > 0 else 1

        def overshoot(log_odds: float) -> float:
            return side * self.end(side, float(np.exp(log_odds)))[1]

        if overshoot(0) >= 0:
            return 1.0
        below = 0.0
        for above in np.log([1.5, 3, 10, MOST_ODDS]):
            if overshoot(above) >= 0:
                return float(np.exp(brentq(overshoot, below, above, xtol=1e-3)))
            below = above
        return np.inf
