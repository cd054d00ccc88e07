"""Bounds against the strength of hidden confounding."""

import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import cope
from cope.flows.cli import main
from tests import literal
from tests.problems import ALWAYS, one_step


def blind_problem(**settings):
    return cope.environment("random", target_sees_confounder=False, **settings)


def blind_log(problem, *arguments, **options):
    return (
        problem.log(*arguments, **options).to_pandas().drop(columns=["posterior_0", "posterior_1"])
    )


@pytest.mark.parametrize("odds", [1, 1.3, 4])
@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {"criterion": "average"}),
        ({}, {"criterion": "discounted", "gamma": 0.8}),
        ({"termination": 0.2}, {"criterion": "episode"}),
    ],
)
def test_bounds_equal_the_linear_program(settings, options, odds):
    problem = blind_problem(states=4, **settings)
    log, target = blind_log(problem, 60, 12), problem.target[:, :, 0]
    bounds = cope.sensitivity(log, target, [odds], **options).sel(odds=odds)
    expected = [literal.sensitivity_program(log, target, odds, side, **options) for side in (-1, 1)]
    assert [bounds.least.item(), bounds.greatest.item()] == pytest.approx(expected, abs=1e-5)
    assert bounds.lower < bounds.least <= bounds.greatest < bounds.upper


@pytest.mark.parametrize("settings", [{}, {"termination": 0.1}, {"states": 150}])
@pytest.mark.parametrize("dropped", [[], ["next_state"]])
def test_without_confounding_the_bounds_are_unadjusteds_interval(settings, dropped):
    problem = blind_problem(**settings)
    log = problem.log(400, 15).drop_columns(dropped)
    options = {"ends": "cut"}
    bounds = cope.sensitivity(log, problem.target, [1], **options)
    plain = cope.evaluate(log, problem.target, estimator="unadjusted", **options)
    ends = [bounds.lower.item(), bounds.upper.item()]
    assert ends == pytest.approx([plain.lower, plain.upper], abs=0.15 * plain.std_error)


def test_bounds_hold_at_the_true_odds():
    for number in range(25):
        problem = blind_problem(problem=number, confounding=0.5, noise=0)
        bounds = cope.sensitivity(
            problem.log(30), problem.target, [literal.true_odds(problem.world)]
        )
        assert bounds.lower < problem.value() < bounds.upper


def test_the_sampling_error_of_a_bound_is_right():
    problem = blind_problem(states=4)
    found = [
        cope.sensitivity(problem.log(20, seed=seed), problem.target, [3]) for seed in range(100)
    ]
    margin = np.mean([(bounds.upper - bounds.greatest).item() for bounds in found])
    assert margin / 1.96 == pytest.approx(
        np.std([bounds.greatest.item() for bounds in found]), rel=0.25
    )


def test_a_skewed_outcomes_bounds_have_the_bootstraps_error():
    """The upper bound leans on the long tail, so it is far less sure than the lower."""
    rng = np.random.default_rng(0)
    action, reward = rng.integers(2, size=20_000), rng.exponential(size=20_000)

    def bounds(rows):
        treated = np.sort(reward[rows][action[rows] == 1])
        p, fifth = len(treated) / len(rows), len(treated) // 5
        tails = np.array([treated[:fifth].mean(), treated[-fifth:].mean()])
        return p * treated.mean() + (1 - p) * (treated.mean() / 4 + tails * 3 / 4)

    errors = np.std([bounds(rng.integers(20_000, size=20_000)) for _ in range(600)], axis=0)
    found = cope.sensitivity(one_step({"all": 0 * action}, action, reward), ALWAYS, [4])
    margins = [(found.least - found.lower).item(), (found.upper - found.greatest).item()]
    assert margins == pytest.approx(1.96 * errors, rel=0.12)


def test_the_tipping_odds_are_where_the_bounds_reach_zero():
    problem = blind_problem()
    log, best = (
        blind_log(problem, 200),
        np.eye(3)[problem.world.reward.mean(axis=(2, 3)).argmax(axis=1)],
    )
    tipping = cope.sensitivity(log, best, against=problem.target).tipping_odds.item()
    around = cope.sensitivity(log, best, [0.98 * tipping, 1.02 * tipping], against=problem.target)
    assert around.lower[0] > 0 > around.lower[1]
    assert cope.sensitivity(log, best, against=best).tipping_odds == 1


