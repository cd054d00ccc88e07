"""The ratio, gram and solve stages, applied to each seed of a block.

A stage's mathematics arrives as a setting, so only the stage that runs it has it in its key.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from cope.core.stages import (
    Confidence,
    Estimand,
    Estimator,
    GramMethod,
    Penalty,
    RatioMethod,
    Solver,
)
from cope.errors import InputError
from cope.tasks.codec import read_values, write_values
from cope.tasks.steps import Plan, Step


@dataclass(frozen=True)
class Refusal:
    """Stands in for the output of a seed whose log a stage refused, so that the others go on."""

    message: str


def for_each_seed(stage: Callable[..., Any], parents: Sequence[Path], out: Path) -> None:
    inputs = [read_values(path) for path in parents]

    def run(seed: int) -> Any:
        # Each log is let go once it is used, and with it all that it has remembered.
        given = [values.pop(seed) for values in inputs]
        refusal = next((value for value in given if isinstance(value, Refusal)), None)
        try:
            return refusal or stage(*given)
        except InputError as error:
            return Refusal(str(error))

    write_values(out, {seed: run(seed) for seed in list(inputs[0])})


@dataclass(frozen=True)
class FitRatio:
    method: RatioMethod
    estimand: Estimand
    stage: ClassVar[str] = "ratio"

    def run(self, parents: Sequence[Path], out: Path) -> None:
        for_each_seed(
            lambda transitions: self.method.ratio(transitions, self.estimand), parents, out
        )


@dataclass(frozen=True)
class BuildGram:
    features: GramMethod
    estimand: Estimand
    confidence: Confidence
    stage: ClassVar[str] = "gram"

    def run(self, parents: Sequence[Path], out: Path) -> None:
        for_each_seed(
            lambda transitions, ratio: self.features.gram(
                transitions, self.estimand, ratio, self.confidence
            ),
            parents,
            out,
        )


@dataclass(frozen=True)
class Solve:
    solver: Solver
    C: Penalty
    stage: ClassVar[str] = "solve"

    def run(self, parents: Sequence[Path], out: Path) -> None:
        for_each_seed(
            lambda transitions, gram: self.solver.solve(transitions, gram, self.C), parents, out
        )


def add_estimate(
    plan: Plan,
    transitions: Step,
    estimator: Estimator,
    estimand: Estimand,
    confidence: Confidence,
    C: Penalty,
    labels: dict[str, Any],
) -> Step:
    """Add ratio → gram → solve, and return the last."""
    ratio = plan.add(FitRatio(estimator.ratio, estimand), [transitions], labels)
    gram = plan.add(
        BuildGram(estimator.features, estimand, confidence), [transitions, ratio], labels
    )
    C = C if estimator.solver.reads_penalty else "auto"
    return plan.add(Solve(estimator.solver, C), [transitions, gram], labels | {"C": C})
