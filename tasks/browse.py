"""Open a cached artifact as a table or an xarray object."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from cope.core.transitions import Transitions
from cope.errors import CopeError, InputError, unknown
from cope.logs.load import Log
from cope.tasks.codec import leaves_of, read_values
from cope.tasks.estimate import Refusal
from cope.tasks.store import STAGES, Artifact, Store
from cope.tasks.upkeep import matches
from cope.tasks.usage import latest_runs

_PAIRS = ("state", "action", "confounder")
_DIMENSIONS = {
    **dict.fromkeys(("policy", "shift", "target"), _PAIRS),
    **dict.fromkeys(("weights", "slope", "offset", "start"), ("group",)),
    "d": ("state",),
    "visits": ("node",),
    "unlogged": _PAIRS[:2],
    "eigenvalues": ("block", "component"),
    "eigenvectors": ("block", "feature", "component"),
    **dict.fromkeys(("imputed", "shadow", "noise"), ("block", "feature", "other_feature")),
}


def load_artifact(
    study: str,
    stage: str,
    seed: int | None = None,
    size: int | None = None,
    *,
    cache: str | os.PathLike[str] = ".cope",
    **which: Any,
) -> Any:
    """One stage's output in the latest run of a study, or of the evaluate flow on a log.

    `simulate`, `load` and `impute` give a DataFrame, and the other stages an xarray Dataset.
    `which` picks an `estimator` or a swept setting. What is left open takes its first value.
    """
    store = Store(Path(cache))
    runs = latest_runs(store)
    name = next((n for n in (study, Path(study).name, Path(study).stem) if n in runs), None)
    if stage not in STAGES:
        raise unknown("stage", stage, STAGES)
    if name is None:
        raise unknown(f"study in the cache {cache}:", study, runs)
    wanted = {} if stage == "aggregate" else {"seed": seed, "size": size, **which}
    for step in runs[name]:
        if step["stage"] == stage and matches(step["labels"], wanted):
            artifact = store.manifest(stage, step["key"])
            if artifact is None:
                raise CopeError(f"That {stage} artifact is no longer cached. Run the study again.")
            return open_artifact(store, artifact, seed)
    raise InputError(f"The latest run of {name!r} has no {stage} artifact for {wanted}.")


def open_artifact(store: Store, artifact: Artifact, seed: int | None) -> Any:
    """The artifact's content for one seed; by default, its first."""
    import pandas as pd
    import xarray as xr

    path, seeds = store.path(artifact), artifact.recipe.labels.get("seeds", [0])
    if not store.is_sound(artifact):
        raise CopeError(f"{path} is missing or damaged. Run the study again to remake it.")
    if artifact.recipe.stage == "aggregate":
        return xr.load_dataset(path, engine="scipy")
    seed = seeds[0] if seed is None else seed
    if seed not in seeds:
        raise unknown("seed of this artifact:", seed, seeds)
    if artifact.recipe.stage == "simulate":
        return pd.read_parquet(path, filters=[("seed", "==", seed)]).drop(columns="seed")
    value = read_values(path)[seed]
    if isinstance(value, Refusal):
        raise InputError(f"This seed's log was refused. {value.message}")
    if isinstance(value, Log | Transitions):
        return pd.DataFrame(_columns(value.transitions if isinstance(value, Log) else value))
    variables, sizes = {}, dict[str, int]()
    for name, leaf in leaves_of(value).items():
        dims = _DIMENSIONS.get(name.rpartition(".")[2], ())
        pairs = list(zip(dims, np.shape(leaf), strict=False))
        if len(dims) != np.ndim(leaf) or any(sizes.setdefault(d, n) != n for d, n in pairs):
            dims = tuple(f"{name}_{axis}" for axis in range(np.ndim(leaf)))
        variables[name.removeprefix("notes.diagnostics.")] = (dims, leaf)
    warnings = [concern["text"] for concern in asdict(value.notes)["concerns"]]
    return xr.Dataset(variables, attrs={"warnings": "\n".join(warnings)})


def _columns(transitions: Transitions) -> dict[str, Any]:
    labels = transitions.labels
    states = np.array([*(s[0] if len(s) == 1 else str(s) for s in labels.states), None], object)
    return {
        "state": states[transitions.state],
        "action": np.array(labels.actions, object)[transitions.action],
        "next_state": states[transitions.next_state],
        "terminated": transitions.terminated,
        "rows": transitions.count,
        "mean_reward": transitions.reward,
        **{
            f"posterior_{u}": p
            for u, p in zip(labels.confounders, transitions.posterior.T, strict=True)
        },
    }
