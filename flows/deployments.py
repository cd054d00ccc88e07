"""The deployments that `cope up` serves. prefect.yaml declares the same ones."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from prefect import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.filters import FlowRunFilter, WorkPoolFilter
from prefect.settings import get_current_settings
from prefect.states import Cancelled, Crashed
from prefect.types.entrypoint import EntrypointType
from prefect.workers.process import ProcessWorker

from cope.flows.evaluate import evaluate
from cope.flows.regress import regress
from cope.flows.study import study

NAME = "cope"
"""The name of the work pool, and of each flow's deployment."""
NIGHTLY = "0 2 * * *"


def register(folder: Path, cache: Path, nightly: dict[str, Any]) -> None:
    """Create the work pool and the deployments. `nightly` holds the regression's parameters."""
    # `prefect work-pool create` would fetch the list of pool types from the internet.
    template = ProcessWorker.get_default_base_job_template()
    with get_client(sync_client=True) as client:
        pool = WorkPoolCreate(name=NAME, type="process", base_job_template=template)
        client.create_work_pool(pool, overwrite=True)
    flows: list[Any] = [study, evaluate, regress]
    for flow in flows:
        flow.to_deployment(
            NAME,
            cron=NIGHTLY if flow is regress else None,
            parameters={"cache": str(cache), **(nightly if flow is regress else {})},
            work_pool_name=NAME,
            job_variables={"working_dir": str(folder)},
            entrypoint_type=EntrypointType.MODULE_PATH,
        ).apply()


def pin_settings() -> None:
    """Runs read the working folder's settings files. The environment overrules those."""
    os.environ.update(get_current_settings().to_environment_variables())


def close_unfinished_runs() -> None:
    """With no worker alive, nothing will finish them."""
    unfinished = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}
    _close(unfinished, Crashed(message="`cope up` stopped during this run."))


def skip_missed_nights() -> None:
    """They would all start at once, and each repeat the others."""
    missed = {
        "state": {"type": {"any_": ["SCHEDULED"]}},
        "tags": {"all_": ["auto-scheduled"]},
        "expected_start_time": {"before_": datetime.now(UTC)},
    }
    _close(missed, Cancelled(message="`cope up` was not running at this time."))


def _close(which: dict[str, Any], state: Any) -> None:
    runs, pool = FlowRunFilter(**which), WorkPoolFilter.model_validate({"name": {"any_": [NAME]}})
    with get_client(sync_client=True) as client:
        while found := client.read_flow_runs(flow_run_filter=runs, work_pool_filter=pool):
            for run in found:
                client.set_flow_run_state(run.id, state.fresh_copy(), force=True)
