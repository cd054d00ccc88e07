"""A researcher's own functions, sweeps and Gymnasium ids, in a study run from Python."""

import numpy as np
import pandas as pd
import pytest

import cope
from cope.results.study_plots import plot_study


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def first_reward(log, policy, scale=1.0):
    assert log.groupby("trajectory").step.is_monotonic_increasing.all()
    value = scale * log.reward[0]
    return value, value - 1, value + 1


def chance_of_the_logged_action(log, policy):
    keys = [name for name in policy if name in log]
    joined = log.merge(policy.groupby(keys).probability.mean(), on=keys)
    assert len(joined) == len(log)
    return joined.probability.mean()


def coin(policy, trajectories, horizon, rng, ending=0.0, logger=0.5):
    """The reward is the action, which the target takes with probability 0.8."""
    shape = trajectories, horizon
    action = (rng.random(shape) < (0.8 if policy == "target" else logger)).astype(int)
    ended, state = rng.random(shape) < ending, rng.integers(2, size=shape)
    trajectory, step = np.indices(shape)
    columns = {"trajectory": trajectory, "step": step, "state": state, "action": action}
    columns |= {"reward": action, "terminated": ended}
    log = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    return log[(ended.cumsum(axis=1) == ended).ravel()].assign(target_0=0.2, target_1=0.8)


def test_a_function_estimator_gets_each_log_in_order_and_its_settings_are_swept():
    study = cope.run_study(
        estimators=["naive", first_reward], sizes=3, seeds=2, sweep={"scale": [1, 10]}
    )
    reward = cope.environment("modelwin").log(3, seed=1)["reward"][0].as_py()
    found = study.sel(estimator="first_reward", size=3, seed=1)
    assert found.estimate.values == pytest.approx([reward, 10 * reward])
    assert (found.upper - found.lower).values == pytest.approx([2, 2])
    assert study.truth.dims == ()
    solved = cope.load_artifact("study", "solve", seed=1, estimator="first_reward", scale=10)
    assert solved.value == pytest.approx(10 * reward)


def test_one_study_sweeps_environments_horizons_and_an_estimators_setting():
    worlds = ["modelwin", {"name": "random", "states": 3}, "pendulum", coin]
    sweep = {"environment": worlds, "horizon": [20, 30], "paper.rank": [None]}
    estimators = ["balanced", "paper", chance_of_the_logged_action]
    study = cope.run_study(estimators=estimators, sizes=[20, 30], seeds=2, sweep=sweep)
    names = ["modelwin", "random(states=3)", "pendulum", "coin"]
    assert study.environment.values.tolist() == names
    assert study.estimate.notnull().all()
    for name, world in (("pendulum", "pendulum"), ("coin", coin)):
        expected = cope.evaluate(cope.environment(world).log(20, 30, seed=1), ends="cut").value
        found = study.sel(estimator="balanced", environment=name, size=20, horizon=30, seed=1)
        assert found.estimate.item() == pytest.approx(expected)
    assert study.truth.dims == ("environment",)
    assert len(plot_study(study).axes) == 4 * 2 * 4
    for stage in ("impute", "ratio", "gram", "solve"):
        for estimator in ("balanced", "paper"):
            assert len(
                cope.load_artifact("study", stage, environment="pendulum", estimator=estimator)
            )


@pytest.mark.parametrize(
    ("settings", "keys", "exact"),
    [
        ({}, {}, 0.8),
        ({}, {"gamma": 0.9}, 8),
        ({"ending": 0.25}, {}, 3.2),
        ({"ending": 0.25}, {"criterion": "average"}, 0.8),
    ],
)
def test_a_function_environments_truth_is_simulated(settings, keys, exact):
    world = {"name": coin, **settings}
    study = cope.run_study(environment=world, estimators="balanced", sizes=200, seeds=4, **keys)
    assert study.truth == pytest.approx(exact, abs=4 * study.truth_std_error)
    assert study.truth_std_error < 0.004 * exact
    assert study.estimate.mean() == pytest.approx(exact, rel=0.08)


def test_a_gymnasium_id_agrees_with_its_exact_value(monkeypatch):
    monkeypatch.setattr("cope.flows.study.TRUTH_ROWS", 60_000)
    exact = cope.environment("frozen_lake", target=0.3)
    world = {
        "name": "FrozenLake-v1",
        "behavior": lambda state: exact.behavior[state, :, 0],
        "target": cope.policy_table(exact.target),
    }
    study = cope.run_study(environment=world, estimators="balanced", sizes=50, seeds=2, gamma=0.95)
    assert study.truth == pytest.approx(exact.value(gamma=0.95), abs=4 * study.truth_std_error)
    assert np.isfinite(study.estimate).any()


def test_a_gymnasium_id_with_numeric_states_gives_a_log():
    problem = cope.environment("CartPole-v1", behavior=[0.5, 0.5], target=lambda s: int(s[2] > 0))
    log = problem.log(30).to_pandas()
    assert (log.target_1 == (log.state_2 > 0)).all()
    assert log.equals(problem.log(30).to_pandas())
    assert np.isfinite(cope.evaluate(log, gamma=0.9).value)


def test_an_edit_in_a_notebook_is_never_given_the_old_result():
    cell = {"__name__": "__main__"}
    for number in (1, 2):
        exec(f"def mine(log, policy): return {number}", cell)
        assert cope.run_study(estimators=cell["mine"], sizes=1, seeds=1).estimate == number


def test_an_error_in_a_users_code_gives_its_file_and_line():
    def broken(log, policy):
        return log["rewards"].mean()

    line = broken.__code__.co_firstlineno + 1
    with pytest.raises(cope.CopeError, match=rf"KeyError: 'rewards' \(.*{__file__}, line {line},"):
        cope.run_study(estimators=broken, sizes=1, seeds=1)
    with pytest.raises(cope.CopeError, match=r"test_functions.py, line \d+, in coin"):
        cope.run_study(environment={"name": coin, "logger": "half"})
    with pytest.raises(cope.CopeError, match=r"a value or \(value, lower, upper\)"):
        cope.run_study(estimators=lambda log, policy: (1, 2), sizes=1, seeds=1)


def test_a_swept_setting_may_share_its_name_with_a_result():
    def flat(log, policy, width=1):
        return 0, -width, width

    sweep = {"width": [1, 2], "rank": [4, 6], "next_state_term": [False, True]}
    estimators = ["balanced", flat]
    study = cope.run_study(
        environment="linear_gaussian", estimators=estimators, sizes=3, seeds=1, sweep=sweep
    )
    table = cope.study_table(study).query("estimator == 'flat'")
    assert table.width.tolist() == (2 * table.width_setting).tolist()
    assert study.rank_used.sel(estimator="balanced").diff("rank").min() > 0


def test_integers_past_32_bits_survive():
    sweep = {"problem": [1, 5_000_000_001]}
    study = cope.run_study(
        environment="random", estimators="naive", sizes=1, seeds=[2**40 + 1], sweep=sweep
    )
    exact = cope.environment("random", problem=5_000_000_001).value()
    assert study.sel(problem=5_000_000_001, seed=2**40 + 1).truth == pytest.approx(exact)
