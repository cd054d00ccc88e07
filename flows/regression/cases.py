"""What a regression reruns: the bundled cases, or a user's own study."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from cope.flows.design import design_of
from cope.flows.regression import fixed, fresh
from cope.flows.settings import Study, read_study
from cope.flows.study import pipeline
from cope.tasks.graph import Graph, Submit
from cope.tasks.own import add_folders
from cope.tasks.store import Store

FIXED_SEEDS = 4
OWN_REFERENCE_SEEDS = 4 * fresh.SEEDS
"""Fewer than the bundled cases have, since a user's study may be slow."""


@dataclass(frozen=True)
class Case:
    name: str
    study: Study
    """What runs with fixed seeds."""
    nightly: Study | None
    """What runs with fresh ones."""
    reference_seeds: int = fresh.REFERENCE_SEEDS

    @classmethod
    def stored(cls, name: str, case: dict[str, Any]) -> Case:
        """A case whose settings the baseline holds."""
        names = case["fresh_estimators"]
        again = Study.model_validate(case["study"] | {"estimators": names}) if names else None
        return cls(name, Study.model_validate(case["study"]), again)

    @classmethod
    def own(cls, path: Path) -> Case:
        """A study as its file has it today. Fresh seeds run only at its smallest size."""
        add_folders([str(path.resolve().parent)])
        study = read_study(path)
        few = study.model_copy(update={"seeds": study.seeds[:FIXED_SEEDS]})
        small = study.model_copy(update={"sizes": [min(study.sizes)]})
        return cls(path.stem, few, small, OWN_REFERENCE_SEEDS)

    def figures(self, submit: Submit) -> fixed.Figures:
        with _uncached(self.name, self.study, submit) as graph:
            return fixed.stage_figures(graph)

    def moments(self, seeds: list[int], submit: Submit) -> dict[str, fresh.Moments]:
        if self.nightly is None:
            return {}
        with _uncached(
            self.name, self.nightly.model_copy(update={"seeds": seeds}), submit
        ) as graph:
            result = graph.nodes[-1].reference.path
            return fresh.error_moments(xr.load_dataset(result, engine="scipy"))


@contextmanager
def _uncached(name: str, study: Study, submit: Submit) -> Iterator[Graph]:
    with tempfile.TemporaryDirectory(prefix="cope-regress-", ignore_cleanup_errors=True) as folder:
        design = design_of(name, study)
        graph = Graph(Store(Path(folder).resolve()), submit, design.own)
        pipeline(design, graph)
        graph.wait()
        yield graph
