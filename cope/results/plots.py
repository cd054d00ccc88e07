"""Figures of one evaluation."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from cope.confounders.prior import choices, site_posterior
from cope.core.arrays import Array, normalise
from cope.results.balance import target_table
from cope.results.style import COLOURS, literal, log_scale, panels
from cope.states.one_hot import OneHot

if TYPE_CHECKING:
    import xarray as xr

    from cope.results.comparison import Comparison
    from cope.results.result import Result

BLUE, RED, GREY = COLOURS[0], COLOURS[1], COLOURS[6]
MOST_BARS = 12

Line = tuple[str, float, float, float]
"""A label, a value, and the ends of its interval."""


def plot_result(result: Result) -> Figure:
    figure, grid = panels(2, 2) if result.horizon else panels(1, 3, width=4.4)
    estimate, *curve, overlap, balance = grid.ravel()
    lines = [(result.estimator, result.value, result.lower, result.upper)]
    lines += [(n, e.value, e.interval.lower, e.interval.upper) for n, e in result.baselines.items()]
    _forest(estimate, lines, highlighted=1)
    estimate.set(title="The estimate and its baselines", xlabel="Value")
    for axes in curve:
        _curves(axes, [result])
    _support(overlap, balance, result)
    return figure


def plot_weights(result: Result) -> Figure:
    figure, grid = panels(1, 1, width=4.4, height=2.8)
    _weight_histogram(grid[0, 0], result)
    return figure


def plot_by_step(comparison: Comparison) -> Figure:
    figure, grid = panels(1, 1, height=3.4)
    _curves(grid[0, 0], comparison.every)
    return figure


def plot_comparison(comparison: Comparison) -> Figure:
    differences = comparison.differences[:MOST_BARS]
    values, by_step = comparison.every, bool(comparison.logged.horizon)
    height = max(1.3 + 0.4 * max(len(values), len(differences)), 3.4 * by_step)
    figure, grid = panels(1, 2 + by_step, height=height)
    if by_step:
        _curves(grid[0, 2], values)
    _forest(
        grid[0, 0], [(r.name, r.value, r.lower, r.upper) for r in values], len(comparison.results)
    )
    lines = [(f"{d.policy} − {d.against}", d.value, d.lower, d.upper) for d in differences]
    _forest(grid[0, 1], lines, len(lines))
    grid[0, 1].axvline(0, color="k", linewidth=1)
    grid[0, 0].set_title("Values")
    grid[0, 1].set_title("Differences")
    return figure


def plot_bounds(title: str, bands: Mapping[str, xr.Dataset], *, marks_zero: bool = False) -> Figure:
    """Sensitivity bounds against Γ."""
    figure, ((axes,),) = panels(1, 1, width=4.4, height=3 + 0.2 * len(bands))
    areas = [
        axes.fill_between(band.odds, band.lower, band.upper, color=colour, alpha=0.3)
        for band, colour in zip(bands.values(), cycle(COLOURS))
    ]
    names = [literal(name) for name in bands]
    figure.legend(areas, names, loc="outside lower center", frameon=False, fontsize="small")
    axes.set(title=title, xlabel="Γ, the strength of hidden confounding")
    if marks_zero:
        axes.axhline(0, color="k", linewidth=1)
    return figure


def _curves(axes: Axes, results: Sequence[Result]) -> None:
    """Each value from before the first step, with its band."""
    lines = []
    for result, colour in zip(results, cycle(COLOURS)):
        value, lower, upper = np.pad(result.by_step.to_numpy().T, ((0, 0), (1, 0)))
        colour = GREY if result.estimator == "logged" else colour
        axes.fill_between(range(len(value)), lower, upper, color=colour, alpha=0.2, linewidth=0)
        lines += axes.plot(value, color=colour)
    if len(results) > 1:
        axes.legend(lines, [literal(own.name) for own in results], frameon=False, fontsize="small")
    kind = "Risk" if results[0].analysis.transitions.labels.is_event else "Total"
    axes.set(title=f"{kind} by step", xlabel="Steps", ylabel=f"{kind} so far")
    axes.locator_params(axis="x", integer=True)


def _forest(axes: Axes, lines: Sequence[Line], highlighted: int) -> None:
    for place, (_, value, lower, upper) in enumerate(lines):
        colour = BLUE if place < highlighted else GREY
        axes.plot([lower, upper], [place, place], color=colour, linewidth=2.5, alpha=0.6)
        axes.plot(value, place, "o", color=colour)
    axes.set_yticks(range(len(lines)), [literal(line[0]) for line in lines])
    axes.set_ylim(len(lines) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=5)


def _support(left: Axes, right: Axes, result: Result) -> None:
    weights, transitions = result.fit.estimate.weights, result.analysis.transitions
    if transitions.is_continuous or len(result.fit.ratio.d) != transitions.shape[0]:
        _weight_histogram(left, result)
        _columns(right, result)
    else:
        _overlap(left, result)
        _balance(right, *_action_shares(result, weights))
        right.set(title="Balance by action", xlabel="Share of steps")
        right.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _weight_histogram(axes: Axes, result: Result) -> None:
    """The rows' own weights, as `Result.weights` has them."""
    rows, weights = result.analysis.log.rows, result.weights
    weights = weights if rows is None else weights.take(rows)
    counts, edges = np.histogram(weights, 40, (weights.min() - 0.1, weights.max() + 0.1))
    axes.stairs(counts, edges, fill=True, color=BLUE)
    axes.axvline(weights.mean(), color=GREY, linewidth=1)
    axes.set(title="Overlap", xlabel="Weight (the line is the mean)", ylabel="Rows")
    log_scale(axes, "y")


