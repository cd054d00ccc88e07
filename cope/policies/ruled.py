"""A table's rules, applied to a log."""

from dataclasses import dataclass

import numpy as np

from cope.core.arrays import Array
from cope.core.columns import describe_row, label_columns, state_columns
from cope.core.transitions import Labels, Transitions, as_recorded
from cope.errors import InputError
from cope.policies.by_row import Atom
from cope.policies.rules import CONFOUNDER, Rules


def reads_features(rules: Rules, labels: Labels) -> bool:
    return not rules.conditions.keys().isdisjoint(labels.features)


def by_state(rules: Rules, labels: Labels) -> Array:
    """π[state, action + 1, confounder], for rules that read only the joint label."""
    values = labels.confounders if CONFOUNDER in rules.conditions else labels.confounders[:1]
    columns, states = label_columns(labels), len(labels.states)
    return np.stack([rules.given(CONFOUNDER, u).table(columns, states) for u in values], axis=2)


@dataclass(frozen=True, eq=False)
class RulePolicy:
    """Where no rule holds, it does as the logging policy would."""

    rules: Rules

    @property
    def sees_confounder(self) -> bool:
        return CONFOUNDER in self.rules.conditions

    def at(self, transitions: Transitions, u: Atom) -> Array:
        return self._table(transitions, u)[:, :-1]

    def checked(
        self, transitions: Transitions, rows: Array | bool = True, when: str = ""
    ) -> RulePolicy:
        """Refuse to be silent at these rows."""
        for u in range(transitions.shape[2] if self.sees_confounder else 1):
            if (silent := rows & ~self._table(transitions, u).any(axis=1)).any():
                state = describe_row(transitions, int(np.argmax(silent)), self.rules.conditions)
                raise InputError(
                    f"{self.rules.name} says nothing for {silent.sum():,} rows{when}, such as one "
                    f"with {state}. End it with a rule whose conditions are blank."
                )
        return self

    def _table(self, transitions: Transitions, u: Atom) -> Array:
        log, rules = as_recorded(transitions), self.rules
        if self.sees_confounder and isinstance(u, int):
            rules = rules.given(CONFOUNDER, log.labels.confounders[u])
        return rules.table(state_columns(log), len(log.count))
