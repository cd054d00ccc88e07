"""Sensitivity bounds as an xarray Dataset, and in words."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cope.bounds.curve import DEFAULT_ODDS, MOST_ODDS, Bounds, check_odds
from cope.bounds.rows import by_reward
from cope.core.arrays import Array
from cope.core.threads import one_thread
from cope.core.transitions import without_confounder
from cope.errors import InputError
from cope.policies.by_row import RowPolicy, table_of
from cope.results.analysis import Analysis

if TYPE_CHECKING:
    import xarray as xr

FORMAT = 1
EXPLANATION = (
    "Γ is the strength of hidden confounding: the most that something unrecorded could multiply "
    "or divide the odds of any logged action, so that Γ = 1 means none. The bounds assume that "
    "this confounder is drawn afresh at each step. One that persists could do more."
)


def refuse_confounded_target(name: str = "The policy") -> InputError:
    return InputError(
        f"{name} depends on the confounder, and sensitivity bounds need one that does not."
    )


def bounds_dataset(
    analysis: Analysis,
    targets: Sequence[Array | RowPolicy],
    odds: Sequence[float] | float | None = None,
) -> "xr.Dataset":
    """Bounds on one target's value, or on the first of two minus the second."""
    import xarray as xr

    if analysis.transitions.features is not None:
        raise InputError(
            "Sensitivity bounds need discrete states. Group numeric columns into bands."
        )
    plain = without_confounder(analysis.transitions)
    if any(not isinstance(target, np.ndarray) and target.sees_confounder for target in targets):
        raise refuse_confounded_target()
    targets = [t if isinstance(t, np.ndarray) else table_of(t, plain) for t in targets]
    if any(np.ptp(np.asarray(target), axis=2).max() > 1e-12 for target in targets):
        raise refuse_confounded_target()
    values = check_odds(DEFAULT_ODDS if odds is None else odds)
    tables = [np.asarray(target)[:, :, :1] for target in targets]
    with one_thread():
        bounds = Bounds.of(by_reward(plain), tables, analysis.criterion, analysis.confidence)
        curves = bounds.curve(values)
        tipping = {"tipping_odds": bounds.tipping_odds()} if len(targets) == 2 else {}
    dataset = xr.Dataset(
        {name: ("odds", curve) for name, curve in curves.items()},
        {"odds": values},
        {"format_version": FORMAT, "criterion": analysis.criterion.name, "level": bounds.level},
    )
    return dataset.assign(tipping)


def tipping_sentence(policy: str, against: str, odds: float) -> str:
    pair = f"{policy!r} and {against!r}"
    if odds == 1:
        return f"Even without confounding, the log cannot tell {pair} apart."
    if odds > MOST_ODDS:
        return f"The verdict between {pair} stands for every Γ up to {MOST_ODDS:g}."
    return f"The verdict between {pair} could change at Γ = {odds:.2f}."
