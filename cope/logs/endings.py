"""Where episodes end, where recording merely stopped, and what each step earned."""

from dataclasses import dataclass

import numpy as np

from cope.core.arrays import Array
from cope.core.criteria import Criterion
from cope.errors import InputError
from cope.logs import limits
from cope.logs.layout import Layout, Roles
from cope.logs.numbers import flags, has_blank, numbers
from cope.logs.order import Order
from cope.logs.sheet import Sheet

MANY = 20
"""So many trajectories do not share a pattern by accident."""


@dataclass(frozen=True, eq=False)
class Endings:
    """One entry per row, in sorted order."""

    linked: Array
    """Whether the next row is of the same episode."""
    terminated: Array
    reward: Array
    edges: Array | None
    """Where each unbroken recording begins, and then the number of rows."""
    is_step: Array | None
    """Whether the row has an action and its outcome. None if all do."""
    entrants: Array
    """The rows that open an episode, and were cut off before any outcome."""


@dataclass(frozen=True, eq=False)
class EndingReader:
    sheet: Sheet
    roles: Roles
    order: Order
    layout: Layout
    criterion: Criterion | None
    total: int
    """The number of rows in the whole log, of which the sheet may be a part."""

    @property
    def outcome(self) -> str:
        return (self.roles["reward"] or self.roles["event"])[0]

    def read(self, no_action: Array) -> Endings:
        """`no_action` marks the sorted rows whose action is blank."""
        order, is_event = self.order, bool(self.roles["event"])
        terminated, truncated = self._flags(no_action)
        reward = order.sort(self._outcomes())
        last = self._last_rows(terminated | truncated)
        closing = no_action & last & ~np.append(True, last[:-1])
        final = self.layout.outcome == "final" or self._only_at_close(reward, closing)
        if not is_event and not self.roles["terminated"] and not truncated.any():
            terminated = terminated | self._closes_episode(closing & ~np.isnan(reward))
        if self._ends(final, terminated) == "terminal":
            if not order.stepped or order.edges is None:
                raise InputError(
                    f"{self.sheet.name} needs trajectory and step columns to find episodes."
                )
            terminated[order.edges[1:] - 1] |= ~truncated[order.edges[1:] - 1]
        if final:
            reward = self._final_outcomes(reward, last, truncated)
        elif is_event or (self.layout.outcome is None and self._is_summed(terminated)):
            self._refuse_repeated(reward)
        after = None
        if is_event:
            terminated, after = terminated | (reward == 1), self._after_event(reward == 1)
            last = self._last_rows(terminated | truncated)
            closing = no_action & last & ~np.append(True, last[:-1])
            reward[terminated & np.isnan(reward)] = 0  # A competing event.
        if not (no_action.any() or after is not None or np.isnan(reward.sum())):
            return Endings(~last, terminated, reward, self._edges(truncated), None, _NONE)
        ignored = np.zeros(len(last), bool) if after is None else after
        cut = ~terminated & (truncated | (last & is_event & order.stepped)) & ~closing
        cut &= np.isnan(reward) | no_action
        is_step = ~(closing | cut | ignored)
        self._refuse_blanks(no_action & is_step, np.isnan(reward) & is_step)
        reward = reward.copy()
        self._fold(closing & ~ignored, terminated, reward)
        entrants = np.flatnonzero(cut & ~ignored & np.append(True, last[:-1]) & order.stepped)
        return Endings(~last, terminated, reward, self._edges(truncated), is_step, entrants)

    def _outcomes(self) -> Array:
        sheet, heading = self.sheet, self.outcome
        values = numbers(sheet, heading, blanks=True)
        if self.roles["event"]:
            other = (values != 0) & (values != 1) & ~np.isnan(values)
            problem = (
                "an event is yes or no (1 or 0), but this is {}. Put a competing event in a "
                "'terminated' column, and loss to follow-up in a 'truncated' one."
            )
            sheet.refuse(heading, other, problem)
            return values.copy()
        if max(-np.fmin.reduce(values), np.fmax.reduce(values)) > limits.REWARD:
            problem = (
                f"the reward {{}} is past the limit of ±{limits.REWARD:g}. Correct or rescale it."
            )
            sheet.refuse(heading, np.abs(values) > limits.REWARD, problem)
        return values

    def _flags(self, no_action: Array) -> tuple[Array, Array]:
        """The rows that the log marks as terminated, and the others that it marks as truncated."""
        terminated, truncated, done = (
            self._flag(role, no_action) for role in ("terminated", "truncated", "done")
        )
        said = self.layout.ends or ("terminal" if self.layout.outcome == "final" else None)
        if not done.any():
            return terminated, truncated & ~terminated
        if self.roles["terminated"] or (said == "cut" and not self.roles["truncated"]):
            return terminated, (truncated | done) & ~terminated
        if self.roles["truncated"] or said or self.criterion == Criterion("episode"):
            return done & ~truncated, truncated
        heading = self.roles["done"][0]
        raise InputError(
            f"{self.sheet.name}, column {heading!r}: this may mean that an episode really ended, "
            "or only that time ran out, and the answer depends on it. Pass "
            f"--column terminated={heading} for the first or --column truncated={heading} for the "
            "second (columns= in Python). If it means both, add a 'truncated' column."
        )

    def _flag(self, role: str, no_action: Array) -> Array:
        if not self.roles[role]:
            return np.zeros(self.sheet.table.num_rows, bool)
        heading, edges = self.roles[role][0], self.order.edges
        flag = np.array(self.order.sort(flags(self.sheet, heading)))
        if edges is None or not self.order.stepped:
            return flag
        # A row without an action, after the flagged one, holds the state in which it stopped.
        follows = flag[:-1] & no_action[1:]
        follows[edges[1:-1] - 1] = False
        flag[:-1] &= ~follows
        flag[1:] |= follows
        inside = flag.copy()
        inside[edges[1:] - 1] = False
        # Rows after a real ending begin another episode, and so do not all end it again.
        if inside.any() and flag[1:][inside[:-1]].all():
            raise InputError(
                f"{self.sheet.name}, column {heading!r}: it is the same on every row of each "
                "trajectory from the first that has it, so each such row would be an episode of "
                "its own. Mark only the row at which an episode ends. If they are one-step "
                "episodes, give each a trajectory of its own."
            )
        return flag

    def _last_rows(self, flagged: Array) -> Array:
        if self.order.edges is None or not self.order.stepped:
            return np.ones(len(flagged), bool)
        last = flagged.copy()
        last[self.order.edges[1:] - 1] = True
        return last

    def _edges(self, truncated: Array) -> Array | None:
        edges = self.order.edges
        if edges is None or not self.order.stepped or not truncated.any():
            return edges
        return np.union1d(edges, np.flatnonzero(truncated) + 1)

    def _only_at_close(self, reward: Array, closing: Array) -> bool:
        """Whether the only outcomes are on last rows without an action."""
        if self.layout.outcome or self.roles["event"] or not closing.any():
            return False
        return bool(np.isnan(reward[~closing]).all() and not np.isnan(reward[closing]).all())

    def _closes_episode(self, with_outcome: Array) -> Array:
        """An outcome that no action follows is an ending, unless the user says otherwise."""
        unending = self.layout.ends == "cut" or self.criterion == Criterion("average")
        return np.zeros_like(with_outcome) if unending else with_outcome

    def _ends(self, final: bool, terminated: Array) -> str | None:
        """What a last row means, where no flag says it."""
        roles, edges = self.roles, self.order.edges
        said = "terminal" if final and not roles["event"] else self.layout.ends
        if said or roles["terminated"] or roles["done"] or roles["event"] or terminated.any():
            return None if roles["done"] and not roles["terminated"] and not final else said
        if self.criterion:
            return "terminal" if self.criterion.name == "episode" else "cut"
        several = edges is not None and edges[1] < self.total
        following = roles["next_state"] + roles["next_feature"]
        if roles["truncated"] and edges is not None:
            marked = self.order.sort(flags(self.sheet, roles["truncated"][0]))[edges[1:] - 1]
            several = several and not marked[:-1].all()
        if several and (not following or has_blank(self.sheet.table[following[0]])):
            raise InputError(
                f"{self.sheet.name} does not say whether its trajectories ended or were cut off, "
                "and the answer depends on it. Pass --ends terminal if each one ran to its end (a "
                "discharge, a finished course), or --ends cut if recording merely stopped. "
                "In Python, pass ends='terminal' or ends='cut'. A 'terminated' column also works."
            )
        return None

    def _is_summed(self, terminated: Array) -> bool:
        return bool(terminated.any() or (self.criterion and self.criterion.name == "total"))

    def _refuse_repeated(self, values: Array) -> None:
        """Ask about an outcome that differs between many trajectories, but never within one."""
        edges, is_event = self.order.edges, bool(self.roles["event"])
        longer = _NONE if edges is None else edges[:-1][np.diff(edges) > 1]
        if edges is None or len(longer) < (1 if is_event else MANY):
            return
        if (values[longer] != values[longer + 1]).any():
            return
        changes = np.flatnonzero(values[1:] != values[:-1]) + 1
        differs = values[longer].any() if is_event else len(np.unique(values[longer])) > 1
        if differs and np.isin(changes, edges).all() and self.layout.outcome is None:
            other = "it happened at the first row" if is_event else "every row earns it"
            raise InputError(
                f"{self.sheet.name}, column {self.outcome!r}: it is the same on every row of each "
                "trajectory. Pass --outcome final if that is one outcome per trajectory, or "
                f"--outcome step if {other} (outcome= in Python)."
            )

    def _final_outcomes(self, values: Array, last: Array, truncated: Array) -> Array:
        """Rewards that are zero until an episode's last row, which earns its one outcome."""
        ends, order, heading = np.flatnonzero(last), self.order, self.outcome
        lengths = np.diff(ends, prepend=-1)
        outcomes = np.fmax.reduceat(values, ends - lengths + 1)
        missing = np.isnan(outcomes) & ~truncated[ends] & (not self.roles["event"])
        self.sheet.refuse(
            heading,
            order.unsort(missing.repeat(lengths)),
            "this trajectory has no outcome on any of its rows. If it was lost to follow-up, mark "
            "its last row in a 'truncated' column.",
        )
        self.sheet.refuse(
            heading,
            order.unsort(values < outcomes.repeat(lengths)),
            "the outcome {} differs from another in the same trajectory. If one label covers "
            "several stays, name their column too, as in --column trajectory=Patient,Admission. If "
            "earlier rows are zero only to say 'not yet', pass --ends terminal in place of "
            "--outcome final.",
        )
        reward = np.zeros(len(values))
        reward[ends] = outcomes
        return reward

    def _after_event(self, happened: Array) -> Array | None:
        """The rows of a trajectory after its event, if there are any."""
        edges = self.order.edges
        if edges is None or not self.order.stepped:
            return None
        before = np.cumsum(happened) - happened
        after = before > before[edges[:-1]].repeat(np.diff(edges))
        return after if after.any() else None

    def _refuse_blanks(self, no_action: Array, no_outcome: Array) -> None:
        sheet, order = self.sheet, self.order
        sheet.refuse(
            self.roles["action"][0],
            order.unsort(no_action),
            "every row needs an action, unless it is the last of its episode, but this one is "
            "blank or NA. If that is a value of its own, give it a name such as 'unknown'.",
        )
        sheet.refuse(
            self.outcome,
            order.unsort(no_outcome),
            "expected a finite number, but found {}. An outcome may be blank where a 'truncated' "
            "column marks the row as lost to follow-up."
            + " Where nothing happened, write 0 or No."
            * bool(self.roles["event"]),
        )

    def _fold(self, closing: Array, terminated: Array, reward: Array) -> None:
        """A last row without an action tells how the step before it turned out."""
        rows = np.flatnonzero(closing)
        counted = terminated[rows] | bool(self.criterion and self.criterion.name == "total")
        reward[rows - 1] += np.nan_to_num(reward[rows]) * counted
        terminated[rows - 1] |= terminated[rows]


_NONE = np.zeros(0, np.intp)