def _columns(axes: Axes, result: Result) -> None:
    shown = result.balance[:MOST_BARS]
    axes.plot(shown["before"], range(len(shown)), "o", color=GREY, fillstyle="none", label="log")
    axes.plot(shown["after"], range(len(shown)), "o", color=BLUE, label="weighted log")
    axes.set_yticks(range(len(shown)), [literal(name, 28) for name in shown.index])
    axes.set(title="Balance", xlabel="Standard deviations from the policy's mean")
    axes.set(ylim=(len(shown) - 0.5, -1.3))
    axes.legend(frameon=False, fontsize="small", ncols=2, loc="upper center", columnspacing=0.8)


def _wanted(result: Result) -> Array:
    """[s, a, u]: the share of the target's steps."""
    features = OneHot.of(result.analysis.transitions)
    chosen = choices(features, target_table(result), site_posterior(features))
    mass = (result.fit.ratio.d * features.site_rows)[:, None, None] * chosen
    return normalise(mass.clip(0), axis=(0, 1, 2))


def _overlap(axes: Axes, result: Result) -> None:
    transitions = result.analysis.transitions
    rows, wanted = transitions.support.sum(axis=2), _wanted(result).sum(axis=2)
    taken = wanted > 1e-7
    for shown, x, colour, label in (
        (taken & (rows > 0), rows, BLUE, "a state and action"),
        (taken & (rows == 0), rows + 0.3, RED, "never logged"),
    ):
        if shown.any():
            size = 24 if taken.sum() < 200 else 6
            axes.scatter(x[shown], wanted[shown], size, colour, alpha=0.6, label=label, lw=0)
    ends = np.array([wanted[taken].min(), wanted.max()])
    axes.plot(
        ends * transitions.rows, ends, color=GREY, linewidth=1, label="as often as in the log"
    )
    axes.set(title="Overlap", xlabel="Rows in the log", ylabel="Share of the policy's steps")
    log_scale(axes, "x")
    log_scale(axes, "y")
    axes.legend(
        frameon=False, fontsize="small", ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.17)
    )


def _action_shares(result: Result, weights: Array) -> tuple[list[str], Array, Array, Array]:
    """The share of each action and confounder value: logged, weighted, and under the policy."""
    transitions = result.analysis.transitions
    weighted = transitions.by_cell(weights[:, None] * transitions.expected)
    before, after, wanted = (
        normalise(mass.sum(axis=0).ravel())
        for mass in (transitions.support, weighted, _wanted(result))
    )
    names = [
        (action if isinstance(action, str) else f"action {action}")
        + f", U = {value}" * transitions.is_confounded
        for action in transitions.labels.actions
        for value in transitions.labels.confounders
    ]
    return names, before, after, wanted


def _balance(axes: Axes, names: list[str], before: Array, after: Array, wanted: Array) -> None:
    shown = np.sort(np.argsort(-np.abs(before - wanted))[:MOST_BARS])
    places = np.arange(len(shown))
    axes.plot(before[shown], places, "o", color=GREY, fillstyle="none", label="log")
    axes.plot(after[shown], places, "o", color=BLUE, label="weighted log")
    axes.plot(wanted[shown], places, "|", color=RED, markersize=16, mew=2, label="policy")
    axes.set_yticks(places, [literal(names[index], 28) for index in shown])
    axes.set(ylim=(len(shown) - 0.5, -1.3))
    axes.legend(frameon=False, fontsize="small", ncols=3, loc="upper center", columnspacing=0.8)
