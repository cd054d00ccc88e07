"""The two sides of the flow equation: the chain's matrix, and where its mass comes from."""

from typing import Any

import numpy as np
from scipy import sparse

from cope.core.arrays import Array, normalise, sum_by
from cope.core.criteria import Criterion
from cope.core.flow import END, LOST, routes
from cope.core.tally import Tally
from cope.errors import InputError


def start_shares(tally: Tally) -> Array:
    if not tally.starts.any():
        raise InputError(
            "This criterion needs to know where episodes start. Give the log trajectory and "
            "step columns."
        )
    return normalise(sum_by(tally.state, tally.starts, tally.shape[0]))


def inflow(tally: Tally, criterion: Criterion) -> Array:
    """The right side of the flow equation: the start distribution, or an average's pin."""
    if criterion.name == "episode" and not tally.terminated.any():
        raise InputError(
            "No episode ends in this log, so the episode criterion has no value. Mark the ends "
            "in a 'terminated' column, or use the average or discounted criterion."
        )
    source = np.zeros(tally.shape[0] + 2)
    if criterion.is_sum:
        source[:LOST] = start_shares(tally)
    else:
        source[LOST] = 1
    return source


def transitions(
    tally: Tally, carried: Array, criterion: Criterion, exits: Array | None = None
) -> Any:
    """The chain's matrix, if each group carries that share of its state's mass onward."""
    states = tally.shape[0]
    every, nodes = np.arange(states), states + 2
    restarts = not criterion.is_sum and tally.terminated.any()
    edges = [
        (tally.state, routes(tally).node, criterion.gamma * carried),
        (np.full(states, nodes + LOST), every, tally.visits / tally.rows),
    ]
    if restarts:
        edges.append((np.full(states, nodes + END), every, start_shares(tally)))
    if exits is not None:
        edges[0] = (*edges[0][:2], edges[0][2] * (1 - exits[tally.state]))
        edges.append((every, np.full(states, nodes + (END if criterion.is_sum else LOST)), exits))
    source, target, chance = (np.concatenate(column) for column in zip(*edges, strict=True))
    moves = sparse.csr_array(
        (chance, (source.astype(np.int32), target.astype(np.int32))), (nodes, nodes)
    )
    moves.eliminate_zeros()
    return moves
