"""Part one: fixed seeds, compared stage by stage."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import xarray as xr

from cope.tasks.codec import leaves_of, read_values
from cope.tasks.runner import Runner

Figures = dict[str, dict[str, float]]
"""By stage, each quantity's value."""

WATCHED = {
    "impute": ("count", "reward", "scatter", "posterior"),
    "ratio": ("d", "weights"),
    "gram": ("target", "eigenvalues", "weights", "matrix.shadow"),
    "solve": ("value", "interval.lower", "interval.upper", "interval.std_error"),
}
"""Quantities that do not depend on a solver's choice of sign or basis."""
ORDER = ("exact", "simulate", *WATCHED)
RELATIVE, ABSOLUTE = 1e-5, 1e-7


def checksum(values: Any) -> float:
    """A weighted mean that also moves if entries change places."""
    flat = np.ravel(values).astype(float)
    return float(np.average(flat, weights=2 + np.cos(np.arange(len(flat)))))


def stage_figures(runner: Runner) -> Figures:
    """Summaries of all that a study's run has stored."""
    figures: Figures = {stage: {} for stage in ORDER}
    for step in runner.artifacts:
        stage, path = step.work.stage, runner.path(step)
        if stage == "aggregate":
            figures["exact"]["true value"] = checksum(xr.load_dataset(path, engine="scipy").truth)
        elif stage == "simulate":
            log = pq.read_table(path)
            figures[stage] = {name: checksum(log[name].to_numpy()) for name in log.column_names}
        else:
            stored = [leaves_of(value) for value in read_values(path).values()]
            owner = step.labels.get("estimators", [""])[0]
            for name in WATCHED[stage]:
                found = [checksum(leaves[name]) for leaves in stored if name in leaves]
                if found and not np.isnan(found).all():
                    figures[stage][f"{owner} {name}".strip()] = checksum(found)
    return figures


@dataclass(frozen=True)
class Move:
    case: str
    stage: str
    quantity: str
    was: float
    now: float

    def __str__(self) -> str:
        change = f"{self.now / self.was - 1:+.3%}" if self.was else f"{self.now:+.3g}"
        return (
            f"{self.case}, {self.stage}: {self.quantity} {self.was:.7g} → {self.now:.7g} ({change})"
        )


def moves(case: str, was: Mapping[str, Mapping[str, float]], now: Figures) -> Iterator[Move]:
    for stage in ORDER:
        for quantity, before in was[stage].items():
            after = now[stage].get(quantity, np.nan)
            if not np.isclose(after, before, RELATIVE, ABSOLUTE):
                yield Move(case, stage, quantity, before, after)
