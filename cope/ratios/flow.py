"""The ratio from flow balance: E[d(S) β (h(S') − h(S))] = 0 for every h.

Unlike the paper's moment, this holds however the logged states are distributed. For discrete
states it makes d the visits of the β-weighted empirical chain, over the log's own.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cope.core.arrays import Array, divide, dots, sum_by
from cope.core.chain import Chain
from cope.core.criteria import Criterion
from cope.core.flow import LOST, FlowRatio, chain_of, routes
from cope.core.moves import inflow, transitions
from cope.core.stages import Concern, Notes, Question
from cope.core.tally import Tally
from cope.inference.assumptions import prior
from cope.inference.blind import choose_ridges
from cope.ratios.carriers import ByBalancing, ByPosterior
from cope.ratios.closed import exit_chances
from cope.ratios.unlogged import logged_choice, stand_in_shift, unseen_chance

TRAP_ROWS = 30
"""A class that this many rows never left may really have no exit."""


@dataclass(frozen=True)
class FlowBalance:
    """β comes from the behaviour policy that the posterior implies, which has the least variance.

    A supplied behaviour policy says how likely each pair was to go unlogged.
    """

    def ratio(self, tally: Tally, question: Question) -> FlowRatio:
        criterion, source = question.criterion, inflow(tally, question.criterion)
        pilot = _pilot(tally, question)
        carrier: ByPosterior | ByBalancing = ByPosterior(tally)
        choice, moves, chain = pilot.choice, pilot.moves, pilot.chain
        if not tally.uses_next_state:
            carrier = ByBalancing(
                tally, choose_ridges(tally, pilot.visits[:LOST, None, None] * choice)
            )
            moves = transitions(tally, carrier.carried(choice), criterion, pilot.exits)
            chain = chain_of(moves, criterion)
        shift = stand_in_shift(tally, pilot.wanted, _expected_rows(tally, question))
        if shift is not None:
            source += criterion.gamma * sum_by(
                routes(tally).node, carrier.carried(shift), len(source)
            )
        visits = chain.visits(source, 1e-9, pilot.visits)
        mass = visits[:LOST, None, None] * choice + (0 if shift is None else shift)
        share = pilot.unlogged.sum() / pilot.visits[:LOST].sum()
        return FlowRatio(
            d=divide(visits[:LOST] * tally.rows, tally.visits),
            weights=tally.rows * carrier.weights(mass),
            notes=Notes().plus(
                _trap_concern(pilot, criterion), unlogged_mass=share, converged=True
            ),
            visits=visits,
            choice=choice,
            mass=mass,
            unlogged=pilot.unlogged,
            moves=(moves.data, moves.indices, moves.indptr),
            traps=pilot.traps,
            ridges=carrier.ridges,
        )


@dataclass(frozen=True, eq=False)
class Pilot:
    """A rough solution of the β-weighted chain, which shows where the log runs out."""

    choice: Array
    exits: Array
    traps: Array
    moves: Any
    chain: Chain
    visits: Array
    wanted: Array
    """[s, a, u]: the target's visits, logged or not."""
    unlogged: Array


def _pilot(tally: Tally, question: Question) -> Pilot:
    criterion, confounder = question.criterion, prior(tally).by_state
    wanted = confounder[:, None, :] * question.target
    choice = logged_choice(tally, wanted)
    carried = ByPosterior(tally).carried(choice)
    moves = transitions(tally, carried, criterion)
    exits, classes = exit_chances(tally, moves, choice, criterion)
    if exits.any():
        moves = transitions(tally, carried, criterion, exits)
    chain = chain_of(moves, criterion)
    visits = chain.visits(inflow(tally, criterion), 1e-5).clip(0)
    wanted = visits[:LOST, None, None] * wanted
    # Three kinds of step lead to the unknown: unlogged ones, those into dead ends, and exits.
    dead_end = routes(tally).node == len(visits) + LOST
    unlogged = dots(wanted, unseen_chance(tally, confounder))
    unlogged += criterion.gamma * tally.by_cell(visits[tally.state] * carried * dead_end)
    unlogged += (visits[:LOST] * exits)[:, None] * choice.sum(axis=2)
    traps = np.where((exits > 0) & (exits < 1 / TRAP_ROWS) & (not criterion.is_sum), classes, -1)
    return Pilot(choice, exits, traps, moves, chain, visits, wanted, unlogged)


def _expected_rows(tally: Tally, question: Question) -> Array | None:
    if question.behavior is None:
        return None
    rows: Array = tally.visits[:, None] * dots(question.behavior, prior(tally).by_state[:, None])
    return rows


def _trap_concern(pilot: Pilot, criterion: Criterion) -> Concern | None:
    visits, exits = pilot.visits[:LOST], pilot.exits
    if criterion.is_sum:
        if visits @ exits < 0.01:
            return None
        return Concern(
            "never_ends",
            f"In {min(visits @ exits, 1):.0%} of episodes the policy enters states from which "
            "the log shows it no way to an end, so its total may be unbounded. The interval is "
            "widened and verdicts are withheld. Use the discounted criterion, or log more.",
            withholds_verdict=True,
        )
    trapped = np.bincount(pilot.traps + 1, visits)[1:]
    doubtful = trapped.max() < 0.99 if len(trapped) else visits[exits > 0].sum() > 0.05
    if not doubtful:
        return None
    return Concern(
        "disconnected",
        "The logged chain is disconnected: some states are never left once entered, so the "
        "long-run average depends on where one starts or on exits that the log has missed. The "
        "interval is widened and verdicts are withheld. Use the discounted criterion, or log "
        "longer trajectories.",
        withholds_verdict=True,
    )
