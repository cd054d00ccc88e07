"""Reduce rows to the statistics of their groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cope.core.arrays import Array, dots, renumber, sum_by
from cope.core.tally import Blocks, Tally
from cope.logs.labels import join
from cope.logs.steps import Steps

SUCCESSIONS = 1 << 16
"""At most about this many pairs of successive rows are kept, to test for persistence."""
EXACT_ROWS = 1 << 18
"""Up to this many rows, each trajectory is a block of its own."""
BLOCKS = 512


@dataclass(frozen=True)
class Place:
    """Where a part lies in its log, once that is sorted."""

    first: int
    total: int


def transition_groups(steps: Steps | Tally) -> tuple[Array, int]:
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
    if np.isnan(values.sum()):
        return np.asarray((gap != values) & ~(np.isnan(gap) & np.isnan(values)))
    gap -= values
    return np.asarray(np.abs(gap, out=gap) > 1e-9 * np.abs(values.take(one)).max())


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


def tally_groups(
    steps: Steps, group: Array, one: Array, edges: Array | None, place: Place
) -> Tally:
    """The tally of the given groups, as yet without a posterior. `one` has a row of each."""
    size = len(one)
    # Deviations from a member's reward are exactly zero where the reward is constant.
    anchor = steps.reward.take(one)
    deviation = steps.reward - anchor.take(group)
    blocks = _blocks(group, size, deviation, edges, place)
    count = sum_by(blocks.group, blocks.count, size)
    shift = sum_by(blocks.group, blocks.excess, size) / count
    blocks = replace(blocks, excess=blocks.excess - blocks.count * shift.take(blocks.group))
    squares = np.bincount(group, np.square(deviation), size)
    stride = (1 + place.total // SUCCESSIONS) | 1  # Odd, or it could skip half of a period.
    earlier = np.flatnonzero(steps.linked[::stride]) * stride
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
        features=steps.features,
        next_features=steps.next_features,
        extremes=_extremes(steps.reward, steps.terminated),
        powers=_powers(steps.reward),
        blocks=blocks,
        successions=np.stack([group[earlier], group[earlier + 1]], axis=1).astype(np.int32),
    )


def _powers(reward: Array) -> Array:
    centred = reward - reward.mean()
    squares = centred * centred
    return np.array([squares.sum(), dots(squares, centred), dots(squares, squares)])


def _extremes(reward: Array, terminated: Array) -> Array:
    parts = (reward[~terminated], reward[terminated]) if terminated.any() else (reward, reward[:0])
    return np.array([[part.min(initial=np.inf), part.max(initial=-np.inf)] for part in parts])


def _blocks(group: Array, size: int, excess: Array, edges: Array | None, place: Place) -> Blocks:
    """Number blocks by where their trajectories begin. Without trajectories there is one block."""
    if edges is None:
        return add_blocks(np.zeros_like(group), group, size, None, excess)
    width = 1 if place.total <= EXACT_ROWS else place.total // BLOCKS
    numbers, block = np.unique((place.first + edges[:-1]) // width, return_inverse=True)
    block = np.repeat(block, np.diff(edges))
    if len(numbers) * size > 2 * len(group):  # Adding up would save nothing.
        return Blocks(numbers.take(block), group, np.ones(len(group)), excess)
    added = add_blocks(block, group, size, None, excess)
    return replace(added, block=numbers.take(added.block))


def add_blocks(block: Array, group: Array, size: int, count: Array | None, excess: Array) -> Blocks:
    """Add up the entries that share a block and one of `size` groups."""
    key, keys = block * size + group, (int(block.max()) + 1) * size
    distinct = np.arange(keys) if keys <= 2 * len(key) else None
    if distinct is None:
        distinct, key = renumber(key, keys)
    total = np.bincount(key, count).astype(float)
    used = np.flatnonzero(total)
    return Blocks(*np.divmod(distinct[used], size), total[used], np.bincount(key, excess)[used])
