"""The speed of fitting and of sensitivity bounds."""

import time

import numpy as np

import cope
from benchmarks.harness import Measure, seconds
from tests import literal
from tests.problems import with_true_posterior


def fitting():
    """10⁶ rows with three categorical proxies."""
    problem = cope.environment("random", problem=506, proxies=3, blank=0.05)
    log = problem.log(10_000)
    fit = seconds(lambda: cope.fit_latent(log))
    exact = cope.environment("random", problem=506).log(10_000)
    given = seconds(lambda: cope.evaluate(exact, problem.target))
    yield Measure("the fit's time over evaluating with a given posterior", fit / given, at_most=5)
    same = with_true_posterior(problem, log)
    given = seconds(lambda: cope.evaluate(same, problem.target, posterior_uses_next_state=False))
    yield Measure("and with the true posterior of the same proxies", fit / given, at_most=5)


def bounds():
    """Both bounds at 10 values of Γ, 500 states and 50,000 rows, against the LP in cvxpy."""
    problem = cope.environment("random", problem=507, states=500, target_sees_confounder=False)
    log, target, odds = (
        problem.log(500).to_pandas(),
        problem.target[:, :, 0],
        np.linspace(1.1, 3, 10),
    )
    start = time.perf_counter()
    literal.sensitivity_program(log, target, 2, 1)
    slow = 20 * (time.perf_counter() - start)
    fast = seconds(lambda: cope.sensitivity(log, target, odds), 3)
    yield Measure(
        "the time of 20 linear programs (one is timed) over cope's", slow / fast, at_least=10
    )
