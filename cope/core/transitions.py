"""A log as numbered transitions. Every stage after loading reads this and nothing else."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from cope.core.arrays import Array, sum_by
from cope.core.memory import remembered

Label = str | int | float | bool

UNKNOWN = -1
"""The next state of a row after which the log says nothing."""


@dataclass(frozen=True)
class Labels:
    """The user's names for what the arrays number."""

    state_columns: tuple[str, ...]
    states: tuple[tuple[Label, ...], ...]
    """One tuple per state, with an entry for each of `state_columns`."""
    actions: tuple[Label, ...]
    confounders: tuple[Label, ...] = ("none",)
    features: tuple[str, ...] = ()
    """The headings of the numeric state columns."""
    proxies: tuple[str, ...] = ()
    readings: tuple[tuple[Label, ...] | None, ...] = ()
    """The categories of each proxy, or None for a measurement."""
    targets: tuple[Label, ...] = ()
    """The actions that the log's target columns name."""
    from_numbers: bool = False
    """Whether some of these labels are numeric states or draws that took only a few values."""

    def describe(self, state: int) -> str:
        """A state as the user would write it."""
        values = self.states[state]
        if not values:
            return "any"
        if len(values) == 1:
            return repr(values[0])
        return ", ".join(f"{n}={v!r}" for n, v in zip(self.state_columns, values, strict=True))


@dataclass(frozen=True, eq=False)
class Timeline:
    """Every row, in order of trajectory and step."""

    group: Array
    deviation: Array
    """The row's reward less its group's mean, in single precision."""
    edges: Array | None
    """Where each trajectory begins, and then the number of rows. None if the log names none."""
    stepped: bool
    """Whether a trajectory's rows are known to follow each other in time."""

    def continues(self, terminated: Array, rows: Array) -> Array:
        """Whether each of `rows` is followed by the next step of its episode."""
        if self.edges is None or not self.stepped:
            return np.zeros(len(rows), bool)
        last = self.edges.take(self.edges.searchsorted(rows, "right")) == rows + 1
        return np.asarray(~(last | terminated.take(self.group.take(rows))))

    def openings(self, terminated: Array) -> Array:
        """The rows that open an episode."""
        if self.edges is None or not self.stepped:
            return np.zeros(0, np.intp)
        ended = np.flatnonzero(terminated.take(self.group[:-1])) if terminated.any() else ()
        return np.union1d(self.edges[:-1], np.add(ended, 1)).astype(np.intp)


@dataclass(frozen=True, eq=False)
class Transitions:
    """Rows that agree in all but their reward form a *group*. Arrays have one entry per group."""

    labels: Labels
    state: Array
    action: Array
    next_state: Array
    terminated: Array
    count: Array
    starts: Array
    """How many of the group's rows open an episode."""
    reward: Array
    """The mean reward."""
    scatter: Array
    """The sum of squared deviations from that mean."""
    posterior: Array
    """φ[group, u]. A single column of ones if nothing is known of the confounder."""
    extremes: Array
    """The least and greatest reward, of continuing rows ([0]) and of terminated rows ([1])."""
    timeline: Timeline | None
    """The rows in order. None once they have been pooled."""
    summaries: dict[str, Any] = field(default_factory=dict)
    """What `cope.core.pooling` has worked out from the timeline."""
    uses_next_state: bool = True
    """Whether the posterior is conditioned on the next state."""
    target: Array | None = None
    """The target columns [group, column], if the log has any."""
    features: Array | None = None
    next_features: Array | None = None
    """The numeric state columns [group, column]. With them, or with draws, each row is a group."""
    draws: Array | None = None
    """Draws from the posterior [group, draw, component], in place of its probabilities."""
    posterior_gap: Array | None = None
    """If the posterior is the share of a few draws: their halves' difference, as noisy as it."""
    readings: Array | None = None
    """[group, proxy]: a category's number or a measurement, and NaN for a blank."""
    model: Any = None
    """The `LatentModel` that gave the posterior, if one did."""

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fields, and nothing that was worked out from them."""
        return {own.name: getattr(self, own.name) for own in fields(self)}

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of states, actions and confounder values."""
        return len(self.labels.states), len(self.labels.actions), self.posterior.shape[1]

    @property
    def per_group(self) -> list[str]:
        """The fields that have an entry for each group."""
        arrays = (f.name for f in fields(self) if isinstance(getattr(self, f.name), np.ndarray))
        return [name for name in arrays if name != "extremes"]

    @property
    def ordered(self) -> Timeline:
        if self.timeline is None:
            raise ValueError("These transitions have been pooled, and have lost their order.")
        return self.timeline

    @property
    def details(self) -> list[Array]:
        """The tables that can tell apart groups with the same transition."""
        tables = self.posterior, self.posterior_gap, self.target, self.readings
        return [table for table in tables if table is not None]

    @cached_property
    def rows(self) -> float:
        return float(self.count.sum())

    @cached_property
    def mean_reward(self) -> float:
        return self.mean(np.ones(1))

    @cached_property
    def reward_variance(self) -> float:
        between = self.count @ (self.reward - self.mean_reward) ** 2
        return float(self.scatter.sum() + between) / self.rows

    @property
    def reward_range(self) -> tuple[float, float]:
        return float(self.extremes[:, 0].min()), float(self.extremes[:, 1].max())

    @cached_property
    def is_yes_no(self) -> bool:
        """Whether every reward is 0 or 1: no others within [0, 1] have as great a variance."""
        greatest = self.mean_reward * (1 - self.mean_reward)
        return {*self.reward_range} <= {0, 1} and self.reward_variance >= (1 - 1e-9) * greatest

    @cached_property
    def cell(self) -> Array:
        """Each group's (state, action) pair, as state × actions + action."""
        cell: Array = self.state.astype(np.intp) * self.shape[1] + self.action
        return cell

    @cached_property
    def expected(self) -> Array:
        """The expected number of each group's rows with U = u."""
        expected: Array = self.count[:, None] * self.posterior
        return expected

    @cached_property
    def support(self) -> Array:
        """N[s, a, u] = Σ φ_i(u) over the rows of (s, a)."""
        return self.by_cell(self.expected)

    @cached_property
    def visits(self) -> Array:
        """The number of rows in each state."""
        return sum_by(self.state, self.count, self.shape[0])

    @property
    def is_confounded(self) -> bool:
        """Whether the log says anything of a confounder."""
        return self.shape[2] > 1 or self.draws is not None

    @property
    def is_continuous(self) -> bool:
        return self.features is not None or self.draws is not None

    def by_cell(self, values: Array) -> Array:
        """Sum per-group values into an array [s, a, ...]."""
        states, actions, _ = self.shape
        sums = sum_by(self.cell, values, states * actions)
        return sums.reshape(states, actions, *values.shape[1:])

    def at_cell(self, table: Array) -> Array:
        """Look up each group's entry in an array [s, a, ...]."""
        return table.reshape(-1, *table.shape[2:]).take(self.cell, axis=0)

    def mean(self, weights: Array) -> float:
        """(1/n) Σ W_i R_i, for one weight per group."""
        return float((weights * self.count) @ self.reward) / self.rows


@remembered
def without_confounder(transitions: Transitions) -> Transitions:
    """The same groups, with all that is known of the confounder forgotten."""
    return replace(
        transitions,
        labels=replace(transitions.labels, confounders=("none",)),
        posterior=np.ones((len(transitions.count), 1)),
        uses_next_state=True,
        draws=None,
        posterior_gap=None,
        model=None,
    )
