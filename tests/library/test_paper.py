"""The published estimator and its baselines, against exact values and the literal equations."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize

import cope
from cope.estimators.gmm import IteratedGMM
from tests import literal
from tests.problems import average, fit, population, stationary, transition_matrix, transitions_of

MODELWIN = cope.environment("modelwin")


def test_modelwin_has_the_published_values():
    # Half of the steps are in state 0, which leads to state 1 with these probabilities.
    for policy, wins in ((MODELWIN.behavior, 0.522), (MODELWIN.target, 0.762)):
        visits = stationary(transition_matrix(MODELWIN.world, policy)[0])
        assert visits == pytest.approx([0.5, wins / 2, (1 - wins) / 2])
    assert MODELWIN.value() == pytest.approx(13.4 * (0.381 - 0.119))
    assert cope.environment("modelwin", target=0.7).value() == pytest.approx(0.2948)


def test_the_printed_variant_misses_the_papers_own_figures():
    values = [cope.environment("modelwin", variant="printed", target=p).value() for p in (0.1, 0.7)]
    assert values == pytest.approx([2.2244, -3.7252])


def test_modelwin_posterior():
    triples = np.array([[0, 0, 1], [0, 0, 2], [0, 1, 1], [0, 1, 2], [1, 0, 0], [2, 1, 0]])
    expected = [0.432432, 0.631579, 0.233577, 0.313725, 0.461538, 0.275862]
    assert MODELWIN.oracle.posterior(*triples.T)[:, 0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("naive", 0.2948),
        ("unadjusted", 3.3056),
        ("direct", 3.4524),
        ("ips", 3.4524),
        ("doubly_robust", 3.4524),
        ("paper", 3.5413),
    ],
)
def test_limits_with_unlimited_data(name, limit, known):
    estimand = average(MODELWIN)
    estimand = estimand if known else type(estimand)(estimand.target)
    found = fit(name, population(MODELWIN, 1e9), estimand)
    assert found.estimate.value == pytest.approx(limit, abs=1e-4)


def test_ratio_and_mean_weight_with_unlimited_data():
    found = fit("paper", population(MODELWIN), average(MODELWIN), C=0)
    assert found.ratio.d == pytest.approx([1, 1.459770, 0.497908], abs=1e-6)
    assert found.estimate.notes.diagnostics["mean_weight"] == pytest.approx(1.0128, abs=1e-4)
    assert found.estimate.notes.diagnostics["converged"]


@pytest.mark.parametrize("C", [0.01, 1, 50])
def test_weights_equal_the_literal_qp(C):
    problem = cope.environment("random", states=4, confounders=3)
    log = problem.log(3, 50)
    result = cope.evaluate(log, problem.target, behavior=problem.behavior, estimator="paper", C=C)
    expected = literal.balancing_qp(log, problem.target, result.fit.ratio.d, C)
    assert result.weights == pytest.approx(expected, abs=1e-5)
    assert result.value == pytest.approx(np.mean(expected * log["reward"].to_numpy()), abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "constraints"),
    [
        ({"nonnegative": True}, lambda w: [w >= 0]),
        ({"mean_one": True}, lambda w: [cp.mean(w) == 1]),
        (
            {"nonnegative": True, "mean_one": True, "cap": 2},
            lambda w: [w >= 0, cp.mean(w) == 1, w <= 2],
        ),
    ],
)
def test_constrained_weights_equal_the_literal_qp(settings, constraints):
    problem = cope.environment("random", states=4)
    log = problem.log(3, 50)
    result = cope.evaluate(
        log, problem.target, estimator=cope.estimator("paper", **settings), C=0.1
    )
    expected = literal.balancing_qp(log, problem.target, result.fit.ratio.d, 0.1, constraints)
    assert result.weights == pytest.approx(expected, abs=2e-3)


def test_a_cap_that_cannot_hold_is_refused():
    with pytest.raises(cope.InputError, match="cap must be at least 1"):
        cope.estimator("paper", mean_one=True, cap=0.5)


def test_the_ratio_solves_the_min_max_problem():
    problem = cope.environment("random", states=3, actions=2)
    log, method = problem.log(2, 60), IteratedGMM(alpha=1e-3)
    d = method.ratio(transitions_of(log), average(problem)).d
    importance = literal.beta(log, problem.target, problem.behavior)
    # At convergence, d is the minimiser when the previous iterate is d itself.
    found = minimize(
        lambda trial: literal.worst_case(log, importance, trial, d, 1e-3),
        np.ones(3),
        method="BFGS",
        jac="3-point",
        options={"finite_diff_rel_step": 1e-2},
    )
    assert d == pytest.approx(found.x, abs=1e-4)


def test_ips_is_d_times_beta():
    log = MODELWIN.log(5)
    result = cope.evaluate(log, MODELWIN.target, behavior=MODELWIN.behavior, estimator="ips")
    d = result.fit.ratio.d[log["state"].to_numpy()]
    assert result.weights == pytest.approx(
        d * literal.beta(log, MODELWIN.target, MODELWIN.behavior)
    )
