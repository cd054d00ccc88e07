"""Turn a study into steps. Nothing here runs a stage or imports Prefect."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from itertools import groupby, product
from pathlib import Path
from typing import Any

from cope.core.stages import Confidence, Estimand, Estimator, Penalty, check_penalty
from cope.environments.catalog import environment
from cope.environments.protocol import Environment, chosen_criterion, stream
from cope.errors import InputError
from cope.estimators.catalog import find_estimator
from cope.flows.capacity import check_capacity
from cope.flows.settings import Study, read_study, study_file
from cope.tasks.aggregate import Aggregate
from cope.tasks.estimate import add_estimate
from cope.tasks.fingerprint import Fingerprint
from cope.tasks.impute import Impute
from cope.tasks.own import OwnCode, add_folders
from cope.tasks.simulate import Simulate
from cope.tasks.steps import Plan, Step

BLOCK_SEEDS = 16
"""A task costs more than a small cell's mathematics, so each covers this many seeds."""
BLOCK_BYTES = 1 << 28


@dataclass(frozen=True, eq=False)
class Variant:
    """One combination of the swept settings."""

    place: tuple[int, ...]
    labels: dict[str, Any]
    environment: Environment
    estimand: Estimand
    C: Penalty


@dataclass(frozen=True, eq=False)
class StudyPlan:
    name: str
    plan: Plan
    result: Step


def plan_study(study: str, cache: Path | None = None, **overrides: Any) -> StudyPlan:
    """Read and check a bundled study or a YAML file, and lay out its steps.

    Given a `cache`, refuse a study that would not fit on its disk.
    """
    path = study_file(study)
    settings = read_study(path, **overrides)
    add_folders([str(path.resolve().parent), str(Path.cwd())])  # For `module:attribute`.
    return plan_settings(path.stem, settings, cache)


def plan_settings(name: str, study: Study, cache: Path | None = None) -> StudyPlan:
    own = OwnCode()
    own.refresh(choice.name for choice in (study.environment, *study.estimators))
    estimators, variants = _estimators(study, own), list(_variants(study, own))
    worlds = {Fingerprint(v.environment.world).digest: v.environment.world for v in variants}
    row_bytes = sum(world.row_bytes for world in worlds.values())
    check_capacity(study, len(estimators) * len(variants), row_bytes, cache)
    plan, confidence = Plan(own), Confidence(study.level)
    solves, places = [], []
    for variant, (size_place, size) in product(variants, enumerate(study.sizes)):
        world, oracle = variant.environment.world, variant.environment.oracle
        for seeds in _blocks(study.seeds, size * study.horizon * world.row_bytes):
            cell = {"study": name, "size": size, "seeds": seeds, **variant.labels}
            logs = plan.add(Simulate(world, size, study.horizon, seeds), [], cell)
            transitions = plan.add(Impute(oracle), [logs], cell)
            for place, (label, estimator) in enumerate(estimators.items()):
                labels = {**cell, "estimators": [label]}
                solves.append(
                    add_estimate(
                        plan,
                        transitions,
                        estimator,
                        variant.estimand,
                        confidence,
                        variant.C,
                        labels,
                    )
                )
                places.append((place, size_place, *variant.place))
    coordinates: list[tuple[str, list[Any]]] = [
        ("estimator", list(estimators)),
        ("size", study.sizes),
        ("seed", study.seeds),
        *((key, _coordinate(values)) for key, values in study.sweep.items()),
    ]
    problems = {v.place: (v.environment, v.estimand.criterion) for v in variants}
    aggregate = Aggregate(coordinates, places, problems, _attributes(name, study, variants[0]))
    return StudyPlan(name, plan, plan.add(aggregate, solves, {"study": name}))


def _estimators(study: Study, own: OwnCode) -> dict[str, Estimator]:
    found: dict[str, Estimator] = {}
    for choice in study.estimators:
        builder = partial(find_estimator, choice.name, choice.settings)
        estimator = own.build(choice.name, choice.settings, builder)
        label = choice.label or estimator.name
        if label in found:
            raise InputError(f"The estimator {label!r} is listed twice. Give one a label.")
        found[label] = estimator
    return found


def _variants(study: Study, own: OwnCode) -> Iterator[Variant]:
    built: dict[str, tuple[Environment, Estimand]] = {}
    for key, values in study.sweep.items():
        if len(set(map(repr, values))) < len(values):
            raise InputError(f"The sweep over {key} lists a value twice.")
        if key in {"estimator", "size", "seed", *Study.model_fields} - {"C", "gamma"}:
            raise InputError(
                f"A sweep can vary C, gamma and the environment's settings, not {key!r}."
            )
    for combination in product(*(enumerate(values) for values in study.sweep.values())):
        swept = {key: value for key, (_, value) in zip(study.sweep, combination, strict=True)}
        C = check_penalty(swept.pop("C", study.C))
        if repr(swept) not in built:
            built[repr(swept)] = _problem(study, own, **swept)
        yield Variant(tuple(place for place, _ in combination), swept, *built[repr(swept)], C)


def _problem(study: Study, own: OwnCode, /, **swept: Any) -> tuple[Environment, Estimand]:
    gamma = swept.pop("gamma", study.gamma)
    name, settings = study.environment.name, study.environment.settings | swept
    found = own.build(name, settings, partial(environment, name, **settings))
    episodic = "terminated" in found.world.simulate(stream(0, 1), 1, 1).column_names
    estimand = found.estimand(chosen_criterion(study.criterion, gamma, episodic))
    return found, estimand if study.known_behavior else replace(estimand, behavior=None)


def _blocks(seeds: list[int], cell_bytes: int) -> list[tuple[int, ...]]:
    """Seeds in blocks whose edges do not depend on which other seeds run."""
    width = min(BLOCK_SEEDS, max(1, BLOCK_BYTES // cell_bytes))
    return [tuple(block) for _, block in groupby(sorted(seeds), lambda seed: seed // width)]


def _coordinate(values: list[Any]) -> list[Any]:
    numeric = all(isinstance(value, int | float) for value in values)
    return values if numeric else [str(value) for value in values]


def _attributes(name: str, study: Study, first: Variant) -> dict[str, Any]:
    return {
        "study": name,
        "environment": study.environment.name,
        "criterion": first.estimand.criterion.name,
        "horizon": study.horizon,
        "C": study.C,
        "level": study.level,
        "settings": study.model_dump_json(),
        "cope_version": metadata.version("cope-ope"),
        **{f"{package}_version": metadata.version(package) for package in ("numpy", "scipy")},
    }
