"""Problems on which a plain interval is confidently wrong."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

import cope
from cope.environments.continuous import LinearWorld, Logistic
from cope.environments.gaussian import GaussianEnvironment


def coverage(logs, policy, truth, **options):
    results = [cope.evaluate(log, policy, **options) for log in logs]
    return np.mean([result.lower <= truth <= result.upper for result in results])


def test_a_rare_reward_that_an_action_happened_not_to_earn():
    rngs = [np.random.default_rng(seed) for seed in range(40)]
    logs = [
        {
            "state": [0] * 5_000,
            "next_state": [0] * 5_000,
            "action": r.random(5_000) < 0.02,
            "reward": r.random(5_000) < 0.01,
        }
        for r in rngs
    ]
    assert coverage(logs, lambda state: True, 0.01) >= 0.92


def test_a_trap_that_is_seldom_entered_and_never_left():
    chance = np.array([[0.4995, 0.4995, 0.001]] * 2 + [[0, 0, 1]])[:, None, None, :]
    reward, policy = np.array([1.0, 2, -1])[:, None, None, None], np.ones((3, 1, 1))
    problem = cope.TabularEnvironment(
        cope.TabularWorld(np.ones(1), np.eye(3)[0], policy, chance, reward), policy
    )
    both = cope.compare(problem.log(200), {"only": policy})
    assert both["only"].lower <= -1 + 1e-9
    assert "disconnected" in both.difference("only", "logged").withheld[0]


def test_a_discounted_value_from_one_start():
    problem = cope.environment("random", states=4)
    logs = [problem.log(1, 3_000, seed) for seed in range(30)]
    assert coverage(logs, problem.target, problem.value(gamma=0.5), gamma=0.5) >= 0.9


def test_cut_rows_do_not_look_like_an_interaction():
    problem = cope.environment("random", reward="additive")
    result = cope.evaluate(
        problem.log(1_000, 20).drop_columns("next_state"), problem.target, ends="cut"
    )
    assert result.warnings == []
    assert result.lower < problem.value() < result.upper < result.lower + 0.25


def test_more_confounder_values_than_the_proxies_can_identify():
    world = cope.environment("random", confounders=3, states=3, actions=2, noise=0.2).world
    readings = np.tile([[0.9, 0.1], [0.5, 0.5], [0.1, 0.9]], (3, 1, 1))
    behavior = np.tile([[0.8, 0.2, 0.8], [0.2, 0.8, 0.2]], (3, 1, 1))
    world = replace(world, readings=readings, behavior=behavior, reward=np.array([[0.0], [3], [0]]))
    problem = cope.TabularEnvironment(world, np.full((3, 2, 3), 0.5))
    assert (
        cope.compare(problem.log(200), {"even": problem.target})
        .difference("even", "logged")
        .withheld
    )


def test_a_target_and_a_reward_that_share_detail_too_fine_for_the_features():
    def log(seed):
        rng = np.random.default_rng(seed)
        x, action = rng.normal(size=(5_001, 5)), rng.integers(2, size=5_000)
        good = np.sign(x[:-1, 0] * x[:-1, 1])
        states = {
            f"{role}_{j}": rows[:, j]
            for role, rows in (("state", x[:-1]), ("next_state", x[1:]))
            for j in range(5)
        }
        return pd.DataFrame(
            {**states, "action": action, "reward": action * good + rng.normal(size=5_000) / 3}
        )

    assert (
        coverage(map(log, range(10)), lambda s: 1 * (s["state_0"] * s["state_1"] > 0), 0.5) >= 0.8
    )


@dataclass(frozen=True)
class Curved(LinearWorld):
    """Both the action and the reward follow U², which transitions do not reveal."""

    def behavior(self, state, u):
        return expit(u**2 - 1)

    def reward(self, state, action, u):
        return 2 * action * u**2


def test_a_reward_that_bends_in_an_unrevealed_confounder():
    problem = GaussianEnvironment(Curved(reveal=0), Logistic(30, (0.0,)))
    assert coverage((problem.log(50, seed=seed) for seed in range(5)), None, 2) == 1
