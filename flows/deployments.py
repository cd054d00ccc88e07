"""The deployments that `cope up` registers. prefect.yaml declares the same ones."""

from pathlib import Path
from typing import Any

from prefect import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.types.entrypoint import EntrypointType
from prefect.workers.process import ProcessWorker

from cope.flows.evaluate import evaluate
from cope.flows.regress import regress
from cope.flows.study import study

NAME = "cope"
"""The name of the work pool, and of each flow's deployment."""
NIGHTLY = "0 2 * * *"


def register(folder: Path, cache: Path) -> None:
    """Create the work pool and the deployments. Their runs work in `folder`."""
    # `prefect work-pool create` would fetch the list of pool types from the internet.
    template = ProcessWorker.get_default_base_job_template()
    with get_client(sync_client=True) as client:
        pool = WorkPoolCreate(name=NAME, type="process", base_job_template=template)
        client.create_work_pool(pool, overwrite=True)
    flows: list[tuple[Any, str | None]] = [(study, None), (evaluate, None), (regress, NIGHTLY)]
    for flow, cron in flows:
        flow.to_deployment(
            NAME,
            cron=cron,
            parameters={"cache": str(cache)},
            work_pool_name=NAME,
            job_variables={"working_dir": str(folder)},
            entrypoint_type=EntrypointType.MODULE_PATH,
        ).apply()
