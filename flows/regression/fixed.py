"""Part one: fixed seeds, compared stage by stage."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cope.tasks.codec import leaves_of, read_values
from cope.tasks.graph import Graph
from cope.tasks.store import about

Figures = dict[str, dict[str, float]]
"""By stage, each quantity's value."""

WATCHED = {
    "impute": ("count", "reward", "scatter", "posterior"),
    "ratio": ("d", "weights"),
    "gram": ("target", "eigenvalues", "weights", "matrix.shadow"),
    "solve": ("value", "interval.lower", "interval.upper", "interval.std_error"),
}
"""Quantities that do not depend on a solver's choice of sign or basis."""
IN_A_FITTED_BASIS = ("target", "matrix.shadow")
"""With numeric states or draws, these do."""
ORDER = ("exact", "simulate", *WATCHED)
RELATIVE, ABSOLUTE = 1e-5, 1e-7


def checksum(values: Any) -> float:
    """A weighted mean that also moves if entries change places. Blanks count as zero."""
    flat = np.nan_to_num(np.ravel(values).astype(float), posinf=0, neginf=0)
    return float(np.average(flat, weights=2 + np.cos(np.arange(len(flat)))))


def stage_figures(graph: Graph) -> Figures:
    """Summaries of all that a study's run has stored. Labels that vary tell them apart."""
    figures: Figures = {stage: {} for stage in ORDER}
    blocks = (read_values(node.reference.path) for node in graph.nodes if node.stage == "impute")
    is_smooth = any(getattr(log, "is_continuous", False) for b in blocks for log in b.values())
    for stage in ("simulate", *WATCHED):
        nodes = [node for node in graph.nodes if node.stage == stage]
        for node in nodes:
            labels = {k: v for k, v in node.uses[0].items() if k not in ("seeds", "estimators")}
            owner = node.uses[0].get("estimators", [""])[0]
            peers = [n.uses[0] for n in nodes if n.uses[0].get("estimators", [""])[0] == owner]
            where = about({k: v for k, v in labels.items() if any(p[k] != v for p in peers)})
            for name, found in _checksums(stage, node.reference.path).items():
                key = " ".join(filter(None, [owner, name, where]))
                if not (is_smooth and name in IN_A_FITTED_BASIS):
                    figures[stage][key] = figures[stage].get(key, 0) + found
    truth = xr.load_dataset(graph.nodes[-1].reference.path, engine="scipy").truth
    figures["exact"]["true value"] = checksum(truth)
    return figures


def _checksums(stage: str, path: Path) -> dict[str, float]:
    if stage == "simulate":
        log = pd.read_parquet(path)
        text = log.select_dtypes(exclude=["number", "bool"])
        log[list(text)] = text.astype(str).rank(method="dense")
        return {name: checksum(log[name].to_numpy(float, na_value=np.nan)) for name in log}
    stored = [leaves_of(value) for value in read_values(path).values()]
    found = {name: [own[name] for own in stored if name in own] for name in WATCHED[stage]}
    return {
        name: checksum([checksum(leaf) for leaf in leaves])
        for name, leaves in found.items()
        if not all(np.isnan(leaf).all() for leaf in leaves)
    }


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
