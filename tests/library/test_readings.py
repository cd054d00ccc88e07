"""A reward that follows the confounder, the next state, or both."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import foldnorm

import cope
from tests.problems import BOTH, covers, kinds


@pytest.mark.parametrize(
    ("reward", "readings"),
    [
        ("confounded", ("confounder",)),
        ("additive", ("additive",)),
        ("next_state", ("determined",)),
        ("interacting", ("interacting",)),
    ],
)
def test_the_log_shows_which_reading_is_right(reward, readings):
    problem = cope.environment("random", reward=reward)
    assert cope.evaluate(problem.log(100), problem.target).fit.gram.readings == readings


def numeric_log(reward, seed=0, rows=12_000):
    """U drives the action, and the next state is y = 0.2 a + U + noise."""
    rng, grid = np.random.default_rng(seed), np.linspace(-4, 4, 161)
    u = rng.normal(size=rows)
    action = 1 * (rng.random(rows) < expit(1.5 * u))
    shock = u + 0.4 * rng.normal(size=rows)
    density = np.exp(-(grid**2 + (shock[:, None] - grid) ** 2 / 0.16) / 2)
    below = (density * expit(1.5 * np.outer(2 * action - 1, grid))).cumsum(axis=1)
    draws = {
        f"draw_{k}": grid[(below < rng.random((rows, 1)) * below[:, -1:]).sum(1)] for k in range(8)
    }
    y = 0.2 * action + shock
    paid = reward(action, y, u) + 0.6 * rng.normal(size=rows)
    columns = {"state": rng.normal(size=rows), "action": action, "next_state": y, "reward": paid}
    return pd.DataFrame(columns | draws)


def binary_log(reward, seed=0, rows=40_000):
    """The same with two states and two values of U. Acting makes y = 1 likelier by 0.1."""
    rng = np.random.default_rng(seed)
    u = rng.integers(2, size=rows)
    action = 1 * (rng.random(rows) < 0.2 + 0.6 * u)
    y = 1 * (rng.random(rows) < 0.1 + 0.1 * action + 0.6 * u)
    joint = [
        np.abs(1 - action - (0.2 + 0.6 * k)) * np.abs(1 - y - (0.1 + 0.1 * action + 0.6 * k))
        for k in (0, 1)
    ]
    paid = reward(action, y, u) + 1.5 * rng.normal(size=rows)
    columns = {
        "state": rng.integers(2, size=rows),
        "action": action,
        "next_state": y,
        "reward": paid,
    }
    return pd.DataFrame(columns | {f"posterior_{k}": joint[k] / sum(joint) for k in (0, 1)})


CASES = [
    (numeric_log, lambda a, y, u: y, 0.2, True),
    (numeric_log, lambda a, y, u: (1 + a) * y, 0.4, True),
    (numeric_log, lambda a, y, u: 0.2 * a + u, 0.2, False),
    (binary_log, lambda a, y, u: y, 0.1, True),
    (binary_log, lambda a, y, u: a * y, 0.5, True),
    (binary_log, lambda a, y, u: 0.1 * a + u, 0.1, False),
]


@pytest.mark.parametrize(("make", "reward", "gain", "uses"), CASES)
def test_the_default_spans_what_the_log_cannot_tell_apart(make, reward, gain, uses):
    log = make(reward)
    both = cope.compare(log, BOTH)
    told = cope.compare(log, BOTH, reward_uses_next_state=uses)
    wide, narrow = (found.difference("always", "never") for found in (both, told))
    assert covers(wide, gain)
    assert covers(narrow, gain)
    assert narrow.upper - narrow.lower < 0.65 * (wide.upper - wide.lower)
    assert "reward_uses_next_state" in " ".join(both["always"].warnings)
    assert not told["always"].warnings


def test_a_spread_that_follows_the_confounder_settles_it():
    """U's effect doubles with the action, and so does the noise that it leaves."""
    both = cope.compare(numeric_log(lambda a, y, u: (1 + 2 * a) * u), BOTH)
    found = both.difference("always", "never")
    assert covers(found, 0)
    assert found.upper - found.lower < 0.35
    assert kinds(both["always"]) == set()


@pytest.mark.parametrize(
    ("reward", "gain"),
    [
        (lambda a, y, u: u + np.sin(3 * y), np.sin(0.6) * np.exp(-5.22)),
        (lambda a, y, u: 3 * y, 0.6),
    ],
)
def test_a_reward_that_the_confounder_alone_cannot_explain(reward, gain):
    assert covers(cope.compare(numeric_log(reward), BOTH).difference("always", "never"), gain)


def test_a_term_for_both_allows_for_both():
    both = cope.estimator("balanced", next_state_term=True)
    found = cope.compare(numeric_log(lambda a, y, u: y - u), BOTH, estimator=both)
    assert covers(found.difference("always", "never"), 0.2)


def test_an_action_that_changes_what_each_of_many_next_states_pays():
    problem = cope.environment("random", problem=2)
    pays = 2 * np.random.default_rng(0).normal(size=(3, 1, 12))
    world = cope.TabularWorld(**vars(problem.world) | {"reward": problem.world.reward + pays})
    problem = cope.TabularEnvironment(world, problem.target)
    result = cope.evaluate(problem.log(300), problem.target)
    assert covers(result, problem.value())
    assert result.upper - result.lower < 0.2


@pytest.mark.parametrize("said", [None, True])
@pytest.mark.parametrize(("power", "width"), [(1, 1), (2, 0.5)])
def test_a_reward_for_the_change_of_a_numeric_state(power, width, said):
    """The change is normal with variance 2.16, and a mean of 0.2 when always acting."""
    log = numeric_log(lambda a, y, u: 0 * y)
    log["reward"] = log.reward / 6 + (log.next_state - log.state).abs() ** power
    truth = foldnorm(0.2 / 2.16**0.5, scale=2.16**0.5).moment(power)
    result = cope.evaluate(log, BOTH["always"], reward_uses_next_state=said)
    assert covers(result, truth)
    assert result.upper - result.lower < width


def test_draws_of_a_few_values_do_not_fake_an_interaction():
    problem = cope.environment("random", reward="next_state", states=4)
    log, rng = problem.log(50).to_pandas(), np.random.default_rng(0)
    draws = rng.random((len(log), 8)) < log[["posterior_1"]].to_numpy()
    log = log.drop(columns=["posterior_0", "posterior_1"])
    noisy = log.assign(reward=log.reward + rng.normal(size=len(log)) / 2)
    result = cope.evaluate(noisy, problem.target, draws=draws)
    assert covers(result, problem.value())
    assert "reward_interacts" not in kinds(result)
