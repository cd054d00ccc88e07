"""Turn a user's policy into one that a continuous log can ask at each row."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from cope.core.arrays import Array, normalise
from cope.core.policies import Atom, LoggedPolicy, RowPolicy, TablePolicy
from cope.core.tally import Label, Tally
from cope.errors import InputError
from cope.logs.numbers import sums_to_one
from cope.logs.policies import distribution, policy_array, takes_confounder, target_columns


def resolve_policy(
    policy: Any, tally: Tally, name: str, headings: Mapping[str, str]
) -> Array | RowPolicy:
    """The policy in the form that the tally's stages take."""
    if not tally.is_continuous:
        return policy_array(policy, tally, name, headings)
    if policy is None:
        target_columns(tally)
        return LoggedPolicy(target_columns)
    if not callable(policy):
        return TablePolicy(policy_array(policy, tally, name, headings))
    if takes_confounder(policy) and not tally.is_confounded:
        raise InputError(f"{name} takes a confounder, but the log has no posterior or draws.")
    return FunctionPolicy(policy, name, tally.labels.confounders)


@dataclass(frozen=True)
class FunctionPolicy:
    """A callable. It is tried on arrays of all rows, and otherwise asked row by row."""

    function: Callable[..., Any]
    name: str = "The policy"
    confounders: tuple[Label, ...] = ()

    @property
    def sees_confounder(self) -> bool:
        return takes_confounder(self.function)

    def at(self, tally: Tally, u: Atom) -> Array:
        state, rows = _state_columns(tally), len(tally.count)
        extra = []
        if self.sees_confounder:
            values = np.full((rows, 1), self.confounders[u]) if isinstance(u, int) else u
            extra = [values[:, 0] if values.shape[1] == 1 else values]

        def ask(which: int | slice) -> Any:
            columns = {heading: column[which] for heading, column in state.items()}
            argument = next(iter(columns.values())) if len(columns) == 1 else columns
            return self.function(argument, *(column[which] for column in extra))

        table = None
        with suppress(TypeError, ValueError, LookupError):
            table = self._table(ask(slice(None)), tally)
        if table is None:
            table = np.array([distribution(ask(i), tally.labels, self.name) for i in range(rows)])
        bad = ~sums_to_one(table.sum(axis=1), table.shape[1]) | (table.min(axis=1) < -1e-12)
        if bad.any():
            where = {heading: column[np.argmax(bad)].item() for heading, column in state.items()}
            raise InputError(
                f"{self.name} gives {table[np.argmax(bad)].round(4).tolist()} in the state "
                f"{where}. Probabilities must lie in [0, 1] and sum to 1."
            )
        return normalise(table)

    def _table(self, answer: Any, tally: Tally) -> Array | None:
        """π[row, action] from an answer for all rows at once, or None if it is no such answer."""
        rows, actions = len(tally.count), tally.shape[1]
        if not isinstance(answer, Mapping):
            answer = np.asarray(answer)
            if answer.shape in ((rows, actions), (actions, rows)):
                return np.asarray(answer if len(answer) == rows else answer.T, float)
            if answer.shape != (rows,):
                return None
            answer = {action: answer == action for action in np.unique(answer)}
        table = np.zeros((rows, actions))
        for action, chance in answer.items():
            if np.any(chance):
                column = distribution(action, tally.labels, self.name)
                table += np.outer(np.broadcast_to(chance, rows), column)
        return table


def _state_columns(tally: Tally) -> dict[str, Array]:
    labels = tally.labels
    columns = {
        heading: np.array([state[place] for state in labels.states])[tally.state]
        for place, heading in enumerate(labels.state_columns)
    }
    if tally.features is not None:
        columns |= dict(zip(labels.features, tally.features.T, strict=True))
    return columns
