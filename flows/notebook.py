"""Run a study from Python."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr

__all__ = ["run_study"]


def run_study(
    study: str | os.PathLike[str] | None = None,
    *,
    cache: str | os.PathLike[str] = ".cope",
    **keys: Any,
) -> "xr.Dataset":
    """Run a study in this process, and return its estimates and true values.

    `study` is a bundled name or a YAML file, and `keys` are a study file's, which override its own.
    An estimator or an environment may be the function or the object itself. The tasks and the cache
    are those of `cope run`, but no server is started.
    """
    import xarray as xr

    from cope.flows.design import design_of, design_study
    from cope.flows.settings import checked_study
    from cope.flows.study import pipeline
    from cope.tasks.graph import Graph, in_process
    from cope.tasks.store import Store
    from cope.tasks.usage import in_use

    store = Store(Path(cache).resolve())
    if study is None:
        design = design_of("study", checked_study({}, "the study", keys), store.root)
    else:
        design = design_study(os.fspath(study), store.root, **keys)
    graph = Graph(store, in_process, design.own)
    with in_use(store, design.name, graph.used):
        return xr.load_dataset(pipeline(design, graph).reference.path, engine="scipy")
