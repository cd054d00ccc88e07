"""The load stage: from a user's log to its transitions, in order."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from cope.core.arrays import Array, representatives
from cope.core.criteria import Criterion
from cope.core.pooling import longest
from cope.core.transitions import UNKNOWN, Transitions
from cope.errors import InputError
from cope.logs import limits
from cope.logs.features import split_features
from cope.logs.few_values import MOST_STATES, as_labels
from cope.logs.folder import Folder
from cope.logs.grouping import restricted, transition_groups, varies
from cope.logs.labels import check_limit
from cope.logs.large import JOINED_ROWS, read_folder, read_sheet
from cope.logs.layout import FLAGS, Layout, assign_roles
from cope.logs.order import Order
from cope.logs.part import UNEVEN_POSTERIOR, Reader
from cope.logs.sources import open_sheet
from cope.logs.subgroups import Subgroups
from cope.logs.weights import check_propensity
from cope.logs.wide import as_columns


@dataclass(frozen=True, eq=False)
class Log:
    """A loaded log."""

    transitions: Transitions
    rows: Array | None
    """The user's row at each place of the timeline. None if that is all of them, in order."""
    size: int
    """The number of the user's rows."""
    roles: tuple[tuple[str, str], ...]
    """Each column's heading and role."""
    assumes_cuts: bool = False
    """Whether only the criterion says that its trajectories were cut off, and did not end."""
    index: Any = None
    """That of a pandas frame."""
    subgroups: Subgroups | None = None
    idle_rows: int = 0
    """How many of the user's rows are no step."""
    whole_length: int = 0
    """For a subgroup, the most steps that an episode of the whole log has."""

    @property
    def outcome(self) -> str:
        """The heading of the reward or the event."""
        return next(heading for heading, role in self.roles if role in ("reward", "event"))

    @property
    def trajectories(self) -> int:
        edges = self.transitions.ordered.edges
        return 0 if edges is None else len(edges) - 1

    def in_given_order(self, values: Array) -> Array:
        """Values along the timeline, put in the order in which the user gave the rows."""
        return Order(self.rows, None).unsort(values, self.size)

    def subgroup(self, code: int) -> Log:
        """The trajectories of one subgroup."""
        assert self.subgroups is not None
        log, places = self.transitions, np.flatnonzero(self.subgroups.of_rows == code)
        entering = np.flatnonzero(self.subgroups.of_entrants == code)
        entrants = log.entrants[entering] if log.entrants and len(entering) else None
        timeline, reward = log.ordered.of_rows(places), self.subgroups.reward[places]
        return replace(
            self,
            transitions=restricted(replace(log, entrants=entrants), timeline, reward),
            rows=Order(self.rows, None).row(places),
            subgroups=None,
            idle_rows=0,
            whole_length=longest(log),
        )


def load_log(source: Any, layout: Layout, criterion: Criterion | None = None) -> Log:
    """Read and check a log. A named `criterion` says what a last row means."""
    folder = Folder.at(source)
    sheet = (
        folder.sheet(folder.parts[0]) if folder else open_sheet(source, "The log", layout.expected)
    )
    if folder and folder.rows <= JOINED_ROWS:  # One small part may not show what a column holds.
        sheet = folder.whole()
    given = assign_roles(sheet, layout)
    roles = split_features(sheet, given, layout)
    check_limit(len(roles["posterior"]), limits.CONFOUNDERS, "confounder values", sheet.name)
    reader = Reader(roles, layout, criterion)
    role_of = {heading: role for role, headings in roles.items() for heading in headings}
    headings, name = sheet.table.column_names, str(source) if folder else sheet.name
    if folder:
        del sheet
        part = read_folder(folder, reader)
    else:
        part = read_sheet(sheet, reader)
        del sheet
    if part.transitions.is_continuous:
        pa.default_memory_pool().release_unused()  # The features will need the room.
    labels = replace(part.transitions.labels, given_order=tuple(given["state"]))
    transitions = replace(part.transitions, labels=labels)
    if 0 < np.ptp(transitions.reward_range) < 1 / limits.REWARD:
        raise InputError(f"{name}: the rewards all lie within {1 / limits.REWARD:g}. Rescale them.")
    is_said = layout.ends or layout.outcome or any(roles[role] for role in (*FLAGS, "event"))
    if not (criterion or is_said or transitions.terminated.any()):
        _check_ends(transitions, len(part.firsts), name)
    if (
        transitions.is_confounded
        and not transitions.is_continuous
        and layout.posterior_uses_next_state is None
    ):
        _check_posterior(transitions, name)
    if not layout.keep_numbers:
        transitions = as_labels(transitions)
    if not layout.joint_labels or (
        transitions.features is not None and transitions.shape[0] > MOST_STATES
    ):
        transitions = as_columns(transitions, always=layout.joint_labels is False)
    check_size(transitions, name)
    check_propensity(transitions, name)
    index = source.index if hasattr(source, "iloc") else None
    if part.subgroups:
        role_of.setdefault(part.subgroups.heading, "subgroup")
    listed = tuple((heading, role_of.get(heading, "unused")) for heading in headings)
    idle = part.size - int(transitions.rows)
    return Log(transitions, part.rows, part.size, listed, not is_said, index, part.subgroups, idle)


def _check_ends(transitions: Transitions, trajectories: int, name: str) -> None:
    """Ask if every trajectory stops in a state such as 'discharged', in which no one acts."""
    final = (transitions.next_state != UNKNOWN) & (transitions.visits[transitions.next_state] == 0)
    if 5 <= trajectories <= transitions.count[final].sum():
        example = transitions.labels.describe(transitions.next_state[final][0])
        raise InputError(
            f"In {name}, every trajectory stops in a state that has no rows of its own, such as "
            f"{example}. Pass --ends terminal if they "
            "ended there, or --ends cut if recording merely stopped (ends= in Python)."
        )


def _check_posterior(transitions: Transitions, name: str) -> None:
    """Each part was checked alone, but parts can disagree."""
    triple, size = transition_groups(transitions)
    if size < len(triple):
        one = representatives(triple, size)
        differs = np.any(
            [varies(column, triple, one) for column in transitions.posterior.T], axis=0
        )
        if (differs & (transitions.next_state != UNKNOWN)).any():
            raise InputError(f"{name}: {UNEVEN_POSTERIOR}")


def check_size(transitions: Transitions, name: str) -> None:
    """Refuse a problem whose tables would not fit."""
    states, actions, values = transitions.shape
    check_limit(states, limits.STATES, "states", name)
    check_limit(actions, limits.ACTIONS, "actions", name)
    sizes = {
        own: len(transitions.labels.levels.get(own, [0])) for own in transitions.labels.features
    }
    if sum(sizes.values()) > limits.COLUMNS:
        largest = max(sizes, key=sizes.__getitem__)
        raise InputError(
            f"{name} has {sum(sizes.values()):,} numbers and labels in its state, and the limit is "
            f"{limits.COLUMNS:,}. The column {largest!r} has {sizes[largest]:,} of them."
        )
    pairs = "pairs of an action and a confounder value"
    check_limit(actions * values, limits.ACTIONS_BY_CONFOUNDERS, pairs, name)
    entries = "table entries (states × actions × confounder values²)"
    check_limit(states * actions * values**2, limits.TABLE, entries, name)
