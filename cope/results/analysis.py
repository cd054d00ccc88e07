"""One log and one set of options, ready to value any number of policies."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cope.core.arrays import dots
from cope.core.criteria import Criterion
from cope.core.stages import (
    Confidence,
    Estimate,
    Estimator,
    Gram,
    Penalty,
    Question,
    Ratio,
    RatioMethod,
)
from cope.core.tally import Tally, per_log
from cope.core.threads import one_thread
from cope.errors import InputError
from cope.logs.load import Log
from cope.logs.row_policies import resolve_policy


@dataclass(frozen=True, eq=False)
class Fit:
    """What the three estimating stages gave."""

    ratio: Ratio
    gram: Gram
    estimate: Estimate


Stages = Callable[[Tally, Estimator, Question, Confidence, Penalty], Fit]


def run_stages(
    tally: Tally, estimator: Estimator, question: Question, confidence: Confidence, C: Penalty
) -> Fit:
    """ratio → gram → solve, in this process. Estimators share equal ratios."""
    with one_thread():
        ratio = _ratio(tally, estimator.ratio, question)
        gram = estimator.features.gram(tally, question, ratio, confidence)
        return Fit(ratio, gram, estimator.solver.solve(tally, gram, C))


def _ratio(tally: Tally, method: RatioMethod, question: Question) -> Ratio:
    known = _ratios(tally).setdefault(question, [])
    if not any(method == used for used, _ in known):
        known.append((method, method.ratio(tally, question)))
    return next(ratio for used, ratio in known if method == used)


@per_log
def _ratios(tally: Tally) -> dict[Question, list[tuple[RatioMethod, Ratio]]]:
    return {}


@dataclass(frozen=True, eq=False)
class Analysis:
    log: Log
    estimator: Estimator
    named: Criterion | None
    """The criterion, if the user named one."""
    confidence: Confidence
    C: Penalty
    reread: Callable[[], Log] = field(repr=False)
    """Loads the log again, with rows grouped by their reward too."""
    names_classes: bool = False
    """Whether the user has seen the latent model, and so knows which class is which."""
    behavior: Any = None
    lower_is_better: bool = False
    stages: Stages = field(default=run_stages, repr=False)

    @property
    def tally(self) -> Tally:
        return self.log.tally

    @property
    def criterion(self) -> Criterion:
        return self.named or Criterion("episode" if self.tally.terminated.any() else "average")

    @cached_property
    def by_reward(self) -> Tally:
        return self.reread().tally

    def question(self, policy: Any, name: str) -> Question:
        target = resolve_policy(policy, self.tally, name, dict(self.log.roles))
        if self.tally.model and not self.names_classes and _sees_confounder(target):
            raise InputError(
                f"{name} depends on the confounder, whose fitted classes have arbitrary numbers. "
                "Fit the model first to see which is which, and pass it as latent= (--latent)."
            )
        return Question(target, self.criterion, self._behavior)

    def fit(self, question: Question, estimator: Estimator | None = None) -> Fit:
        """Fit the chosen estimator, or a baseline at its own default C."""
        C = "auto" if estimator else self.C
        chosen = (estimator or self.estimator).for_problem(self.tally.is_continuous)
        return self.stages(self.tally, chosen, question, self.confidence, C)

    @cached_property
    def _behavior(self) -> Any:
        if self.behavior is None:
            return None
        tally = self.tally
        table = resolve_policy(self.behavior, tally, "The behaviour policy", dict(self.log.roles))
        if not isinstance(table, np.ndarray):
            return table
        impossible = dots(tally.posterior, tally.at_cell(table)) <= 0
        if impossible.any():
            group = np.argmax(impossible)
            raise InputError(
                f"The behaviour policy never takes {tally.labels.actions[tally.action[group]]!r} "
                f"in the state {tally.labels.describe(tally.state[group])}, but the log does."
            )
        return table


def _sees_confounder(target: Any) -> bool:
    table = getattr(target, "table", target)
    return bool(
        np.ptp(table, axis=2).any() if isinstance(table, np.ndarray) else table.sees_confounder
    )
