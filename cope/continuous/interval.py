"""The interval of a continuous problem: the same three sources of error, in features."""

from dataclasses import dataclass

import numpy as np

from cope.continuous.design import Design
from cope.continuous.lookup import times
from cope.continuous.points import confounder_of
from cope.continuous.rewards import Outcome, outcome_of
from cope.continuous.spectrum import RIDGES, local_mass
from cope.continuous.transitions import FeatureRatio, Transitions, start_features, with_total
from cope.core.arrays import Array, apply, dots
from cope.core.criteria import Criterion
from cope.core.stages import Confidence
from cope.inference.centre import Centre, reward_span
from cope.inference.interval import ErrorTerms, Gaps, Influence


def full_target(reward: Outcome, ratio: FeatureRatio) -> Array:
    """t, followed by the target's moments of the next state if the reward has such a term."""
    spectrum = reward.spectrum
    return np.append(
        ratio.target,
        spectrum.extra_moments(ratio.weights / spectrum.design.tally.rows - ratio.rough),
    )


@dataclass(frozen=True, eq=False)
class RewardFit:
    """R = μ(s, a, u) + g(s') + noise, and the weights that balance both terms."""

    weights: Array
    coefficients: Array
    """The weights' coefficients on Φ."""
    mu: Array
    effect: Array
    """g(s') at each group."""


@dataclass(frozen=True, eq=False)
class FutureFit:
    """Y = g(s') + γ h(s'), and its regression on Φ."""

    values: Array
    """h(s) at each group."""
    outcome: Array
    coefficients: Array
    surprise: Array
    start: Array


def find_centre(
    reward: Outcome,
    moves: Transitions,
    ratio: FeatureRatio,
    criterion: Criterion,
    confidence: Confidence,
) -> Centre:
    spectrum, tally = reward.spectrum, moves.design.tally
    target, ridge = full_target(reward, ratio), ratio.ridge
    if tally.uses_next_state:
        ridge = spectrum.best_ridge(
            target, reward.residual**0.5, reward.deviation, confidence.level
        )
    now = _fit_reward(reward, target, ridge, ratio)
    later = _fit_future(moves, ratio, criterion, now)
    value = tally.mean(now.weights) * tally.rows
    influence = _influence(reward, moves, ratio, now, later, 0 if criterion.is_sum else value)

    outcome = reward
    if not tally.uses_next_state:
        outcome = outcome_of(spectrum, tally.reward + later.outcome, tally.scatter)
    imbalance = spectrum.imbalance(target, ridge, outcome.deviation)
    if not tally.uses_next_state:
        future = np.sqrt(tally.count / tally.rows) * later.surprise
        imbalance = imbalance.with_future(future, float(outcome.deviation.mean()))
    terms = ErrorTerms(value, influence, imbalance, _gaps(moves, ratio, later.values, confidence))
    least = spectrum.imbalance(target, RIDGES[0], outcome.deviation).bound()
    lasting = least if least > 2 * influence.std_error(tally) else 0.0
    sensitivity = _sensitivity(moves.design, ratio, now, later) if tally.model else None
    return Centre(now.weights, terms, lasting, sensitivity)


def _fit_reward(reward: Outcome, target: Array, ridge: float, ratio: FeatureRatio) -> RewardFit:
    spectrum, design = reward.spectrum, reward.spectrum.design
    balance, size = spectrum.inverse(target, ridge), len(design.constant)
    fit = spectrum.vectors @ (spectrum.gain(ridge) * reward.moments)
    total = float(design.tally.count @ ratio.d) / design.tally.rows
    return RewardFit(
        with_total(design.tally, spectrum.at_rows(balance) + ratio.rough, total),
        balance[:size],
        fit[:size] + design.tally.mean_reward * design.constant,
        times(spectrum.extra, fit[size:]),
    )


def _fit_future(
    moves: Transitions, ratio: FeatureRatio, criterion: Criterion, now: RewardFit
) -> FutureFit:
    design = moves.design

    def regress(values: Array) -> Array:
        return moves.inverse(design.moments(values, moves.weight * design.tally.count), ratio.ridge)

    values, ahead, start = _values(design, ratio, criterion, now.mu + regress(now.effect))
    outcome = now.effect + ahead
    coefficients = regress(outcome)
    surprise = moves.weight * (outcome - design.at_rows(coefficients))
    return FutureFit(values, outcome, coefficients, surprise, start)


