"""A continuous log's transitions, and the ratio as its stage hands it on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from cope.continuous.design import Design, Grams, design_of
from cope.continuous.space import Space
from cope.continuous.spectrum import Spectrum, find_spectrum
from cope.core.arrays import Array
from cope.core.moves import start_shares
from cope.core.stages import Ratio
from cope.core.tally import UNKNOWN, Tally, per_log
from cope.errors import InputError


@dataclass(frozen=True, eq=False)
class Transitions:
    """The regression of the next state's features on Φ. Its weights are the learned β.

    If the posterior used the next state, a row's draws are as good as its true U, so the imputed
    Gram matrix serves. If not, it takes the same balancing as a reward does.
    """

    design: Design
    weight: Array
    """Zero for a cut row. Terminated rows, which are never cut, are thinned to match."""
    grams: Grams

    @cached_property
    def spectrum(self) -> Spectrum:
        return find_spectrum(self.design, self.grams)

    @cached_property
    def _factor(self) -> Any:
        return linalg.cho_factor(self.grams.imputed + self.design.ridge)

    @cached_property
    def moments(self) -> Array:
        """Xᵀ [ψ(s') where the episode goes on, whether it ends]."""
        ended, weight = self.design.tally.terminated, self.weight * self.design.tally.count
        going = self.design.moments(self.design.following, weight * ~ended)
        return np.column_stack([going, self.design.moments(np.ones(len(ended)), weight * ended)])

    def inverse(self, moments: Array, ridge: float) -> Array:
        if self.design.tally.uses_next_state:
            return np.asarray(linalg.cho_solve(self._factor, moments))
        return self.spectrum.inverse(moments, ridge)

    def weights(self, target: Array, ridge: float) -> Array:
        return np.asarray(self.weight * self.design.at_rows(self.inverse(target, ridge)))


@per_log
def transitions_of(tally: Tally, space: Space) -> Transitions:
    design, cut = design_of(tally, space), (tally.next_state == UNKNOWN) & ~tally.terminated
    if cut.all():
        raise InputError("No row of the log has a next state, so the ratio cannot be estimated.")
    if not cut.any():
        return Transitions(design, np.ones(len(cut)), design.grams)
    kept = 1 - tally.count[cut].sum() / tally.count[~tally.terminated].sum()
    weight = np.where(tally.terminated, kept, ~cut)
    dropped = design.weighted_grams(tally.count * (1 - weight))
    grams = Grams(*(whole - vars(dropped)[kind] for kind, whole in vars(design.grams).items()))
    return Transitions(design, weight, grams)


@dataclass(frozen=True, eq=False)
class FeatureRatio(Ratio):
    """Here `d` has one entry for each group."""

    choices: Array
    target: Array
    """t."""
    system: Array | None = None
    """A, where Aᵀθ = the inflow gives d = ψ·θ, and A η = E[ψ r] gives h = ψ·η."""
    ridge: float = 0.0
    rough: Array | float = 0.0
    """Weights, to be added to any others, for the target's detail that the features miss."""


def start_features(design: Design) -> Array:
    """E[ψ(s₀)]."""
    starts = design.tally.starts
    start_shares(design.tally)
    return np.asarray(starts[starts > 0] @ design.state[starts > 0] / starts.sum())


def with_total(tally: Tally, weights: Array, total: float) -> Array:
    """Spread over the rows what the weights' total lacks of the target's."""
    return np.asarray(weights + (total - tally.count @ weights) / tally.rows)
