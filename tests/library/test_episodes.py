"""The three criteria, and what a trajectory's last row means."""

import numpy as np
import pandas as pd
import pytest

import cope


def walks(lengths, reward=-1.0):
    """Trajectories in one state, with one action."""
    steps = np.concatenate([np.arange(length) for length in lengths])
    trajectory = np.repeat(np.arange(len(lengths)), lengths)
    return pd.DataFrame(
        {"trajectory": trajectory, "step": steps, "state": "s", "action": "a", "reward": reward}
    )


def value(log, **options):
    return cope.evaluate(log, lambda state: "a", **options).value


def test_a_cost_per_step_gives_the_expected_length():
    log = walks([1, 3, 50])
    assert value(log, ends="terminal") == pytest.approx(-18)
    assert value(log, criterion="episode") == pytest.approx(-18)
    assert value(log, ends="cut") == pytest.approx(-1)
    assert value(log, gamma=0.9) == pytest.approx(-10)
    assert value(log, gamma=0.9, ends="terminal") == pytest.approx(-1 / (1 - 0.9 * 17 / 18))


def test_a_cut_trajectory_is_not_taken_for_an_ended_one():
    """Of 12 steps 2 end an episode, so an episode lasts 6."""
    log = walks([2, 4, 6])
    assert value(log.assign(terminated=log.index.isin([1, 5]))) == pytest.approx(-6)


def test_rows_after_a_termination_start_a_new_episode():
    log = walks([6]).assign(state=list("stsstu"), terminated=["no", "yes", "Y", "", "0", "TRUE"])
    assert value(log) == pytest.approx(-2)


def test_the_last_rows_reward_counts():
    assert value(walks([2, 2], [0, 4, 0, 4]), ends="cut") == pytest.approx(2)


@pytest.mark.parametrize("outcomes", [[1, 1, 0, 1, 1, 1], [1, None, 0, None, "yes", None]])
def test_one_final_outcome_per_trajectory(outcomes):
    log = walks([2, 1, 3], pd.Series(outcomes, dtype="string"))
    assert value(log, outcome="final") == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("outcomes", "message"), [([1, 0, 1], "differs"), ([1, 1, None], "no outcome")]
)
def test_a_final_outcome_must_be_single(outcomes, message):
    with pytest.raises(cope.InputError, match=message):
        value(walks([2, 1], outcomes), outcome="final")


def test_a_policy_that_never_ends_gets_no_verdict():
    log = walks([200] * 5).assign(action=lambda log: np.where(log.step == 199, "stop", "a"))
    both = cope.compare(log, {"stay": lambda state: "a"}, ends="terminal")
    assert "no way to an end" in both.difference("stay", "logged").withheld[0]


def test_the_logging_policy_is_valued_by_its_own_returns():
    problem = cope.environment("random", termination=0.2)
    log = problem.log(2_000, 500).to_pandas()
    returns, logged = (
        log.groupby("trajectory").reward.sum(),
        cope.compare(log, {"a": problem.target})["logged"],
    )
    assert logged.value == pytest.approx(returns.mean())
    assert logged.std_error == pytest.approx(returns.sem(), rel=0.08)
    assert logged.unlogged == 0


@pytest.mark.parametrize(
    ("name", "size", "confounding", "tolerance"),
    [
        ("taxi", 2_000, 0, 0.25),
        ("taxi", 2_000, 1, 0.6),
        ("frozen_lake", 20_000, 1, 0.04),
        ("icu_sepsis", 20_000, 0, 0.015),
    ],
)
def test_environments_that_others_wrote(name, size, confounding, tolerance):
    problem = cope.environment(name, confounding=confounding)
    result = cope.evaluate(problem.log(size, 500), problem.target)
    assert result.value == pytest.approx(problem.value(), abs=tolerance)
    assert result.lower < problem.value() < result.upper


def test_taxis_exact_value_matches_gymnasiums_own_simulator():
    import gymnasium

    problem, returns = cope.environment("taxi", target=0), []
    taxi = gymnasium.make(next(name for name in gymnasium.registry if name.startswith("Taxi")))
    for seed in range(500):
        state, total, done = taxi.reset(seed=seed)[0], 0, False
        while not done:
            state, reward, done, _, _ = taxi.step(problem.target[state, :, 0].argmax())
            total += reward
        returns.append(total)
    assert problem.value() == pytest.approx(np.mean(returns), abs=4 * np.std(returns) / 500**0.5)
