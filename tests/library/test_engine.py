"""One engine: two kinds of features against each other, and against the literal formulas."""

from dataclasses import replace

import numpy as np
import pytest

import cope
from cope.core.pooling import clusters, pooled
from cope.estimators.next_state import NextStateTerm
from cope.kernels import Delta
from cope.states.choice import features_of
from cope.states.regression import balanced, full_spectrum, imputed
from cope.states.space import Space
from tests.problems import average, fit, kinds, transitions_of

CRITERIA = [
    ({}, {}),
    ({}, {"gamma": 0.8}),
    ({"termination": 0.15}, {}),
    ({"termination": 0.15}, {"criterion": "average"}),
]
CONFOUNDERS = [{"confounders": 1}, {}, {"reveal": 0}, {"proxies": 3}, {"reward": "additive"}]


def figures(result):
    return np.array([result.value, result.lower, result.upper])


def problem_and_log(settings, confounder):
    problem = cope.environment("random", states=5, **settings, **confounder)
    return problem, problem.log(1_500, 12)


@pytest.mark.parametrize("confounder", CONFOUNDERS)
@pytest.mark.parametrize(("settings", "options"), CRITERIA)
def test_labels_and_numbers_give_the_same_answer(settings, options, confounder):
    problem, log = problem_and_log(settings, confounder)
    labels = cope.evaluate(log, problem.target, **options)
    numbers = cope.evaluate(log, problem.target, numeric=["state"], **options)
    assert figures(numbers) == pytest.approx(figures(labels), abs=1e-6)
    assert numbers.warnings == labels.warnings
    assert numbers.weights == pytest.approx(labels.weights, abs=1e-5)


@pytest.mark.parametrize("censored", [False, True])
@pytest.mark.parametrize("confounder", CONFOUNDERS)
@pytest.mark.parametrize(("settings", "options"), CRITERIA)
def test_dense_algebra_agrees_with_blocks(settings, options, confounder, censored):
    """A kernel of the user's own gets smooth features, which here span the one-hot ones."""
    problem, log = problem_and_log(settings, confounder)
    log, options = (log.drop_columns("next_state") if censored else log), {"ends": "cut", **options}
    blocks = cope.evaluate(log, problem.target, **options)
    dense = cope.evaluate(log, problem.target, kernel=Delta(), **options)
    assert dense.value == pytest.approx(
        blocks.value, abs=0.3 * blocks.std_error + 0.2 * blocks.bias_bound
    )
    assert dense.std_error == pytest.approx(blocks.std_error, rel=0.15)
    assert 0.85 < (dense.upper - dense.lower) / (blocks.upper - blocks.lower) < 1.5
    assert kinds(dense) == kinds(blocks)


def test_a_callable_gets_arrays_of_numbers_that_took_few_values():
    log = cope.environment("random", states=4, confounders=1).log(20).to_pandas()
    halved = log.assign(state=log.state / 2, next_state=log.next_state / 2)
    found = cope.evaluate(halved, lambda x: np.where(x > 0.7, 1, 2)[: len(x)])
    assert found.value == pytest.approx(cope.evaluate(log, {0: 2, 1: 2, 2: 1, 3: 1}).value)


def test_a_column_of_noise_does_not_identify_the_confounder():
    problem = cope.environment("modelwin")
    log = problem.log(100).to_pandas()
    noise = np.random.default_rng(1).normal(size=len(log) + 1)
    wider = log.rename(columns={"state": "state_s", "next_state": "next_state_s"})
    wider = wider.assign(state_x=noise[:-1], next_state_x=noise[1:], step=None, trajectory=None)
    plain = cope.evaluate(log, lambda s: 0)
    noisy = cope.evaluate(wider.drop(columns=["step", "trajectory"]), lambda s: 0)
    assert kinds(plain) == kinds(noisy) == {"not_identified"}
    assert noisy.upper - noisy.lower == pytest.approx(plain.upper - plain.lower, rel=0.3)


@pytest.fixture(params=["random", "dosing"])
def features(request):
    transitions = transitions_of(cope.environment(request.param).log(200, 8))
    yield features_of(transitions, Space())  # noqa: PT022  (the log must outlive its features)


def test_each_map_of_the_features_has_its_transpose(features):
    rng, groups = np.random.default_rng(0), len(features.block)
    coefficients = rng.normal(size=(len(features.block_rows), len(features.unit)))
    values = rng.normal(size=(groups, features.posterior.size))
    assert np.vdot(features.totals(values), coefficients) == pytest.approx(
        np.vdot(values, features.own(coefficients))
    )
    mass = rng.normal(size=features.at_sites(coefficients).shape)
    assert np.vdot(features.target(mass), coefficients) == pytest.approx(
        np.vdot(mass, features.at_sites(coefficients))
    )
    nodes, weights = rng.normal(size=len(features.constant) + 2), values[:, 0]
    assert features.arrivals(weights) @ nodes == pytest.approx(weights @ features.following(nodes))


