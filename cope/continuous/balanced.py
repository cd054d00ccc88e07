"""The default estimator for continuous problems."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from cope.balancing.balanced import IntervalGram, with_fit_error, within_interval
from cope.balancing.learned import SOLVING_PRECISION
from cope.continuous.checks import assumption_concerns, region_concern
from cope.continuous.interval import find_centre, full_target
from cope.continuous.paper import RidgePath
from cope.continuous.rewards import learn_prior, reward_of
from cope.continuous.space import Space
from cope.continuous.transitions import FeatureRatio, transitions_of, with_total
from cope.core.arrays import Array
from cope.core.stages import Confidence, Estimate, Penalty, Question
from cope.core.tally import Tally
from cope.inference.centre import reward_span
from cope.inference.concerns import identification_concern


@dataclass(frozen=True, eq=False)
class SmoothGram(IntervalGram):
    path: RidgePath | None
    """None if the interval's centre is the estimate."""
    penalty: float
    rough: Array | float = 0.0


@dataclass(frozen=True)
class LearnedKernelFeatures:
    space: Space = field(default_factory=Space)
    kernel: bool = True
    """False to use the interval's centre as the estimate."""

    def gram(
        self, tally: Tally, question: Question, ratio: FeatureRatio, confidence: Confidence
    ) -> SmoothGram:
        reward, moves = reward_of(tally, self.space), transitions_of(tally, self.space)
        centre = find_centre(reward, moves, ratio, question.criterion, confidence)
        centre = with_fit_error(tally, centre)
        interval = centre.terms.interval(tally, confidence.level)
        unidentified = identification_concern(interval, centre.lasting_bias)
        unlogged = centre.terms.gaps.visits.sum() / abs(tally.count @ centre.weights)
        notes = ratio.notes.plus(
            *assumption_concerns(moves.design),
            unidentified,
            region_concern(tally, ratio, unlogged),
            identified=unidentified is None,
            unlogged_mass=unlogged,
            rank=len(reward.moments),
            next_state_term=reward.spectrum.extra.shape[1] > 0,
        )
        if not (self.kernel and tally.uses_next_state and reward_span(tally) > 0):
            return SmoothGram(notes, centre.terms, interval, None, np.nan)
        prior, target = learn_prior(tally, self.space), full_target(reward, ratio)
        path = RidgePath(prior.directions, prior.eigenvalues, prior.readout @ target)
        spectrum = reward.spectrum
        before = spectrum.moments(np.full(len(ratio.d), tally.count @ centre.weights / tally.rows))
        after = spectrum.metric @ (spectrum.vectors * spectrum.revealed) @ spectrum.vectors.T
        after = after @ (spectrum.metric @ path.coefficients(prior.penalty))
        sizes = {
            f"imbalance_{when}": np.sqrt(max(prior.signal * missed @ prior.kernel @ missed, 0))
            for when, missed in (("before", before - target), ("after", after - target))
        }
        return SmoothGram(
            notes.plus(**sizes), centre.terms, interval, path, prior.penalty, ratio.rough
        )


@dataclass(frozen=True)
class SmoothWeights:
    """Kernel ridge weights, moved toward the interval's centre if they fall outside."""

    space: Space = field(default_factory=Space)
    reads_penalty: ClassVar[bool] = True

    def solve(self, tally: Tally, gram: SmoothGram, C: Penalty) -> Estimate:
        weights = gram.terms.influence.slope
        if gram.path is not None:
            C = gram.penalty if C == "auto" else max(C, tally.rows / SOLVING_PRECISION)
            found = reward_of(tally, self.space).spectrum.at_rows(gram.path.coefficients(C))
            weights = with_total(tally, found + gram.rough, float(tally.count @ weights))
            gram = replace(gram, notes=gram.notes.plus(C=C))
        return within_interval(tally, gram, weights)
