"""The load stage: from a user's log to its tally."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cope.core.arrays import Array, renumber, representatives
from cope.core.criteria import Criterion
from cope.core.tally import UNKNOWN, Tally
from cope.errors import InputError
from cope.logs import limits
from cope.logs.features import split_features
from cope.logs.grouping import transition_groups, varies
from cope.logs.labels import check_limit
from cope.logs.large import read_folder, read_sheet
from cope.logs.layout import Layout, assign_roles
from cope.logs.part import UNEVEN_POSTERIOR, Reading
from cope.logs.sources import join_files, open_sheet, parts_of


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
    files = parts_of(source)
    sheet = open_sheet(files[0], "The log", layout.expected)
    roles = split_features(sheet, assign_roles(sheet, layout), layout)
    check_limit(len(roles["posterior"]), limits.CONFOUNDERS, "confounder values", sheet.name)
    implied_ends = ("terminal" if criterion.name == "episode" else "cut") if criterion else None
    reading = Reading(roles, layout, implied_ends)
    role_of = {heading: role for role, headings in roles.items() for heading in headings}
    listed = tuple(
        (heading, role_of.get(heading, "unused")) for heading in sheet.table.column_names
    )
    name = sheet.name if len(files) == 1 else str(source)
    if len(files) > 1 and reading.is_continuous:
        part = read_sheet(join_files(files, name), reading)
    elif len(files) == 1:
        part = read_sheet(sheet, reading)
    else:
        del sheet
        part = read_folder(files, reading)
    tally = part.tally
    check_size(tally, name)
    if not (implied_ends or layout.ends or layout.outcome or roles["terminated"]):
        _check_ends(tally, len(part.firsts), name)
    if tally.is_confounded and not tally.is_continuous and layout.posterior_uses_next_state is None:
        _check_posterior(tally, name)
    block = renumber(tally.blocks.block, int(tally.blocks.block.max(initial=0)) + 1)[1]
    tally = replace(tally, blocks=replace(tally.blocks, block=block))
    return Log(tally, part.group, listed, len(part.firsts))


def _check_ends(tally: Tally, trajectories: int, name: str) -> None:
    """Ask if every trajectory stops in a state such as 'discharged', in which no one acts."""
    final = (tally.next_state != UNKNOWN) & (tally.visits[tally.next_state] == 0)
    if 5 <= trajectories <= tally.count[final].sum():
        raise InputError(
            f"In {name}, every trajectory stops in a state that has no rows of its own, such as "
            f"{tally.labels.describe(tally.next_state[final][0])}. Pass --ends terminal if they "
            "ended there, or --ends cut if recording merely stopped (ends= in Python)."
        )


def _check_posterior(tally: Tally, name: str) -> None:
    """Each part was checked alone, but parts can disagree."""
    triple, size = transition_groups(tally)
    if size < len(triple):
        one = representatives(triple, size)
        differs = np.any([varies(column, triple, one) for column in tally.posterior.T], axis=0)
        if (differs & (tally.next_state != UNKNOWN)).any():
            raise InputError(f"{name}: {UNEVEN_POSTERIOR}")


def check_size(tally: Tally, name: str) -> None:
    """Refuse a problem whose tables would not fit."""
    states, actions, values = tally.shape
    check_limit(states, limits.STATES, "states", name)
    check_limit(actions, limits.ACTIONS, "actions", name)
    pairs = "pairs of an action and a confounder value"
    check_limit(actions * values, limits.ACTIONS_BY_CONFOUNDERS, pairs, name)
    entries = "table entries (states × actions × confounder values²)"
    check_limit(states * actions * values**2, limits.TABLE, entries, name)
