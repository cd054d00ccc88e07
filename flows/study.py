"""The study flow: simulate → impute → ratio → gram → solve → aggregate."""

import shutil
from pathlib import Path
from typing import Any

import xarray as xr
from prefect import flow

from cope.files import replacing
from cope.flows.progress import show_progress
from cope.flows.publish import publish_study
from cope.flows.study_plan import plan_study
from cope.results.study_plots import plot_study
from cope.tasks.cluster import dask_cluster
from cope.tasks.runner import Runner
from cope.tasks.store import Store
from cope.tasks.usage import in_use


@flow(name="study", persist_result=False)
def study(
    study: str = "modelwin",
    C: float | str | list[float | str] | None = None,
    seeds: int | list[int] | None = None,
    sizes: int | str | list[int] | None = None,
    cache: str = ".cope",
    out: str = "results",
    workers: int | None = None,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Run a bundled study or a YAML file. C, seeds and sizes override the file's.

    `workers` starts that many local Dask workers. `scheduler` is the address of a Dask cluster.
    """
    store = Store(Path(cache).resolve())
    planned = plan_study(study, store.root, C=C, seeds=seeds, sizes=sizes)
    with dask_cluster(workers, scheduler) as cluster, show_progress() as progress:
        runner = Runner(store, progress, cluster=cluster)
        with in_use(store, planned.name, runner.artifacts):
            runner.run(planned.plan)
    artifact = runner.artifacts[planned.result]
    # Named by content, one result never overwrites another.
    results = Path(out).resolve() / f"{planned.name}-{artifact.digest[:8]}.nc"
    with replacing(results) as temporary:
        shutil.copyfile(store.path(artifact), temporary)
    dataset, figure = xr.load_dataset(results, engine="scipy"), results.with_suffix(".png")
    with replacing(figure) as temporary:
        plot_study(dataset).savefig(temporary)
    publish_study(dataset, figure, runner.counts)
    return {"results": str(results), "stages": runner.counts}
