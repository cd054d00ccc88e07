"""Open a cached artifact as a table or an xarray object."""

import os
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from cope.core.transitions import Transitions
from cope.errors import CopeError, InputError, unknown
from cope.logs.load import Log
from cope.tasks.codec import read_values
from cope.tasks.labelled import groups_of, labelled
from cope.tasks.seeds import Refusal
from cope.tasks.store import STAGES, Artifact, Store
from cope.tasks.upkeep import matches
from cope.tasks.usage import latest_runs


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
    if stage in ("simulate", "load", "impute"):  # All estimators share these.
        wanted.pop("estimator", None)
    for step in runs[name]:
        if step["stage"] == stage and matches(step["labels"], wanted):
            artifact = store.manifest(stage, step["key"])
            if artifact is None:
                raise CopeError(f"That {stage} artifact is no longer cached. Run the study again.")
            return open_artifact(store, artifact, seed)
    raise InputError(f"The latest run of {name!r} has no {stage} artifact for {wanted}.")


def open_artifact(store: Store, artifact: Artifact, seed: int | None) -> Any:
    """The artifact's content for one seed; by default, its first."""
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
        return groups_of(value.transitions if isinstance(value, Log) else value)
    if isinstance(value, dict):
        return xr.Dataset(value)
    return labelled(value, _log_behind(store, artifact, seed))


def _log_behind(store: Store, artifact: Artifact, seed: int) -> Transitions | None:
    """The impute stage's output, which has the labels."""
    for file in artifact.recipe.parents:
        if file.startswith("impute/"):
            parent = store.manifest("impute", Path(file).stem)
            if parent is None or not store.is_sound(parent):
                raise CopeError(f"{file}, which names its rows, is gone. Run the study again.")
            log: Transitions = read_values(store.path(parent))[seed]
            return log
    return None
