"""One log and one set of options, ready to value any number of policies."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cope.core.criteria import Criterion
from cope.core.memory import remembered
from cope.core.stages import (
    Confidence,
    Estimand,
    Estimate,
    Estimator,
    Gram,
    Penalty,
    Ratio,
    RatioMethod,
)
from cope.core.threads import one_thread
from cope.core.transitions import Transitions
from cope.errors import InputError
from cope.logs.load import Log
from cope.policies.resolve import resolve_policy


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
    known = _ratios(transitions).setdefault(estimand, [])
    if not any(method == used for used, _ in known):
        known.append((method, method.ratio(transitions, estimand)))
    return next(ratio for used, ratio in known if method == used)


@remembered
def _ratios(transitions: Transitions) -> dict[Estimand, list[tuple[RatioMethod, Ratio]]]:
    return {}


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
    stages: Stages = field(default=run_stages, repr=False)

    @property
    def transitions(self) -> Transitions:
        return self.log.transitions

    @property
    def criterion(self) -> Criterion:
        return self.named or Criterion(
            "episode" if self.transitions.terminated.any() else "average"
        )

    def estimand(self, policy: Any, name: str) -> Estimand:
        target = resolve_policy(policy, self.transitions, name, dict(self.log.roles))
        if self.transitions.model and not self.names_classes and _sees_confounder(target):
            raise InputError(
                f"{name} depends on the confounder, whose fitted classes have arbitrary numbers. "
                "Fit the model first to see which is which, and pass it as latent= (--latent)."
            )
        return Estimand(target, self.criterion, self.behavior)

    def fit(self, estimand: Estimand, estimator: Estimator | None = None) -> Fit:
        """Fit the chosen estimator, or a baseline at its own default C."""
        C = "auto" if estimator else self.C
        return self.stages(
            self.transitions, estimator or self.estimator, estimand, self.confidence, C
        )


def _sees_confounder(target: Any) -> bool:
    table = getattr(target, "table", target)
    return bool(
        np.ptp(table, axis=2).any() if isinstance(table, np.ndarray) else table.sees_confounder
    )
