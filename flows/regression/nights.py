"""The record of past regression runs, and its plot."""

import json
from collections import defaultdict
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from cope.errors import InputError
from cope.files import write_text
from cope.results.style import estimator_styles, literal, panels

FORMAT = 1


def keep_night(folder: Path, night: dict[str, Any]) -> Path:
    path = folder / f"{night['date']}-run-{datetime.now(UTC):%Y%m%dT%H%M%S%f}.json"
    write_text(path, json.dumps({"format_version": FORMAT, **night}, indent=1))
    return path


def plot_nights(folder: Path) -> Figure:
    """Each night's bias, RMSE and coverage, with the baseline dashed and failed nights marked."""
    series: dict[tuple[str, str, str], list[tuple[date, float, float]]] = defaultdict(list)
    failed = []
    for path in sorted(folder.glob("[!.]*-run-*.json")):
        night = json.loads(path.read_bytes())
        day = date.fromisoformat(night["date"])
        failed += [] if night["passed"] else [day]
        for c in (c for c in night["checks"] if c["measure"] != "failed"):
            series[c["case"], c["estimator"], c["measure"]].append((day, c["was"], c["now"]))
    if not series:
        raise InputError(f"{folder} holds no nights with fresh seeds. Run `cope regress` first.")
    cases, names = (list(dict.fromkeys(key[part] for key in series)) for part in (0, 1))
    measures = {"bias": "bias", "rmse": "RMSE", "coverage": "coverage"}
    figure, grid = panels(len(cases), len(measures), width=4, height=2.6)
    lines = {}
    for (case, name, measure), points in series.items():
        axes = grid[cases.index(case), list(measures).index(measure)]
        days, was, now = zip(*points, strict=True)
        colour = estimator_styles(names)[name]["color"]
        (lines[literal(name)],) = axes.plot(days, now, "o-", color=colour, markersize=3)
        axes.axhline(was[-1], color=colour, linestyle="--", linewidth=0.8)
        axes.set_title(f"{literal(case)}: {measures[measure]}", fontsize="medium")
    shown = [point[0] for points in series.values() for point in points] + failed
    for axes in grid.flat:
        axes.set_xlim(min(shown) - timedelta(2), max(shown) + timedelta(2))
        for day in failed:
            axes.axvline(day, color="red", alpha=0.25, linewidth=5)
    figure.autofmt_xdate()
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=6, frameon=False)
    return figure
