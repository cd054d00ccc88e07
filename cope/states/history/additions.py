"""What can be added to a state. Each addition is zero at the start of an episode.

Its next value follows from its present one and the row, so the larger state is Markov under any
policy, and a target changes the history just as it changes the state.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self

import numpy as np

from cope.core.arrays import Array
from cope.core.pooling import longest
from cope.core.transitions import Label, Labels, Transitions
from cope.logs.labels import join
from cope.states.history.past import Past, Source, dummies

KINDS = ("time", "last", "means")
FORMS = ("term", "slopes", "crossed")
"""Numbers that join the features; those, and their products with the state; or a label, each value
of which has coefficients of its own."""

Codes = tuple[list[Array], list[Array]]
"""Columns of labels at each row, and after it."""


@dataclass(frozen=True)
class Addition(ABC):
    form: str = field(default="term", kw_only=True)
    kind: ClassVar[str]

    @abstractmethod
    def name(self, labels: Labels) -> str: ...

    def codes(self, past: Past) -> Codes:
        raise NotImplementedError

    def spelled(self, labels: Labels, count: int) -> Sequence[Label]:
        """What its codes stand for."""
        return range(count)

    def can_cross(self, transitions: Transitions) -> bool:
        return True

    @property
    def follows_actions(self) -> bool:
        """Whether its next value needs nothing but the action."""
        return True

    @property
    def reads_rewards(self) -> bool:
        return False

    @property
    def counts_up(self) -> bool:
        """Whether it never settles, however long an episode is."""
        return False

    def columns(self, past: Past) -> tuple[Array, Array]:
        """[row, k]: its numbers at each row, and after it."""
        (now,), (then,) = self.codes(past)
        places = np.eye(int(then.max()) + 2, dtype=np.float32)[:, 1:]
        return places[now], places[then]

    def signal(self, past: Past) -> Array:
        """[row, k]: what sets it apart from the others of its family."""
        if self.form != "crossed":
            return self.columns(past)[0]
        codes = self.codes(past)[0]
        return dummies(*join(codes, [int(column.max()) + 1 for column in codes]))

    def refinements(self) -> list[Self]:
        """The ways in which a term could be too simple."""
        return [replace(self, form="slopes")] if self.form == "term" else []

    def replaces(self, other: Addition) -> bool:
        """Whether it holds all that `other` does."""
        is_richer = FORMS.index(self.form) >= FORMS.index(other.form)
        return is_richer and self._includes(replace(other, form=self.form))

    def _includes(self, other: Addition) -> bool:
        return self == other


@dataclass(frozen=True)
class Step(Addition):
    kind = "time"

    def name(self, labels: Labels) -> str:
        return "step"

    @property
    def counts_up(self) -> bool:
        return True

    def codes(self, past: Past) -> Codes:
        return [past.step], [past.step + 1]

    def spelled(self, labels: Labels, count: int) -> Sequence[Label]:
        return [labels.cadence.name(step) for step in range(count)]

    def columns(self, past: Past) -> tuple[Array, Array]:
        """A cubic, since a step's shift turns a polynomial into one of the same degree."""
        share = np.arange(1 + (steps := longest(past.transitions)), dtype=np.float32) / steps
        powers = np.stack([share, share**2, share**3], axis=1)
        return powers[past.step], powers[past.step + 1]


@dataclass(frozen=True)
class Start(Addition):
    """The step, if it is among the first few."""

    steps: int
    kind = "time"

    def name(self, labels: Labels) -> str:
        return f"step, up to {self.steps}"

    def codes(self, past: Past) -> Codes:
        return [past.step.clip(max=self.steps)], [(past.step + 1).clip(max=self.steps)]


@dataclass(frozen=True)
class Cycle(Addition):
    period: int
    kind = "time"

    def name(self, labels: Labels) -> str:
        return f"step in a cycle of {self.period}"

    def codes(self, past: Past) -> Codes:
        return [past.step % self.period], [(past.step + 1) % self.period]


