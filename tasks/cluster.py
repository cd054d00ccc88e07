"""Where tasks run: in this process, on local Dask workers, or on those of a scheduler."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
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
def task_runner(workers: int | None = None, scheduler: str | None = None) -> Iterator[Any]:
    """A started Prefect task runner: Dask's if either argument asks for it, else one thread."""
    check_cluster(workers, scheduler)
    if not workers and not scheduler:
        from prefect.task_runners import ThreadPoolTaskRunner

        threads: Any = ThreadPoolTaskRunner(max_workers=1)
        with threads:
            yield threads
        return
    from prefect_dask.client import PrefectDaskClient
    from prefect_dask.task_runners import DaskTaskRunner

    class OnThisClient(DaskTaskRunner):
        """The stock runner prefers any client that is already open to the address it is given."""

        @property
        def client(self) -> Any:
            return client

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        address = scheduler or stack.enter_context(_local_cluster(workers))
        connect: Any = PrefectDaskClient
        try:
            client = stack.enter_context(connect(address, set_as_default=False))
            client.register_worker_callbacks(_no_telemetry())
        except OSError as error:
            raise CopeError(f"No Dask scheduler answers at {address}: {error}") from None
        yield stack.enter_context(OnThisClient())


def _local_cluster(workers: int | None) -> Any:
    from distributed import LocalCluster

    return LocalCluster(  # type: ignore[no-untyped-call]
        n_workers=workers,
        threads_per_worker=1,
        host=LOOPBACK,
        security=True,  # Throwaway certificates keep other users of the machine out.
        dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )


def _no_telemetry() -> Any:
    """A nested function is sent by value, so it runs before a worker imports anything."""
    setting = os.environ["DO_NOT_TRACK"]

    def setup() -> None:
        os.environ.setdefault("DO_NOT_TRACK", setting)

    return setup
