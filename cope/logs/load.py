"""The load stage: from a user's log to its tally."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cope.core.arrays import Array, representatives
from cope.core.criteria import Criterion
from cope.core.tally import UNKNOWN, Label, Tally
from cope.errors import InputError, listing
from cope.logs import limits
from cope.logs.grouping import refine, tally_groups, transition_groups, varies
from cope.logs.labels import check_limit, loose_key, positions, tidy_label
from cope.logs.layout import Layout, Roles, assign_roles, suffix
from cope.logs.numbers import distributions, numbers
from cope.logs.order import find_order
from cope.logs.sheet import Sheet
from cope.logs.sources import open_sheet
from cope.logs.steps import read_steps


@dataclass(frozen=True, eq=False)
class Log:
    """A loaded log."""

    tally: Tally
    group: Array
    """The group of each row, in the order in which the user gave the rows."""
    roles: tuple[tuple[str, str], ...]
    """Each column's heading and role."""
    trajectories: int


def load_log(source: Any, layout: Layout, criterion: Criterion | None = None) -> Log:
    """Read, check and tally a log. A named `criterion` says what a last row means."""
    sheet = open_sheet(source, "The log", layout.expected)
    roles = assign_roles(sheet, layout)
    implied_ends = ("terminal" if criterion.name == "episode" else "cut") if criterion else None
    return _load_sheet(sheet, roles, layout, implied_ends)


def _load_sheet(sheet: Sheet, roles: Roles, layout: Layout, implied_ends: str | None) -> Log:
    check_limit(len(roles["posterior"]), limits.CONFOUNDERS, "confounder values", sheet.name)
    order = find_order(sheet, roles, layout.dates)
    steps = read_steps(sheet, roles, order, layout, implied_ends)
    group, size = transition_groups(steps)
    values = {heading: numbers(sheet, heading) for heading in roles["posterior"] + roles["target"]}

    one, uneven = representatives(group, size), []
    for heading, column in values.items():
        column = order.sort(column)
        differs = varies(column, group, one)
        if differs.any():
            uneven.append(column)
            if heading in roles["posterior"] and layout.posterior_uses_next_state is None:
                surprising = order.unsort(differs & (steps.next_state != UNKNOWN))
                sheet.refuse(heading, surprising, _UNEVEN_POSTERIOR)
    if uneven:
        group, size = refine(group, size, uneven)
        one = representatives(group, size)
    tally = tally_groups(steps, group, size, order.edges)

    def probabilities(role: str) -> tuple[list[Label], Array]:
        rows = one if order.rows is None else order.rows[one]
        columns = [values[heading] for heading in roles[role]]
        return _names(sheet, roles, role), distributions(sheet, roles[role], columns, rows)

    if roles["posterior"]:
        names, posterior = probabilities("posterior")
        tally = replace(
            tally,
            labels=replace(tally.labels, confounders=tuple(names)),
            posterior=posterior,
            uses_next_state=layout.posterior_uses_next_state is not False,
        )
    if roles["target"]:
        tally = _with_target(sheet, tally, *probabilities("target"))
    check_size(tally, sheet.name)
    role_of = {heading: role for role, headings in roles.items() for heading in headings}
    return Log(
        tally,
        order.unsort(group.astype(np.min_scalar_type(size))),
        tuple((heading, role_of.get(heading, "unused")) for heading in sheet.table.column_names),
        0 if order.edges is None else len(order.edges) - 1,
    )


_UNEVEN_POSTERIOR = (
    "the posterior {} differs from another row's with the same state, action and next state, so "
    "it used something else too. Say whether it was also conditioned on the next state: pass "
    "--posterior-uses-next-state yes or no (posterior_uses_next_state=True or False in Python)."
)


def _names(sheet: Sheet, roles: Roles, role: str) -> list[Label]:
    """The labels that end the headings of a role."""
    names = [tidy_label(suffix(heading, role)) for heading in roles[role]]
    if len({loose_key(name) for name in names} - {None}) < len(names):
        raise InputError(f"{sheet.name}: the columns {listing(roles[role])} repeat a label.")
    return [name for name in names if name is not None]


def _with_target(sheet: Sheet, tally: Tally, names: list[Label], table: Array) -> Tally:
    places = positions(names, tally.labels.actions)
    for name, place, column in zip(names, places, table.T, strict=True):
        if place == UNKNOWN and column.any():
            raise InputError(
                f"{sheet.name}, column 'target_{name}': unknown action {name!r}. "
                f"The log's actions are {listing(tally.labels.actions)}."
            )
    target = np.zeros((len(table), tally.shape[1]))
    target[:, places[places != UNKNOWN]] = table[:, places != UNKNOWN]
    return replace(tally, target=target)


def check_size(tally: Tally, name: str) -> None:
    """Refuse a problem whose tables would not fit."""
    states, actions, values = tally.shape
    pairs = "pairs of an action and a confounder value"
    check_limit(actions * values, limits.ACTIONS_BY_CONFOUNDERS, pairs, name)
    entries = "table entries (states × actions × confounder values²)"
    check_limit(states * actions * values**2, limits.TABLE, entries, name)
