"""What a log can show to be wrong with its proxies. Each finding withholds verdicts."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, combinations

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from cope.confounders.latent.scores import Scores
from cope.core.arrays import Array, divide, dots, sum_by
from cope.core.conventions import ALARM, FEW_ROWS
from cope.core.stages import Concern
from cope.core.transitions import Transitions
from cope.errors import listing
from cope.logs.labels import join
from cope.states.one_hot import OneHot
from cope.states.regression import balanced, full_spectrum

NEEDED = 3
INFORMATIVE, WEAK = 0.01, 0.15
"""Shares of the confounder's variance: what one proxy must explain, and what all must."""
VISIBLE = 0.015


def model_concerns(scores: Scores, transitions: Transitions) -> tuple[Concern, ...]:
    found = next(chain(_findings(scores), _leftover(scores, transitions)), None)
    if found is None:
        return ()
    return (Concern(found[0], f"{found[1]} Verdicts are withheld. {found[2]}", True),)


def _findings(scores: Scores) -> Iterator[tuple[str, str, str]]:
    """Each finding's kind, cause and remedy, the most basic first."""
    model, bounds = scores.model, "or bound the answer with `cope sensitivity`."
    names = [proxy.name for proxy in model.proxies]
    if len(names) < NEEDED:
        cause = f"There are too few proxies: a confounder takes {NEEDED}, not {len(names)}."
        yield "too_few_proxies", cause, f"Add proxies, {bounds}"
    if model.classes == 1:
        cause = "The proxies are too weak: they show no common cause, so nothing was adjusted for."
        yield "weak_proxies", cause, f"Find stronger proxies, {bounds}"
    shares = np.array([_explained(model.prior, table) for table in model.readings])
    odds = (shares / (1 - shares)).sum()
    if (shares > INFORMATIVE).sum() < NEEDED or odds / (1 + odds) < WEAK:
        each = ", ".join(f"{name!r} {share:.0%}" for name, share in zip(names, shares, strict=True))
        cause = f"The proxies are too weak: of the confounder's variance they explain {each}."
        yield "weak_proxies", cause, f"Find stronger proxies, {bounds}"
    yield from _dependence(scores, names)


def _leftover(scores: Scores, transitions: Transitions) -> Iterator[tuple[str, str, str]]:
    """Given the posterior, the readings themselves should say nothing more of the reward."""
    if transitions.is_continuous:
        return
    imputed = replace(transitions, posterior=scores.posterior[scores.pattern])
    features = OneHot.of(imputed)
    fit = balanced(features, full_spectrum(features), 0).fit(transitions.reward)
    left = transitions.reward - features.at_rows(fit)
    squares = transitions.scatter + transitions.count * left**2
    levels = scores.evidence.levels[scores.pattern].T + 1
    most = 0.0
    for first, second in combinations(levels, 2):
        kind, kinds = join(
            [transitions.action, first, second], [transitions.shape[1], *(levels.max() + 1,) * 2]
        )
        sums, variances, rows = (
            sum_by(kind, v, kinds) for v in (transitions.count * left, squares, transitions.count)
        )
        # The fit's own error inflates the statistic, so it is halved.
        chance = chdtrc(kinds - transitions.shape[1], divide(sums**2, variances).sum() / 2)
        if chance < ALARM:
            most = max(most, (sums**2 / rows).sum() / squares.sum())
    if most > VISIBLE**2:
        cause = (
            f"The proxies say more of the reward than {scores.model.classes} classes explain. The "
            "confounder may have more values than they can identify, or one may sway the reward."
        )
        yield "unexplained_proxies", cause, "Add proxies, or make such a one a state column."


def _explained(prior: Array, table: Array) -> float:
    """The squared canonical correlation between a proxy and the class."""
    joint = table * prior
    correlations = np.linalg.svd(
        joint / np.sqrt(np.outer(joint.sum(axis=1), prior)), compute_uv=False
    )
    return float(min(correlations[1:].max(initial=0) ** 2, 0.999))


def _dependence(scores: Scores, names: list[str]) -> Iterator[tuple[str, str, str]]:
    """Score tests that each proxy is independent, given U, of the others and of the action."""
    model, phi, count = scores.model, scores.posterior, scores.evidence.count
    *readings, action = scores.residuals
    # Each proxy is reduced to its contrast that best separates the classes.
    contrasts = [np.linalg.svd(t - t.mean(axis=1, keepdims=True))[0][:, 0] for t in model.readings]
    signals = [residual @ contrast for residual, contrast in zip(readings, contrasts, strict=True)]
    signals = [signal / np.sqrt(count @ dots(phi, signal**2) / count.sum()) for signal in signals]
    tests = []
    for j, k in combinations(range(len(names)), 2):
        products = dots(phi, signals[j] * signals[k])[:, None]
        tests.append((*_test(scores, products, by_state=False), [names[j], names[k]]))
    for name, signal in zip(names, signals, strict=True):
        products = 2 * np.einsum("iu,iua->ia", phi * signal, action)
        tests += [(*_test(scores, products, by_state=local), [name]) for local in (False, True)]
    chance, size, about = min(tests)
    if chance * len(tests) < ALARM and size > VISIBLE:
        cause = (
            f"The proxies are not independent signs of one confounder, most clearly "
            f"{listing(about)}. Either some depend on each other given it, or one drives the "
            "action itself."
        )
        remedy = "Make a proxy that drives actions a state column, and merge or drop related ones."
        yield "dependent_proxies", cause, remedy


def _test(scores: Scores, products: Array, *, by_state: bool) -> tuple[float, float]:
    """The chance of such sums if the products have mean zero, and their size per row."""
    count, context = scores.evidence.count, scores.evidence.context
    state = context.indices if by_state and sparse.issparse(context) else np.zeros(len(count), int)
    left, states = scores.unexplained(products), int(state.max()) + 1
    sums, squares = (sum_by(state, count[:, None] * left**power, states) for power in (1, 2))
    # In a thin state the fit of π_b leaves too little for a χ² test.
    rows = sum_by(state, count, states)
    if not (tested := rows >= FEW_ROWS * products.shape[1]).any():
        return 1.0, 0.0
    sums, squares = sums[tested], squares[tested]
    # An action's columns sum to zero, so together they are one degree of freedom fewer.
    columns = products.shape[1]
    freedom = max(columns - 1, 1)
    statistic = divide(sums**2, squares).sum() * freedom / columns
    size = np.sqrt(divide(sums**2, rows[tested, None]).sum() / count.sum())
    shrunk = np.sqrt(count @ (products**2).sum(axis=1) / max(squares.sum(), 1e-300))
    return float(chdtrc(freedom * tested.sum(), statistic)), float(size * shrunk)
