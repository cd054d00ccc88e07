"""Simulators against their own matrices, and exact values against plain linear algebra."""

import numpy as np
import pytest
from scipy import sparse

import cope
from cope.core.chain import Chain
from tests.problems import stationary, transition_matrix

UNENDING = [("modelwin", {}), ("random", {"states": 20, "branching": 4}), ("gridworld", {})]
EPISODIC = [
    ("random", {"termination": 0.2, "reward": "additive"}),
    ("gridworld", {"episodic": True}),
]


@pytest.mark.parametrize(("name", "settings"), UNENDING)
def test_average_and_discounted_values(name, settings):
    problem = cope.environment(name, **settings)
    moves, reward = transition_matrix(problem.world, problem.target)
    assert problem.value() == pytest.approx(stationary(moves) @ reward)
    series = sum(0.8**t * np.linalg.matrix_power(moves, t) @ reward for t in range(120))
    assert problem.value(gamma=0.8) == pytest.approx(problem.world.start @ series)


@pytest.mark.parametrize(("name", "settings"), EPISODIC)
def test_episode_value_is_the_mean_return(name, settings):
    world = cope.environment(name, **settings).world
    problem = cope.TabularEnvironment(world, world.behavior)
    returns = problem.log(20_000, 1_000).to_pandas().groupby("trajectory").reward
    assert problem.value() == pytest.approx(returns.sum().mean(), abs=4 * returns.sum().sem())
    per_step = returns.sum().sum() / returns.size().sum()
    assert problem.value("average") == pytest.approx(per_step, abs=0.03)


@pytest.mark.parametrize(("trajectories", "horizon"), [(2, 50_000), (1_000, 100)])
def test_simulated_transitions_follow_the_matrix(trajectories, horizon):
    problem = cope.environment("random", states=4)
    log = problem.log(trajectories, horizon).to_pandas()
    counts = log.groupby(["state", "next_state"]).size().unstack().to_numpy()
    expected = transition_matrix(problem.world, problem.behavior)[0]
    assert counts / counts.sum(axis=1, keepdims=True) == pytest.approx(expected, abs=0.015)
    assert log.posterior_0.mean() == pytest.approx(problem.world.prior[0], abs=0.005)


def test_transitions_that_reveal_nothing_leave_the_posterior_to_the_action():
    log = cope.environment("random", reveal=0).log(20).to_pandas()
    assert log.groupby(["state", "action"]).posterior_0.std().max() < 1e-12


@pytest.mark.parametrize("ring", [False, True])
def test_large_chains_match_a_dense_solve(ring):
    """A ring mixes too slowly for the iterative solver, and a random graph does not."""
    rng, size = np.random.default_rng(0), 900
    source = np.repeat(np.arange(size), 3)
    target = (source + np.tile([-1, 0, 1], size)) % size
    if not ring:
        target[::3] = rng.integers(size, size=size)
    moves = sparse.csr_array((rng.dirichlet([20] * 3, size).ravel(), (source, target)))
    chain, reward = Chain(moves, pin=5), rng.normal(size=size)
    visits = chain.visits(np.eye(size)[5])
    assert visits == pytest.approx(stationary(moves.toarray()), abs=1e-8)
    h = chain.values(reward)
    assert h + visits @ reward == pytest.approx(reward + moves @ h, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("modelwin", {"target": 0.9}, r"outside \[0, 1\]"),
        ("modelwin", {"variant": "printd"}, "Did you mean 'printed'"),
        ("modelwin", {"pi": 0.3}, "Unknown setting"),
        ("random", {"reveal": 2}, r"reveal must lie in \[0, 1\]"),
        ("random", {"states": 0}, "states must be a whole number"),
        ("gridwrld", {}, "Did you mean 'gridworld'"),
    ],
)
def test_bad_settings(name, settings, message):
    with pytest.raises(cope.InputError, match=message):
        cope.environment(name, **settings)
