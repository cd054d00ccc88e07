"""The figure of a study."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from cope.results.study import accuracy
from cope.results.style import COLOURS, literal, log_scale, panels

_AXIS_LABELS = {"size": "Trajectories"}


def plot_study(dataset: xr.Dataset) -> Figure:
    """Estimates and RMSE, and the intervals' coverage and width if there are any.

    The horizontal axis is the swept setting if there is one, and otherwise the size. What else
    varies is fixed at its last value.
    """
    varied = [str(dim) for dim in dataset.estimate.dims if dim not in ("estimator", "seed")]
    along = next((dim for dim in reversed(varied) if dataset.sizes[dim] > 1), "size")
    shown = dataset.isel({dim: -1 for dim in varied if dim != along})
    numeric = shown[along].dtype.kind in "if"
    if numeric:
        shown = shown.sortby(along)
    x = shown[along].values if numeric else np.arange(shown.sizes[along])
    errors = accuracy(shown)
    figure, grid = panels(2 if errors.coverage.notnull().any() else 1, 2)
    for place, name in enumerate(shown.estimator.values):
        line = {"color": COLOURS[place % len(COLOURS)], "marker": "o", "markersize": 4}
        estimates, own = shown.estimate.isel(estimator=place), errors.isel(estimator=place)
        grid[0, 0].plot(x, estimates.mean("seed"), label=literal(name), **line)
        low, high = (
            estimates.where(own.rmse.notnull(), 0)
            .quantile([0.1, 0.9], "seed")
            .where(own.rmse.notnull())
            .values
        )
        grid[0, 0].fill_between(x, low, high, color=line["color"], alpha=0.13, linewidth=0)
        for axes, measure in zip(grid.flat[1:], ("rmse", "coverage", "half_width"), strict=False):
            axes.plot(x, own[measure], **line)
    truth = np.broadcast_to(shown.truth.values, x.shape)
    grid[0, 0].plot(x, truth, "k--", linewidth=1.2, marker="_", label="true value")
    _label(grid, errors, float(dataset.attrs.get("level", 0.95)))
    for axes in grid.flat:
        axes.set_xlabel(_AXIS_LABELS.get(along, along))
        if not numeric:
            axes.set_xticks(x, [literal(value) for value in shown[along].values])
        elif x.min() > 0 and x.max() >= 10 * x.min():
            log_scale(axes, "x")
    fixed = "".join(f", {dim} = {shown[dim].item()}" for dim in varied if dim != along)
    title = f"{dataset.attrs.get('environment', 'Study')}: {dataset.sizes['seed']} seeds{fixed}"
    figure.suptitle(literal(title, 100))
    figure.legend(loc="outside lower center", ncols=min(8, len(shown.estimator) + 1), frameon=False)
    return figure


def _label(grid: Any, errors: xr.Dataset, level: float) -> None:
    grid[0, 0].set(ylabel="Estimated value", title="Mean, and middle 80% of seeds")
    grid[0, 1].set(ylabel="RMSE", title="Error")
    if len(grid) > 1:
        grid[1, 0].axhline(level, color="k", linestyle="--", linewidth=1.2)
        grid[1, 0].set(ylabel="Share of seeds", title="Interval covers the truth", ylim=(0, 1.03))
        grid[1, 0].yaxis.set_major_formatter(PercentFormatter(1))
        grid[1, 1].set(ylabel="Median half-width", title="Interval width")
    for axes, values in zip(grid[:, 1], (errors.rmse, errors.half_width), strict=False):
        if (values > 0).any():
            log_scale(axes, "y")
