"""Run a plan as Prefect tasks, one task per step."""

import json
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from prefect import Task
from prefect.client.schemas.objects import State

from cope.errors import CopeError
from cope.tasks.private import keeping_private
from cope.tasks.steps import Plan, Step, Work
from cope.tasks.store import Artifact, Recipe, Store

Counts = dict[str, dict[str, int]]
Progress = Callable[[str, int, int], None]
"""Told a stage's name, its finished steps, and its total."""


class Job:
    """A task's one argument. It is no dataclass, so Prefect does not search it for futures."""

    def __init__(self, store: Store, work: Work, recipe: Recipe, private: bool) -> None:
        self.store, self.work, self.recipe, self.private = store, work, recipe, private

    def run(self) -> str:
        parents = [self.store.root / file for file in self.recipe.parents]
        with keeping_private(self.store) if self.private else nullcontext():
            return self.store.save(self.recipe, lambda out: self.work.run(parents, out)).file


def _cache_key(context: object, parameters: Mapping[str, Any]) -> str:
    job: Job = parameters["job"]
    return job.recipe.key


def run_job(job: Job) -> str:
    """Write the job's artifact, and return its path within the cache."""
    return job.run()


def stage_task(stage: str, store: Store) -> Task[[Job], str]:
    """The Prefect task of a stage. Its stored result is only the name of the artifact."""
    return Task(
        run_job,
        name=stage,
        cache_key_fn=_cache_key,
        persist_result=True,
        result_serializer="json",
    ).with_options(result_storage=store.records)


@dataclass(frozen=True)
class Runner:
    """Runs steps inside a flow, and counts what it computed."""

    store: Store
    progress: Progress | None = None
    private: bool = False
    """Whether the stages read a user's own log."""
    artifacts: dict[Step, Artifact] = field(default_factory=dict)
    counts: Counts = field(default_factory=dict)

    def path(self, step: Step) -> Path:
        return self.store.path(self.artifacts[step])

    def run(self, plan: Plan) -> None:
        """Run the steps that have not run yet, a stage at a time."""
        self.store.prepare()
        for stage, planned in plan.by_stage().items():
            if steps := [step for step in planned if step not in self.artifacts]:
                self._run_stage(stage, steps)

    def _run_stage(self, stage: str, steps: list[Step]) -> None:
        task = stage_task(stage, self.store)
        counts = self.counts.setdefault(stage, {"computed": 0, "cached": 0})
        for done, step in enumerate(steps, 1):
            recipe = step.recipe([self.artifacts[parent] for parent in step.parents])
            job = Job(self.store, step.work, recipe, self.private)
            _forget_if_damaged(self.store, recipe)
            state = task(job, return_state=True)
            self.artifacts[step] = _artifact(job, state)
            counts["cached" if state.name == "Cached" else "computed"] += 1
            if self.progress:
                self.progress(stage, done, len(steps))


def _forget_if_damaged(store: Store, recipe: Recipe) -> bool:
    """Drop Prefect's record unless it and its artifact are whole. Prefect checks neither."""
    record = store.records / recipe.key
    try:
        if json.loads(record.read_bytes()) and store.find(recipe):
            return False
    except (OSError, ValueError):
        pass
    record.unlink(missing_ok=True)
    return True


def _artifact(job: Job, state: State[Any]) -> Artifact:
    if not state.is_completed():
        state.result()
    artifact = job.store.manifest(job.recipe.stage, job.recipe.key)
    if artifact is None:
        raise CopeError(f"A {job.recipe.stage} artifact is missing from {job.store.root}.")
    return artifact
