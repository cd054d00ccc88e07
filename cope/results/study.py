"""A study's estimates as an xarray Dataset, and their errors."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from cope.core.stages import Estimate
from cope.errors import InputError

FORMAT = 1


def figures(estimate: Estimate) -> dict[str, float]:
    """The numbers that a dataset holds for one estimate."""
    return {"estimate": estimate.value, **asdict(estimate.interval), **estimate.notes.diagnostics}


def study_dataset(
    coordinates: Mapping[str, Sequence[Any]],
    estimates: Mapping[tuple[int, ...], Estimate],
    truth: xr.DataArray,
    attributes: Mapping[str, Any],
) -> xr.Dataset:
    """Arrange estimates, keyed by their position along each of the `coordinates`."""
    dims, shape = list(coordinates), [len(values) for values in coordinates.values()]
    numbers: dict[str, Any] = {}
    warned: dict[str, Any] = {}
    examples: dict[str, str] = {}
    for place, estimate in estimates.items():
        for name, figure in figures(estimate).items():
            name = "C_used" if name == "C" else name
            if name not in numbers:
                numbers[name] = np.full(shape, np.nan)
            numbers[name][place] = figure
        for concern in estimate.notes.concerns:
            if concern.kind not in warned:
                warned[concern.kind] = np.zeros(shape, bool)
            warned[concern.kind][place] = True
            examples[concern.kind] = concern.text
    dataset = xr.Dataset(
        {name: (dims, values) for name, values in numbers.items()},
        {name: list(values) for name, values in coordinates.items()},
        {**attributes, "format_version": FORMAT},
    )
    if warned:
        dataset["warned"] = ([*dims, "warning"], np.stack(list(warned.values()), axis=-1))
        dataset["warning_text"] = ("warning", list(examples.values()))
        dataset = dataset.assign_coords(warning=list(warned))
    return dataset.assign(truth=truth)


def check_study(dataset: xr.Dataset, name: str) -> xr.Dataset:
    """Refuse what is not a study's result, or is too new to read."""
    if not {"estimate", "truth"} <= set(dataset) or "seed" not in dataset.dims:
        raise InputError(f"{name} is not the result of a cope study.")
    if dataset.attrs.get("format_version", FORMAT) > FORMAT:
        raise InputError(f"{name} was written by a newer cope. Upgrade cope to read it.")
    return dataset


def accuracy(dataset: xr.Dataset) -> xr.Dataset:
    """Bias, spread, RMSE, coverage and median half-width over the seeds."""
    error = dataset.estimate - dataset.truth
    slack = 1e-9 * abs(dataset.truth)
    covers = (dataset.lower <= dataset.truth + slack) & (dataset.truth - slack <= dataset.upper)
    has_interval = dataset.lower.notnull().any("seed")
    half_width = ((dataset.upper - dataset.lower) / 2).where(has_interval, 0).median("seed")
    return xr.Dataset(
        {
            "bias": error.mean("seed"),
            "spread": error.std("seed"),
            "rmse": (error**2).mean("seed") ** 0.5,
            "coverage": covers.where(dataset.lower.notnull()).mean("seed"),
            "half_width": half_width.where(has_interval),
        }
    )
