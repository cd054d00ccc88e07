"""The marginal sensitivity model: the worst reweighting of a log at a given strength Γ.

If U changes the odds of an action by at most Γ, the rows of (s, a) may be reweighted within
[p + (1 − p)/Γ, p + Γ(1 − p)], with mean one, where p = π_b(a|s). The worst case gives the top
weight to the best (or worst) 1/(1 + Γ) of the rows. It is found by policy iteration.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from cope.core.arrays import Array, normalise, sum_by
from cope.core.criteria import Criterion
from cope.core.flow import END, LOST, chain_of, routes
from cope.core.moves import inflow, transitions
from cope.core.tally import Tally
from cope.inference.interval import Influence
from cope.inference.rewards import pair_cells
from cope.ratios.closed import exit_chances
from cope.ratios.unlogged import logged_choice

ROUNDS = 40


@dataclass(frozen=True, eq=False)
class Rows:
    """A tally whose groups each have one reward, arranged by cell."""

    tally: Tally
    criterion: Criterion

    @cached_property
    def cell(self) -> Array:
        return pair_cells(self.tally).cell

    @cached_property
    def share(self) -> Array:
        """Each group's share of its cell. Rows with a next state stand in for cut ones."""
        weight = self.tally.count * routes(self.tally).boost[:, 0]
        return np.asarray(weight / np.bincount(self.cell, weight)[self.cell])

    @cached_property
    def reward(self) -> Array:
        """The rewards, shifted so that each cell keeps the mean of all its rows."""
        tally, rows = self.tally, pair_cells(self.tally).rows[self.cell]
        missed = np.bincount(self.cell, (tally.count / rows - self.share) * tally.reward)
        return np.asarray(tally.reward + missed[self.cell])

    @cached_property
    def free(self) -> Array:
        """1 − p: the part of the state's rows in which the action's outcome is unseen."""
        return np.asarray(
            1 - pair_cells(self.tally).rows[self.cell] / self.tally.visits[self.tally.state]
        )

    def mean(self, values: Array) -> Array:
        """Each group's cell mean."""
        return np.asarray(np.bincount(self.cell, self.share * values)[self.cell])

    def tilt(self, score: Array, odds: float) -> tuple[Array, Array]:
        """The weights in [1/Γ, Γ] with the greatest mean score, and each cell's marginal group."""
        order = np.argsort(self.cell - 0.5 * (score - score.min()) / (np.ptp(score) + 1e-300))
        share, cell = self.share[order], self.cell[order]
        room = 1 / (1 + odds) - (np.cumsum(share) - share - cell)
        raised = np.empty(len(order))
        raised[order] = np.divide(room, share, out=np.zeros(len(order)), where=share > 0).clip(0, 1)
        last = (
            np.searchsorted(cell, np.arange(cell[-1] + 1))
            + np.bincount(cell, room > 0).astype(int)
            - 1
        )
        return 1 / odds + (odds - 1 / odds) * raised, order[last][self.cell]


@dataclass(frozen=True, eq=False)
class Course:
    """A policy's course on a reweighted log."""

    value: float
    mass: Array
    """The policy's visits to each group's cell."""
    outcome: Array
    """R + γ h(s')."""
    start: Array


@dataclass(frozen=True, eq=False)
class Follower:
    """A policy, ready to be run on any reweighting."""

    rows: Rows
    target: Array

    @cached_property
    def choice(self) -> Array:
        return logged_choice(self.rows.tally, self.target)

    @cached_property
    def _exits(self) -> Array | None:
        tally, criterion = self.rows.tally, self.rows.criterion
        moves = transitions(tally, tally.at_cell(self.choice)[:, 0] * self.rows.share, criterion)
        exits, _ = exit_chances(tally, moves, self.choice, criterion)
        return exits if exits.any() else None

    def run(self, tilt: Array) -> Course:
        rows, tally, criterion = self.rows, self.rows.tally, self.rows.criterion
        chosen = tally.at_cell(self.choice)[:, 0]
        carried = chosen * rows.share * (1 + rows.free * (tilt - 1))
        chain = chain_of(transitions(tally, carried, criterion, self._exits), criterion)
        earned = sum_by(tally.state, carried * rows.reward, tally.shape[0] + 2)
        visits, values = chain.visits(inflow(tally, criterion)), chain.values(earned)
        first, episodes = values[:LOST][tally.state], max(tally.starts.sum(), 1)
        start = (1 if criterion.is_sum else visits[END]) * (first - normalise(tally.starts) @ first)
        outcome = rows.reward + criterion.gamma * values[routes(tally).node]
        return Course(
            float(visits @ earned), visits[tally.state] * chosen, outcome, start / episodes
        )


