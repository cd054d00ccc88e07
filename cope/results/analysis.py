"""One log and one set of options, ready to value any number of policies."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cope.core.criteria import Criterion
from cope.core.memory import memory_of, remembered
from cope.core.pooling import longest
from cope.core.stages import (
    Concern,
    Confidence,
    Estimand,
    Estimate,
    Estimator,
    Gram,
    Penalty,
    Ratio,
    RatioMethod,
    Schedule,
)
from cope.core.threads import one_thread
from cope.core.transitions import Label, Transitions
from cope.errors import InputError, listing
from cope.estimators.history.search import HistorySearch
from cope.estimators.history.trial import Planned
from cope.logs.load import Log
from cope.logs.wide import nearly_numbers
from cope.policies.adapted import adapted
from cope.policies.by_step import resolve_target
from cope.policies.labelled import uneven_targets
from cope.states.history.additions import KINDS
from cope.states.history.extension import Plan

NAMED = "The policy {!r}"
"""What a message calls one of several policies."""


@dataclass(frozen=True, eq=False)
class Fit:
    """What the three estimating stages gave."""

    ratio: Ratio
    gram: Gram
    estimate: Estimate


Stages = Callable[[Transitions, Estimator, Estimand, Confidence, Penalty], Fit]


def run_stages(
    transitions: Transitions,
    estimator: Estimator,
    estimand: Estimand,
    confidence: Confidence,
    C: Penalty,
) -> Fit:
    """ratio → gram → solve, in this process. Estimators share equal ratios."""
    with one_thread():
        ratio = _ratio(transitions, estimator.ratio, estimand)
        gram = estimator.features.gram(transitions, estimand, ratio, confidence)
        return Fit(ratio, gram, estimator.solver.solve(transitions, gram, C))


def _ratio(transitions: Transitions, method: RatioMethod, estimand: Estimand) -> Ratio:
    known: list[tuple[RatioMethod, Ratio]] = memory_of(transitions).setdefault(estimand, [])
    if not any(method == used for used, _ in known):
        known.append((method, method.ratio(transitions, estimand)))
    return next(ratio for used, ratio in known if method == used)


@dataclass(frozen=True, eq=False)
class Analysis:
    log: Log
    estimator: Estimator
    named: Criterion | None
    """The criterion, if the user named one."""
    confidence: Confidence
    C: Penalty
    names_classes: bool = False
    """Whether the user has seen the latent model, and so knows which class is which."""
    behavior: Any = None
    lower_is_better: bool = False
    search: HistorySearch = field(default_factory=HistorySearch)
    confounder: str = "auto"
    """The kind that the user named."""
    stages: Stages = field(default=run_stages, repr=False)
    plan: Plan = field(default_factory=Plan)
    """What was added to the state of `log`, for the sake of these estimands."""
    stated: Mapping[str, Estimand] = field(default_factory=dict)
    subgroups: Mapping[Label, Analysis] = field(default_factory=dict)
    left_out: Mapping[Label, str] = field(default_factory=dict)
    """Why each of the other subgroups has no value."""

    @cached_property
    def transitions(self) -> Transitions:
        return Planned(self.plan).applied(self.log.transitions)

    @cached_property
    def criterion(self) -> Criterion:
        recorded, named = self.log.transitions, self.named
        name = "episode" if recorded.terminated.any() else "average"
        if recorded.labels.is_event and (named is None or named.name == "discounted"):
            named = Criterion("total", named.gamma if named else 1.0)
        if named and named.name == "total" and not named.horizon:
            return replace(named, horizon=longest(recorded))
        return named or Criterion(name)

    @property
    def is_adjusted(self) -> bool:
        """Whether the estimate allows for a hidden confounder."""
        log = self.log.transitions
        has_signs = log.is_confounded or log.propensity is not None
        return has_signs and self.estimator.name not in ("unadjusted", "naive")

    @property
    def history(self) -> list[str]:
        added = self.transitions.history
        return [kind for kind in KINDS if added and kind in dict(added.added)]

    @cached_property
    def concerns(self) -> tuple[Concern, ...]:
        """What the way of reading the log leaves in doubt."""
        left_out = (
            Concern("subgroup_left_out", f"The subgroup {name!r} has no value. {reason}")
            for name, reason in self.left_out.items()
        )
        not_numbers = (
            Concern(
                "read_as_labels",
                f"The column {heading!r} is read as labels, with no order, because of "
                f"{listing(words)}. If it holds numbers, replace such text with a number or a "
                "blank, and the interval will be narrower.",
            )
            for heading, words in nearly_numbers(self.log.transitions).items()
        )
        return (*self._cut_short(), *not_numbers, *left_out)

    def _cut_short(self) -> tuple[Concern, ...]:
        recorded, horizon = self.log.transitions, self.criterion.horizon
        if not (horizon and self.log.assumes_cuts) or recorded.labels.cadence.kind == "missing":
            return ()
        lengths = recorded.ordered.lengths(recorded.terminated)
        if recorded.terminated.any() or not (
            short := np.sum(lengths < min(horizon, lengths.max()))
        ):
            return ()
        text = (
            f"{short:,} trajectories stop before the others and before the horizon. They "
            "are taken to have been cut off. If they ended there, pass ends='terminal' (--ends)."
        )
        return (Concern("cut_short", text),)

    def state(self, policies: Mapping[str, Any], called: str = NAMED) -> Analysis:
        """The analysis of these policies."""
        stated = {name: self._estimand(own, called.format(name)) for name, own in policies.items()}
        return replace(self, stated=stated)

    def with_history(self) -> Analysis:
        """Its policies share one state, so that their differences are paired."""
        return replace(self, plan=self.search.plan(self.log.transitions, [*self.stated.values()]))

    def but(self, **changes: Any) -> Analysis:
        """Other options on the same transitions, which keep all that they have remembered."""
        changed = replace(self, **changes)
        vars(changed)["transitions"] = self.transitions
        return changed

    @remembered
    def estimand(self, name: str) -> Estimand:
        return adapted(self.stated[name], self.transitions)

    def _estimand(self, policy: Any, name: str) -> Estimand:
        recorded = self.log.transitions
        if policy is None and uneven_targets(recorded) is not None:  # History may even them out.
            return Estimand(None, self.criterion, self.behavior)
        target = resolve_target(policy, self.log, name, self.criterion)
        if recorded.model and not self.names_classes and sees_confounder(target):
            raise InputError(
                f"{name} depends on the confounder, whose fitted classes have arbitrary numbers. "
                "Fit the model first to see which is which, and pass it as latent= (--latent)."
            )
        return Estimand(target, self.criterion, self.behavior)

    @remembered
    def fit_of(self, name: str) -> Fit:
        return self.fit(self.estimand(name))

    def fit(self, estimand: Estimand, estimator: Estimator | None = None) -> Fit:
        """Fit the chosen estimator, or a baseline at its own default C."""
        C = "auto" if estimator else self.C
        return self.stages(
            self.transitions, estimator or self.estimator, estimand, self.confidence, C
        )


def sees_confounder(target: Any) -> bool:
    tables = (getattr(own, "table", own) for own in Schedule.of(target).policies if own is not None)
    return any(
        np.ptp(own, axis=2).max() > 1e-12 if isinstance(own, np.ndarray) else own.sees_confounder
        for own in tables
    )
