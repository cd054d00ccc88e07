"""Dask workers for a study: local ones, or those of a scheduler."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import cope.tasks.telemetry  # noqa: F401
from cope.errors import CopeError, InputError

LOOPBACK = "127.0.0.1"


def check_cluster(workers: int | None, scheduler: str | None) -> None:
    if workers is not None and (scheduler or workers < 1):
        raise InputError("Give either a positive number of workers or a scheduler's address.")
    if (workers or scheduler) and find_spec("prefect_dask") is None:
        raise InputError('Dask needs the `dask` extra: in a clone, pip install ".[dask]".')


@contextmanager
def dask_cluster(workers: int | None, scheduler: str | None) -> Iterator[Any]:
    """A started task runner, or None if neither argument asks for one."""
    check_cluster(workers, scheduler)
    if not workers and not scheduler:
        yield None
        return
    from prefect_dask.task_runners import DaskTaskRunner

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    local = {
        "n_workers": workers,
        "threads_per_worker": 1,
        "host": LOOPBACK,
        "security": True,  # Throwaway certificates keep other users of the machine out.
        "dashboard_address": f"{LOOPBACK}:0",
        "scheduler_kwargs": {"dashboard": False},
        "silence_logs": logging.CRITICAL,
    }
    with DaskTaskRunner(address=scheduler, cluster_kwargs=None if scheduler else local) as runner:
        if scheduler:
            try:
                runner.client.register_worker_callbacks(_no_telemetry())
            except OSError as error:
                raise CopeError(f"No Dask scheduler answers at {scheduler}: {error}") from None
        yield runner


def _no_telemetry() -> Any:
    """A nested function is sent by value, so it runs before a worker imports anything."""
    setting = os.environ["DO_NOT_TRACK"]

    def setup() -> None:
        os.environ.setdefault("DO_NOT_TRACK", setting)

    return setup
