"""Reduce rows to the statistics of their groups."""

from collections.abc import Sequence

import numpy as np

from cope.core.arrays import Array, renumber, representatives
from cope.core.tally import Blocks, Tally
from cope.logs.labels import join
from cope.logs.steps import Steps

SUCCESSIONS = 1 << 16
"""At most about this many pairs of successive rows are kept, to test for persistence."""
EXACT_ROWS = 1 << 18
"""Up to this many rows, each trajectory is a block of its own."""
BLOCKS = 509


def transition_groups(steps: Steps) -> tuple[Array, int]:
    """Number the distinct (state, action, next state, terminated)."""
    states, actions = len(steps.labels.states), len(steps.labels.actions)
    codes, sizes = [steps.state, steps.action, steps.next_state + 1], [states, actions, states + 1]
    if steps.terminated.any():
        codes.append(steps.terminated)
        sizes.append(2)
    return join(codes, sizes)


def varies(values: Array, group: Array, one: Array) -> Array:
    """Which rows differ, beyond rounding error, from their group's representative."""
    gap = values.take(one).take(group)
    gap -= values
    differs: Array = np.abs(gap, out=gap) > 1e-7
    return differs


def refine(group: Array, size: int, columns: Sequence[Array]) -> tuple[Array, int]:
    """Split groups until each column is constant within them."""
    codes, sizes = [group], [size]
    for column in columns:
        if column.dtype.kind == "f":
            import pandas as pd

            column, distinct = pd.factorize(column, sort=True)
            sizes.append(len(distinct) + 1)
        else:
            sizes.append(int(column.max()) + 2)
        codes.append(column + 1)
    return join(codes, sizes)


def tally_groups(steps: Steps, group: Array, size: int, edges: Array | None) -> Tally:
    """The tally of the given groups, as yet without a posterior."""
    one = representatives(group, size)
    count = np.bincount(group, minlength=size).astype(float)
    # Deviations from a member's reward are exactly zero where the reward is constant.
    anchor = steps.reward.take(one)
    deviation = steps.reward - anchor.take(group)
    shift = np.bincount(group, deviation, size) / count
    blocks = _blocks(group, size, deviation, shift, edges)
    squares = np.bincount(group, np.square(deviation, out=deviation), size)
    stride = 1 + len(group) // SUCCESSIONS
    earlier = np.flatnonzero(steps.linked[:: stride | 1]) * (stride | 1)
    return Tally(
        labels=steps.labels,
        state=steps.state.take(one),
        action=steps.action.take(one),
        next_state=steps.next_state.take(one),
        terminated=steps.terminated.take(one),
        count=count,
        starts=np.bincount(group[steps.openings], minlength=size).astype(float),
        reward=anchor + shift,
        scatter=np.maximum(squares - count * shift**2, 0),
        posterior=np.ones((size, 1)),
        extremes=_extremes(steps.reward, steps.terminated),
        blocks=blocks,
        successions=np.stack([group[earlier], group[earlier + 1]], axis=1).astype(np.int32),
    )


def _extremes(reward: Array, terminated: Array) -> Array:
    parts = (reward[~terminated], reward[terminated]) if terminated.any() else (reward, reward[:0])
    return np.array([[part.min(initial=np.inf), part.max(initial=-np.inf)] for part in parts])


def _blocks(group: Array, size: int, deviation: Array, shift: Array, edges: Array | None) -> Blocks:
    if edges is None:
        nothing = np.zeros(0, np.intp)
        return Blocks(nothing, nothing, np.zeros(0), np.zeros(0))
    count = len(edges) - 1 if len(group) <= EXACT_ROWS else min(len(edges) - 1, BLOCKS)
    block = np.repeat(np.arange(len(edges) - 1) % count, np.diff(edges))
    if count * size > len(group):
        return Blocks(block, group, np.ones(len(group)), deviation - shift.take(group))
    block *= size
    block += group
    return add_blocks(block, count, size, None, deviation, shift)


def add_blocks(
    key: Array, blocks: int, size: int, count: Array | None, deviation: Array, shift: Array
) -> Blocks:
    """Add up entries that share key = block × size + group. `shift` centres the deviations."""
    distinct, place = renumber(key, blocks * size)
    block, group = np.divmod(distinct, size)
    total = np.bincount(place, count).astype(float)
    return Blocks(block, group, total, np.bincount(place, deviation) - total * shift[group])
