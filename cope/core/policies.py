"""Policies for continuous problems, where no table can list the states."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cope.core.arrays import Array
from cope.core.tally import Tally

Atom = int | Array
"""A value of U: its place among the posterior's columns, or each group's draw [group, k]."""


class RowPolicy(Protocol):
    @property
    def sees_confounder(self) -> bool: ...

    def at(self, tally: Tally, u: Atom) -> Array:
        """π[group, action] at each group's state."""


@dataclass(frozen=True, eq=False)
class TablePolicy:
    """A policy that reads only the state's labels."""

    table: Array

    @property
    def sees_confounder(self) -> bool:
        return bool(self.table.shape[2] > 1)

    def at(self, tally: Tally, u: Atom) -> Array:
        return np.asarray(self.table[tally.state, :, u if self.sees_confounder else 0])


@dataclass(frozen=True)
class LoggedPolicy:
    """A policy that is read off the log itself."""

    read: Callable[[Tally], Array]
    sees_confounder: bool = False

    def at(self, tally: Tally, u: Atom) -> Array:
        return self.read(tally)


@dataclass(frozen=True, eq=False)
class AveragedPolicy:
    """A policy averaged over fixed values of U."""

    policy: RowPolicy
    values: tuple[Atom, ...]
    chances: Array
    sees_confounder: bool = False

    def at(self, tally: Tally, u: Atom) -> Array:
        groups = len(tally.count)
        atoms = (v if isinstance(v, int) else np.tile(v, (groups, 1)) for v in self.values)
        tables = (self.policy.at(tally, atom) for atom in atoms)
        return np.asarray(sum(p * table for p, table in zip(self.chances, tables, strict=True)))


def row_policy(policy: "Array | RowPolicy") -> RowPolicy:
    return TablePolicy(policy) if isinstance(policy, np.ndarray) else policy


def averaged_over_confounder(policy: RowPolicy, tally: Tally) -> RowPolicy:
    """The policy averaged over U's prior: for draws, over 16 that span their range."""
    if not policy.sees_confounder:
        return policy
    if tally.draws is None:
        prior = tally.expected.sum(axis=0) / tally.rows
        return AveragedPolicy(policy, tuple(range(len(prior))), prior)
    ranked = np.argsort(tally.draws[:, 0, 0])
    values = tally.draws[ranked[np.arange(1, 32, 2) * len(ranked) // 32], 0]
    return AveragedPolicy(policy, tuple(values), np.full(16, 1 / 16))
