"""A log with the class of a lasting confounder in its state."""

from dataclasses import replace
from typing import Any

import numpy as np

from cope.core.arrays import TINY, Array
from cope.core.transitions import UNKNOWN, History, Transitions, without_confounder
from cope.policies.by_row import RowPolicy
from cope.policies.per_row import PerRow


def in_classes(log: Transitions, switching: Array) -> Transitions:
    """Each row once for every class, counting as much as its posterior. Each row must be a group.

    Labels are crossed with the class, and smooth features get a stratum for it.
    """
    (rows, classes), plain = log.posterior.shape, without_confounder(log)
    own, row = np.divmod(np.arange(classes * rows), rows)
    count = log.posterior.T.clip(TINY**2)
    if not plain.is_continuous:  # A pair that is likelier to have no row of a class has none.
        count = np.where(np.log(2) > log.at_cell(log.support).T, TINY**2, count)
    past = log.history or History(log.labels, log.state, log.next_state)
    history, count = replace(past.of_groups(row), switching=switching), count.ravel()
    edges = np.asarray(log.ordered.edges)[:-1] + rows * np.arange(classes)[:, None]
    tiled: dict[str, Any] = {name: getattr(plain, name)[row] for name in plain.per_group}
    tiled |= {"count": count, "starts": tiled["starts"] * count}
    joint = replace(
        plain,
        **tiled,
        timeline=replace(
            log.ordered,
            group=np.arange(len(row)),
            deviation=np.zeros(len(row), np.float32),
            edges=np.append(edges, len(row)),
            gaps=None,
        ),
        summaries={name: value for name, value in log.summaries.items() if name == "longest"},
        entrants=None,
        history=history,
    )

    def crossed(codes: Array, size: int) -> Array:
        return np.asarray(np.where(codes == UNKNOWN, UNKNOWN, own * size + codes))

    if plain.is_continuous:
        now, then = (0 * row if x is None else x for x in (history.stratum, history.next_stratum))
        now, then = crossed(now, now.max() + 1), crossed(then, now.max() + 1)
        return replace(joint, history=replace(history, stratum=now, next_stratum=then))
    labels = replace(
        plain.labels,
        state_columns=(*log.labels.state_columns, "class"),
        states=tuple((*state, u) for u in log.labels.confounders for state in log.labels.states),
    )
    state, next_state = (crossed(codes, log.shape[0]) for codes in (joint.state, joint.next_state))
    return replace(joint, labels=labels, state=state, next_state=next_state)


def policy_in_classes(policy: Any, log: Transitions) -> Any:
    """A policy for `log`, as one for `in_classes(log)`."""
    classes = range(log.shape[2])
    if isinstance(policy, np.ndarray):
        return np.vstack([policy[:, :, u % policy.shape[2]] for u in classes])[:, :, None]
    own: RowPolicy = policy
    tables = (
        [own.at(log, u) for u in classes]
        if own.sees_confounder
        else [own.at(log, 0)] * len(classes)
    )
    return PerRow(np.vstack(tables))
