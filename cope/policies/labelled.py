"""Turn a user's policy into probabilities π[state, action, confounder]."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from cope.core.arrays import Array, normalise, sum_by
from cope.core.columns import label_columns
from cope.core.transitions import UNKNOWN, Labels, Transitions
from cope.errors import InputError, NoConfounderError, listing
from cope.logs.labels import label_key, positions
from cope.logs.layout import suffix
from cope.logs.numbers import sums_to_one
from cope.logs.sheet import heading_key
from cope.plugins import signature_of
from cope.policies.ruled import by_state
from cope.policies.rules import Rules
from cope.policies.tables import action_places


def policy_array(policy: Any, transitions: Transitions, name: str) -> Array:
    """Resolve rules, a callable or an array; or the log's target columns if `policy` is None."""
    if policy is None:
        return _from_columns(transitions)
    if isinstance(policy, Rules):
        table, name = by_state(policy, transitions.labels), policy.name
    elif callable(policy):
        table = _from_callable(policy, transitions, name)
    else:
        table = np.pad(_from_array(policy, transitions.labels, name), ((0, 0), (0, 1), (0, 0)))
    return _completed(table, transitions, name)


def as_lookup(policy: Any, headings: Mapping[str, str]) -> Any:
    """A dict or Series by state becomes a callable. A dict of columns stays a table."""
    if hasattr(policy, "to_dict") and getattr(policy, "ndim", 0) == 1:
        policy = policy.to_dict()
    actions = {"action", *(heading_key(h) for h, role in headings.items() if role == "action")}
    actions |= {heading_key(suffix(own, "action")) for own in actions}
    if not isinstance(policy, Mapping) or actions & {heading_key(str(key)) for key in policy}:
        return policy
    return Lookup({Lookup.key(state): answer for state, answer in policy.items()})


@dataclass(frozen=True, eq=False)
class Lookup:
    """An answer for each joint label."""

    answers: Mapping[Any, Any]

    @staticmethod
    def key(state: Any) -> Any:
        parts = state.values() if isinstance(state, dict) else state
        return tuple(map(label_key, parts)) if isinstance(state, dict | tuple) else label_key(state)

    def __call__(self, state: Any) -> Any:
        return self.answers[self.key(state)]


def target_columns(transitions: Transitions) -> Array:
    """π[group, action] from the log's own columns."""
    if transitions.target is None:
        raise InputError("No policy is given, and the log has no target_<action> columns.")
    places = positions(transitions.labels.targets, transitions.labels.actions)
    for name, place, column in zip(
        transitions.labels.targets, places, transitions.target.T, strict=True
    ):
        if place == UNKNOWN and column.any():
            raise _unknown_action(
                "A target column, which must be named target_<action>,", name, transitions.labels
            )
    target = np.zeros((len(transitions.count), transitions.shape[1]))
    target[:, places[places != UNKNOWN]] = transitions.target[:, places != UNKNOWN]
    return target


def _mean_targets(transitions: Transitions) -> Array:
    weighted = transitions.count[:, None] * target_columns(transitions)
    return normalise(sum_by(transitions.state, weighted, transitions.shape[0]))


def uneven_targets(transitions: Transitions) -> int | None:
    """A labelled state between whose rows the target columns differ, if there is one."""
    if transitions.is_continuous:
        return None
    apart = np.abs(_mean_targets(transitions)[transitions.state] - target_columns(transitions))
    uneven = apart.max(axis=1) > 0.011
    return int(transitions.state[np.argmax(uneven)]) if uneven.any() else None


def _from_columns(transitions: Transitions) -> Array:
    if (state := uneven_targets(transitions)) is not None:
        raise InputError(
            "The target columns differ between rows of the state "
            f"{transitions.labels.describe(state)}. Whatever else the target depends on must be a "
            "state column too."
        )
    return np.repeat(_mean_targets(transitions)[:, :, None], transitions.shape[2], axis=2)


def _from_array(policy: Array, labels: Labels, name: str) -> Array:
    if policy.ndim == 3 and not np.ptp(policy, axis=2).any():
        policy = policy[:, :, 0]
    if policy.ndim == 3 and len(labels.confounders) == 1:
        raise NoConfounderError(f"{name} depends on the confounder, but the log has no posterior.")
    indices = [np.array([*chain.from_iterable(labels.states)]), np.array(labels.actions)]
    fits = policy.ndim in (2, 3) and len(labels.state_columns) == 1
    for values, length in zip(indices, policy.shape, strict=False):
        fits = fits and values.dtype.kind in "ib" and 0 <= values.min() <= values.max() < length
    if not fits or policy.shape[2:] not in ((), (1,), (len(labels.confounders),)):
        raise InputError(
            f"{name} is an array of shape {policy.shape}. An array is indexed by [state, action] "
            "or [state, action, confounder], so the log's labels must be integers within it. "
            "Otherwise it needs a row for each of the log's."
        )
    states, actions = (values.astype(np.intp) for values in indices)
    rows = np.atleast_3d(policy).astype(float)[states]
    _check(rows, np.ones(len(rows), bool), labels, name)
    for action in set(range(rows.shape[1])) - set(actions.tolist()):
        if rows[:, action].any():
            raise _unknown_action(name, action, labels)
    return np.asarray(rows[:, actions])


