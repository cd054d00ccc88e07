"""The default estimator under a confounder that lasts.

The class joins the state. Each row stands once in every class, as often as its posterior says,
and the engine values that log as one without a confounder. A row's influence is then what it does
there, and what it does to the fit.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import chdtri

from cope.confounders.lasting.choice import Chosen
from cope.confounders.prior import choices
from cope.core.arrays import Array, normalise
from cope.core.conventions import ALARM
from cope.core.endings import LOST
from cope.core.memory import remembered
from cope.core.pooling import clusters
from cope.core.stages import Confidence, Estimand, Gram, Penalty, Schedule, weighted_estimate
from cope.core.transitions import Transitions, without_confounder
from cope.estimators.balanced import BalancedEstimate, BalancedMoments, BalancedWeights
from cope.estimators.ratio import FlowBalance
from cope.estimators.unconfounded import averaged_estimand
from cope.inference.flow import Flow, FlowRatio, expected, move_matrix
from cope.inference.interval import Influence, Rare, spanning
from cope.states.choice import features_of
from cope.states.classes import in_classes, policy_in_classes
from cope.states.regression import imputed

SLOWEST = 1e-4
"""A long-run average lets classes switch at least this often, so that its chain is connected."""


@dataclass(frozen=True, eq=False)
class LastingGram(Gram):
    """C has no part under a lasting confounder, so this stage holds the whole answer."""

    estimate: BalancedEstimate


@dataclass(frozen=True)
class AnyMoments:
    inner: BalancedMoments

    def gram(
        self, transitions: Transitions, estimand: Estimand, ratio: FlowRatio, confidence: Confidence
    ) -> Gram:
        if transitions.lasting is None:
            return self.inner.gram(transitions, estimand, ratio, confidence)
        found = self._lasting(transitions, estimand, confidence)
        if transitions.lasting.has_rival:
            plain = without_confounder(transitions), averaged_estimand(transitions, estimand)
            errors = found.errors + self._solved(*plain, confidence)[1].errors
            found = replace(
                found, errors=errors, interval=spanning(errors, transitions, confidence.level)
            )
        return LastingGram(found.notes, found)

    def _solved(
        self, log: Transitions, estimand: Estimand, confidence: Confidence
    ) -> tuple[FlowRatio, BalancedEstimate]:
        ratio = FlowBalance(self.inner.space).ratio(log, estimand)
        gram = self.inner.gram(log, estimand, ratio, confidence)
        return ratio, BalancedWeights(self.inner.space).solve(log, gram, "auto")

    def _lasting(
        self, log: Transitions, estimand: Estimand, confidence: Confidence
    ) -> BalancedEstimate:
        criterion, chosen, shares = estimand.criterion, log.lasting, log.posterior.T
        is_held = not (criterion.is_sum or log.terminated.any() or _drifts(log))
        joint = _joint(log, is_held)
        target = Schedule.of(estimand.target).each(lambda own: policy_in_classes(own, log))
        ratio, found = self._solved(joint, Estimand(target, criterion), confidence)
        errors, flow = found.errors[0], Flow(features_of(joint, self.inner.space), ratio, criterion)

        own = errors.influence
        by_row = (own.offset + own.start * (joint.starts > 0)).reshape(shares.shape)
        by_row = by_row * (counts := joint.count.reshape(shares.shape)) / shares.clip(1e-300)
        by_switch = _by_switch(flow, len(shares))
        if is_held:
            by_switch, by_share = _through_holding(by_switch, _switching(chosen), _shares(log))
            by_row = by_row + np.outer(by_share - by_share @ _shares(log), _row_shares(log))
        offset = (shares * by_row).sum(axis=0) + chosen.fit.influence(by_row, by_switch)
        # Only a whole trajectory's terms are independent of the others'.
        cluster = clusters(log).cluster
        offset = (np.bincount(cluster, offset - offset.mean()) / np.bincount(cluster))[cluster]
        influence = Influence(0 * offset, offset, 0 * offset, _renamed(own.unseen))
        weights = (counts * found.weights.reshape(shares.shape)).sum(axis=0)
        rare = {"rewards": Rare(weights / log.rows, errors.rare["rewards"].reach)}
        errors = replace(errors, influence=influence, rare=rare, unlogged=_renamed(errors.unlogged))
        notes = weighted_estimate(log, weights, found.notes).notes
        interval = errors.interval(log, confidence.level)
        return BalancedEstimate(found.value, weights, notes, interval, 0.0, (errors,), found.path)


@dataclass(frozen=True)
class AnyWeights:
    inner: BalancedWeights
    reads_penalty: ClassVar[bool] = True

    def solve(self, transitions: Transitions, gram: Any, C: Penalty) -> BalancedEstimate:
        is_solved = isinstance(gram, LastingGram)
        return gram.estimate if is_solved else self.inner.solve(transitions, gram, C)


def _renamed(parts: Mapping[str, Any]) -> dict[str, Any]:
    """They have other shapes than a plain log's parts of the same name."""
    return {f"{name}, by class": part for name, part in parts.items()}


