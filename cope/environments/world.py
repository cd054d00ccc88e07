"""A finite process with a confounder that is drawn afresh each step, and its simulator."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from cope.core.arrays import Array
from cope.errors import InputError

NARROW = 12
"""With fewer trajectories, a plain loop beats array operations."""


def check_distribution(name: str, table: Array, axis: int) -> None:
    """Refuse a table unless it holds probabilities that sum to one along `axis`."""
    outside = ~((table >= -1e-12) & (table <= 1 + 1e-12))
    if outside.any():
        raise InputError(f"{name} has the probability {table[outside][0]:g}, outside [0, 1].")
    totals = np.atleast_1d(table.sum(axis=axis))
    off = np.abs(totals - 1) > 1e-6
    if off.any():
        raise InputError(f"{name} has probabilities that sum to {totals[off][0]:g}, not to 1.")


def check_shares(**shares: float) -> None:
    """Refuse a setting that lies outside [0, 1]."""
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise InputError(f"{name} must lie in [0, 1], but it is {share!r}.")


@dataclass(frozen=True, eq=False)
class TabularWorld:
    """Each (s, a, u) has K possible outcomes. Arrays over outcomes are indexed [s, a, u, k]."""

    prior: Array
    """P(u)."""
    start: Array
    """P(s₀)."""
    behavior: Array
    """π_b[s, a, u]."""
    chance: Array
    """The probability of each outcome."""
    reward: Array
    """Each outcome's mean reward. Like the next two, it may be any array that broadcasts."""
    successor: Array | None = None
    """Each outcome's next state. By default, outcome k leads to state k."""
    terminal: Array | bool = False
    """Whether the outcome ends the episode."""
    noise: float = 0.0
    """The standard deviation of Gaussian noise on the reward."""
    readings: Array | None = None
    """P[proxy, u, level], if the log has proxies."""
    blank: float = 0.0
    """The chance that a proxy is not recorded."""

    def __post_init__(self) -> None:
        check_distribution("The confounder's prior", self.prior, 0)
        check_distribution("The start distribution", self.start, 0)
        check_distribution("The behaviour policy", self.behavior, 1)
        check_distribution("The transition table", self.chance, 3)
        check_shares(blank=self.blank)
        if self.readings is not None:
            check_distribution("The table of readings", self.readings, 2)
        if self.noise < 0:
            raise InputError(f"noise must not be negative, but it is {self.noise!r}.")
        expected = (len(self.start), self.chance.shape[1], len(self.prior))
        if not self.behavior.shape == self.chance.shape[:3] == expected:
            raise InputError(f"behavior and chance must begin with the shape {expected}.")

    @property
    def row_bytes(self) -> int:
        return 16 if self.noise else 8

    def per_outcome(self, values: Any) -> Array:
        return np.broadcast_to(values, self.chance.shape)

    @property
    def next_states(self) -> Array:
        own = np.arange(self.chance.shape[3]) if self.successor is None else self.successor
        return self.per_outcome(own)

    def outcomes(self, policy: Array) -> tuple[tuple[Array, ...], Array]:
        """The possible (s, a, u, k) under a policy, and their probabilities given s."""
        joint = (policy * self.prior)[..., None] * self.chance
        index = np.nonzero(joint > 0)
        return index, joint[index]

    @cached_property
    def _draws(self) -> tuple[Array, dict[str, Array]]:
        """Thresholds that map state + uniform to a logged outcome, and each outcome's columns."""
        index, chance = self.outcomes(self.behavior)
        state, action = index[:2]
        running, last = np.cumsum(chance), np.flatnonzero(np.diff(state, append=-1))
        before = np.concatenate([[0], running[last[:-1]]])[state]
        thresholds = state + (running - before) / (running[last][state] - before)
        narrow = np.min_scalar_type(-max(self.chance.shape[:2]))
        return thresholds, {
            "confounder": index[2].astype(np.int8),
            "state": state.astype(narrow),
            "action": action.astype(narrow),
            "reward": self.per_outcome(self.reward)[index].astype(float),
            "next_state": self.next_states[index].astype(narrow),
            "terminated": self.per_outcome(self.terminal)[index],
        }

    def simulate(self, rng: np.random.Generator, trajectories: int, horizon: int) -> pa.Table:
        """Follow the behaviour policy until an episode ends, or for `horizon` steps."""
        thresholds, fields = self._draws
        first = rng.choice(len(self.start), trajectories, p=self.start / self.start.sum())
        drawn = _walk(thresholds, fields, first, rng, horizon)
        lengths = (drawn >= 0).sum(axis=1)
        drawn = drawn[drawn >= 0] if lengths.min() < drawn.shape[1] else drawn.ravel()
        columns = {
            **trajectory_columns(lengths),
            **{name: values.take(drawn) for name, values in fields.items()},
        }
        if self.noise:
            columns["reward"] += self.noise * rng.standard_normal(len(drawn))
        hidden = columns.pop("confounder")
        for number, table in enumerate(() if self.readings is None else self.readings):
            level = (table.cumsum(axis=1)[hidden, :-1] < rng.random((len(drawn), 1))).sum(axis=1)
            columns[f"proxy_{number}"] = pa.array(
                level, pa.int8(), rng.random(len(drawn)) < self.blank
            )
        if not np.any(self.terminal):
            del columns["terminated"]
        return pa.table(columns)


def trajectory_columns(lengths: Array) -> dict[str, Array]:
    """The trajectory and step columns of trajectories that are laid end to end."""
    begins = (np.cumsum(lengths) - lengths).astype(np.int32)
    return {
        "trajectory": np.repeat(np.arange(len(lengths), dtype=np.int32), lengths),
        "step": np.arange(lengths.sum(), dtype=np.int32) - np.repeat(begins, lengths),
    }


def _walk(
    thresholds: Array, fields: dict[str, Array], state: Array, rng: np.random.Generator, steps: int
) -> Array:
    """The outcome drawn at each [trajectory, step], and −1 once the episode is over."""
    following, ends = fields["next_state"], fields["terminated"]
    drawn = np.full((steps, len(state)), -1, np.int32)
    below_one = 1 - 1e-9  # So that state + uniform never rounds up to the next state.
    if len(state) < NARROW:
        for trajectory, here in enumerate(state.tolist()):
            for step, uniform in enumerate((below_one * rng.random(steps)).tolist()):
                drawn[step, trajectory] = outcome = bisect_right(thresholds.data, here + uniform)
                if ends[outcome]:
                    break
                here = int(following[outcome])
        return drawn.T
    alive, episodic = np.arange(len(state)), ends.any()
    for step in range(steps):
        outcomes = thresholds.searchsorted(state + below_one * rng.random(len(state)), "right")
        drawn[step, alive if episodic else slice(None)] = outcomes
        if episodic:
            going = ~ends[outcomes]
            alive, outcomes = alive[going], outcomes[going]
            if not len(alive):
                return drawn[: step + 1].T
        state = following.take(outcomes)
    return drawn.T
