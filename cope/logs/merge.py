"""Add up the tallies of a log's parts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cope.core.arrays import Array, representatives, sum_by
from cope.core.tally import Blocks, Labels, Tally
from cope.logs.grouping import add_blocks, refine, transition_groups, varies
from cope.logs.labels import positions, vocabulary
from cope.logs.relabel import relabel

MOST_BLOCK_ENTRIES = 1 << 21
LEAST_BLOCKS = 32


def merge(tallies: Sequence[Tally]) -> tuple[Tally, list[Array]]:
    """One tally, and for each part the new number of each of its groups."""
    tallies = _share_labels(tallies)
    offsets = np.cumsum([0, *(len(tally.count) for tally in tallies)])
    per_group: dict[str, Any] = {
        name: np.concatenate([getattr(tally, name) for tally in tallies])
        for name in tallies[0].per_group
    }
    stacked = replace(tallies[0], **per_group)
    group, size = transition_groups(stacked)
    one = representatives(group, size)
    details = [column for table in stacked.details for column in table.T]
    if uneven := [column for column in details if varies(column, group, one).any()]:
        group, size = refine(group, size, uneven)
        one = representatives(group, size)

    count, anchor = sum_by(group, stacked.count, size), stacked.reward[one]
    reward = anchor + sum_by(group, stacked.count * (stacked.reward - anchor[group]), size) / count
    moved = stacked.reward - reward[group]
    extremes = np.array([tally.extremes for tally in tallies])
    maps = np.split(group.astype(np.int32), offsets[1:-1])
    per_group = {name: values[one] for name, values in per_group.items()}
    merged = replace(
        replace(stacked, **per_group),
        count=count,
        starts=sum_by(group, stacked.starts, size),
        reward=reward,
        scatter=sum_by(group, stacked.scatter + stacked.count * moved**2, size),
        extremes=np.stack([extremes[..., 0].min(axis=0), extremes[..., 1].max(axis=0)], axis=1),
        powers=_merge_powers(tallies, stacked.mean_reward),
        blocks=_merge_blocks(tallies, offsets, group, moved),
        successions=np.concatenate([m[t.successions] for m, t in zip(maps, tallies, strict=True)]),
    )
    return merged, maps


def _merge_powers(tallies: Sequence[Tally], mean: float) -> Array:
    """Move each part's central moments to the common mean, by the binomial theorem."""
    n, d = np.array([(tally.rows, tally.mean_reward - mean) for tally in tallies]).T
    two, three, four = np.array([tally.powers for tally in tallies]).T
    moved = (
        two + n * d**2,
        three + 3 * two * d + n * d**3,
        four + 4 * three * d + 6 * two * d**2 + n * d**4,
    )
    return np.asarray(np.sum(moved, axis=1))


def _merge_blocks(tallies: Sequence[Tally], offsets: Array, group: Array, moved: Array) -> Blocks:
    block, old, count, excess = (
        np.concatenate([getattr(tally.blocks, name) for tally in tallies])
        for name in ("block", "group", "count", "excess")
    )
    old = old + np.repeat(offsets[:-1], [len(tally.blocks.block) for tally in tallies])
    size = int(group.max()) + 1
    if len(block) > MOST_BLOCK_ENTRIES:  # Coarser blocks keep the memory bounded.
        block = block % max(LEAST_BLOCKS, MOST_BLOCK_ENTRIES // size)
    return add_blocks(block, group[old], size, count, excess + count * moved[old])


def _share_labels(tallies: Sequence[Tally]) -> Sequence[Tally]:
    own = [tally.labels for tally in tallies]
    if all(labels == own[0] for labels in own):
        return tallies
    columns = [
        vocabulary(state[place] for labels in own for state in labels.states)
        for place in range(len(own[0].state_columns))
    ]

    def coded(labels: Labels) -> Array:
        values = zip(*labels.states, strict=True)
        return np.stack([positions(*pair) for pair in zip(values, columns, strict=True)], axis=1)

    distinct, places = np.unique(np.vstack(list(map(coded, own))), axis=0, return_inverse=True)
    shared = replace(
        own[0],
        states=tuple(tuple(v[c] for v, c in zip(columns, row, strict=True)) for row in distinct),
        actions=vocabulary(action for labels in own for action in labels.actions),
        readings=tuple(
            None if levels[0] is None else vocabulary(level for part in levels for level in part)
            for levels in zip(*(labels.readings for labels in own), strict=True)
        ),
    )
    states = np.split(places, np.cumsum([len(labels.states) for labels in own])[:-1])
    return [
        relabel(
            _recoded(tally, shared), shared, place, positions(tally.labels.actions, shared.actions)
        )
        for tally, place in zip(tallies, states, strict=True)
    ]


def _recoded(tally: Tally, shared: Labels) -> Tally:
    """The tally with its proxies' categories numbered as in `shared`."""
    if tally.readings is None:
        return tally
    readings = tally.readings.copy()
    for column, own, levels in zip(
        readings.T, tally.labels.readings, shared.readings, strict=False
    ):
        if own and levels:
            seen = ~np.isnan(column)
            column[seen] = positions(own, levels)[column[seen].astype(int)]
    return replace(tally, readings=readings)
