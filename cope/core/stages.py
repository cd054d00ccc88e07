"""The contract of the three estimating stages: ratio → gram → solve."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar, Literal, Protocol

import numpy as np

from cope.core.arrays import Array
from cope.core.criteria import Criterion
from cope.core.transitions import Transitions
from cope.errors import InputError

Penalty = float | Literal["auto"]


def check_penalty(C: object) -> Penalty:
    """C as a float, or "auto"."""
    if C == "auto":
        return "auto"
    if isinstance(C, bool) or not isinstance(C, Real) or not 0 <= float(C) < np.inf:
        raise InputError(f"C must be 'auto' or a number that is not negative, but it is {C!r}.")
    if float(C) > 1e100:
        raise InputError(f"C must be at most 1e100, but it is {C!r}.")
    return float(C)


@dataclass(frozen=True, eq=False)
class Schedule:
    """A policy that depends on the step: several that take over from each other."""

    policies: tuple[Any, ...]
    begins: tuple[int, ...] = (0,)

    @classmethod
    def of(cls, policy: Any) -> Schedule:
        return policy if isinstance(policy, Schedule) else cls((policy,))

    def until(self, horizon: int | None) -> Schedule:
        count = sum(begin < (horizon or np.inf) for begin in self.begins)
        return Schedule(self.policies[:count], self.begins[:count])

    def each(self, change: Callable[[Any], Any]) -> Any:
        """The policy with all of its parts changed."""
        changed = tuple(map(change, self.policies))
        return changed[0] if len(changed) == 1 else Schedule(changed, self.begins)


@dataclass(frozen=True, eq=False)
class Estimand:
    """Which policy is to be valued, and how."""

    target: Any
    """π_e[state, action, confounder]; or, for numeric states or draws, a `RowPolicy`; or a
    `Schedule` of those."""
    criterion: Criterion = field(default_factory=Criterion)
    behavior: Any = None
    """π_b in the same form, if it is known."""


@dataclass(frozen=True)
class Confidence:
    """What an interval should promise."""

    level: float = 0.95
    outcome_range: tuple[float, float] | None = None
    """The least and greatest possible outcome: per step for an average, and else in total."""

    def __post_init__(self) -> None:
        if not isinstance(self.level, Real) or not 0 < self.level < 1:
            raise InputError(f"level must lie between 0 and 1, such as 0.95, not {self.level!r}.")
        ends = np.asarray((0, 0) if self.outcome_range is None else self.outcome_range)
        numeric = ends.shape == (2,) and ends.dtype.kind in "iuf"
        if not (numeric and -np.inf < ends[0] <= ends[1] < np.inf):
            raise InputError(
                f"outcome_range must be (least, greatest), not {self.outcome_range!r}."
            )


@dataclass(frozen=True)
class Concern:
    """A warning: its cause and its remedy."""

    kind: str
    text: str
    withholds_verdict: bool = False


@dataclass(frozen=True)
class Notes:
    """What a stage found on the way. Later stages add to it."""

    diagnostics: Mapping[str, float] = field(default_factory=dict)
    concerns: tuple[Concern, ...] = ()

    def plus(self, *concerns: Concern | None, **diagnostics: float) -> Notes:
        figures = {name: float(figure) for name, figure in diagnostics.items()}
        return Notes({**self.diagnostics, **figures}, (*self.concerns, *filter(None, concerns)))


@dataclass(frozen=True, eq=False)
class Ratio:
    """The ratio stage's output."""

    d: Array
    """The target's visits over the log's: at each state, or each group if states are numeric."""
    weights: Array
    """dβ for each group."""
    notes: Notes


@dataclass(frozen=True, eq=False)
class Gram:
    """The gram stage's output: all that a solver needs and that does not depend on C."""

    notes: Notes


@dataclass(frozen=True)
class Interval:
    """A confidence interval and its parts. NaN for an estimator that has none."""

    lower: float = np.nan
    upper: float = np.nan
    std_error: float = np.nan
    bias_bound: float = np.nan
    unlogged_below: float = np.nan
    unlogged_above: float = np.nan
    """How far each end was moved for actions that the log does not show."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """The solve stage's output. The value is mean(W·R)."""

    value: float
    weights: Array
    """The mean weight of each group's rows."""
    notes: Notes
    interval: Interval = Interval()
    tilt: float = 0.0
    """What a row's weight gains by each unit of reward above its group's mean."""


class RatioMethod(Protocol):
    def ratio(self, transitions: Transitions, estimand: Estimand) -> Ratio: ...


class GramMethod(Protocol):
    def gram(
        self, transitions: Transitions, estimand: Estimand, ratio: Any, confidence: Confidence
    ) -> Gram: ...


class Solver(Protocol):
    reads_penalty: ClassVar[bool]
    """False if C changes nothing, so that a new C keeps the cached result."""

    def solve(self, transitions: Transitions, gram: Any, C: Penalty) -> Estimate: ...


@dataclass(frozen=True)
class Estimator:
    """A choice of method for each stage. Equal choices share their cached artifacts."""

    name: str
    ratio: RatioMethod
    features: GramMethod
    solver: Solver


def weighted_estimate(transitions: Transitions, weights: Array, notes: Notes) -> Estimate:
    """τ = (1/n) Σ W_i R_i, with the diagnostics that any weights have."""
    total, squares = transitions.count @ np.abs(weights), transitions.count @ weights**2
    notes = notes.plus(
        *(transitions.model.concerns if transitions.model else ()),
        effective_rows=total**2 / squares if squares else 0.0,
        mean_weight=transitions.count @ weights / transitions.rows,
        largest_weight=np.abs(weights).max(),
    )
    return Estimate(transitions.mean(weights), weights, notes)
