"""Policies for continuous problems, where no table can list the states."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cope.core.arrays import Array, divide, sum_by
from cope.core.stages import Schedule
from cope.core.transitions import Transitions, as_recorded
from cope.errors import InputError

Atom = int | Array
"""A value of U: its place among the posterior's columns, or each group's draw [group, k]."""


class RowPolicy(Protocol):
    @property
    def sees_confounder(self) -> bool: ...

    def at(self, transitions: Transitions, u: Atom) -> Array:
        """π[group, action] at each group's state. The rest of one is for the logging policy."""


@dataclass(frozen=True, eq=False)
class TablePolicy:
    """A policy that reads only the state's labels."""

    table: Array

    @property
    def sees_confounder(self) -> bool:
        return bool(self.table.shape[2] > 1)

    def at(self, transitions: Transitions, u: Atom) -> Array:
        state = as_recorded(transitions).state
        return np.asarray(self.table[state, :, u if self.sees_confounder else 0])


@dataclass(frozen=True)
class LoggedPolicy:
    """A policy that is read off the log itself."""

    read: Callable[[Transitions], Array]
    sees_confounder: bool = False

    def at(self, transitions: Transitions, u: Atom) -> Array:
        return self.read(transitions)


@dataclass(frozen=True, eq=False)
class AveragedPolicy:
    """A policy averaged over fixed values of U."""

    policy: RowPolicy
    values: tuple[Atom, ...]
    chances: Array
    sees_confounder: bool = False

    def at(self, transitions: Transitions, u: Atom) -> Array:
        groups = len(transitions.count)
        atoms = (v if isinstance(v, int) else np.tile(v, (groups, 1)) for v in self.values)
        tables = (self.policy.at(transitions, atom) for atom in atoms)
        return np.asarray(sum(p * table for p, table in zip(self.chances, tables, strict=True)))


def unchanging[T](policy: T) -> T:
    """For a method that has one policy for all steps."""
    if isinstance(policy, Schedule):
        raise InputError("This estimator takes no policy that depends on the step. Use 'balanced'.")
    return policy


def row_policy(policy: Array | RowPolicy) -> RowPolicy:
    return TablePolicy(policy) if isinstance(policy, np.ndarray) else unchanging(policy)


def table_of(policy: RowPolicy, transitions: Transitions) -> Array:
    """π[state, action, confounder], if the states are labels and the confounder's values too."""
    count, values = (
        transitions.count[:, None],
        transitions.shape[2] if policy.sees_confounder else 1,
    )
    rows = np.stack([count * policy.at(transitions, u) for u in range(values)], axis=2)
    table = divide(
        sum_by(transitions.state, rows, transitions.shape[0]), transitions.visits[:, None, None]
    )
    return np.broadcast_to(table, transitions.shape)


def averaged_over_confounder(policy: RowPolicy, transitions: Transitions) -> RowPolicy:
    """The policy averaged over U's prior: for draws, over 16 that span their range."""
    if not policy.sees_confounder:
        return policy
    if transitions.draws is None:
        prior = transitions.expected.sum(axis=0) / transitions.rows
        return AveragedPolicy(policy, tuple(range(len(prior))), prior)
    values = transitions.draws[_ranked(transitions.draws, (np.arange(16) + 0.5) / 16), 0]
    return AveragedPolicy(policy, tuple(values), np.full(16, 1 / 16))


def spanning_values(transitions: Transitions) -> list[Atom]:
    """Every labelled value of U. For draws: two of each row's own, and nine that span them all."""
    draws = transitions.draws
    if draws is None:
        return list(range(transitions.shape[2]))
    shared = draws[_ranked(draws, np.linspace(0, 1, 9)), 0]
    return [draws[:, 0], draws[:, -1], *(np.tile(value, (len(draws), 1)) for value in shared)]


def _ranked(draws: Array, shares: Array) -> Array:
    """The rows whose first draws are at these quantiles."""
    places: Array = (shares * len(draws)).astype(int)
    return np.argsort(draws[:, 0, 0]).take(places, mode="clip")