@dataclass(frozen=True)
class Last(Addition):
    source: Source
    steps: int = 1
    kind = "last"

    def name(self, labels: Labels) -> str:
        return f"last {self.steps} {self.source}s" if self.steps > 1 else f"last {self.source}"

    def can_cross(self, transitions: Transitions) -> bool:
        if self.source == "reward":  # A posterior has not seen it, so it is no next state's label.
            return transitions.is_yes_no and not transitions.is_confounded
        return self.source == "action" or transitions.features is None

    @property
    def follows_actions(self) -> bool:
        return self.source == "action"

    @property
    def reads_rewards(self) -> bool:
        return self.source == "reward"

    def codes(self, past: Past) -> Codes:
        series = past.codes(self.source)
        pairs = [past.around(past.earlier(series, lag)) for lag in range(self.steps)]
        return [now for now, _ in pairs], [then for _, then in pairs]

    def spelled(self, labels: Labels, count: int) -> Sequence[Label]:
        if self.source == "state":
            return ["none", "lost", *map(labels.describe, range(len(labels.states)))]
        return ["none", "lost", *(labels.actions if self.source == "action" else (0, 1))]

    def columns(self, past: Past) -> tuple[Array, Array]:
        series = past.numbers(self.source)
        return past.around(np.hstack([past.earlier(series, lag) for lag in range(self.steps)]))

    def signal(self, past: Past) -> Array:
        if self.form == "crossed":
            return super().signal(past)
        return past.at_rows(past.earlier(past.numbers(self.source), self.steps))

    def _includes(self, other: Addition) -> bool:
        return isinstance(other, Last) and self == replace(
            other, steps=max(self.steps, other.steps)
        )


@dataclass(frozen=True)
class Count(Addition):
    """How often the action has been another than this one, up to `most`."""

    action: int
    most: int
    kind = "means"

    def name(self, labels: Labels) -> str:
        return f"count of actions other than {labels.actions[self.action]!r}, up to {self.most}"

    @property
    def counts_up(self) -> bool:
        return self.most > 1

    def codes(self, past: Past) -> Codes:
        other = past.of_rows(past.transitions.action != self.action).astype(np.float32)
        now, then = past.around(past.fading_sum(past.series(other[:, None])[:, 0], 1))
        return [now.astype(int).clip(max=self.most)], [then.astype(int).clip(max=self.most)]


@dataclass(frozen=True)
class Running(Addition):
    source: Source
    decay: float | Literal["mean"] = 1
    """What a step leaves of the sum so far. A plain mean divides the sum by the steps."""
    is_curved: bool = False
    kind = "means"

    def name(self, labels: Labels) -> str:
        name = f"running {'sum' if self.decay == 1 else 'mean'} of {self.source}s"
        if self.decay == "mean" or self.decay == 1:
            return name
        return f"{name} that fades by {1 - self.decay:.0%} a step"

    def can_cross(self, transitions: Transitions) -> bool:
        return False

    @property
    def reads_rewards(self) -> bool:
        return self.source in ("reward", "residual")

    @property
    def counts_up(self) -> bool:
        return self.decay == 1

    def columns(self, past: Past) -> tuple[Array, Array]:
        sums = self._sums(past)
        if self.decay != "mean" and self.decay < 1:
            # With its slope in the decay, that is fitted too, and its error is in the interval.
            sums = np.hstack(
                [sums, past.fading_sum(sums[:, : past.numbers(self.source).shape[1]], self.decay)]
            )
        return past.around(sums)

    def signal(self, past: Past) -> Array:
        return past.at_rows(past.earlier(self._sums(past), 1))

    def _sums(self, past: Past) -> Array:
        series = past.numbers(self.source)
        decay = self.decay
        sums = past.running_mean(series) if decay == "mean" else past.fading_sum(series, decay)
        if not self.is_curved:
            return sums
        doses = past.transitions.shape[1]
        dose = sums[:, :doses] @ np.arange(doses, dtype=np.float32)[: sums.shape[1], None]
        dose = dose / (dose.max() or 1)
        return np.hstack([sums, dose**2, dose**3])

    def refinements(self) -> list[Self]:
        curved = [replace(self, is_curved=True)] * (self.source == "action" and not self.is_curved)
        return super().refinements() + curved

    def _includes(self, other: Addition) -> bool:
        return other in (self, replace(self, is_curved=False))


STEP_BY_STEP, LAST_ACTION = Step(form="crossed"), Last("action", form="crossed")
