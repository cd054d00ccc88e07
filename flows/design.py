"""Lay a study out in cells. Nothing here runs a stage or imports Prefect."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from itertools import groupby, product
from pathlib import Path
from typing import Any

from cope.core.stages import Confidence, Estimator
from cope.errors import InputError
from cope.flows.capacity import check_capacity
from cope.flows.settings import Study, read_study, study_file
from cope.flows.variants import Variant, shown, variants_of
from cope.plugins import locating_errors, name_of
from cope.results.study import TAKEN
from cope.tasks.fingerprint import Fingerprint
from cope.tasks.own import OwnCode, add_folders

BLOCK_SEEDS = 16
"""A task costs more than a small cell's mathematics, so each covers this many seeds."""
BLOCK_BYTES = 1 << 28


@dataclass(frozen=True, eq=False)
class Cell:
    """A block of logs: one variant, one size and a few seeds."""

    variant: Variant
    size: int
    seeds: tuple[int, ...]
    place: tuple[int, ...]
    """Its position along the sizes and the swept settings."""
    labels: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Design:
    name: str
    study: Study
    variants: list[Variant]
    confidence: Confidence
    own: OwnCode

    def cells(self) -> Iterator[Cell]:
        for variant, (place, size) in product(self.variants, enumerate(self.study.sizes)):
            log_bytes = size * variant.horizon * variant.environment.world.row_bytes
            for seeds in _blocks(self.study.seeds, log_bytes):
                labels = {"study": self.name, "size": size, "seeds": seeds, **variant.labels}
                yield Cell(variant, size, seeds, (place, *variant.place), labels)

    def labels(self, cell: Cell, estimator: str, parts: int) -> dict[str, Any]:
        """The cell's labels, with each estimator that shares its first `parts` with this one."""
        prints = self._parts[cell.variant]
        own = prints[estimator][:parts]
        sharing = [label for label, other in prints.items() if other[:parts] == own]
        return {**cell.labels, "estimators": sharing}

    @cached_property
    def _parts(self) -> dict[Variant, dict[str, list[str]]]:
        def parts(e: Any) -> list[str]:
            staged = (e.ratio, e.features, e.solver) if isinstance(e, Estimator) else (e,)
            return [Fingerprint(part).digest for part in staged]

        return {v: {label: parts(e) for label, e in v.estimators.items()} for v in self.variants}

    @property
    def coordinates(self) -> list[tuple[str, list[Any]]]:
        return [
            ("estimator", list(self.variants[0].estimators)),
            ("size", self.study.sizes),
            ("seed", self.study.seeds),
            *(
                (f"{key}_setting" if key in TAKEN else key, _coordinate(values))
                for key, values in self.study.sweep.items()
            ),
        ]

    @property
    def attributes(self) -> dict[str, Any]:
        """What is swept is a coordinate instead."""
        study = self.study
        criteria = dict.fromkeys(variant.estimand.criterion.name for variant in self.variants)
        fixed = {"environment": name_of(study.environment.name), "horizon": study.horizon}
        return {
            "study": self.name,
            **{key: value for key, value in fixed.items() if key not in study.sweep},
            "criterion": ", ".join(criteria),
            "C": study.C,
            "level": study.level,
            "settings": json.dumps(study.model_dump(), default=name_of),
            "cope_version": metadata.version("cope-ope"),
            **{f"{package}_version": metadata.version(package) for package in ("numpy", "scipy")},
        }


def design_study(study: str, cache: Path | None = None, /, **overrides: Any) -> Design:
    """Read and check a bundled study or a YAML file.

    Given a `cache`, refuse a study that would not fit on its disk.
    """
    path = study_file(study)
    settings = read_study(path, **overrides)
    add_folders([str(path.resolve().parent)])  # For `module:attribute`.
    return design_of(path.stem, settings, cache)


def design_of(name: str, study: Study, cache: Path | None = None) -> Design:
    add_folders([str(Path.cwd())])
    for key, values in study.sweep.items():
        if len(set(_coordinate(values))) < len(values):
            raise InputError(f"The sweep over {key} lists a value twice.")
    own = OwnCode()
    with locating_errors():
        variants = list(variants_of(study, own))
    worlds = {(Fingerprint(v.environment.world).digest, v.horizon): v for v in variants}
    logs = [(v.horizon, v.environment.world.row_bytes) for v in worlds.values()]
    check_capacity(study, len(study.estimators) * len(variants), logs, cache)
    return Design(name, study, variants, Confidence(study.level), own)


def _blocks(seeds: list[int], cell_bytes: int) -> list[tuple[int, ...]]:
    """Seeds in blocks whose edges do not depend on which other seeds run."""
    width = min(BLOCK_SEEDS, max(1, BLOCK_BYTES // cell_bytes))
    return [tuple(block) for _, block in groupby(sorted(seeds), lambda seed: seed // width)]


def _coordinate(values: list[Any]) -> list[Any]:
    numeric = all(isinstance(value, int | float) for value in values)
    return values if numeric else [str(shown(value)) for value in values]