def test_the_search_for_a_difference_finds_what_a_general_optimiser_does():
    problem, odds = blind_problem(states=2, actions=2, noise=0, reward="next_state"), 2.5
    log, targets = (
        blind_log(problem, 20),
        [problem.target[:, :, 0], np.array([[0.9, 0.1], [0.2, 0.8]])],
    )
    counts = log.groupby(["state", "action", "next_state"]).size().to_numpy().reshape(2, 2, 2)
    reward = log.groupby("next_state").reward.first().to_numpy()
    p, moves = counts.sum(2) / counts.sum((1, 2))[:, None], counts[..., 1] / counts.sum(2)
    low, high = p + (1 - p) / odds, p + (1 - p) * odds
    box = (
        np.maximum(low * moves, 1 - high * (1 - moves)),
        np.minimum(high * moves, 1 - low * (1 - moves)),
    )

    def difference(to_one):
        chances = [(target * to_one.reshape(2, 2)).sum(axis=1) for target in targets]
        one, other = (c[0] / (c[0] + 1 - c[1]) for c in chances)
        return (one - other) * (reward[1] - reward[0])

    starts = np.random.default_rng(0).uniform(*box, (20, 2, 2))
    least = min(
        minimize(difference, x.ravel(), bounds=np.stack(box, -1).reshape(4, 2)).fun for x in starts
    )
    assert cope.sensitivity(
        log, targets[0], [odds], against=targets[1]
    ).least.item() == pytest.approx(least, abs=1e-4)


def test_long_logs_are_banded_without_moving_the_bounds(monkeypatch):
    problem = blind_problem()
    exact = cope.sensitivity(problem.log(300), problem.target, [2])
    monkeypatch.setattr("cope.bounds.rows.EXACT_REWARDS", 0)
    monkeypatch.setattr("cope.logs.large.PART_ROWS", 4_000)
    assert cope.sensitivity(problem.log(300), problem.target, [2]).upper.item() == pytest.approx(
        exact.upper.item(), abs=2e-3
    )


def test_what_is_refused():
    problem = cope.environment("random")
    for policy in (problem.target, cope.policy_table(problem.target), lambda state, u: u):
        with pytest.raises(cope.InputError, match="need one that does not"):
            cope.sensitivity(problem.log(20), policy)
    with pytest.raises(cope.InputError, match="at least 1"):
        cope.sensitivity(problem.log(20), lambda state: 0, [0.5])


def test_the_command_and_the_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    problem = blind_problem()
    blind_log(problem, 100).to_csv("log.csv")
    for name, action in (("a", 0), ("b", 1)):
        pd.DataFrame({"action": [action]}).to_csv(f"{name}.csv", index=False)
    arguments = ["log.csv", "--policy", "a.csv", "--policy", "b.csv"]
    assert main(["sensitivity", *arguments, "--odds", "1,2", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["policies"]["a"]["upper"] == pytest.approx(
        cope.sensitivity("log.csv", "a.csv", [1, 2]).upper.values
    )
    assert main(["evaluate", *arguments, "--report", "report.html"]) == 0
    page = (tmp_path / "report.html").read_text()
    assert f"could change at Γ = {found['differences'][0]['tipping_odds']:.2f}" in page
    assert "drawn afresh at each step" in page


@pytest.mark.parametrize("options", [{"gamma": 0.8}, {"criterion": "average"}, {"horizon": 4}])
def test_numeric_states_get_the_bounds_of_the_labels_that_they_blur(options):
    problem = cope.environment("random", states=4, actions=2, target_sees_confounder=False)
    log = problem.log(400, 30).to_pandas()[["trajectory", "step", "state", "action", "reward"]]
    chances = problem.target[log.state, :, 0]
    blurred = log.assign(state=log.state + np.random.default_rng(0).random(len(log)) / 10)
    exact, found = (cope.sensitivity(own, chances, [1, 2], **options) for own in (log, blurred))
    width = float(exact.upper[1] - exact.lower[1])
    assert found.to_dataarray().values == pytest.approx(exact.to_dataarray().values, abs=width / 12)


def test_tipping_does_not_depend_on_the_order_and_huge_odds_saturate():
    problem = cope.environment("random", target_sees_confounder=False)
    log, first = problem.log(200), np.eye(3)[[0] * 12]
    one, other = (
        cope.sensitivity(log, a, [1e4, 1e15], against=b)
        for a, b in permutations([problem.target, first])
    )
    assert one.tipping_odds.item() == pytest.approx(other.tipping_odds.item())
    assert one.greatest.values == pytest.approx(-other.least.values)
    assert one.greatest.item(1) == pytest.approx(one.greatest.item(0), rel=0.05)
