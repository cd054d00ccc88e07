"""Give a log with numeric states the features that it calls for."""

from dataclasses import replace

import numpy as np

from cope.core.arrays import Array
from cope.core.columns import design_names
from cope.core.conventions import FEW_ROWS
from cope.core.endings import censored
from cope.core.threads import one_thread
from cope.core.transitions import Transitions
from cope.logs.actions import action_functions
from cope.states.learning.selection import Sample, select
from cope.states.learning.surfaces import with_surface
from cope.states.learning.terms import Terms
from cope.states.points import evenly, standardiser, state_points
from cope.states.space import Space, fit_bases

MOST_TERMS, MOST_BANDS = 96, 3
ROWS_PER_ROOT = 100
"""Terms are chosen on this times √n rows. One that they miss for both the outcome and the action
brings a bias of about a fifth of a standard error at most."""


def with_terms(transitions: Transitions) -> Transitions:
    """They depend on the log alone, so all policies and estimators share them."""
    if transitions.features is None or transitions.terms or transitions.rows < 4 * FEW_ROWS:
        return transitions
    with one_thread():
        sample, blank = _sample(transitions)
        most = min(MOST_TERMS, int(np.sqrt(transitions.rows / transitions.shape[2])))
        terms = select(sample, most) if standardiser(transitions).distinct else []
        return replace(transitions, terms=with_surface(sample, replace(blank, terms=tuple(terms))))


def term_names(transitions: Transitions) -> list[str]:
    if transitions.terms is None:
        return []
    scale = standardiser(transitions)
    return list(
        transitions.terms.names(design_names(transitions.labels), scale.mean, scale.deviation)
    )


def action_bands(transitions: Transitions) -> Array:
    """Each action's band: itself if there are few, and else a run with a third of the rows."""
    rows = np.bincount(transitions.action, minlength=transitions.shape[1])
    if len(rows) <= MOST_BANDS:
        return np.arange(len(rows))
    bands = ((rows.cumsum() - rows / 2) / rows.sum() * MOST_BANDS).astype(np.intp)
    return np.unique(bands, return_inverse=True)[1]


def action_codes(transitions: Transitions) -> Array:
    """[action, j]: the doses, and whether it is each of the commonest."""
    count = transitions.shape[1]
    common = np.argsort(-np.bincount(transitions.action, minlength=count))
    dummies = np.eye(count)[:, common[: 1 if count == 2 else 4]]
    return np.hstack([action_functions(transitions.labels)[1][:, 1 : 4 * (count > 2)], dummies])


def _sample(log: Transitions) -> tuple[Sample, Terms]:
    names, (here, there, _) = design_names(log.labels), state_points(log)
    rows = evenly(len(log.count), int(ROWS_PER_ROOT * log.rows**0.5))
    band = action_bands(log)[log.action[rows]]
    rows, basis = rows[np.argsort(band, kind="stable")], fit_bases(log, Space()).state
    action, cut = log.action[rows], censored(log)[rows]

    # What an action does in every state is no business of the terms.
    outcomes = np.array([log.reward[rows], log.terminated[rows], cut], float)
    sizes = np.bincount(action).clip(1)
    if len(sizes) > MOST_BANDS:
        outcomes -= [(np.bincount(action, own) / sizes)[action] for own in outcomes]
    opening = log.starts[rows] * (1 if log.sample_weight is None else log.sample_weight[rows])
    choices = _standardised(np.vstack([action_codes(log)[action].T, opening]))
    outcomes = _standardised(outcomes)
    level = log.mean_reward / (log.reward_variance**0.5 or 1) * log.terminated.any()

    now, then = here[rows], there[rows]
    points = now.values[:, : len(names)].astype(np.float32)
    indices, index_names = _indices(
        points, {"fitted outcome": outcomes[0], "fitted action": choices[0]}
    )
    blank = Terms((), indices, index_names)
    outcomes = outcomes[outcomes.any(axis=1) | (np.arange(len(outcomes)) == 0)]
    outcomes[0] += level
    sample = Sample(
        blank.columns(points),
        np.ascontiguousarray(basis(now, np.float32).T),
        blank.columns(then.values[:, : len(names)].astype(np.float32)),
        np.ascontiguousarray(basis(then, np.float32).T),
        np.where(cut, np.nan, ~log.terminated[rows]).astype(np.float32),
        np.unique(np.append(0, np.bincount(band).cumsum())),
        outcomes,
        choices[choices.any(axis=1)],
    )
    return sample, blank


def _standardised(series: Array) -> Array:
    spread = np.where(np.ptp(series, axis=1) > 0, series.std(axis=1), np.inf)
    centred = series - series.mean(axis=1, keepdims=True)
    scaled = centred / spread[:, None]
    return np.asarray(scaled, np.float32)


def _indices(points: Array, series: dict[str, Array]) -> tuple[Array, tuple[str, ...]]:
    """Each series' linear fit on the columns that surely matter to it, if those are several.

    Its hinges and steps give a link function, or a threshold on a score.
    """
    gram, found = points.T.astype(float) @ points + np.eye(points.shape[1]), {}
    inverse = np.linalg.inv(gram)
    for name, values in series.items():
        fit = inverse @ (sums := values @ points)
        noise = 1 - fit @ sums / len(values)
        kept = fit**2 > 2 * np.log(len(fit) + 1) * noise * inverse.diagonal()
        if kept.sum() > 1:
            found[name] = np.zeros(len(fit))
            found[name][kept] = np.linalg.solve(gram[np.ix_(kept, kept)], sums[kept])
            found[name] /= np.sqrt(found[name] @ sums / len(values))
    return np.reshape([*found.values()], (len(found), points.shape[1])), tuple(found)
