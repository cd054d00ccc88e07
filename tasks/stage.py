"""Make a function a cached Prefect task.

The store's manifests decide what is cached. Prefect's own result records could not: a record
counts as a hit though its artifact is gone, and another run can read one half-written.
"""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any

import cope.tasks.telemetry  # noqa: F401

# isort: split
from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed

from cope.core.threads import one_thread
from cope.plugins import locating_errors
from cope.tasks.job import Job, Reference, parents_among
from cope.tasks.private import keeping_private

__all__ = ["Job", "Reference", "Stage", "stage"]

Stage = Task[..., Reference]


def stage(name: str) -> Callable[[Callable[..., Reference]], Stage]:
    """The function takes a job, its parents' references and its settings. They make up its key."""

    def decorate(function: Callable[..., Reference]) -> Stage:
        @wraps(function)
        def cached(*positional: Any, **named: Any) -> Any:
            arguments = inspect.signature(function).bind(*positional, **named).arguments
            job: Job = arguments.pop("job").after(parents_among(arguments))
            if found := job.store.find(job.recipe):
                return Completed(name="Cached", data=job.reference(found, cached=True))
            privacy = keeping_private(job.store) if job.private else nullcontext()
            with privacy, locating_errors(), one_thread():
                return function(job, **job.unpack(arguments))

        return task(
            name=name, task_run_name="{job.name}", cache_policy=NO_CACHE, persist_result=False
        )(cached)

    return decorate
