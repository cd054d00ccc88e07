"""The default estimator: balance under a learned kernel, inside an interval that needs none."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from cope.balancing.hierarchy import TERMS, Hierarchy, quadratic_forms
from cope.balancing.learned import SOLVING_PRECISION, LearnedKernel, kernel_reward, learn_kernel
from cope.balancing.moments import gram_blocks
from cope.balancing.trends import Trends, find_trends
from cope.core.arrays import Array
from cope.core.flow import FlowRatio
from cope.core.stages import (
    Confidence,
    Estimate,
    Gram,
    Interval,
    Penalty,
    Question,
    weighted_estimate,
)
from cope.core.tally import Tally, per_log
from cope.inference.blind import blind_centre
from cope.inference.centre import Centre, find_centre
from cope.inference.concerns import interval_notes, weight_concern
from cope.inference.influence import Flow
from cope.inference.interval import ErrorTerms
from cope.inference.linear import LinearModel, NextStateTerm, outcomes
from cope.inference.rewards import pair_cells, reward_shape, reward_variance
from cope.latent.scores import fit_influence

MANY_PAIRS = 2_000


@dataclass(frozen=True, eq=False)
class IntervalGram(Gram):
    """A gram that comes with an interval. Its terms let two policies be compared."""

    terms: ErrorTerms
    interval: Interval


@dataclass(frozen=True, eq=False)
class BalancedGram(IntervalGram):
    mass: Array
    """t[s, a, u]."""
    exact: Array
    """dβ / n."""
    kernel: LearnedKernel | None
    """None if the interval's centre is the estimate, as when R is a function of the logged row."""
    trends: Trends | None


@dataclass(frozen=True)
class LearnedFeatures:
    """Learn the kernel, and find the interval."""

    kernel: bool = True
    """False to use the interval's centre as the estimate."""

    def gram(
        self, tally: Tally, question: Question, ratio: FlowRatio, confidence: Confidence
    ) -> BalancedGram:
        flow = Flow(tally, ratio, question.criterion)
        if ratio.ridges is None:
            centre = find_centre(flow, confidence)
        else:
            centre = with_fit_error(tally, blind_centre(flow, ratio.ridges, confidence))
        interval = centre.terms.interval(tally, confidence.level)
        kernel, trends = None, None
        if self.kernel and _kernel_helps(tally):
            kernel = learn_kernel(tally)
            trends = find_trends(tally, question.target, *_learned_model(tally), kernel.noise)
        return BalancedGram(
            interval_notes(flow, interval, centre.lasting_bias),
            centre.terms,
            interval,
            ratio.mass,
            ratio.weights / tally.rows,
            kernel,
            trends,
        )


@dataclass(frozen=True)
class KernelWeights:
    """W = n X (XᵀX + C K⁻¹)⁻¹ t, moved toward the interval's centre if it falls outside."""

    reads_penalty: ClassVar[bool] = True

    def solve(self, tally: Tally, gram: BalancedGram, C: Penalty) -> Estimate:
        weights, notes = gram.terms.influence.slope, gram.notes
        if gram.kernel:
            weights = _kernel_weights(tally, gram, gram.kernel, C)
            notes = notes.plus(C=gram.kernel.penalty if C == "auto" else C)
        estimate = within_interval(tally, replace(gram, notes=notes), weights)
        return replace(estimate, notes=estimate.notes.plus(**_imbalances(tally, gram, estimate)))


def _kernel_helps(tally: Tally) -> bool:
    """Without a confounder, over many pairs, noise averages out and shrinkage's bias does not."""
    if not tally.is_confounded and pair_cells(tally).size >= MANY_PAIRS:
        return False
    return tally.uses_next_state and reward_shape(tally).kind != "determined"


def with_fit_error(tally: Tally, centre: Centre) -> Centre:
    """Add the error of the latent model's fit, if the posterior came from one."""
    if tally.model is None or centre.sensitivity is None:
        return centre
    influence = centre.terms.influence.plus(*fit_influence(tally, centre.sensitivity))
    return replace(centre, terms=replace(centre.terms, influence=influence))


def within_interval(tally: Tally, gram: IntervalGram, weights: Array) -> Estimate:
    """The estimate Σ w R, blended with the centre's weights just enough to lie in the interval."""
    interval, centre = gram.interval, gram.terms.centre
    value = tally.mean(weights) * tally.rows
    inside = min(max(value, interval.lower), interval.upper)
    blend = 0.0 if inside == value else (value - inside) / (value - centre)
    weights = (1 - blend) * weights + blend * gram.terms.influence.slope
    notes = gram.notes.plus(unblended=value, blend=blend)
    estimate = weighted_estimate(tally, tally.rows * weights, notes)
    return replace(
        estimate,
        value=inside,
        interval=interval,
        notes=estimate.notes.plus(weight_concern(tally, estimate.notes)),
    )


@per_log
def _model(tally: Tally, scales: tuple[float, ...]) -> LinearModel:
    hierarchy, (states, actions, values) = (
        Hierarchy(gram_blocks(tally), np.array(scales)),
        tally.shape,
    )
    return LinearModel(
        tally.cell,
        states * actions,
        tally.posterior,
        tally.count,
        lambda moments: hierarchy.inverse(moments.reshape(states, actions, values)).reshape(
            -1, values
        ),
    )


@per_log
def _learned_model(tally: Tally) -> tuple[LinearModel, Array]:
    """The model at the automatic C, and the reward that it leaves unexplained."""
    kernel = learn_kernel(tally)
    model = _model(tally, tuple(kernel.scales / kernel.penalty))
    return model, model.residual(kernel_reward(tally))


def _kernel_weights(tally: Tally, gram: BalancedGram, kernel: LearnedKernel, C: Penalty) -> Array:
    C = kernel.penalty if C == "auto" else max(C, tally.rows / SOLVING_PRECISION)
    model, scale = _model(tally, tuple(kernel.scales / C)), C / kernel.penalty
    weights, residual = model.weights(gram.mass), model.residual
    if kernel.next_penalty is not None:
        term = NextStateTerm(model, outcomes(tally), penalty=scale * kernel.next_penalty)
        weights, residual = term.rebalanced(weights, gram.exact), term.residual
    if gram.trends:
        weights = gram.trends.rebalanced(model, residual, weights, gram.mass, scale)
    # The free constant makes the totals agree. This removes the rounding error.
    exact: Array = weights + (gram.mass.sum() - tally.count @ weights) / tally.rows
    return exact


def _imbalances(tally: Tally, gram: BalancedGram, estimate: Estimate) -> dict[str, float]:
    """‖XᵀW/n − t‖ in the kernel's norm, with equal weights and with W, in the reward's units.

    It is the bias that the imbalance would cause in a typical reward of this kernel.
    """
    scales = np.full(len(TERMS), reward_variance(tally) / len(TERMS))
    if gram.kernel:
        scales = gram.kernel.scales * gram.kernel.noise / gram.kernel.penalty
    before = tally.support * gram.mass.sum()
    after = tally.by_cell(estimate.weights[:, None] * tally.expected)
    return {
        f"imbalance_{when}": float(np.sqrt(scales @ quadratic_forms(mass / tally.rows - gram.mass)))
        for when, mass in (("before", before), ("after", after))
    }