def _from_callable(policy: Callable[..., Any], transitions: Transitions, name: str) -> Array:
    labels = transitions.labels
    extras: list[tuple[Any, ...]] = [()]
    if takes_confounder(policy):
        if not transitions.is_confounded:
            raise NoConfounderError(
                f"{name} takes a confounder, but the log has no posterior columns. If its second "
                "parameter is the step, name it `step`."
            )
        extras = [(value,) for value in labels.confounders]
    table = np.zeros((transitions.shape[0], transitions.shape[1] + 1, len(extras)))
    columns = [own.tolist() for own in label_columns(labels).values()]
    repeats = 1 + 500 // transitions.shape[0]
    for state in np.flatnonzero(transitions.visits).tolist():
        values = [column[state] for column in columns]
        argument = dict(zip(labels.state_columns, values, strict=True))
        for place, extra in enumerate(extras):
            ask = partial(policy, values[0] if len(values) == 1 else argument, *extra)
            try:
                answer = ask()
            except LookupError as error:
                raise InputError(
                    f"{name} has no answer for the state {labels.describe(state)}: {error!r}"
                ) from error
            if isinstance(answer, str | int | np.generic) and any(
                ask() != answer for _ in range(repeats)
            ):
                raise InputError(
                    f"{name} gives different actions for the state {labels.describe(state)}. "
                    "Return a dict of action: probability instead of drawing one."
                )
            table[state, :, place] = distribution(answer, labels, name)
    _check(table, transitions.visits > 0, labels, name)
    return table


def takes_confounder(policy: Callable[..., Any]) -> bool:
    """Whether the callable needs a second argument, or has one named u or confounder."""
    try:
        signature = signature_of(policy)
        signature.bind(None)
    except TypeError:
        return True
    except ValueError:  # Some built-in methods have no signature.
        return False
    return list(signature.parameters)[1:2] in (["u"], ["confounder"])


def distribution(answer: Any, labels: Labels, name: str) -> Array:
    """A callable's answer: {action: probability}, probabilities in order, or one action.

    The last entry is the chance of `logged`.
    """
    if not isinstance(answer, Mapping):
        if (
            isinstance(answer, tuple) and len(answer) == len(labels.action_columns) > 1
        ) or not np.ndim(answer):
            answer = {answer: 1.0}
        elif np.shape(answer) == (len(labels.actions),):
            return np.append(np.asarray(answer, float), 0)
        else:
            raise InputError(
                f"{name} returned {np.size(answer)} probabilities, but the log's actions are "
                f"{listing(labels.actions)}. Return a dict of action: probability."
            )
    row = np.zeros(len(labels.actions) + 1)
    for place, (action, chance) in zip(
        action_places([*answer], labels), answer.items(), strict=True
    ):
        if place == UNKNOWN and chance:
            raise _unknown_action(name, action, labels)
        row[place] += chance
    return row


def _unknown_action(name: str, action: object, labels: Labels) -> InputError:
    return InputError(
        f"{name} takes the unknown action {action!r}. The log has only {listing(labels.actions)}."
    )


def _check(table: Array, needed: Array, labels: Labels, name: str) -> None:
    valid = sums_to_one(table.sum(axis=1), table.shape[1]) & (table >= -1e-12).all(axis=1)
    bad = np.argwhere(~valid & needed[:, None])
    if len(bad):
        state, value = bad[0]
        chances = table[state, : len(labels.actions), value].round(4).tolist()
        raise InputError(
            f"{name} gives {chances} in the state "
            f"{labels.describe(int(state))}. Probabilities must lie in [0, 1] and sum to 1."
        )


def _completed(table: Array, transitions: Transitions, name: str) -> Array:
    """Refuse a policy that is silent in a state it can reach. Elsewhere it may follow the log."""
    table = normalise(np.broadcast_to(table, (*table.shape[:2], transitions.shape[2])), axis=1)
    silent = (table.sum(axis=1).min(axis=1) == 0) & (transitions.visits > 0)
    if not silent.any():
        return table[:, :-1]
    reached = np.flatnonzero(silent & _reachable(table[:, :-1] + table[:, -1:], transitions))
    if len(reached):
        state = reached[0]
        values = [
            transitions.labels.confounders[u] for u in np.flatnonzero(~table[state].any(axis=0))
        ]
        partly = f" with the confounder {listing(values)}" if table[state].any() else ""
        more = f" It lacks {len(reached) - 1:,} more such states." if len(reached) > 1 else ""
        raise InputError(
            f"{name} says nothing for the state {transitions.labels.describe(int(state))}"
            f"{partly}, which it can reach.{more}"
        )
    table[silent, :-1] = normalise(transitions.support[silent].sum(axis=2))[:, :, None]
    return table[:, :-1]


def _reachable(table: Array, transitions: Transitions) -> Array:
    states = transitions.shape[0]
    taken = (
        transitions.at_cell(table).any(axis=1)
        & (transitions.next_state != UNKNOWN)
        & ~transitions.terminated
    )
    first = (
        transitions.state[transitions.starts > 0] if transitions.starts.any() else transitions.state
    )
    sources = np.concatenate([transitions.state[taken], np.full(len(first), states)])
    targets = np.concatenate([transitions.next_state[taken], first])
    graph = sparse.csr_array((np.ones(len(sources)), (sources, targets)), (states + 1,) * 2)
    return np.isin(np.arange(states), breadth_first_order(graph, states, return_predecessors=False))