def _row_shares(log: Transitions) -> Array:
    return normalise(log.count if log.sample_weight is None else log.sample_weight)


def _shares(log: Transitions) -> Array:
    return np.asarray(_row_shares(log) @ log.posterior)


def _switching(chosen: Chosen) -> Array:
    return chosen.fit.evidence.chain(chosen.fit.theta)[1]


@remembered
def _joint(log: Transitions, is_held: bool) -> Transitions:
    switching = _switching(log.lasting)
    return in_classes(log, _held(switching, _shares(log)) if is_held else switching)


@remembered
def _drifts(log: Transitions) -> bool:
    """Whether a chain that keeps the classes' shares is rejected, by the likelihood ratio."""
    fit = log.lasting.fit
    shares = fit.posterior().mean(axis=1)
    held = fit.with_chain(shares, _held(_switching(log.lasting), shares))
    gain = fit.smoothed().log_likelihood.sum() - held.log_likelihood
    return bool(2 * gain > chdtri(len(shares) - 1, ALARM))


def _held(switching: Array, shares: Array) -> Array:
    """The nearest chain that keeps these shares.

    If classes hardly switch, their own long-run shares are a ratio of rates that are all but zero.
    """
    flows = shares[:, None] * (switching + SLOWEST * shares) * (1 - np.eye(len(shares)))
    both = (flows + flows.T) / 2
    level = np.linalg.lstsq(
        np.diag(both.sum(axis=1)) - both, flows.sum(axis=0) - flows.sum(axis=1)
    )[0]
    moves = (flows + both * (level[:, None] - level) / 2) / shares[:, None]
    return np.asarray(moves + np.diag(1 - moves.sum(axis=1)))


def _through_holding(by_held: Array, switching: Array, shares: Array) -> tuple[Array, Array]:
    """A derivative in `_held`, as those in its two arguments."""
    size, small, point = len(shares), 1e-6, np.append(switching, shares)

    def value(x: Array) -> float:
        return float(np.vdot(by_held, _held(x[:-size].reshape(size, size), x[-size:])))

    slopes = np.array(
        [value(point + own) - value(point - own) for own in small * np.eye(len(point))]
    )
    return slopes[:-size].reshape(size, size) / (2 * small), slopes[-size:] / (2 * small)


def _by_switch(flow: Flow, classes: int) -> Array:
    """∂ value / ∂ P(u' | u): the mass that arrives in class u, times its value if it were in u'."""
    features, ratio = flow.features, flow.ratio
    q_values = features.at_sites(imputed(features).fit(features.transitions.reward))
    values = flow.values([expected(features, own, q_values) for own in ratio.policies]).by_step
    found = np.zeros((classes, classes))
    for span, policy in zip(flow.course.spans, ratio.policies, strict=True):
        moves = move_matrix(features, features.moves(choices(features, policy), flow.onward))
        arriving, later = (
            own[:, :LOST].reshape(len(own), classes, -1)
            for own in (ratio.visits[span] @ moves, values[1:][span])
        )
        found += flow.criterion.gamma * np.einsum("tuk,tvk->uv", arriving, later)
    return found
