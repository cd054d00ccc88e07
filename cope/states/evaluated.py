"""The smooth bases, evaluated at each row of a log."""

from dataclasses import replace
from typing import Any

import numpy as np

from cope.core.arrays import Array
from cope.core.transitions import UNKNOWN, Transitions
from cope.states.basis import Basis
from cope.states.points import confounder_of, state_points
from cope.states.posterior import Posterior
from cope.states.tall import Lookup


def state_features(transitions: Transitions, basis: Basis, dtype: Any) -> tuple[Array, Lookup]:
    """ψ(s) and ψ(s'). Most next states are the following row's state, and share its features."""
    (here, there), groups = state_points(transitions), len(transitions.count)
    known = transitions.next_state != UNKNOWN
    apart = known & np.append((there.values[:-1] != here.values[1:]).any(axis=1), True)
    points = np.vstack([here.values, there.values[apart], here.values[:1]])
    table = basis(replace(here, values=points), dtype)
    # Past the logged states a smooth function can grow without bound, and the chain with it.
    np.clip(table[groups:], table[:groups].min(axis=0), table[:groups].max(axis=0), table[groups:])
    table[-1] = 0
    index = np.where(
        apart, groups + np.cumsum(apart) - 1, np.where(known, np.arange(groups) + 1, -1)
    )
    return table[:groups], Lookup(table, index, np.zeros((groups, 0)))


def posterior_features(transitions: Transitions, basis: Basis, dtype: Any) -> Posterior:
    if transitions.draws is None:
        return Posterior(transitions.posterior, gap=transitions.posterior_gap)
    confounder, shape = confounder_of(transitions), (len(transitions.count), basis.size)
    halves, square = np.zeros((2, *shape)), np.zeros((*shape, basis.size), dtype)
    first, second = confounder.atoms // 2, confounder.atoms - confounder.atoms // 2
    for place, (_, weight, points) in enumerate(confounder.each()):
        chi = basis(points)
        halves[int(place >= first)] += weight * chi
        square += (weight * chi).astype(dtype)[:, :, None] * chi.astype(dtype)[:, None, :]
    gap = halves[0] * np.sqrt(second / first) - halves[1] * np.sqrt(first / second)
    gap[:, 0] = 0
    return Posterior(halves.sum(axis=0), square, gap)