def test_weights_and_fits_are_two_sides_of_one_regression(features):
    transitions = features.transitions
    target = features.moments(np.random.default_rng(0).uniform(size=len(features.block)))
    for regression in (imputed(features), balanced(features, full_spectrum(features), 3)):
        earned = regression.weights(target) @ (transitions.count * transitions.reward)
        assert earned == pytest.approx(np.vdot(target, regression.fit(transitions.reward)))


@pytest.mark.parametrize("C", [0.01, 2.7, 500])
def test_balancing_weights_solve_their_ridge_problem(C):
    posterior, mass = np.random.default_rng(1).dirichlet(np.ones(3), 9), np.array([0.2, 0.5, 0.1])
    log = {"state": [0] * 9, "action": [0] * 9, "next_state": range(9), "reward": range(9)}
    transitions = transitions_of(log | {f"posterior_{u}": posterior[:, u] for u in range(3)})
    features, target = features_of(transitions, Space()), np.eye(9, 1) * mass
    # Minimise Σ e²/p + C ‖w‖² subject to Σ w = the mass, by Lagrange's condition.
    scaled = posterior / posterior.mean(axis=0)
    system = np.block([[scaled @ posterior.T + C * np.eye(9), np.ones((9, 1))], [np.ones(9), 0]])
    expected = np.linalg.solve(system, np.append(scaled @ mass, mass.sum()))[:9]
    spectrum = full_spectrum(features)
    assert balanced(features, spectrum, C).weights(target) == pytest.approx(expected)
    missed = mass - expected @ posterior
    assert 9 * np.sum(spectrum.missed(target, C) ** 2) == pytest.approx(
        missed @ (missed / posterior.mean(axis=0))
    )


def test_a_next_state_term_is_the_joint_least_squares_fit():
    log = cope.environment("random", states=5, actions=2, reward="additive").log(300).to_pandas()
    transitions = transitions_of(log)
    features = features_of(transitions, Space())
    regression = balanced(features, full_spectrum(features), 0)
    effect = NextStateTerm(regression, np.full(10, 1e-6)).fit(transitions.reward)[0]
    fitted = effect + features.at_rows(regression.fit(transitions.reward - effect))
    cell, sequel = (np.eye(10)[2 * log[name] + log.action] for name in ("state", "next_state"))
    x = np.hstack([cell * log[[f"posterior_{u}"]].to_numpy() for u in (0, 1)] + [sequel])
    expected = x @ np.linalg.lstsq(x, log.reward)[0]
    assert fitted[transitions.timeline.group] == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize(
    ("name", "settings", "options"),
    [
        ("random", {"confounders": 1}, {}),
        ("random", {}, {"C": 0}),
        ("random", {"reward": "additive"}, {"C": 0}),
        ("random", {"reward": "next_state"}, {}),
        ("random", {"proxies": 3}, {}),
        ("linear_gaussian", {}, {"rank": (6, 2), "C": 0}),
    ],
)
def test_the_influence_is_the_derivative_of_the_estimate(name, settings, options):
    """Repeating some rows moves the refitted estimate by the sum of their influences."""
    problem = cope.environment(name, **settings)
    log = problem.log(600).to_pandas().drop(columns=["trajectory", "step"])
    policy = problem.target if name == "random" else None
    result = cope.evaluate(log, policy, **options)
    timeline, influence = (
        result.analysis.transitions.timeline,
        result.fit.estimate.errors[0].influence,
    )
    each = influence.offset[timeline.group] + influence.slope[timeline.group] * timeline.deviation
    rows = np.flatnonzero(each > 0)[::50]
    moved = cope.evaluate(log.iloc[[*log.index, *rows]], policy, **options).value - result.value
    assert moved == pytest.approx(each[rows].sum(), rel=0.06)


@pytest.mark.parametrize("settings", [{"reveal": 0}, {"termination": 0.1}])
def test_rows_keep_their_order_until_they_are_pooled(settings):
    problem = cope.environment("random", **settings)
    log = problem.log(100).to_pandas()
    ordered = transitions_of(log.sample(frac=1, random_state=0))
    group = ordered.timeline.group
    assert ordered.action[group].tolist() == log.action.tolist()
    assert ordered.reward[group] + ordered.timeline.deviation == pytest.approx(log.reward, abs=1e-5)
    light, estimand = pooled(replace(ordered, summaries={})), average(problem)
    assert light.timeline is None
    one, other = (fit("balanced", each, estimand).estimate for each in (ordered, light))
    assert (one.value, one.interval) == (other.value, other.interval)


def test_clusters_add_up_the_rows_of_each_trajectory(monkeypatch):
    monkeypatch.setattr("cope.core.pooling.CHUNK", 777)
    log = cope.environment("random", states=2, actions=2).log(40).to_pandas()
    transitions = transitions_of(log)
    found = clusters(transitions)
    earned = found.excess + found.count * transitions.reward[found.group]
    expected = log.groupby("trajectory").reward.sum()
    assert np.bincount(found.cluster, earned) == pytest.approx(expected, abs=1e-4)
