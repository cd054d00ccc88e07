"""A log as numbered transitions. Every stage after loading reads this and nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from cope.core.arrays import Array, sum_by
from cope.core.memory import remembered
from cope.core.timeline import Cadence, Timeline

Label = str | int | float | bool

UNKNOWN = -1
"""The next state of a row after which the log says nothing."""
BLANK = "(blank)"
"""The label of a state column that was left empty."""


@dataclass(frozen=True)
class Labels:
    """The user's names for what the arrays number."""

    state_columns: tuple[str, ...]
    states: tuple[tuple[Label, ...], ...]
    """One tuple per state, with an entry for each of `state_columns`."""
    actions: tuple[Label, ...]
    confounders: tuple[Label, ...] = ("none",)
    features: tuple[str, ...] = ()
    """The headings of the state columns that are no part of the joint label."""
    levels: Mapping[str, tuple[Label, ...]] = field(default_factory=dict)
    """The labels of those features that only number them."""
    whole: tuple[str, ...] = ()
    blanks: tuple[str, ...] = ()
    derived: tuple[str, ...] = ()
    """The features that are whole numbers, that have NaN for a blank, and that cope added."""
    action_columns: tuple[str, ...] = ()
    given_order: tuple[str, ...] = ()
    """All state columns, as the user listed them."""
    proxies: tuple[str, ...] = ()
    readings: tuple[tuple[Label, ...] | None, ...] = ()
    """The categories of each proxy, or None for a measurement."""
    targets: tuple[Label, ...] = ()
    """The actions that the log's target columns name."""
    from_numbers: bool = False
    """Whether some of these labels are numeric states or draws that took only a few values."""
    is_event: bool = False
    """Whether the reward is an event that ends its trajectory, so that values are risks."""
    cadence: Cadence = field(default_factory=Cadence)

    @property
    def state_headings(self) -> tuple[str, ...]:
        """The columns that a policy may read."""
        return self.given_order or self.state_columns + self.features

    def describe(self, state: int) -> str:
        """A state as the user would write it."""
        values = self.states[state]
        if not values:
            return "any"
        if len(values) == 1:
            return repr(values[0])
        return ", ".join(f"{n}={v!r}" for n, v in zip(self.state_columns, values, strict=True))


@dataclass(frozen=True, eq=False)
class Entrants:
    """The start states of episodes that were lost before their first outcome, and have no rows."""

    state: Array
    features: Array | None = None
    sample_weight: Array | None = None

    def __getitem__(self, rows: Array) -> Entrants:
        return Entrants(*(None if own is None else own[rows] for own in vars(self).values()))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class History:
    """What the state has gained from the past. Arrays have one entry per group."""

    recorded: Labels
    state: Array
    next_state: Array
    """The labels as the log recorded them, which are all that policies see."""
    added: tuple[tuple[str, str], ...] = ()
    """Each addition's kind ("time", "last" or "means"), and what it is in words."""
    columns: Array | None = None
    next_columns: Array | None = None
    """Numbers that join the features: at each group, and after it. They start at zero."""
    interacting: int = 0
    """How many of those, at the front, also multiply the state's labels and linear terms."""
    stratum: Array | None = None
    next_stratum: Array | None = None
    """With smooth features: the rows that have coefficients of their own. Episodes start in 0."""
    limit: int | None = None
    """The number of steps after which every episode is over."""
    timed_out: Array | None = None
    """The groups of the last step, which say nothing of whether an episode goes on."""
    uses_rewards: bool = False
    in_model: bool = False
    """Whether the latent model was fitted to the labels with their history."""
    has_memory: bool = False
    """Whether the past still predicts outcomes."""
    delayed_effect: float = 0.0
    """The most that changing one action does to later rewards, in ways that the state misses."""
    counters: tuple[str, ...] = ()
    """The recorded columns that only count up."""
    restarts: bool = False
    """Whether the last rows were made endings, so that an average is over the logged steps."""
    switching: Array | None = None
    """P(u' | u), if the state has the class of a lasting confounder. A row keeps its class, and
    this moves it on."""

    def of_groups(self, groups: Array) -> History:
        arrays = {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        taken: dict[str, Any] = {
            name: own[groups] for name, own in arrays.items() if name != "switching"
        }
        return replace(self, **taken)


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
    lasting: Any = None
    """If the confounder lasts, the `Chosen` fit of it. Each row is then a group."""
    terms: Any = None
    """The `Terms` that were learned from the log, if any were."""
    propensity: Array | None = None
    """The logged probability of the group's action."""
    sample_weight: Array | None = None
    origin: Array | None = None
    """In a sample of a log: each group's number in the whole."""
    entrants: Entrants | None = None
    history: History | None = None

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
        weights = (own[:, None] for own in (self.propensity, self.sample_weight) if own is not None)
        return [*(table for table in tables if table is not None), *weights]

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
        """Whether it needs smooth features. Each row is then a group."""
        added = () if self.history is None else (self.history.columns, self.history.stratum)
        return any(own is not None for own in (self.features, self.draws, *added))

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


def as_recorded(transitions: Transitions) -> Transitions:
    """The same groups, in the states that the log itself gives."""
    return transitions if transitions.history is None else _without_history(transitions)


@remembered
def _without_history(transitions: Transitions) -> Transitions:
    history = transitions.history
    assert history is not None
    return replace(
        Transitions(**transitions.__getstate__()),  # It may be a weak link, which has no class.
        labels=replace(history.recorded, confounders=transitions.labels.confounders),
        state=history.state,
        next_state=history.next_state,
        entrants=None,
        history=None,
    )


def without_confounder(transitions: Transitions) -> Transitions:
    """The same groups, with all that is known of the confounder forgotten."""
    signs = transitions.model, transitions.lasting, transitions.propensity
    is_plain = transitions.uses_next_state and all(own is None for own in signs)
    return transitions if is_plain and not transitions.is_confounded else _forgetting(transitions)


@remembered
def _forgetting(transitions: Transitions) -> Transitions:
    return replace(
        transitions,
        labels=replace(transitions.labels, confounders=("none",)),
        posterior=np.ones((len(transitions.count), 1)),
        uses_next_state=True,
        draws=None,
        posterior_gap=None,
        model=None,
        lasting=None,
        propensity=None,
    )
