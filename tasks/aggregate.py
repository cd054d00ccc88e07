"""The aggregate stage of a study: every estimate and the true values, in one NetCDF file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from cope.core.criteria import Criterion
from cope.core.stages import Concern, Estimate, Notes
from cope.environments.protocol import Environment
from cope.results.study import study_dataset
from cope.tasks.codec import read_values
from cope.tasks.estimate import Refusal


@dataclass(frozen=True)
class Aggregate:
    coordinates: Sequence[tuple[str, Sequence[Any]]]
    """estimator, size, seed, and then the swept settings."""
    places: Sequence[tuple[int, ...]]
    """For each parent, its position along every coordinate but the seed."""
    problems: Mapping[tuple[int, ...], tuple[Environment, Criterion]]
    """What is to be valued, at each position along the swept settings."""
    attributes: Mapping[str, Any]
    stage: ClassVar[str] = "aggregate"

    def run(self, parents: Sequence[Path], out: Path) -> None:
        coordinates = dict(self.coordinates)
        seeds = {seed: place for place, seed in enumerate(coordinates["seed"])}
        estimates = {
            (estimator, size, seeds[seed], *swept): _light(estimate)
            for (estimator, size, *swept), path in zip(self.places, parents, strict=True)
            for seed, estimate in read_values(path).items()
        }
        dataset = study_dataset(coordinates, estimates, self._truth(), self.attributes)
        if errors := [
            e.value_error(c) for e, c in self.problems.values() if hasattr(e, "value_error")
        ]:
            dataset.attrs["truth_std_error"] = max(errors)
        dataset.to_netcdf(out, engine="scipy")

    def _truth(self) -> xr.DataArray:
        """The true values, along only those settings that change them."""
        swept = dict(self.coordinates[3:])
        truth = xr.DataArray(np.zeros([len(values) for values in swept.values()]), dims=list(swept))
        for place, (environment, criterion) in self.problems.items():
            truth.values[place] = environment.value(criterion)
        for name in swept:
            if np.allclose(truth - truth.isel({name: 0}), 0, atol=1e-12):
                truth = truth.isel({name: 0})
        return truth


def _light(estimate: Estimate | Refusal) -> Estimate:
    """The estimate without its weights. A refusal becomes a missing value with a warning."""
    if isinstance(estimate, Refusal):
        concern = Concern("refused", f"No estimate was given. {estimate.message}")
        return Estimate(np.nan, np.zeros(0), Notes().plus(concern))
    return replace(estimate, weights=np.zeros(0))
