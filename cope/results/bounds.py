"""Sensitivity bounds as an xarray Dataset, and in words."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from cope.bounds.curve import DEFAULT_ODDS, MOST_ODDS, Curve, check_odds
from cope.core.threads import one_thread
from cope.core.transitions import without_confounder
from cope.errors import InputError
from cope.estimators.unconfounded import averaged_estimand
from cope.results.analysis import Analysis, sees_confounder
from cope.states.space import Space

if TYPE_CHECKING:
    import xarray as xr

FORMAT = 1
EXPLANATION = (
    "Γ is the strength of hidden confounding: the most that something unrecorded could multiply "
    "or divide the odds of any logged action, so that Γ = 1 means none. The bounds assume that "
    "this confounder is drawn afresh at each step. One that lasts could do more."
)


def refuse_confounded_target(name: str = "The policy") -> InputError:
    return InputError(
        f"{name} depends on the confounder, and sensitivity bounds need one that does not."
    )


def for_bounds(analysis: Analysis) -> Analysis:
    """The analysis without its confounder."""
    recorded = analysis.log.transitions
    if recorded.lasting:
        raise InputError(
            "This log shows signs of a hidden confounder that lasts, and sensitivity bounds hold "
            "only for one that is drawn afresh at each step. Use evaluate or compare, which model "
            "it. To see the bounds anyway, pass confounder='fresh' (--confounder fresh)."
        )
    if recorded.sample_weight is not None:
        raise InputError("Sensitivity bounds take no survey weights. Free the role weight.")
    stated = {
        name: replace(averaged_estimand(recorded, own), behavior=None)
        for name, own in analysis.stated.items()
        if not sees_confounder(own.target)
    }
    log = replace(analysis.log, transitions=without_confounder(recorded))
    analysis = replace(
        analysis, log=log, search=replace(analysis.search, space=Space()), stated=stated
    )
    return analysis.with_history() if stated else analysis


def bounds_dataset(
    analysis: Analysis, names: Sequence[str], odds: Sequence[float] | float | None = None
) -> xr.Dataset:
    """Bounds on one policy's value, or on the first of two minus the second.

    The analysis is one from `for_bounds`.
    """
    import xarray as xr

    if not set(names) <= set(analysis.stated):
        raise refuse_confounded_target()
    values = check_odds(DEFAULT_ODDS if odds is None else odds)
    estimands = [analysis.estimand(name) for name in names]
    with one_thread():
        bounds = Curve.of(analysis.transitions, estimands, analysis.confidence)
        curves = bounds.at(values)
        tipping = {"tipping_odds": bounds.tipping_odds()} if len(names) == 2 else {}
    dataset = xr.Dataset(
        {name: ("odds", curve) for name, curve in curves.items()},
        {"odds": values},
        {
            "format_version": FORMAT,
            "criterion": analysis.criterion.name,
            "level": analysis.confidence.level,
        },
    )
    dataset.attrs["history"] = ", ".join(analysis.history)
    return dataset.assign(tipping)


def tipping_sentence(policy: str, against: str, odds: float) -> str:
    pair = f"{policy!r} and {against!r}"
    if odds == 1:
        return f"Even without confounding, the log cannot tell {pair} apart."
    if odds > MOST_ODDS:
        return f"The verdict between {pair} stands for every Γ up to {MOST_ODDS:g}."
    return f"The verdict between {pair} could change at Γ = {odds:.2f}."
