"""What each row shows of the class: proxies, the action, the reward, and what follows.

Each sign has a *context*, given which its law is a table for each class. That is the state or the
pair where those have rows enough, and else a band of the sign's own fit, as with propensity scores.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cope.confounders.latent.proxies import Proxy, levels_of
from cope.core.arrays import Array, renumber
from cope.core.conventions import FEW_ROWS, SURELY_SEEN
from cope.core.endings import censored
from cope.core.transitions import Transitions
from cope.logs.few_values import MOST_VALUES
from cope.logs.labels import join
from cope.states.features import Features

BANDS = 8
ACTION, REWARD, SEQUEL = "(action)", "(reward)", "(sequel)"


@dataclass(frozen=True, eq=False)
class Sign:
    """Arrays have an entry for each row."""

    value: Array
    """A level's number; or for a reward of many values, a float."""
    context: Array
    seen: Array
    score: Array
    """The sign as one number, less its fit on the state and perhaps the action."""

    @property
    def is_measured(self) -> bool:
        return self.value.dtype.kind == "f"

    def given(self, codes: Array) -> Sign:
        return replace(self, context=_joined(self.context, codes))


Signs = Mapping[str, Sign]


def find_signs(features: Features, whole: Transitions, proxies: Sequence[Proxy]) -> dict[str, Sign]:
    """The features are of the log without its confounder, with each row a group."""
    log, rows = features.transitions, len(features.site)
    everywhere, nothing = np.ones(rows, bool), np.zeros(rows, np.intp)
    is_filled = features.is_tabular and rows >= 4 * FEW_ROWS * len(np.unique(log.cell))

    def given_state(values: Array) -> Array:
        return np.asarray(features.given_state(values[:, None] * 1.0)[features.site, 0])

    def left(values: Array, among: Array) -> Array:
        return features.residuals(values[:, None] * 1.0, among)[:, 0]

    def of_pair(values: Array, among: Array) -> Array:
        return log.cell if is_filled else _joined(log.action, bands(values - left(values, among)))

    propensity, worth = given_state(log.action), given_state(log.reward)
    state = log.state if is_filled else bands(propensity)
    signs = {ACTION: Sign(log.action, state, everywhere, log.action - propensity)}
    for proxy, level in zip(proxies, levels_of(proxies, whole).T, strict=True):
        score = np.where(level >= 0, level, level.clip(0).sum() / max(np.sum(level >= 0), 1))
        signs[proxy.name] = Sign(level.clip(0), nothing, level >= 0, score - given_state(score))

    # Where only endings are rewarded, the other rows say nothing. An event is part of the sequel.
    paid = log.terminated if log.extremes[0, 0] == log.extremes[0, 1] else everywhere
    paid = paid & ~_at_unpaid_steps(log, paid)
    if paid.any() and np.ptp(log.reward[paid]):
        signs |= _of_reward(features, paid, _joined(state, log.action), of_pair)

    known, going = ~censored(log), ~censored(log) & ~log.terminated
    if log.terminated.any():
        signs["(ending)"] = Sign(
            1 * log.terminated,
            of_pair(log.terminated, everywhere),
            everywhere,
            left(log.terminated, everywhere),
        )
    if (going & known).any():
        usual = features.state_solve(
            features.state_totals(features.by_site(log.reward - log.mean_reward))
        )
        ahead = left(features.following(np.append(usual, [0, 0])), going)
        moves = len(np.unique(_joined(log.cell, log.next_state + 1)[going]))
        signs[SEQUEL] = Sign(bands(ahead, 4), _joined(state, log.action), going, ahead)
        if is_filled and rows >= FEW_ROWS * moves:
            signs[SEQUEL] = Sign(log.next_state.clip(0), log.cell, going, ahead)
    opening = log.state if is_filled else bands(worth, 4)
    signs["(start)"] = Sign(opening, nothing, log.starts > 0, 0.0 * nothing)

    if whole.is_confounded:  # A posterior may know more than the rest of its row.
        if whole.draws is None:
            level = _joined(whole.posterior.argmax(axis=1), bands(whole.posterior.max(axis=1), 3))
        else:
            level = bands(whole.draws[:, :, 0].mean(axis=1))
        beside = (
            _joined(signs[SEQUEL].context, signs[SEQUEL].value * going)
            if SEQUEL in signs
            else log.action
        )
        signs["(posterior)"] = Sign(level, beside, everywhere, level - given_state(level))
    return {
        name: sign
        for name, sign in signs.items()
        if sign.seen.any() and np.ptp(sign.value[sign.seen])
    }


def _at_unpaid_steps(log: Transitions, among: Array) -> Array:
    """The rows at steps that pay all alike, too often for luck, as those before a final outcome do.

    Classes would learn to count the steps from them.
    """
    step, reward = log.ordered.steps(log.terminated).astype(np.intp), log.reward
    values, counts = np.unique(reward[among], return_counts=True)
    if not len(values):
        return among
    others = np.bincount(step, among & (reward != values[counts.argmax()]))
    expected = np.bincount(step, among) * (1 - counts.max() / counts.sum())
    return np.asarray(((others == 0) & (expected > SURELY_SEEN))[step])


def _of_reward(
    features: Features, paid: Array, pair: Array, of_pair: Callable[[Array, Array], Array]
) -> dict[str, Sign]:
    """No density may close in on a value that repeats. So a common one is a sign of its own, and
    the others are spread over their rounding."""
    reward = features.transitions.reward
    unit, score = 1e-5 * np.ptp(reward), features.residuals(reward[:, None], paid)[:, 0]
    values, level = np.unique((reward / unit).round(), return_inverse=True)
    if len(values) <= MOST_VALUES:
        return {REWARD: Sign(level, of_pair(reward, paid), paid, score)}
    found, is_common = {}, level == np.bincount(level, paid).argmax()
    if is_common[paid].mean() > 1 / 4:
        found["(common reward)"] = Sign(1 * is_common, of_pair(is_common, paid), paid, 0 * score)
    rest = paid & ~is_common if found else paid
    rounding = (
        unit * np.median(np.diff(values)) * np.random.default_rng(0).uniform(-0.5, 0.5, len(level))
    )
    left = features.residuals(reward[:, None], rest)[:, 0] + rounding
    return {**found, REWARD: Sign(left / left[rest].std(), pair, rest, score)}


def bands(values: Array, count: int = BANDS) -> Array:
    cuts = np.quantile(values, np.arange(1, count) / count)
    return np.asarray(np.unique(cuts).searchsorted(values - 1e-9 * np.abs(values).max()))


def _joined(first: Array, second: Array) -> Array:
    return join([first, second], [int(first.max()) + 1, int(second.max()) + 1])[0]


def dense(codes: Array) -> tuple[Array, int]:
    distinct, rank = renumber(codes.astype(np.intp), int(codes.max()) + 1)
    return rank, len(distinct)
