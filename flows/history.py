"""Let the private server finish writing down a run before it is stopped."""

import os
import time

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId, TaskRunFilter
from prefect.runtime import flow_run

from cope.flows.server import SHORT_LIVED

PATIENCE_SECONDS = 60


def await_history(tasks: int) -> None:
    """Return once the server has this many finished tasks of the current flow run."""
    if SHORT_LIVED not in os.environ or not tasks:
        return
    run = FlowRunFilter(id=FlowRunFilterId(any_=[flow_run.id]))
    finished = TaskRunFilter.model_validate({"state": {"type": {"any_": ["COMPLETED"]}}})
    deadline = time.monotonic() + PATIENCE_SECONDS
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline and not client.read_task_runs(
            flow_run_filter=run, task_run_filter=finished, offset=tasks - 1, limit=1
        ):
            time.sleep(0.05)
