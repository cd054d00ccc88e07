"""Fit the latent class model by EM, with restarts, and choose its number of classes by BIC."""

from dataclasses import replace
from math import prod
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, softmax

from cope.confounders.latent.behavior import Behavior, blank_behavior
from cope.confounders.latent.model import Evidence, LatentModel
from cope.confounders.latent.proxies import find_proxies
from cope.core.arrays import Array, divide, normalise, representatives, sum_by
from cope.core.conventions import HINT
from cope.core.progress import counted
from cope.core.transitions import Transitions
from cope.errors import InputError
from cope.logs.labels import join
from cope.logs.limits import CONFOUNDERS

RESTARTS, TRIAL_ROUNDS, ROUNDS = 6, 6, 200
MOST_CLASSES = 8
TOLERANCE = 1e-4
"""EM stops when a round gains less log-likelihood than this."""


def fit_model(transitions: Transitions, classes: int | Literal["auto"] = "auto") -> LatentModel:
    """Search with one action table for all states, then refine the best with each state's own."""
    if classes != "auto" and not (isinstance(classes, int) and 1 <= classes <= CONFOUNDERS):
        raise InputError(f"classes must be 'auto' or from 1 to {CONFOUNDERS}, not {classes!r}.")
    proxies = find_proxies(transitions)
    pooled = LatentModel(
        proxies,
        transitions.labels.actions,
        np.ones(1),
        (),
        blank_behavior(transitions, 1, pooled=True),
    )
    every = pooled.evidence(transitions)
    few, sizes = distinct(every)[0], [len(proxy.levels) for proxy in proxies]
    free = sum(sizes) - len(sizes)
    # With more classes than this, the proxies' joint table would have too few cells to fit.
    most = max(min(len(sizes), 2), min(prod(sizes) // (free + 1), MOST_CLASSES))
    criteria, best = dict[str, float](), pooled
    for count in range(1, most + 1) if classes == "auto" else [classes]:
        model = _best_restart(
            replace(pooled, behavior=blank_behavior(transitions, count, pooled=True)), few
        )
        parameters = count * (free + transitions.shape[1]) - 1
        criteria[str(count)] = parameters * np.log(transitions.rows) - 2 * model.log_likelihood
        if criteria[str(count)] > min(criteria.values()):
            break
        best = model

    whole = replace(best, behavior=blank_behavior(transitions, best.classes))
    evidence, (posterior, _) = whole.evidence(transitions), best.infer(every)
    if transitions.features is None:
        evidence, pattern = distinct(evidence)
        posterior = posterior[representatives(pattern, len(evidence.count))]
    model = _converge(_maximise(whole, evidence, posterior), evidence, ROUNDS)
    posterior = model.infer(evidence)[0]
    if _differs_by_state(evidence, posterior):
        shape = len(model.behavior.parameters), 1, model.classes
        flat = replace(model.behavior, parameters=np.full(shape, 1 / model.classes))
        model = _converge(
            _maximise(replace(model, by_state=flat), evidence, posterior), evidence, ROUNDS
        )
    return replace(_by_share(model), rows=transitions.rows, criteria=criteria)


def _differs_by_state(evidence: Evidence, posterior: Array) -> bool:
    """The score test of one P(u) for all states, with Bonferroni's correction over the classes."""
    count, context = evidence.count, evidence.context
    centred = posterior - count @ posterior / count.sum()
    sums = context.T @ (count[:, None] * centred)
    if sparse.issparse(context):
        rows = context.T @ count
        fitted, freedom = divide(sums, rows[:, None]), np.count_nonzero(rows)
    else:
        fitted, _, freedom, _ = np.linalg.lstsq((context.T * count) @ context, sums)
    score = divide((sums * fitted).sum(axis=0) * count.sum(), count @ centred**2).max()
    tests = posterior.shape[1] - 1
    return bool(freedom > 1 and tests and chdtrc(freedom - 1, score) * tests < HINT)


def distinct(evidence: Evidence) -> tuple[Evidence, Array]:
    """The distinct rows of labelled evidence, with their counts; and each row's place there."""
    columns = [evidence.context.indices, evidence.action, *(evidence.levels.T + 1)]
    pattern, size = join(columns, [int(column.max()) + 1 for column in columns])
    rows = representatives(pattern, size)
    return replace(evidence[rows], count=sum_by(pattern, evidence.count, size)), pattern


def _best_restart(blank: LatentModel, evidence: Evidence) -> LatentModel:
    classes, rng, trials = blank.behavior.parameters.shape[1], np.random.default_rng(0), []
    for _ in range(RESTARTS if classes > 1 else 1):
        readings = tuple(rng.dirichlet([2] * len(p.levels), classes).T for p in blank.proxies)
        start = replace(blank, prior=np.full(classes, 1 / classes), readings=readings)
        trials.append(_converge(start, evidence, TRIAL_ROUNDS * (classes - 1) + 1))
    return _converge(max(trials, key=lambda model: model.log_likelihood), evidence, ROUNDS)


def _maximise(model: LatentModel, evidence: Evidence, posterior: Array) -> LatentModel:
    """The M step. Half a row in each level keeps any reading from ruling a class out."""
    expected = evidence.count[:, None] * posterior
    readings = tuple(
        normalise(sum_by(level + 1, expected, len(proxy.levels) + 1)[1:] + 0.5, axis=0)
        for proxy, level in zip(model.proxies, evidence.levels.T, strict=True)
    )
    taken = np.eye(len(model.actions))[evidence.action, None]
    return replace(
        model,
        prior=normalise(expected.sum(axis=0) + 0.5),
        readings=readings,
        behavior=model.behavior.refitted(evidence.context, expected[:, :, None] * taken),
        by_state=model.by_state and model.by_state.refitted(evidence.context, expected[:, None]),
    )


def _converge(model: LatentModel, evidence: Evidence, rounds: int) -> LatentModel:
    """EM, sped up by squared extrapolation (SQUAREM) of the log-posteriors."""

    def step(posterior: Array) -> tuple[Array, float]:
        nonlocal model
        model = _maximise(model, evidence, posterior)
        return model.infer(evidence)

    posterior, likelihood = model.infer(evidence)
    for _ in counted(range(rounds), "Fitting the confounder"):
        once = step(posterior)[0]
        twice, reached = step(once)
        start, middle, end = (np.log(p + 1e-300) for p in (posterior, once, twice))
        first, second = middle - start, end - 2 * middle + start
        lengths = [
            np.vdot(evidence.count[:, None] * twice * v, v) + 1e-300 for v in (first, second)
        ]
        reach = np.clip(np.sqrt(lengths[0] / lengths[1]), 1, 100)
        leap, plain = start + 2 * reach * first + reach**2 * second, model
        posterior, leapt = step(softmax(leap, axis=1))
        if leapt < reached - 0.5:  # The priors let the likelihood itself fall a little.
            model, posterior, leapt = plain, twice, reached
        gain, likelihood = abs(leapt - likelihood), leapt
        if gain < TOLERANCE * max(1, len(posterior) / 1_000):
            break
    return replace(model, log_likelihood=likelihood)


def _by_share(model: LatentModel) -> LatentModel:
    order = np.argsort(-model.prior, kind="stable")
    behavior: Behavior = replace(model.behavior, parameters=model.behavior.parameters[:, order])
    readings = tuple(table[:, order] for table in model.readings)
    by_state = model.by_state and replace(
        model.by_state, parameters=model.by_state.parameters[:, :, order]
    )
    return replace(
        model, prior=model.prior[order], readings=readings, behavior=behavior, by_state=by_state
    )
