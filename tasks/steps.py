"""A plan is a graph of steps. Each step makes one artifact from its parents' artifacts."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

from cope.tasks.code import code_digests
from cope.tasks.fingerprint import Fingerprint
from cope.tasks.own import OwnCode
from cope.tasks.store import STAGES, Artifact, Recipe


class Work(Protocol):
    """A dataclass whose compared fields are exactly the settings that its stage reads."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    stage: ClassVar[str]

    def run(self, parents: Sequence[Path], out: Path) -> None: ...


@dataclass(frozen=True, eq=False)
class Step:
    work: Work
    parents: tuple["Step", ...]
    settings: dict[str, str]
    code: dict[str, str]
    labels: dict[str, Any]

    def recipe(self, parents: Sequence[Artifact]) -> Recipe:
        return Recipe(
            self.work.stage,
            self.settings,
            self.code,
            [parent.digest for parent in parents],
            [parent.file for parent in parents],
            self.labels,
            {name: describe(getattr(self.work, name)) for name in self.settings},
            ".nc" if self.work.stage == "aggregate" else ".parquet",
        )


class Plan:
    """Collects steps. Equal work on the same parents is one step."""

    def __init__(self, own: OwnCode | None = None) -> None:
        self._own = own or OwnCode()
        self._steps: dict[Any, Step] = {}
        self._prints: dict[int, tuple[Any, Fingerprint]] = {}
        self._code: dict[frozenset[str], dict[str, str]] = {}

    def add(self, work: Work, parents: Iterable[Step], labels: Mapping[str, Any]) -> Step:
        names = [field.name for field in dataclasses.fields(work) if field.compare]
        prints = {name: self._print(getattr(work, name)) for name in names}
        settings = {name: found.digest[:16] for name, found in prints.items()}
        modules = frozenset({type(work).__module__}.union(*(p.modules for p in prints.values())))
        if modules not in self._code:
            code = code_digests(modules)
            self._code[modules] = code | self._own.data_for(code)
        step = Step(work, tuple(parents), settings, self._code[modules], dict(labels))
        step = self._steps.setdefault((type(work), *settings.values(), step.parents), step)
        if "estimators" in labels:
            step.labels["estimators"] = [
                *dict.fromkeys(step.labels["estimators"] + labels["estimators"])
            ]
        return step

    def _print(self, value: Any) -> Fingerprint:
        if id(value) not in self._prints:  # Holding the value keeps its id from being reused.
            self._prints[id(value)] = value, Fingerprint(value)
        return self._prints[id(value)][1]

    def by_stage(self) -> dict[str, list[Step]]:
        steps = self._steps.values()
        found = {stage: [s for s in steps if s.work.stage == stage] for stage in STAGES}
        return {stage: steps for stage, steps in found.items() if steps}


def describe(value: Any) -> str:
    """A setting in short: arrays by their shape, and long lists by their length."""
    if dataclasses.is_dataclass(value):
        parts = (f"{f.name}={describe(getattr(value, f.name))}" for f in dataclasses.fields(value))
        return f"{type(value).__name__}({', '.join(parts)})"
    if getattr(value, "ndim", 0):
        return f"array{list(value.shape)}"
    if isinstance(value, list | tuple | dict) and len(value) > 16:
        return f"{len(value)} items"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {describe(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(describe, value))}]"
    return repr(value)[:80]
