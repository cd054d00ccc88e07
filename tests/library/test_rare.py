"""Rare outcomes, known ranges, and chains that seldom cross."""

import numpy as np
import pytest
from scipy.stats import binomtest

import cope
from tests.problems import ALWAYS, BOTH, coin_log, covers, kinds


@pytest.mark.parametrize("events", [0, 3, 40, 200])
@pytest.mark.parametrize("kind", [bool, int, float])
def test_a_proportion_gets_about_wilsons_upper_end(events, kind):
    reward = (np.arange(500) < events).astype(kind)
    log = {"state": [0] * 500, "next_state": [0] * 500, "action": [1] * 500, "reward": reward}
    result, wilson = (
        cope.evaluate(log, ALWAYS),
        binomtest(events, 500).proportion_ci(method="wilson"),
    )
    assert result.upper == pytest.approx(wilson.high, rel=0.02)
    assert 0 <= result.lower <= wilson.low + 1e-12


@pytest.mark.parametrize("numeric", [False, True])
@pytest.mark.parametrize("options", [{}, {"gamma": 0.5}, {"outcome": "final"}])
def test_no_events_is_not_no_risk(options, numeric):
    log = coin_log(600, 0, lambda rng, a: 0 * a, numeric)
    log = {**log, "trajectory": np.arange(600) // 3, "step": np.arange(600) % 3}
    del log["next_state"]
    options = options if "outcome" in options else {"ends": "cut", **options}
    both = cope.compare(log, BOTH, **options)
    assert (both["always"].lower, both["always"].value) == (0, 0)
    assert 0.008 < both["always"].upper < 0.1
    assert both.difference("always", "never").lower < 0 < both.difference("always", "never").upper


@pytest.mark.parametrize("name", ["random", "linear_gaussian"])
def test_a_risk_stays_between_zero_and_one(name):
    """Weights that balance a confounder can be negative."""
    problem = cope.environment(name)
    for seed in range(25):
        log = problem.log(5, seed=seed).to_pandas()
        log["reward"] = np.random.default_rng(seed).random(len(log)) < 0.006
        result = cope.evaluate(log, problem.target)
        assert 0 <= result.lower <= result.value <= result.upper <= 1
        assert np.mean(result.weights * log.reward) == pytest.approx(result.value, abs=1e-8)


@pytest.mark.parametrize("numeric", [False, True])
def test_a_rare_loss_within_a_stated_range(numeric):
    def reward(rng, action):
        return rng.random(len(action)) - 300 * (rng.random(len(action)) < 0.003)

    logs = (coin_log(500, seed, reward, numeric) for seed in range(50))
    results = [cope.evaluate(log, ALWAYS, outcome_range=(-300, 1)) for log in logs]
    assert np.mean([covers(result, -0.4) for result in results]) >= 0.92
    assert max(result.upper for result in results) <= 1


def test_rewards_are_finite_up_to_the_limit_and_refused_past_it():
    log = coin_log(200, 0, lambda rng, a: rng.random(len(a)))
    log["reward"][3] = 1e30
    result = cope.evaluate(log, ALWAYS)
    assert np.isfinite([result.value, result.lower, result.upper]).all()
    with pytest.raises(cope.InputError, match="Rescale"):
        cope.evaluate({**log, "reward": log["reward"] * 1e-200}, ALWAYS)
    log["reward"][[3, 9]] = -1e308
    with pytest.raises(cope.InputError, match=r"'reward', row 4: the reward -1e\+308 is past"):
        cope.evaluate(log, ALWAYS)


@pytest.mark.parametrize("numeric", [False, True])
def test_a_chain_that_seldom_crosses(numeric):
    """The two sides pay 0 and 1, and the chain spends half of its time on each."""
    results = []
    for seed in range(80):
        rng = np.random.default_rng(seed)
        side = (seed + np.cumsum(rng.random(2_001) < 0.002)) % 2
        state = 4 * side + (rng.random(2_001) if numeric else rng.integers(2, size=2_001))
        log = {"state": state[:-1], "next_state": state[1:], "action": rng.integers(2, size=2_000)}
        log["reward"] = side[:-1] + rng.normal(size=2_000) / 10
        results += [cope.evaluate(log, ALWAYS)] if np.ptp(side) else []
    assert np.mean([covers(result, 0.5) for result in results]) >= 0.9
    assert np.mean([bool(kinds(r) & {"slow_mixing", "disconnected"}) for r in results]) >= 0.9


def test_a_numeric_chain_that_never_crosses_gets_no_verdict():
    rng, side = np.random.default_rng(0), np.arange(2_000) % 2
    log = {name: 4 * side + rng.random(2_000) for name in ("state", "next_state")}
    log |= {"action": rng.integers(2, size=2_000), "reward": side + rng.normal(size=2_000)}
    both = cope.compare(log, BOTH)
    assert both.difference("always", "never").withheld
    assert -1 < both["always"].lower < 0 < 1 < both["always"].upper < 2


@pytest.mark.parametrize("scale", [1e-20, 1e25])
def test_the_rewards_scale_changes_nothing(scale):
    problem = cope.environment("random")
    log = problem.log(20).to_pandas()
    plain, scaled = (
        cope.evaluate(log.assign(reward=log.reward * k), problem.target) for k in (1, scale)
    )
    assert scaled.value / scale == pytest.approx(plain.value, abs=1e-5)
    assert scaled.upper / scale == pytest.approx(plain.upper, abs=1e-5)
