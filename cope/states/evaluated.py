"""The smooth bases, evaluated at each row of a log."""

from itertools import chain
from typing import Any

import numpy as np

from cope.core.arrays import Array, divide
from cope.core.memory import memory_of
from cope.core.transitions import UNKNOWN, History, Transitions, without_confounder
from cope.states.basis import Basis
from cope.states.learning.terms import Terms
from cope.states.points import confounder_of, state_points
from cope.states.posterior import Posterior
from cope.states.tall import Lookup, cross, slices

Evaluated = tuple[int, Array, Lookup, Array]
"""How many functions the terms add; and ψ at each group's state, at its next state, and at each
entrant's state."""


def state_features(
    transitions: Transitions, basis: Basis, terms: Terms | None, dtype: Any
) -> Evaluated:
    """They are the largest array of a log, so the log without its confounder shares them."""
    known = memory_of(without_confounder(transitions))
    if (
        key := (state_features, *basis.landmarks, basis.mixing.tobytes(), terms is None)
    ) not in known:
        known[key] = _evaluate(transitions, basis, terms, dtype)
    evaluated: Evaluated = known[key]
    return evaluated


def _evaluate(transitions: Transitions, basis: Basis, terms: Terms | None, dtype: Any) -> Evaluated:
    """Most next states are the following row's state, and share its features."""
    (here, there, entering), groups = state_points(transitions), len(transitions.count)
    known, past = transitions.next_state != UNKNOWN, transitions.history
    moved = transitions.next_state[:-1] != transitions.state[1:]
    moved |= _differ(transitions.next_features, transitions.features)
    moved |= past is not None and _differ(past.next_columns, past.columns)
    apart = known & np.append(moved, True)
    size, end = groups + int(apart.sum()) + len(entering) + 1, 0
    table = np.empty((size, basis.size), dtype)
    learned = np.empty((size, terms.size if terms else 0), dtype)
    places = here.batches(), there.batches(np.flatnonzero(apart)), entering.batches(), [here[:1]]
    for points in chain(*places):
        rows = slice(end, end := end + len(points.values))
        table[rows] = basis(points, dtype)
        if terms is not None:
            learned[rows] = terms(points.values)
    table = _within(table, groups)
    if terms is not None:
        table = _extended(table, _within(learned, groups), groups)
    added = table.shape[1] - basis.size
    if past is not None and past.columns is not None:
        table = _extended(table, _history(past, apart, table, basis.plain), groups)
    table[-1] = 0
    index = np.where(
        apart, groups + np.cumsum(apart) - 1, np.where(known, np.arange(groups) + 1, -1)
    )
    following = Lookup(table, index, np.zeros((groups, 0)))
    return added, table[:groups], following, table[groups + apart.sum() : -1]


def _differ(following: Array | None, own: Array | None) -> Array | bool:
    """Whether each row's next values are not the following row's own. Two blanks agree."""
    if following is None or own is None:
        return False
    first, second = following[:-1], own[1:]
    return np.asarray(((first != second) & ~(np.isnan(first) & np.isnan(second))).any(axis=1))


def _within(table: Array, groups: int) -> Array:
    """Past the logged states a smooth function can grow without bound, and the chain with it."""
    np.clip(table[groups:], table[:groups].min(axis=0), table[:groups].max(axis=0), table[groups:])
    return table


def _history(past: History, apart: Array, table: Array, plain: int) -> Array:
    """The history's columns at the table's points."""
    logged = np.vstack([np.asarray(past.columns), np.asarray(past.next_columns)[apart]])
    terms = np.pad(logged, ((0, len(table) - len(logged)), (0, 0))).astype(table.dtype)
    products = terms[:, : past.interacting, None] * table[:, None, 1:plain]
    return np.hstack([terms, products.reshape(len(terms), -1)])


def _extended(table: Array, terms: Array, groups: int) -> Array:
    """The table with the terms, made orthonormal to it and to each other over the groups."""
    own, new = table[:groups], terms[:groups]
    squares, mixed = cross(new, new), cross(own, new)
    fit = np.linalg.lstsq(cross(own, own), mixed, 1e-9)[0]
    scale = divide(1.0, np.sqrt(squares.diagonal()))
    variances, directions = np.linalg.eigh(scale[:, None] * (squares - mixed.T @ fit) * scale)
    kept = variances > 1e-7
    white = scale[:, None] * directions[:, kept] * np.sqrt(groups / variances[kept])
    extended = np.empty((len(table), table.shape[1] + kept.sum()), table.dtype)
    extended[:, : table.shape[1]] = table
    for rows in slices(len(table)):
        extended[rows, table.shape[1] :] = (terms[rows] - table[rows] @ fit) @ white
    return extended


def posterior_features(transitions: Transitions, basis: Basis, dtype: Any) -> Posterior:
    if transitions.draws is None:
        return Posterior(transitions.posterior, gap=transitions.posterior_gap)
    confounder, shape = confounder_of(transitions), (len(transitions.count), basis.size)
    halves, square = np.zeros((2, *shape)), np.zeros((*shape, basis.size), dtype)
    first, second = confounder.atoms // 2, confounder.atoms - confounder.atoms // 2
    for place, (_, weight, points) in enumerate(confounder.each()):
        chi = basis(points)
        halves[int(place >= first)] += weight * chi
        left, right = (weight * chi).astype(dtype)[:, :, None], chi.astype(dtype)[:, None, :]
        square += left * right
    gap = halves[0] * np.sqrt(second / first) - halves[1] * np.sqrt(first / second)
    gap[:, 0] = 0
    return Posterior(halves.sum(axis=0), square, gap)
