"""What a policy does, in terms that a reader can check."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cope.confounders.prior import action_chances
from cope.core.arrays import Array, normalise, representatives
from cope.core.columns import label_columns
from cope.core.stages import Schedule
from cope.core.transitions import UNKNOWN, Label, Transitions, as_recorded
from cope.errors import listing
from cope.inference.region import describe_region
from cope.logs.labels import join
from cope.results.analysis import sees_confounder
from cope.results.balance import target_visits
from cope.states.choice import features_of

if TYPE_CHECKING:
    from cope.results.result import Result

MOST_CASES = 8
"""The most combinations of labels that are listed for one action."""


@dataclass(frozen=True)
class Choice:
    action: Label
    share: float
    """Of the policy's own steps."""
    logged_share: float


@dataclass(frozen=True, eq=False)
class Conduct:
    departs: float
    """The chance that it would have chosen another action than the logged one, over the rows."""
    actions: tuple[Choice, ...]
    likeliest: Array
    """At each group: the action that it favours, one past the last for usual care, or UNKNOWN."""
    varies_with: str = ""
    """The step or the confounder, if the state alone does not decide."""


def conduct(result: Result) -> Conduct:
    log = result.analysis.transitions
    features = features_of(log, result.analysis.search.space)
    logged = np.bincount(log.action, log.count, log.shape[1]) / log.rows
    if result.estimator == "logged":
        return Conduct(0.0, _choices(log, logged, logged), np.full(len(log.count), log.shape[1]))
    schedule = Schedule.of(result.estimand.target).until(result.horizon)
    agreeing = 0.0
    for policy, rows in zip(schedule.policies, _rows_by_phase(log, schedule), strict=True):
        chances = action_chances(features, features.stated_table(policy))
        usual = 1 - chances.sum(axis=1)
        agreeing += rows @ (chances[features.site, log.action] + usual[features.site])
    table = np.column_stack([chances, usual]).round(9)
    is_tied = (table == table.max(axis=1, keepdims=True)).sum(axis=1) > 1
    likeliest = np.where(is_tied, UNKNOWN, table.argmax(axis=1))[features.site]
    varies = "step" if schedule.begins[1:] else "confounder" * sees_confounder(schedule)
    shares = normalise(target_visits(result).sum(axis=0).clip(0))
    return Conduct(
        max(1 - float(agreeing) / log.rows, 0), _choices(log, shares, logged), likeliest, varies
    )


def _choices(log: Transitions, shares: Array, logged: Array) -> tuple[Choice, ...]:
    return tuple(map(Choice, log.labels.actions, shares.tolist(), logged.tolist(), strict=True))


def _rows_by_phase(log: Transitions, schedule: Schedule) -> list[Array]:
    if len(schedule.begins) == 1:
        return [log.count]
    phase = np.searchsorted(schedule.begins, log.ordered.steps(log.terminated), "right") - 1
    groups = (log.ordered.group[phase == own] for own in range(len(schedule.begins)))
    return [np.bincount(own, minlength=len(log.count)) for own in groups]


def where_chosen(result: Result, action: int) -> str:
    """Where the policy favours this action: exactly if a few labels say it, and else roughly."""
    likeliest, log = result.conduct.likeliest, as_recorded(result.analysis.transitions)
    if result.conduct.varies_with:
        return f"depends on the {result.conduct.varies_with}"
    if (meant := likeliest == action).all() or not meant.any():
        return "everywhere" * bool(meant.all())
    if cases := _cases(log, meant):
        return cases
    region = describe_region(log, meant)
    return region and f"mostly where {region}"


def _cases(log: Transitions, meant: Array) -> str:
    """The labels of the rows that are meant, in the fewest columns that tell them from others."""
    import pandas as pd

    key, size = join([log.state, meant.astype(np.intp)], [log.shape[0], 2])
    one = representatives(key, size)
    state, meant = log.state[one], meant[one]
    if len(np.unique(state)) < size:
        return ""
    frame: Any = pd.DataFrame(label_columns(log.labels)).iloc[state]
    for heading in frame.columns:
        fewer = frame.drop(columns=heading)
        if fewer.shape[1] and fewer[meant].drop_duplicates().merge(fewer[~meant]).empty:
            frame = fewer
    cases = frame[meant].drop_duplicates()
    if len(cases) > MOST_CASES:
        return ""
    if cases.shape[1] == 1:
        return f"{cases.columns[0]} is {listing(cases.iloc[:, 0].tolist(), MOST_CASES)}"
    rows = cases.to_dict("records")
    return "; ".join(" and ".join(f"{k} is {v!r}" for k, v in row.items()) for row in rows)
