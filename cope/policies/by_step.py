"""Policies that depend on the step: a table with a column for it, or a callable that takes it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from cope.core.arrays import Array, normalise
from cope.core.criteria import MOST_STEPS, Criterion
from cope.core.memory import remembered
from cope.core.pooling import longest
from cope.core.stages import Schedule
from cope.core.transitions import UNKNOWN, Transitions
from cope.errors import InputError
from cope.logs import limits
from cope.logs.load import Log
from cope.plugins import signature_of
from cope.policies.by_row import TablePolicy, spanning_values
from cope.policies.classifier import Classifier, as_classifier
from cope.policies.labelled import as_lookup, takes_confounder
from cope.policies.per_row import per_row
from cope.policies.resolve import resolve_policy
from cope.policies.ruled import RulePolicy, by_state, reads_features
from cope.policies.rules import STEP, Rules
from cope.policies.tables import read_rules


def resolve_target(
    policy: Any, log: Log, name: str, criterion: Criterion, *, is_behavior: bool = False
) -> Any:
    """Whatever the user gave, as `resolve_policy` leaves it, or as a `Schedule` of such.

    Without a horizon, what the policy does at the last logged step goes on for ever.
    """
    transitions, headings = log.transitions, dict(log.roles)
    if (found := per_row(policy, log, name)) is not None:
        return found
    cadence, labels = transitions.labels.cadence, transitions.labels
    policy = as_classifier(policy, name, prefers_chances=is_behavior) or as_lookup(policy, headings)
    if not (policy is None or callable(policy) or isinstance(policy, np.ndarray | Classifier)):
        policy = read_rules(policy, labels, name, headings, _logged_steps(transitions))
    if not (STEP in policy.conditions if isinstance(policy, Rules) else _takes_step(policy)):
        return resolve_policy(policy, transitions, name)
    if not criterion.is_sum:
        raise InputError(
            f"{name} depends on the step, so it has no long run. Give a horizon, or make the "
            "step's column part of the state."
        )
    steps = [*map(cadence.name, range(criterion.horizon or longest(transitions)))]
    each: Iterable[Any]
    if not isinstance(policy, Rules):
        each = (resolve_policy(_at(policy, step), transitions, name) for step in steps)
    elif reads_features(policy, labels):
        each = _by_row(policy, steps, transitions)
    else:
        tables = (by_state(policy.given(STEP, step), labels) for step in steps)
        each = _completed(tables, transitions, policy.name)
        each = map(TablePolicy, each) if transitions.is_continuous else each
    return _scheduled(each, transitions, name)


@remembered
def _logged_steps(transitions: Transitions) -> list[float]:
    return [*map(transitions.labels.cadence.name, range(min(longest(transitions), MOST_STEPS)))]


def _takes_step(policy: Any) -> bool:
    try:
        return callable(policy) and "step" in signature_of(policy).parameters
    except ValueError:  # Some built-in methods have no signature.
        return False


def _at(policy: Callable[..., Any], step: float) -> Callable[..., Any]:
    """The callable at one step, as one of the state and perhaps the confounder."""
    signature = signature_of(policy)
    others = [own for own in signature.parameters.values() if own.name != "step"]

    def at_step(*given: Any) -> Any:
        return policy(step=step, **dict(zip([own.name for own in others], given, strict=False)))

    at_step.__signature__ = signature.replace(parameters=others)  # type: ignore[attr-defined]
    return at_step if len(others) > 1 and takes_confounder(at_step) else lambda s: at_step(s)


def _by_row(rules: Rules, steps: Iterable[float], transitions: Transitions) -> Iterator[RulePolicy]:
    """Each step's rules must cover that step's own rows."""
    logged = transitions.ordered.steps(transitions.terminated)
    for number, step in enumerate(steps):
        policy = RulePolicy(rules.given(STEP, step))
        yield policy.checked(transitions, logged == number, f" at step {step}")


def _completed(tables: Iterable[Array], transitions: Transitions, name: str) -> Iterator[Array]:
    """Refuse a policy that is silent where it can be at that step. Elsewhere it follows the log."""
    reached = np.bincount(transitions.state, transitions.starts, transitions.shape[0]) > 0
    going = (transitions.next_state != UNKNOWN) & ~transitions.terminated
    logged, labels = normalise(transitions.support.sum(axis=2))[:, :, None], transitions.labels
    for step, table in enumerate(tables):
        table = np.broadcast_to(table, (*table.shape[:2], transitions.shape[2]))
        silent = (table.sum(axis=1).min(axis=1) == 0) & (transitions.visits > 0)
        if (silent & reached).any():
            state = labels.describe(int(np.argmax(silent & reached)))
            raise InputError(
                f"{name} says nothing for the state {state} at step {labels.cadence.name(step)}, "
                f"which it can reach. Steps begin at {labels.cadence.name(0)}, and a row with a "
                "blank step after the others serves the rest."
            )
        taken = (
            going
            & reached[transitions.state]
            & transitions.at_cell(table[:, :-1] + table[:, -1:]).any(axis=1)
        )
        reached = np.bincount(transitions.next_state[taken], minlength=len(reached)) > 0
        yield np.where(silent[:, None, None], logged, table[:, :-1])


def _scheduled(policies: Iterable[Any], transitions: Transitions, name: str) -> Any:
    """One phase for each run of steps at which the policy does the same."""
    phases, before = {}, None
    for step, policy in enumerate(policies):
        table = getattr(policy, "table", policy)
        if not isinstance(table, np.ndarray):
            values = spanning_values(transitions) if policy.sees_confounder else [0]
            table = np.array([policy.at(transitions, value) for value in values])
        if before is None or not np.array_equal(table, before):
            phases[step], before = policy, table
        if len(phases) * len(transitions.count) * transitions.shape[1] > limits.TABLE * 4:
            raise InputError(
                f"{name} changes at too many steps for a log of this size. Make the step's column "
                "part of the state instead."
            )
    return Schedule(tuple(phases.values()), tuple(phases)).each(lambda policy: policy)
