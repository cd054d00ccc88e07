"""Properties of the default estimator, and what it does where the log runs out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cope
from tests.problems import average, fit, population

quick = settings(max_examples=20, deadline=None, derandomize=True, database=None)
problems = st.builds(
    lambda **chosen: cope.environment("random", **chosen),
    problem=st.integers(0, 999),
    states=st.integers(2, 8),
    confounders=st.integers(1, 3),
    reveal=st.sampled_from([0, 0.3, 1]),
    reward=st.sampled_from(["confounded", "next_state", "additive", "interacting"]),
)


def figures(result):
    return np.array([result.value, result.lower, result.upper])


@quick
@given(problems, st.floats(-1e4, 1e4), st.sampled_from([-2, 1e-5, 0.5, 1e6]))
def test_shifting_and_scaling_the_rewards(problem, shift, scale):
    log = problem.log(10).to_pandas()
    moved = cope.evaluate(log.assign(reward=scale * (log.reward + shift)), problem.target)
    expected = figures(cope.evaluate(log, problem.target))[[0, 1, 2] if scale > 0 else [0, 2, 1]]
    assert figures(moved) / scale - shift == pytest.approx(expected, abs=1e-6)


@quick
@given(problems, st.floats(-100, 100).filter(lambda constant: constant not in (0, 1)))
def test_a_constant_reward_gives_that_constant(problem, constant):
    result = cope.evaluate(problem.log(10).to_pandas().assign(reward=constant), problem.target)
    assert figures(result) == pytest.approx([constant] * 3, abs=1e-9)


@quick
@given(problems, st.integers(0, 99))
def test_row_order_and_names_change_nothing(problem, seed):
    log, rng = problem.log(40, 25).to_pandas(), np.random.default_rng(seed)
    state, action, value = (rng.permutation(list("qwertyui")) for _ in range(3))
    renamed = log.assign(
        state=state[log.state], next_state=state[log.next_state], action=action[log.action]
    ).rename(columns={f"posterior_{u}": f"posterior_{value[u]}" for u in range(3)})
    renamed = renamed.sample(frac=1, random_state=seed).iloc[:, ::-1]
    policy = cope.policy_table(problem.target).to_pandas()
    for column, names in (("state", state), ("action", action), ("confounder", value)):
        if column in policy:
            policy[column] = names[policy[column]]
    original, shuffled = cope.evaluate(log, problem.target), cope.evaluate(renamed, policy)
    assert figures(shuffled) == pytest.approx(figures(original), abs=1e-6)
    assert shuffled.weights == pytest.approx(original.weights[renamed.index], abs=1e-4)


@quick
@given(problems, st.sampled_from(["auto", 0, 1, 1e6]), st.sampled_from([None, 0.9]))
def test_the_weights_give_the_value(problem, C, gamma):
    log = problem.log(10)
    result = cope.evaluate(log, problem.target, C=C, gamma=gamma)
    assert np.mean(result.weights * log["reward"].to_numpy()) == pytest.approx(result.value)
    assert result.lower <= result.value <= result.upper


@quick
@given(problems)
def test_the_logging_policy_earns_the_mean_reward(problem):
    log = problem.log(30)
    result = cope.evaluate(log, problem.behavior)
    assert result.value == pytest.approx(log["reward"].to_numpy().mean(), abs=3 * result.std_error)


def test_a_larger_ridge_trades_noise_for_bias():
    problem = cope.environment("random")
    auto = cope.evaluate(problem.log(30), problem.target)
    same, huge = (
        cope.evaluate(problem.log(30), problem.target, C=C) for C in (auto.diagnostics["C"], 1e9)
    )
    assert figures(same) == pytest.approx(figures(auto))
    assert huge.std_error < auto.std_error
    assert huge.upper - huge.lower > 2 * (auto.upper - auto.lower)
    assert huge.lower < problem.value() < huge.upper
    assert auto.diagnostics["imbalance_after"] < auto.diagnostics["imbalance_before"] / 5


@quick
@given(problems, st.sampled_from(["auto", 100]))
def test_the_weights_give_each_logged_pair_the_targets_mass(problem, C):
    log = problem.log(30).to_pandas()
    result = cope.evaluate(log, problem.target, C=C)
    found = log.assign(w=result.weights / len(log)).groupby(["state", "action"]).w.sum()
    wanted = result.fit.gram.target.sum(axis=2)[tuple(np.transpose(found.index.tolist()))]
    assert found.to_numpy() == pytest.approx(wanted, abs=1e-6)


def test_a_difference_is_not_shrunk():
    """With ten states and a small effect, a kernel would pull the two values together."""
    rng = np.random.default_rng(0)
    state, action = rng.integers(10, size=(2, 1_000)), rng.integers(2, size=1_000)
    log = pd.DataFrame({"state": state[0], "action": action, "reward": rng.normal(size=1_000)})
    log = log.assign(trajectory=log.index, terminated=True, reward=log.reward + 0.1 * action)
    means = log.groupby(["state", "action"]).reward.mean().unstack()
    expected = np.average(means[1] - means[0], weights=log.groupby("state").size())
    both = cope.compare(log, {"never": lambda s: 0, "always": lambda s: 1})
    assert both.difference("always", "never").value == pytest.approx(expected)


@pytest.mark.parametrize("reward", ["confounded", "next_state", "additive"])
def test_identified_problems_are_solved_exactly_with_unlimited_data(reward):
    problem = cope.environment("random", problem=3, reward=reward)
    estimate = fit("balanced", population(problem, 1e10), average(problem)).estimate
    assert [estimate.interval.lower, estimate.interval.upper] == pytest.approx(
        [problem.value()] * 2, abs=2e-4
    )


def test_modelwins_bias_bound_is_the_exact_one():
    problem = cope.environment("modelwin")
    expected = 0
    for action in (0, 1):  # States 1 and 2 together have half of the mass, and equal terms.
        mix = problem.world.prior * problem.behavior[1, action]
        mix /= mix.sum()
        mass = 0.5 * problem.world.prior * problem.target[1, action]
        missed = mass - mass.sum() * mix
        expected += 2 * np.sqrt(mix.prod()) * np.sqrt((missed**2 / mix).sum())
    estimate = fit("balanced", population(problem), average(problem)).estimate
    assert estimate.interval.bias_bound == pytest.approx(expected, rel=1e-4)
    assert "More rows will not help" in str(
        cope.evaluate(problem.log(100), problem.target)
    ).replace("\n   ", "")


def chain_log(states, actions, rewards, **columns):
    return pd.DataFrame(
        {
            "state": states[:-1],
            "next_state": states[1:],
            "action": actions,
            "reward": rewards,
            **columns,
        }
    )


@pytest.mark.parametrize("known", [False, True])
def test_an_action_that_is_all_but_never_logged(known):
    """The target stays in state 1 for good, by an action that the log never took there."""
    chance = np.full((2, 2, 1, 2), 0.5)
    chance[1, 1, 0] = [0, 1]
    behavior = np.array([[0.5, 0.5], [1 - 1e-6, 1e-6]])[:, :, None]
    reward = np.array([[0.0, 0], [0, 2]])[:, :, None, None]
    world = cope.TabularWorld(np.ones(1), np.eye(2)[0], behavior, chance, reward, noise=1)
    problem = cope.TabularEnvironment(world, np.tile([[0.0], [1]], (2, 1, 1)))
    result = cope.evaluate(problem.log(50), problem.target, behavior=behavior if known else None)
    assert result.lower < problem.value() < result.upper
    assert result.diagnostics["unlogged_mass"] == pytest.approx(0.5, abs=0.05)
    assert "most often 1 in the state 1" in result.warnings[0]


def test_unlogged_actions_with_nothing_to_bound_them_are_refused():
    log = chain_log([0, 1] * 50 + [0], [0, 1] * 50, 2.0)
    policy = {"action": [1], "probability": [1]}
    with pytest.raises(cope.InputError, match="nothing bounds"):
        cope.evaluate(log, policy)
    result = cope.evaluate(log, policy, outcome_range=(0, 5))
    assert (result.lower, result.upper) == pytest.approx((0, 5))


@pytest.mark.parametrize("tail", [[2], [2, 2], [2, 3, 2, 3]])
def test_a_dead_end_or_small_closed_class_does_not_capture_the_mass(tail):
    states = np.append(np.random.default_rng(0).integers(2, size=2_000), tail)
    result = cope.evaluate(
        chain_log(states, 0, np.where(states[:-1] > 1, 3, states[:-1])), lambda s: 0
    )
    assert result.value == pytest.approx(0.5, abs=0.04)
    assert result.upper - result.lower < 0.2


def test_a_disconnected_chain_gets_an_interval_that_spans_its_parts():
    rng = np.random.default_rng(0)
    parts = [
        chain_log(k + rng.integers(2, size=501), 0, k + rng.normal(size=500) / 9) for k in (0, 5)
    ]
    result = cope.evaluate(pd.concat(parts), lambda state: 0)
    assert result.lower < 0.1 < 4.9 < result.upper
    assert "disconnected" in result.warnings[0]


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("name", ["balanced", "unadjusted", "doubly_robust", "paper", "direct"])
def test_tiny_logs_give_finite_answers(name, seed):
    problem = cope.environment("random", problem=seed, states=5, actions=2)
    log = problem.log(1 + seed % 3, 1 + seed)
    result = cope.evaluate(
        log, lambda state: log["action"][0].as_py(), estimator=name, outcome_range=(-9, 9)
    )
    assert np.isfinite(figures(result)[: 3 if name in ("balanced", "unadjusted") else 1]).all()


def test_thin_states_do_not_undervalue_a_good_policy():
    """The target prefers the best action, which is often unlogged in a state."""
    world = cope.environment("random", states=1_000, actions=6, confounders=1).world
    best = np.eye(6)[world.reward[:, :, 0, 0].argmax(axis=1)][:, :, None]
    problem = cope.TabularEnvironment(world, 0.8 * best + 0.2 / 6)
    for behavior in (None, problem.behavior):
        values = [
            cope.evaluate(problem.log(200, seed=seed), problem.target, behavior=behavior).value
            for seed in range(8)
        ]
        assert np.mean(values) == pytest.approx(problem.value(), abs=0.025)


@pytest.mark.parametrize("noise", [1e-9, 1e-4, 1e-2])
def test_nearly_noiseless_rewards_lose_no_precision(noise):
    problem = cope.environment("random", confounders=1, noise=noise)
    log = problem.log(3_000).to_pandas()
    exact = log.assign(reward=problem.world.reward[log.state, log.action, 0, 0])
    expected = cope.evaluate(exact, problem.target).value
    assert cope.evaluate(log, problem.target).value == pytest.approx(
        expected, abs=1e-5 + noise / 50
    )
