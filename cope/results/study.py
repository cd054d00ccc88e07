"""A study's estimates as an xarray Dataset, and their errors."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from cope.core.stages import Estimate
from cope.errors import InputError

FORMAT = 1
TAKEN = (
    *("estimate", "lower", "upper", "truth", "warning", "warned"),
    *("failed", "mean", "bias", "spread", "rmse", "coverage", "width"),
)
"""The names of a study's results. A swept setting of such a name gets the ending `_setting`."""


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
            name = f"{name}_used" if name in ("C", *coordinates) else name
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
        {name: _storable(values) for name, values in coordinates.items()},
        {**attributes, "format_version": FORMAT},
    )
    if warned:
        dataset["warned"] = ([*dims, "warning"], np.stack(list(warned.values()), axis=-1))
        dataset["warning_text"] = ("warning", list(examples.values()))
        dataset = dataset.assign_coords(warning=list(warned))
    return dataset.assign(truth=truth)


def _storable(values: Sequence[Any]) -> list[Any]:
    """NetCDF 3 has no integers past 32 bits. A float holds 53 exactly, and text holds any."""
    largest = max((abs(value) for value in values if isinstance(value, int)), default=0)
    return list(values if largest < 2**31 else map(float if largest <= 2**53 else str, values))


def open_study(path: Path) -> xr.Dataset:
    try:
        dataset = xr.load_dataset(path)
    except OSError, ValueError, TypeError, IndexError:
        problem = "is not a whole NetCDF file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}.") from None
    return check_study(dataset, str(path))


def check_study(dataset: xr.Dataset, name: str) -> xr.Dataset:
    """Refuse what is not a study's result, or is too new to read."""
    if not {"estimate", "truth"} <= set(dataset) or "seed" not in dataset.dims:
        raise InputError(f"{name} is not the result of a cope study.")
    if dataset.attrs.get("format_version", FORMAT) > FORMAT:
        raise InputError(f"{name} was written by a newer cope. Upgrade cope to read it.")
    return dataset


def accuracy(dataset: xr.Dataset) -> xr.Dataset:
    """Bias, spread, RMSE, coverage and mean width, over the seeds that gave an estimate.

    `<measure>_se` is the Monte Carlo error (Morris, White and Crowther, 2019). That of the bias
    includes the error of a simulated truth.
    """
    gave = np.isfinite(dataset.estimate)
    error = (dataset.estimate - dataset.truth).where(gave)
    lower, upper, slack = dataset.lower.where(gave), dataset.upper, 1e-9 * abs(dataset.truth)
    covers = (lower <= dataset.truth + slack) & (dataset.truth - slack <= upper)
    with np.errstate(all="ignore"):
        bias, bias_se, count = _mean(error)
        square, square_se, _ = _mean(error**2)
        coverage, _, intervals = _mean(covers.where(lower.notnull()))
        width, width_se, _ = _mean(upper - lower)
        spread, rmse = bias_se * count**0.5, square**0.5
        measures = {
            "bias": (bias, np.hypot(bias_se, dataset.attrs.get("truth_std_error", 0))),
            "spread": (spread, spread / (2 * (count - 1)) ** 0.5),
            "rmse": (rmse, (square_se / (2 * rmse)).where(rmse != 0, 0)),
            "coverage": (coverage, (coverage * (1 - coverage) / intervals) ** 0.5),
            "width": (width, width_se),
        }
    counts = {"seeds": 0 * count + dataset.sizes["seed"], "failed": (~gave).sum("seed")}
    errors = {f"{name}_se": pair[1] for name, pair in measures.items()}
    return xr.Dataset({**counts, **{name: pair[0] for name, pair in measures.items()}, **errors})


def _mean(values: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray, xr.DataArray]:
    """The mean over the seeds that have a value, its standard error, and their number."""
    count = values.count("seed")
    mean = values.sum("seed") / count
    squares = ((values - mean) ** 2).sum("seed").where(np.isfinite(mean))
    return mean, (squares / (count * (count - 1))) ** 0.5, count
