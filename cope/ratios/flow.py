"""The ratio from flow balance: E[d(S) β (h(S') − h(S))] = 0 for every h.

Unlike the paper's moment, this holds however the logged states are distributed. For discrete
states it makes d the visits of the β-weighted empirical chain, over the log's own.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from cope.core.arrays import Array, divide, dots, normalise, sum_by
from cope.core.criteria import Criterion
from cope.core.flow import END, LOST, FlowRatio, chain_of, routes, spread
from cope.core.stages import Concern, Notes, Question
from cope.core.tally import Tally
from cope.errors import InputError
from cope.inference import blind
from cope.inference.assumptions import prior
from cope.inference.rewards import pair_cells
from cope.ratios.closed import exit_chances
from cope.ratios.unlogged import logged_choice, stand_in_shift, unseen_chance

ROUGH = 1e-5
"""The tolerance of the first solve, which only says where the log runs out."""


@dataclass(frozen=True)
class FlowBalance:
    """β comes from the behaviour policy that the posterior implies, which has the least variance.

    A supplied behaviour policy says how likely each pair was to go unlogged.
    """

    def ratio(self, tally: Tally, question: Question) -> FlowRatio:
        criterion, (states, _, _) = question.criterion, tally.shape
        confounder = prior(tally).by_state
        wanted = confounder[:, None, :] * question.target
        choice = logged_choice(tally, wanted)
        carried = _carried(tally, choice)
        moves = transitions(tally, carried, criterion)
        exits = exit_chances(tally, moves, choice, criterion)
        if exits.any():
            moves = transitions(tally, carried, criterion, exits)
        chain, source = chain_of(moves, criterion), inflow(tally, criterion)
        visits = chain.visits(source, ROUGH).clip(0)
        wanted = visits[:states, None, None] * wanted

        lost = tally.by_cell(visits[tally.state] * carried * (routes(tally).node == states))
        trapped = visits[:states] * exits
        unlogged = dots(wanted, unseen_chance(tally, confounder)) + criterion.gamma * lost
        unlogged += trapped[:, None] * choice.sum(axis=2)

        ridges, weigh, carry = None, partial(_weights, tally), partial(_carried, tally)
        if not tally.uses_next_state:  # The chain so far was only a pilot.
            ridges = blind.choose_ridges(tally, visits[:states, None, None] * choice)
            weigh = partial(_balancing_weights, tally, ridges)
            carry = partial(_balancing_carried, tally, ridges)
            moves = transitions(tally, carry(choice), criterion, exits)
            chain = chain_of(moves, criterion)
        shift = stand_in_shift(tally, wanted, _expected_rows(tally, question))
        if shift is not None:
            arrivals = sum_by(routes(tally).node, carry(shift), states + 2)
            source = source + criterion.gamma * arrivals
        visits = chain.visits(source, 1e-9, visits)
        mass = visits[:states, None, None] * choice + (0 if shift is None else shift)
        notes = Notes().plus(
            _trap_concern(trapped, exits, visits[:states], criterion),
            unlogged_mass=unlogged.sum() / visits[:states].sum(),
            converged=True,
        )
        return FlowRatio(
            d=divide(visits[:states] * tally.rows, tally.visits),
            weights=tally.rows * weigh(mass),
            notes=notes,
            visits=visits,
            choice=choice,
            mass=mass,
            unlogged=unlogged,
            moves=(moves.data, moves.indices, moves.indptr),
            ridges=ridges,
        )


def _weights(tally: Tally, mass: Array) -> Array:
    """dβ / n."""
    return np.asarray(spread(tally, mass).sum(axis=1))


def _balancing_weights(tally: Tally, ridges: Array, mass: Array) -> Array:
    return pair_cells(tally).model(ridges).weights(blind.cell_mass(tally, mass))


def _balancing_carried(tally: Tally, ridges: Array, mass: Array) -> Array:
    return blind.carried(tally, _balancing_weights(tally, ridges, mass))


def _carried(tally: Tally, mass: Array) -> Array:
    """How much of mass[s, a, u] each group carries to its next node."""
    carried: Array = tally.count * (spread(tally, mass) * routes(tally).boost).sum(axis=1)
    return carried


def _expected_rows(tally: Tally, question: Question) -> Array:
    if question.behavior is None:
        return np.asarray(tally.support.sum(axis=2))
    rows: Array = tally.visits[:, None] * dots(question.behavior, prior(tally).by_state[:, None])
    return rows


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


def _trap_concern(
    trapped: Array, exits: Array, visits: Array, criterion: Criterion
) -> Concern | None:
    if criterion.is_sum:
        if trapped.sum() < 0.01:
            return None
        return Concern(
            "never_ends",
            f"In {trapped.sum():.0%} of episodes the policy enters states from which the log "
            "shows it no way to an end, so its total may be unbounded. The interval is widened "
            "and verdicts are withheld. Use the discounted criterion, or log more episodes.",
            withholds_verdict=True,
        )
    if visits[exits > 0].sum() < 0.05:
        return None
    return Concern(
        "disconnected",
        "The logged chain is disconnected: some states are never left once entered, so the "
        "long-run average depends on where one starts or on exits that the log has missed. The "
        "interval is widened. Use the discounted criterion, or log longer trajectories.",
    )
