"""Hand tasks to a task runner, each once, and collect what they made."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from cope.tasks.code import code_digests
from cope.tasks.fingerprint import Fingerprint
from cope.tasks.job import Job, Origin, Packed, Reference
from cope.tasks.own import OwnCode
from cope.tasks.stage import Stage
from cope.tasks.store import STAGES, Recipe, Store

Counts = dict[str, dict[str, int]]
Progress = Callable[[str, int, int], None]
"""Told a stage's name, its finished tasks, and its total."""
Submit = Callable[[Stage, dict[str, Any]], Any]
"""A task runner's `submit`. It returns a future, or the reference itself."""


@dataclass(frozen=True, eq=False)
class Node:
    """A submitted task."""

    stage: str
    future: Any
    uses: list[Mapping[str, Any]] = field(default_factory=list)
    """The labels of each place in the study that needs it."""

    @property
    def reference(self) -> Reference:
        """Wait for the task, and raise its error if it failed."""
        found = self.future
        return found if isinstance(found, Reference) else Reference.model_validate(found.result())


def in_process(task: Stage, parameters: dict[str, Any]) -> Any:
    """Run a task's function at once, with its cache and without a server."""
    found = task.fn(**parameters)
    return getattr(found, "data", found)


@dataclass
class Graph:
    store: Store
    submit: Submit
    own: OwnCode = field(default_factory=OwnCode)
    private: bool = False
    """Whether the tasks read a user's own log."""
    origin: Origin | None = None
    """Set if they run in other processes."""
    _nodes: dict[Any, Node] = field(default_factory=dict)
    _prints: dict[int, tuple[Any, Fingerprint]] = field(default_factory=dict)
    _code: dict[frozenset[str], dict[str, str]] = field(default_factory=dict)

    @property
    def nodes(self) -> list[Node]:
        return list(self._nodes.values())

    def add(self, task: Stage, labels: Mapping[str, Any], /, **arguments: Any) -> Node:
        """Submit `task`, unless it has been with equal arguments. Nodes become its parents."""
        parents = {name: value for name, value in arguments.items() if _are_nodes(value)}
        settings = {name: value for name, value in arguments.items() if name not in parents}
        prints = {name: self._print(value) for name, value in settings.items()}
        digests = {name: found.digest[:16] for name, found in prints.items()}
        identity = (task.fn, *digests.items(), *map(_identity, parents.values()))
        if identity not in self._nodes:
            modules = {task.fn.__module__}.union(*(found.modules for found in prints.values()))
            described = {name: describe(value) for name, value in settings.items()}
            code = self._code_of(frozenset(modules))
            suffix = ".nc" if task.name == "aggregate" else ".parquet"
            recipe = Recipe(task.name, digests, code, [], [], dict(labels), described, suffix)
            parameters = {
                "job": Job(self.store, recipe, self.private, self.origin),
                **{name: _futures(value) for name, value in parents.items()},
                **{name: Packed(value) for name, value in settings.items()},
            }
            self._nodes[identity] = Node(task.name, self.submit(task, parameters))
        node = self._nodes[identity]
        if labels not in node.uses[-1:]:
            node.uses.append(labels)
        return node

    def wait(self, progress: Progress = lambda *_: None) -> Counts:
        """How many tasks of each stage were computed, and how many were cached."""
        totals = Counter(node.stage for node in self.nodes)
        counts = {stage: {"computed": 0, "cached": 0} for stage in STAGES if stage in totals}
        for node in self.nodes:
            counts[node.stage]["cached" if node.reference.cached else "computed"] += 1
            progress(node.stage, sum(counts[node.stage].values()), totals[node.stage])
        return counts

    def used(self) -> list[dict[str, Any]]:
        """The stage, key and labels of each use of an artifact."""
        return [
            {"stage": node.stage, "key": node.reference.path.stem, "labels": labels}
            for node in self.nodes
            for labels in node.uses
        ]

    def _print(self, value: Any) -> Fingerprint:
        if id(value) not in self._prints:  # Holding the value keeps its id from being reused.
            self._prints[id(value)] = value, Fingerprint(value)
        return self._prints[id(value)][1]

    def _code_of(self, modules: frozenset[str]) -> dict[str, str]:
        if modules not in self._code:
            code = code_digests(modules)
            self._code[modules] = code | self.own.data_for(code)
        return self._code[modules]


def _are_nodes(value: Any) -> bool:
    return all(isinstance(item, Node) for item in (value if isinstance(value, list) else [value]))


def _identity(parent: Node | list[Node]) -> Any:
    return tuple(parent) if isinstance(parent, list) else parent


def _futures(parent: Node | list[Node]) -> Any:
    return [node.future for node in parent] if isinstance(parent, list) else parent.future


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
    return getattr(value, "__qualname__", None) or repr(value)[:80]
