"""Run a plan as Prefect tasks, one task per step."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cope.tasks.telemetry  # noqa: F401

# isort: split
from prefect import Task
from prefect.client.schemas.objects import State

from cope.errors import CopeError
from cope.tasks.job import Job
from cope.tasks.steps import Plan, Step
from cope.tasks.store import Artifact, Recipe, Store

Counts = dict[str, dict[str, int]]
Progress = Callable[[str, int, int], None]
"""Told a stage's name, its finished steps, and its total."""


def _cache_key(context: object, parameters: Mapping[str, Any]) -> str:
    job: Job = parameters["job"]
    return job.recipe.key


def run_job(job: Job) -> str:
    return job.run()


def stage_task(stage: str, store: Store) -> Task[[Job], str]:
    """The Prefect task of a stage. Its stored result is only the name of the artifact."""
    return Task(
        run_job, name=stage, cache_key_fn=_cache_key, persist_result=True, result_serializer="json"
    ).with_options(result_storage=store.records)


@dataclass(frozen=True)
class Runner:
    """Runs steps inside a flow, and counts what it computed."""

    store: Store
    progress: Progress | None = None
    private: bool = False
    """Whether the stages read a user's own log."""
    cluster: Any = None
    """A started Dask task runner, for the steps that are not cached."""
    artifacts: dict[Step, Artifact] = field(default_factory=dict)
    counts: Counts = field(default_factory=dict)

    def path(self, step: Step) -> Path:
        return self.store.path(self.artifacts[step])

    def run(self, plan: Plan) -> None:
        """Run the steps that have not run yet, a stage at a time."""
        self.store.prepare()
        for stage, planned in plan.by_stage().items():
            steps = [step for step in planned if step not in self.artifacts]
            for done, (step, state) in enumerate(self._states(stage, steps), 1):
                counts = self.counts.setdefault(stage, {"computed": 0, "cached": 0})
                counts["cached" if state.name == "Cached" else "computed"] += 1
                artifact = self.store.manifest(stage, self._recipe(step).key)
                if artifact is None:
                    raise CopeError(f"A {stage} artifact is missing from {self.store.root}.")
                self.artifacts[step] = artifact
                if self.progress:
                    self.progress(stage, done, len(steps))

    def _recipe(self, step: Step) -> Recipe:
        return step.recipe([self.artifacts[parent] for parent in step.parents])

    def _states(self, stage: str, steps: list[Step]) -> Iterator[tuple[Step, State[Any]]]:
        task, sent, keys = stage_task(stage, self.store), [], set()
        for step in steps:
            job = Job(self.store, step.work, self._recipe(step), self.private)
            future = None
            if self.cluster is None:
                yield step, self._run_here(task, job)
                continue
            if job.recipe.key not in keys and _forget_if_damaged(self.store, job.recipe):
                future = self.cluster.submit(task, {"job": job})
            keys.add(job.recipe.key)
            sent.append((step, job, future))
        for step, job, future in sent:
            if future is None:
                yield step, self._run_here(task, job)
            else:
                future.wrapped_future.result()  # Raises if Dask itself gave up on the task.
                future.wait()
                future.state.result()
                yield step, future.state

    def _run_here(self, task: Task[[Job], str], job: Job) -> State[Any]:
        cached = not _forget_if_damaged(self.store, job.recipe)
        state = task(job, return_state=True)
        if not state.is_completed() and (cached or self.store.find(job.recipe)):
            # Prefect writes its records in place, so another run's can be read half-written.
            _forget_if_damaged(self.store, job.recipe)
            state = task(job, return_state=True)
        if not state.is_completed():
            state.result()
        return state


def _forget_if_damaged(store: Store, recipe: Recipe) -> bool:
    """Drop Prefect's record unless it and its artifact are whole. Prefect checks neither."""
    record = store.records / recipe.key
    try:
        if json.loads(record.read_bytes()) and store.find(recipe):
            return False
    except (FileNotFoundError, NotADirectoryError):
        return True
    except ValueError:
        pass
    record.unlink(missing_ok=True)
    return True
