"""The regress flow: has anything changed what cope computes?"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import Any

import xarray as xr
from prefect import flow

from cope.errors import CopeError, InputError
from cope.flows.publish import publish_table
from cope.flows.regression import fixed, fresh
from cope.flows.regression.baseline import baseline_path, read_baseline, versions, write_baseline
from cope.flows.regression.nights import keep_night
from cope.flows.settings import Study
from cope.flows.study_plan import plan_settings
from cope.tasks.runner import Runner
from cope.tasks.store import Store

MOST_LISTED = 25


class RegressionError(CopeError):
    """Something moved. The message is the report."""


@flow(name="regress", persist_result=False)
def regress(
    quick: bool = False,
    cache: str = ".cope",
    baseline: str | None = None,
    day: str | None = None,
    update: bool = False,
) -> str:
    """Compare fixed and fresh seeds with the baseline, and keep the night's record in `cache`.

    `quick` runs a few fixed seeds only. `update` rewrites the baseline's figures instead.
    """
    path = baseline_path(baseline)
    stored = read_baseline(path)
    if update:
        write_baseline(
            path, {"cases": {name: _measure(name, c) for name, c in stored["cases"].items()}}
        )
        return f"Wrote the baseline {path}."
    try:
        today = date.fromisoformat(day) if day else date.today()
    except ValueError:
        raise InputError(f"The date must look like 2027-01-31, not {day!r}.") from None
    cases = {name: case for name, case in stored["cases"].items() if case["quick"] or not quick}
    moves, checks = list[fixed.Move](), list[fresh.Check]()
    for name, case in cases.items():
        moves += fixed.moves(name, case["fixed"], _fixed(name, case))
        if case["fresh_estimators"] and not quick:
            checks += fresh.checks(name, case["fresh"], _fresh(name, case, fresh.seeds_of(today)))
    moves.sort(key=lambda move: fixed.ORDER.index(move.stage))
    findings = [*moves, *fresh.failures(checks)]

    store = Store(Path(cache).resolve())
    store.prepare()
    night = {"date": today.isoformat(), "passed": not findings, "versions": versions()}
    night |= {"moves": list(map(asdict, moves)), "checks": list(map(asdict, checks))}
    kept = keep_night(store.root / "nights", night)
    publish_table("regression", [{"finding": str(found)} for found in [*moves, *checks]])
    if not findings:
        tested = f", and {len(checks)} tests on fresh seeds pass" if checks else ""
        return f"Nothing moved: {len(cases)} cases match the baseline{tested}.\nRecord: {kept}"
    first = (
        f"The first stage that moved is {moves[0].stage}." if moves else "Only fresh seeds moved."
    )
    lines = [f"The regression failed with {len(findings)} findings. {first}"]
    lines += [f"  {found}" for found in [*moves[:MOST_LISTED], *findings[len(moves) :]]]
    if stored["versions"] != versions():
        lines.append(f"The baseline was made with {stored['versions']}, and this is {versions()}.")
    raise RegressionError("\n".join([*lines, f"All findings: {kept}"]))


@contextmanager
def _uncached(name: str, settings: dict[str, Any]) -> Iterator[Runner]:
    with tempfile.TemporaryDirectory(prefix="cope-regress-") as folder:
        runner = Runner(Store(Path(folder).resolve()))
        runner.run(plan_settings(name, Study.model_validate(settings)).plan)
        yield runner


def _fixed(name: str, case: dict[str, Any]) -> fixed.Figures:
    with _uncached(name, case["study"]) as runner:
        return fixed.stage_figures(runner)


def _fresh(name: str, case: dict[str, Any], seeds: list[int]) -> dict[str, fresh.Moments]:
    settings = case["study"] | {"seeds": seeds, "estimators": case["fresh_estimators"]}
    with _uncached(name, settings) as runner:
        result = runner.path(list(runner.artifacts)[-1])
        return fresh.error_moments(xr.load_dataset(result, engine="scipy"))


def _measure(name: str, case: dict[str, Any]) -> dict[str, Any]:
    reference = list(range(fresh.REFERENCE_SEEDS))
    moments = _fresh(name, case, reference) if case["fresh_estimators"] else {}
    return case | {"fixed": _fixed(name, case), "fresh": moments}
