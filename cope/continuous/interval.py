"""The interval of a continuous problem: the same three sources of error, in features."""

import numpy as np
from scipy.special import chdtrc

from cope.continuous.design import Design
from cope.continuous.lookup import times
from cope.continuous.points import confounder_of
from cope.continuous.ratio import FeatureRatio, Transitions, start_features
from cope.continuous.rewards import Outcome, outcome_of
from cope.continuous.spectrum import RIDGES, local_mass
from cope.core.arrays import Array, apply, dots
from cope.core.criteria import Criterion
from cope.core.stages import Concern, Confidence
from cope.core.tally import Tally
from cope.inference.assumptions import ALARM, persistence_of, state_concern
from cope.inference.centre import Centre, reward_span
from cope.inference.interval import ErrorTerms, Gaps, Influence

VISIBLE_SHARE = 1e-3


def full_target(reward: Outcome, ratio: FeatureRatio) -> Array:
    """t, followed by the target's moments of the next state if the reward has such a term."""
    spectrum = reward.spectrum
    return np.append(
        ratio.target, spectrum.extra_moments(ratio.weights) / spectrum.design.tally.rows
    )


def find_centre(
    reward: Outcome,
    moves: Transitions,
    ratio: FeatureRatio,
    criterion: Criterion,
    confidence: Confidence,
) -> Centre:
    spectrum, design, tally = reward.spectrum, moves.design, moves.design.tally
    target, ridge = full_target(reward, ratio), ratio.ridge
    if tally.uses_next_state:
        ridge = spectrum.best_ridge(
            target, reward.residual**0.5, reward.deviation, confidence.level
        )
    # R = μ(s, a, u) + g(s') + noise, and the weights that balance both.
    balance = spectrum.inverse(target, ridge)
    fit = spectrum.vectors @ (spectrum.gain(ridge) * reward.moments)
    (balance_own, _), (mu, g) = (np.split(c, [len(design.constant)]) for c in (balance, fit))
    mu = mu + tally.mean_reward * design.constant
    weights = with_total(tally, spectrum.at_rows(balance), tally.count @ ratio.d / tally.rows)
    effect = times(spectrum.extra, g)
    offset = weights * (tally.reward - effect - design.at_rows(mu))
    offset += _shadow_part(design, balance_own, mu)

    # Y = g(s') + γ h(s'), its regression on Φ, and the weights that carry the chain.
    def regress(values: Array) -> Array:
        return moves.inverse(design.moments(values, moves.weight * tally.count), ratio.ridge)

    now = mu + regress(effect)
    values, ahead, start = _values(design, ratio, criterion, now)
    later = regress(effect + ahead)
    carry, own = moves.inverse(ratio.target, ratio.ridge), design.own(later)
    offset += ratio.weights / tally.rows * (effect + ahead)
    if tally.uses_next_state:
        offset -= moves.weight * dots(design.own(carry), apply(design.square, own))
    else:
        offset -= ratio.weights / tally.rows * dots(own, design.mean)
        offset += moves.weight * _shadow_part(design, carry, later)
    # The target's own moments are sample means too.
    value = tally.mean(weights) * tally.rows
    worth = dots(design.by_action(mu + later), ratio.choices).sum(axis=1)
    offset += ratio.d * (worth - values - (0 if criterion.is_sum else value)) / tally.rows

    outcome = reward
    if not tally.uses_next_state:
        outcome = outcome_of(spectrum, tally.reward + ahead, tally.scatter)
    surprise = moves.weight * (effect + ahead - dots(own, design.mean))
    noises = np.array([reward.residual, tally.count @ surprise**2 / tally.rows])
    hidden = np.stack([weights, ratio.weights / tally.rows], axis=1)
    hidden *= np.sqrt(np.outer(_leverage(design, spectrum.revealed), noises))
    imbalance = spectrum.imbalance(target, ridge, outcome.deviation)
    sensitivity = None
    if not tally.uses_next_state:
        imbalance = imbalance.with_future(
            np.sqrt(tally.count / tally.rows) * surprise, outcome.deviation
        )
    if tally.model:
        residual = tally.reward + ahead - design.at_rows(mu + later)
        slope = design.own(balance_own) * residual[:, None] - weights[:, None] * design.own(
            mu + later
        )
        chances = ratio.choices[:, :, 0] * (ratio.d / tally.rows)[:, None]
        slope += np.einsum("ia,iaj->ij", chances, design.by_action(mu + later))
        sensitivity = slope @ design.bases.confounder(confounder_of(tally).sample).T
    gaps = _gaps(moves, ratio, values, confidence)
    # Fitting k features to a row's own draws and next state biases the chain by a term in k/n.
    thin = tally.is_confounded * len(design.constant) / tally.rows * np.sqrt(noises[1]) / 2
    influence = Influence(weights, offset, hidden, start, float(thin * (tally.count @ weights)))
    terms = ErrorTerms(value, influence, imbalance, gaps)
    least = spectrum.imbalance(target, RIDGES[0], outcome.deviation).bound()
    return Centre(
        weights, terms, least if least > 2 * terms.influence.std_error(tally) else 0.0, sensitivity
    )


def with_total(tally: Tally, weights: Array, total: float) -> Array:
    """Spread over the rows what the weights' total lacks of the target's."""
    return np.asarray(weights + (total - tally.count @ weights) / tally.rows)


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
    actions, m, r = design.shape
    blocks = (design.grams.imputed + design.ridge).reshape(actions, m, r, actions, m, r)
    leverage = np.zeros(len(design.state))
    for action, rows, state in design.batches(np.ones(len(leverage))):
        leverage[rows] = dots(state @ np.linalg.inv(blocks[action, :, 0, action, :, 0]), state)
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


def assumption_concerns(design: Design) -> tuple[Concern | None, ...]:
    """The tests of an iid confounder, on the posterior mean of its first feature."""
    tally = design.tally
    if design.shape[2] == 1:
        return ()
    surprise = design.mean[:, 1:2] - tally.count @ design.mean[:, 1] / tally.rows
    score = design.state_moments(surprise)[1:, 0]
    spread = design.state_moments(design.state, surprise[:, 0] ** 2)[1:, 1:]
    statistic = score @ np.linalg.lstsq(spread, score)[0] if len(score) else 0.0
    share = score @ score / tally.rows**2
    depends = len(score) and chdtrc(len(score), statistic) < ALARM and share > VISIBLE_SHARE
    return persistence_of(tally, surprise), state_concern(share**0.5) if depends else None
