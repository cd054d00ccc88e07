"""Run a plan as Prefect tasks, one task per step."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from prefect import Task
from prefect.client.schemas.objects import State

from cope.errors import CopeError
from cope.tasks.steps import Plan, Step, Work
from cope.tasks.store import Artifact, Recipe, Store

Counts = dict[str, dict[str, int]]
Progress = Callable[[str, int, int], None]
"""Told a stage's name, its finished steps, and its total."""


class Job:
    """A task's one argument. It is no dataclass, so Prefect does not search it for futures."""

    def __init__(self, store: Store, work: Work, recipe: Recipe) -> None:
        self.store, self.work, self.recipe = store, work, recipe

    def run(self) -> str:
        parents = [self.store.root / file for file in self.recipe.parents]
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
class Outcome:
    artifacts: dict[Step, Artifact]
    counts: Counts


def run_plan(plan: Plan, store: Store, progress: Progress | None = None) -> Outcome:
    """Run the stages in turn, inside a flow."""
    outcome = Outcome({}, {})
    for stage, steps in plan.by_stage().items():
        stage_run = stage_task(stage, store)
        counts = outcome.counts[stage] = {"computed": 0, "cached": 0}
        for done, step in enumerate(steps, 1):
            job = Job(store, step.work, step.recipe([outcome.artifacts[p] for p in step.parents]))
            _forget_if_damaged(store, job.recipe)
            state = stage_run(job, return_state=True)
            outcome.artifacts[step] = _artifact(job, state)
            counts["cached" if state.name == "Cached" else "computed"] += 1
            if progress:
                progress(stage, done, len(steps))
    return outcome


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