def _influence(
    reward: Outcome,
    moves: Transitions,
    ratio: FeatureRatio,
    now: RewardFit,
    later: FutureFit,
    gain: float,
) -> Influence:
    """`gain` is the value for an average, and zero for a sum."""
    design, tally = moves.design, moves.design.tally
    # Through the reward's regression.
    offset = now.weights * (tally.reward - now.effect - design.at_rows(now.mu))
    offset += _shadow_part(design, now.coefficients, now.mu)
    # Through the regression of what follows.
    carry, carried = moves.inverse(ratio.target, ratio.ridge), ratio.weights / tally.rows
    if tally.uses_next_state:
        expected = dots(design.own(carry), apply(design.square, design.own(later.coefficients)))
        expected += ratio.rough * design.at_rows(later.coefficients)
        offset += carried * later.outcome - moves.weight * expected
    else:
        offset += carried * (later.outcome - design.at_rows(later.coefficients))
        offset += moves.weight * _shadow_part(design, carry, later.coefficients)
    # Through the target's moments, which are sample means too.
    worth = dots(design.by_action(now.mu + later.coefficients), ratio.choices).sum(axis=1)
    offset += ratio.d * (worth - later.values - gain) / tally.rows

    noises = np.array([reward.residual, tally.count @ later.surprise**2 / tally.rows])
    hidden = np.stack([now.weights, carried], axis=1)
    hidden *= np.sqrt(np.outer(_leverage(design, reward.spectrum.revealed), noises))
    # Fitting k features to a row's own draws and next state biases the chain by a term in k/n.
    thin = tally.is_confounded * len(design.constant) / tally.rows * np.sqrt(noises[1]) / 2
    return Influence(
        now.weights, offset, hidden, later.start, float(thin * (tally.count @ now.weights))
    )


def _sensitivity(design: Design, ratio: FeatureRatio, now: RewardFit, later: FutureFit) -> Array:
    """[group, u]: the estimate's derivative in a row's posterior."""
    tally, worth = design.tally, now.mu + later.coefficients
    residual = tally.reward + later.outcome - design.at_rows(worth)
    slope = design.own(now.coefficients) * residual[:, None] - now.weights[:, None] * design.own(
        worth
    )
    chances = ratio.choices[:, :, 0] * (ratio.d / tally.rows)[:, None]
    slope += np.einsum("ia,iaj->ij", chances, design.by_action(worth))
    return np.asarray(slope @ design.bases.confounder(confounder_of(tally).sample).T)


def _shadow_part(design: Design, weights: Array, fit: Array) -> Array:
    """A row's influence through the shadow correction of XᵀX."""
    return np.asarray(dots(design.own(weights), design.gap) * dots(design.own(fit), design.gap))


def _values(
    design: Design, ratio: FeatureRatio, criterion: Criterion, reward: Array
) -> tuple[Array, Array, Array]:
    """h(s), γ h(s') and an opening row's influence, for the mean reward with these coefficients."""
    tally = design.tally
    earned = dots(design.by_action(reward), ratio.choices).sum(axis=1, keepdims=True)
    assert ratio.system is not None
    h = np.linalg.solve(ratio.system, design.state_moments(earned)[:, 0] / tally.rows)
    values = times(design.state, h)
    ahead = criterion.gamma * times(design.following, h) * ~tally.terminated
    restarts = (
        1.0 if criterion.is_sum else tally.count @ (ratio.weights * tally.terminated) / tally.rows
    )
    if not restarts:
        return values, ahead, np.zeros(len(values))
    first = start_features(design) @ h
    ahead += 0 if criterion.is_sum else first * tally.terminated
    return values, ahead, restarts * (values - first) / tally.starts.sum()


def _leverage(design: Design, revealed: Array) -> Array:
    """The leverage of a row's state among its action's rows, times the functions of U in use."""
    actions, m, _ = design.shape
    leverage = np.zeros(len(design.state))
    for action, rows, state in design.batches(np.ones(len(leverage))):
        leverage[rows] = dots(state @ np.linalg.inv(design.action_grams[action, :, 0, :, 0]), state)
    return np.asarray((leverage * max(1, revealed.sum() / (actions * m))).clip(max=1))


def _gaps(moves: Transitions, ratio: FeatureRatio, values: Array, confidence: Confidence) -> Gaps:
    """The target's mass that the chain's weights could not place, for want of rows."""
    design = moves.design
    placed = np.linalg.solve(moves.grams.imputed + design.ridge, ratio.target)
    visits = np.abs(local_mass(design, design.ridge @ placed)[:, :, 0])
    given = confidence.outcome_range
    span = reward_span(design.tally) if given is None else given[1] - given[0]
    room = np.full((1, 1), (span + np.ptp(np.quantile(values, [0.01, 0.99]))) / 2)
    return Gaps(visits, room, room, (np.inf, np.inf))
