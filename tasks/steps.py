"""A plan is a graph of steps. Each step makes one artifact from its parents' artifacts."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

from cope.tasks.code import code_digests
from cope.tasks.fingerprint import Fingerprint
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
            ".nc" if self.work.stage == "aggregate" else ".parquet",
        )


class Plan:
    """Collects steps. Equal work on the same parents is one step."""

    def __init__(self) -> None:
        self._steps: dict[Any, Step] = {}
        self._prints: dict[int, tuple[Any, Fingerprint]] = {}
        self._code: dict[frozenset[str], dict[str, str]] = {}

    def add(self, work: Work, parents: Iterable[Step] = (), **labels: Any) -> Step:
        names = [field.name for field in dataclasses.fields(work) if field.compare]
        prints = {name: self._print(getattr(work, name)) for name in names}
        settings = {name: found.digest[:16] for name, found in prints.items()}
        modules = frozenset({type(work).__module__}.union(*(p.modules for p in prints.values())))
        if modules not in self._code:
            self._code[modules] = {k: v[:16] for k, v in code_digests(modules).items()}
        step = Step(work, tuple(parents), settings, self._code[modules], labels)
        return self._steps.setdefault((type(work), *settings.values(), step.parents), step)

    def _print(self, value: Any) -> Fingerprint:
        if id(value) not in self._prints:  # Holding the value keeps its id from being reused.
            self._prints[id(value)] = value, Fingerprint(value)
        return self._prints[id(value)][1]

    def by_stage(self) -> dict[str, list[Step]]:
        steps = self._steps.values()
        found = {stage: [s for s in steps if s.work.stage == stage] for stage in STAGES}
        return {stage: steps for stage, steps in found.items() if steps}