@dataclass(frozen=True, eq=False)
class Extreme:
    value: float
    influence: Influence
    shortfall: float
    """How much thin cells, whose extremes are not in the log, are expected to hide."""
    score: Array
    """The derivative in each group's weight, from which the next search can start."""


def greatest(
    rows: Rows, signed: Sequence[tuple[float, Follower]], odds: float, score: Array | None = None
) -> Extreme:
    """The greatest Σ sign × value that one reweighting gives.

    For one policy the search is exact. For a difference it is a local one.
    """

    def attempt(tilt: Array) -> tuple[float, Array, list[Course]]:
        courses = [follower.run(tilt) for _, follower in signed]
        pairs = [(sign, course) for (sign, _), course in zip(signed, courses, strict=True)]
        derivative = sum(sign * course.mass * course.outcome for sign, course in pairs)
        return sum(sign * course.value for sign, course in pairs), np.asarray(derivative), courses

    tilt = np.ones(len(rows.cell)) if score is None else rows.tilt(score, odds)[0]
    (value, score, courses), step = attempt(tilt), 1.0
    for _ in range(ROUNDS):
        better, marginal = rows.tilt(score, odds)
        if (rows.share * rows.free * (better - tilt)) @ score <= 1e-9 * (
            rows.share @ np.abs(score - rows.mean(score))
        ):
            break
        trial = tilt + step * (better - tilt)
        found = attempt(trial)
        if found[0] > value:
            tilt, (value, score, courses) = trial, found
        elif (step := step / 2) < 0.1:
            break
    signs = np.array([sign for sign, _ in signed])
    mass, start = signs @ [c.mass for c in courses], signs @ [c.start for c in courses]
    influence, shortfall = _errors(rows, tilt, score, score[marginal], mass, start, odds)
    return Extreme(value, influence, shortfall, score)


def _errors(
    rows: Rows, tilt: Array, score: Array, threshold: Array, mass: Array, start: Array, odds: float
) -> tuple[Influence, float]:
    """A cell is worth p × its mean + (1 − p) × its tilted mean. All three are estimated."""
    tally, free = rows.tally, rows.free
    plain, tilted = rows.mean(score), rows.mean(tilt * score)
    moved = (1 - free) * (score - plain) + free * (tilt * (score - threshold) + threshold - tilted)
    gain = plain - tilted
    usual = (
        sum_by(tally.state, tally.count * gain, tally.shape[0])[tally.state]
        / tally.visits[tally.state]
    )
    per_row = rows.share / tally.count
    offset = per_row * moved + (gain - usual) / tally.visits[tally.state]
    slope = per_row * mass * (1 + free * (tilt - 1))
    # For a normal outcome the tilt gains (Γ − 1/Γ) × the density at the threshold × sd. A cell of
    # N rows shows about 1/N less of that.
    size = pair_cells(tally).rows[rows.cell]
    weight = rows.share * np.abs(mass)
    spread = np.sqrt(
        (rows.share * size)
        @ (score - plain) ** 2
        / max((rows.share * (size - 1)) @ mass**2, 1e-300)
    )
    density = np.exp(-(ndtri(1 / (1 + odds)) ** 2) / 2) / np.sqrt(2 * np.pi)
    shortfall = (odds - 1 / odds) * density * spread * (weight @ (free / size))
    return Influence(slope, offset, np.zeros((len(slope), 1)), start, 0.0), float(shortfall)
