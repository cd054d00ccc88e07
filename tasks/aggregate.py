"""The aggregate task: every estimate of a study and the true values, in one NetCDF file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from cope.core.criteria import Criterion
from cope.core.stages import Concern, Estimate, Notes
from cope.environments.protocol import Environment
from cope.results.study import study_dataset
from cope.tasks.codec import read_values
from cope.tasks.seeds import Refusal
from cope.tasks.stage import Job, Reference, stage

Place = tuple[int, ...]


@dataclass(frozen=True)
class Grid:
    """Where each solution and each true value goes."""

    coordinates: Sequence[tuple[str, Sequence[Any]]]
    """estimator, size, seed, and then the swept settings."""
    places: Sequence[Place]
    """For each solution, its position along every coordinate but the seed."""
    known: Mapping[Place, tuple[Environment, Criterion]]
    """The problems that know their own value, by their position along the swept settings."""
    simulated: Sequence[Place]
    """The position of each of the others."""
    attributes: Mapping[str, Any]


@stage("aggregate")
def aggregate(
    job: Job, solutions: list[Reference], truths: list[Reference], grid: Grid
) -> Reference:
    """The study's Dataset."""

    def write(out: Path) -> None:
        coordinates = dict(grid.coordinates)
        seeds = {seed: place for place, seed in enumerate(coordinates["seed"])}
        estimates = {
            (estimator, size, seeds[seed], *swept): _light(estimate)
            for (estimator, size, *swept), solution in zip(grid.places, solutions, strict=True)
            for seed, estimate in read_values(solution.path).items()
        }
        truth, error = _truth(grid, truths)
        dataset = study_dataset(coordinates, estimates, truth, {**grid.attributes, **error})
        dataset.to_netcdf(out, engine="scipy")

    return job.save(write)


def _truth(grid: Grid, truths: list[Reference]) -> tuple[xr.DataArray, dict[str, float]]:
    """The true values, along only those settings that change them; and their largest error."""
    swept, errors = dict(grid.coordinates[3:]), []
    truth = xr.DataArray(np.zeros([len(values) for values in swept.values()]), dims=list(swept))
    for place, (environment, criterion) in grid.known.items():
        truth.values[place] = environment.value(criterion)
        if hasattr(environment, "value_error"):
            errors.append(environment.value_error(criterion))
    for place, reference in zip(grid.simulated, truths, strict=True):
        found = read_values(reference.path)[0]
        truth.values[place] = found["value"]
        errors.append(found["std_error"])
    for name in swept:
        if np.allclose(truth - truth.isel({name: 0}), 0, atol=1e-12):
            truth = truth.isel({name: 0})
    return truth, {"truth_std_error": max(errors)} if errors else {}


def _light(estimate: Estimate | Refusal) -> Estimate:
    """The estimate without its weights. A refusal becomes a missing value with a warning."""
    if isinstance(estimate, Refusal):
        concern = Concern("refused", f"No estimate was given. {estimate.message}")
        return Estimate(np.nan, np.zeros(0), Notes().plus(concern))
    return replace(estimate, weights=np.zeros(0))
