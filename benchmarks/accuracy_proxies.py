"""Fitted posteriors, sensitivity bounds, and the hospital example."""

from functools import partial

import numpy as np

import cope
from benchmarks.harness import Measure, geometric_mean, parallel, rmse, scored
from cope.data.hospital import hospital
from tests import literal
from tests.problems import HOSPITAL, protocol_as_good_as_early, with_true_posterior

PROBLEMS = range(100, 120)


def _runs(confounding, number):
    problem, rows = (
        cope.environment("random", problem=number, proxies=3, confounding=confounding),
        [],
    )
    for seed in range(100 * number, 100 * number + 25):
        log = problem.log(500, seed=seed)
        fitted = cope.evaluate(log, problem.target)
        true = cope.evaluate(
            with_true_posterior(problem, log), problem.target, posterior_uses_next_state=False
        )
        plain = cope.evaluate(log, problem.target, estimator="unadjusted")
        withheld = any(concern.withholds_verdict for concern in fitted.concerns)
        rows.append(
            [*(x for r in (fitted, true, plain) for x in scored(r, problem.value())), withheld]
        )
    error, covered, width, true_error, _, true_width, plain_error, _, _, withheld = np.array(rows).T
    ratios = (
        rmse(error) / rmse(true_error),
        np.median(width / true_width),
        rmse(error) / rmse(plain_error),
    )
    return *ratios, covered.mean(), withheld.mean()


def proxies():
    """20 random problems, three proxies, 50,000 rows, 25 seeds each; geometric means."""
    error, width, plain, covered, withheld = parallel(partial(_runs, 1), PROBLEMS).T
    yield Measure("RMSE over that with the true posterior", geometric_mean(error), at_most=2)
    yield Measure("width over that with the true posterior", geometric_mean(width), at_most=2)
    yield Measure("RMSE over unadjusted's", geometric_mean(plain))
    yield Measure("coverage", covered.mean(), at_least=0.9)
    yield Measure("verdicts withheld for no reason", withheld.mean())
    plain = parallel(partial(_runs, 0), PROBLEMS)[:, 2]
    yield Measure("without confounding, RMSE over unadjusted's", geometric_mean(plain), at_most=1.5)


def _holds(number):
    problem = cope.environment("random", problem=number, target_sees_confounder=False)
    bounds = cope.sensitivity(problem.log(100), problem.target, [literal.true_odds(problem.world)])
    return bounds.lower.item() <= problem.value() <= bounds.upper.item()


def sensitivity():
    """200 random problems with 10⁴ rows, at the true Γ."""
    yield Measure("the bounds hold", parallel(_holds, range(100, 300)).mean(), at_least=0.95)


def _verdicts(seed):
    example = hospital(seed=seed)
    both = cope.compare(
        example.log, {**example.policies, "equal": protocol_as_good_as_early()}, **HOSPITAL
    )
    verdicts = [both.difference("early", other).verdict for other in ("watchful", "equal")]
    return verdicts[0] == "better", verdicts[1] != "cannot tell"


def hospital_export():
    """5,000 stays, 100 runs."""
    better, mistaken = parallel(_verdicts, range(100, 200)).mean(axis=0)
    yield Measure("the better protocol is called better", better, at_least=0.8)
    yield Measure("a protocol of equal value is called better or worse", mistaken, at_most=0.1)
