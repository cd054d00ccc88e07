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

from cope.bounds.rows import Rows
from cope.core.arrays import Array, sum_by
from cope.inference.closed import unseen_exits
from cope.inference.flow import chain_matrix, chain_of, inflow
from cope.inference.influence import start_influence
from cope.inference.interval import Influence

ROUNDS = 40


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
    policy: Array
    """π[state, action, 1], moved onto what the log shows."""

    @cached_property
    def _chosen(self) -> Array:
        return self.rows.transitions.at_cell(self.policy)[:, 0]

    @cached_property
    def _exits(self) -> Array | None:
        features, criterion = self.rows.features, self.rows.criterion
        moves = chain_matrix(features, features.edges(self._chosen * self.rows.share), criterion)
        exits = unseen_exits(features, moves, self.policy, criterion)
        return exits.chance if exits else None

    def run(self, tilt: Array) -> Course:
        rows, features, criterion = self.rows, self.rows.features, self.rows.criterion
        carried = self._chosen * rows.share * (1 + rows.free * (tilt - 1))
        moves = chain_matrix(features, features.edges(carried), criterion, self._exits)
        chain = chain_of(features, moves, criterion)
        earned = sum_by(features.site, carried * rows.reward, moves.shape[0])
        visits, values = chain.visits(inflow(features, criterion)), chain.values(earned)
        return Course(
            float(visits @ earned),
            visits[features.site] * self._chosen,
            rows.reward + criterion.gamma * features.following(values),
            start_influence(features, criterion, visits, values),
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
    transitions, free = rows.transitions, rows.free
    plain, tilted = rows.mean(score), rows.mean(tilt * score)
    moved = (1 - free) * (score - plain) + free * (tilt * (score - threshold) + threshold - tilted)
    gain = plain - tilted
    usual = (
        sum_by(transitions.state, transitions.count * gain, transitions.shape[0])[transitions.state]
        / transitions.visits[transitions.state]
    )
    per_row = rows.share / transitions.count
    offset = per_row * moved + (gain - usual) / transitions.visits[transitions.state]
    slope = per_row * mass * (1 + free * (tilt - 1))
    # For a normal outcome the tilt gains (Γ − 1/Γ) × the density at the threshold × sd. A cell of
    # N rows shows about 1/N less of that.
    size = rows.size
    weight = rows.share * np.abs(mass)
    spread = np.sqrt(
        (rows.share * size)
        @ (score - plain) ** 2
        / max((rows.share * (size - 1)) @ mass**2, 1e-300)
    )
    density = np.exp(-(ndtri(1 / (1 + odds)) ** 2) / 2) / np.sqrt(2 * np.pi)
    shortfall = (odds - 1 / odds) * density * spread * (weight @ (free / size))
    return Influence(slope, offset, start, {}), float(shortfall)
