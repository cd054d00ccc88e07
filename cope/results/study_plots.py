"""The figure of a study."""

from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import offset_copy

from cope.results.study import accuracy
from cope.results.style import estimator_styles, literal, log_scale, panels

MOST_ROWS = 24
_AXIS_LABELS = {"size": "Trajectories"}
_TITLES = {"mean": "Estimate", "rmse": "RMSE", "coverage": "Coverage", "width": "Interval width"}
_DWARFS = 3
"""An estimator is left off the scale if it is always this many times as far out as any other."""


def plot_study(dataset: xr.Dataset) -> Figure:
    """The mean estimate, RMSE, coverage and width, each with ±2 Monte Carlo errors.

    The horizontal axis is the last swept setting, or else the size. Each combination of whatever
    else varies has a row of panels.
    """
    dims = [str(dim) for dim in dataset.estimate.dims if dim not in ("estimator", "seed")]
    varied = [dim for dim in dims if dataset.sizes[dim] > 1]
    ordered = [dim for dim in varied if dataset[dim].dtype.kind in "if"]
    along = (ordered or varied or ["size"])[-1]
    others = [dim for dim in dims if dim != along]
    rows = list(product(*(range(dataset.sizes[dim]) for dim in others)))
    errors = accuracy(dataset).assign(truth=dataset.truth)
    errors = errors.assign(mean=errors.bias + errors.truth, mean_se=errors.bias_se)
    errors = errors.sortby(along) if errors[along].dtype.kind in "if" else errors
    measures = list(_TITLES)[: 4 if errors.coverage.notnull().any() else 2]
    shown = rows[:MOST_ROWS]
    if len(rows) == 1:
        figure, grid = panels(len(measures) // 2, 2)
    else:
        figure, grid = panels(len(shown), len(measures), width=3.6, height=2.9)
    styles = estimator_styles([str(name) for name in dataset.estimator.values])
    level = float(dataset.attrs.get("level", 0.95))
    for place, row in zip(shown, grid.reshape(len(shown), -1), strict=True):
        own = errors.isel(dict(zip(others, place, strict=True)))
        where = ", ".join(f"{dim} = {own[dim].item()}" for dim in others if dim in varied)
        for axes, measure in zip(row, measures, strict=True):
            _draw(axes, own, measure, along, styles, level)
            axes.set_title(literal(where, 50), fontsize="medium")
    _caption(figure, dataset, errors, [dim for dim in others if dim not in varied], len(rows))
    return figure


def _draw(
    axes: Axes, errors: xr.Dataset, measure: str, along: str, styles: dict[str, Any], level: float
) -> None:
    numeric = errors[along].dtype.kind in "if"
    x = errors[along].values if numeric else np.arange(errors.sizes[along])
    values = errors[measure].transpose("estimator", along).values
    values = np.where(np.isfinite(values), values, np.nan)
    margins = 2 * errors[f"{measure}_se"].transpose("estimator", along).fillna(0).values
    truth = np.broadcast_to(errors.truth.values, x.shape)
    hidden = _dwarfing(values - truth, margins) if measure == "mean" else None
    lines = []
    for place, (name, style) in enumerate(styles.items()):
        if place == hidden:
            note = f"{literal(name)} is off the scale, near {np.nanmean(values[place]):.3g}"
            axes.annotate(
                note,
                (0.98, 0.98),
                xycoords="axes fraction",
                ha="right",
                va="top",
                size="small",
                color=style["color"],
            )
        drawn = np.full(len(x), np.nan) if place == hidden else values[place]
        line = axes.errorbar(
            x, drawn, margins[place], ls="-" if numeric else "", markersize=4, label=name, **style
        )
        lines.append(line)
    if measure == "mean":
        marks = {"ls": "--"} if numeric and len(x) > 1 else {"ls": "", "marker": "_", "ms": 40}
        axes.plot(x, truth, color="k", linewidth=1.2, label="true value", zorder=1, **marks)
        axes.margins(y=0.12)
    elif measure == "coverage":
        axes.axhline(level, color="k", linestyle="--", linewidth=1.2)
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    elif (values > 0).any():
        axes.set_ylim(values[values > 0].min() / 1.5, np.nanmax(values) * 1.5)
        log_scale(axes, "y")
    axes.set(xlabel=literal(_AXIS_LABELS.get(along, along)), ylabel=_TITLES[measure])
    if not numeric:
        labels = [literal(value, 24) for value in errors[along].values]
        axes.set_xticks(x, labels, rotation=20, ha="right", rotation_mode="anchor")
        axes.set_xlim(-0.5, len(x) - 0.5)
    elif x.min() > 0 and x.max() >= 10 * x.min():
        log_scale(axes, "x")
    _dodge(axes, lines)


def _dodge(axes: Axes, lines: list[Any]) -> None:
    """Set the estimators a little apart, so that no error bar hides another."""
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    figure: Any = axes.figure
    for place, line in enumerate(lines):
        shift = min(2.5, 12 / len(lines)) * (place - (len(lines) - 1) / 2)
        for part in line.get_children():
            part.set_transform(offset_copy(axes.transData, figure, shift, units="points"))


def _dwarfing(bias: Any, margins: Any) -> int | None:
    """The estimator, if there is one, whose bias would squash the others into one line."""
    reach = np.nan_to_num(np.abs(bias) + margins).max(axis=1)
    worst = int(reach.argmax())
    rest = np.delete(reach, worst)
    least = np.nan_to_num(np.abs(bias[worst]), nan=np.inf).min()
    return worst if len(rest) > 1 and _DWARFS * rest.max() < least < np.inf else None


def _caption(
    figure: Figure, dataset: xr.Dataset, errors: xr.Dataset, fixed: list[str], rows: int
) -> None:
    name = dataset.attrs.get("environment") or dataset.attrs.get("study", "Study")
    title = f"{name}: {dataset.sizes['seed']} seeds"
    title += "".join(f", {dim} = {dataset[dim].item()}" for dim in fixed)
    title += f" (the first {MOST_ROWS} of {rows} combinations)" if rows > MOST_ROWS else ""
    figure.suptitle(literal(title, 110) + ". Bars are ±2 Monte Carlo errors.")
    axes = figure.axes[0]
    failed = errors.failed.sum([dim for dim in errors.failed.dims if dim != "estimator"]).values
    labels = [
        literal(name) + (f" ({count:,} failed)" if count else "")
        for name, count in zip(dataset.estimator.values, failed, strict=True)
    ]
    handles: list[Any] = [*axes.containers, axes.lines[-1]]
    figure.legend(
        handles,
        [*labels, "true value"],
        loc="outside lower center",
        ncols=min(6, len(labels) + 1),
        frameon=False,
    )
