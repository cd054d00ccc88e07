"""States of many columns: what is learned from them, and what stays exact."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cope
from cope.states.learning.network import Network
from cope.states.learning.proposals import Proposer
from tests.problems import ALWAYS, NEVER, figures_of, is_near, one_step, panel

RNG = np.random.default_rng(0)
X, (NOISE, LUCK) = RNG.standard_normal((4_000, 12)), RNG.standard_normal((2, 4_000))
LEVELS = RNG.integers(3, size=(4_000, 10))


def confounded(state, risk):
    """The action's effect is a half."""
    action = 1 * (expit(1.7 * LUCK) < 0.1 + 0.8 * expit(2 * (risk - risk.mean())))
    return one_step(state, action, action / 2 + risk + NOISE)


def gain(log, **options):
    both = cope.compare(log, {"never": NEVER, "always": ALWAYS}, **options)
    return both.difference("always", "never"), both["always"]


@pytest.mark.parametrize(
    ("risk", "named"),
    [
        (X[:, 2] * X[:, 7], "state_2 × state_7"),
        (2.0 * (X[:, 1] > 0.5), "[state_1 > 0."),
        (np.sign(X[:, 3] * X[:, 4]), "state_3"),
        (np.abs(X[:, 5] * X[:, 6]), "state_5"),
        (2.0 * (X[:, :3] > -0.3).all(axis=1), "state_2"),
        (1.5 * np.sin(2 * X[:, 9]), "state_9"),
        (np.abs(X[:, :6].sum(axis=1) - 1) / 2, "fitted"),
        (1.5 * np.cos(2 * np.hypot(X[:, 0], X[:, 8])), "state_8"),
        (2.0 * ((X[:, :4] > 0.3).sum(axis=1) >= 2), "a smooth surface"),
        (
            np.tanh(X[:, :5] @ [1, -1, 1, 0, 1]) * np.tanh(X[:, :5] @ [1, 1, 0, 1, -1]) * 2,
            "surface",
        ),
    ],
    ids=["product", "step", "xor", "folds", "box", "wave", "index", "rings", "count", "ridges"],
)
def test_a_nonlinear_confounder_is_found(risk, named):
    difference, result = gain(confounded(X, risk))
    assert is_near(difference, 0.5, 0.13)
    assert any(named in name for name in result.features)


def test_without_terms_it_is_least_squares_for_each_action():
    log = confounded(X[:, 1:], 0 * X[:, 0])
    found, taken = cope.evaluate(log, ALWAYS), log.action == 1
    fitted = LinearRegression().fit(X[taken, 1:], log.reward[taken]).predict(X[:, 1:]).mean()
    assert found.features == []
    assert found.value == pytest.approx(fitted, abs=found.std_error / 5)


def test_a_scan_finds_the_literal_best_step():
    columns = X[:1_000, :2].T.astype(np.float32)
    design = np.column_stack([np.ones(1_000), columns[0]])
    residual = (columns[0] > 0.8) + NOISE[:1_000]
    residual -= design @ np.linalg.lstsq(design, residual)[0]
    found = Proposer(columns).proposals(residual.astype(np.float32), [])
    ((step,), score) = next(own for own in found.items() if own[0][0].kind == "above")
    larger = np.column_stack([design, step(columns)])
    explained = np.square(larger @ np.linalg.lstsq(larger, residual)[0]).sum() / residual.var()
    assert step.knot == pytest.approx(0.8, abs=0.1)
    assert score == pytest.approx(explained, rel=0.1)


def test_units_and_the_order_of_rows_change_nothing():
    log = confounded(X, X[:, 2] * X[:, 7])
    moved = log.assign(state_2=1e6 + 1e3 * log.state_2).sample(frac=1, random_state=0)
    assert figures_of(cope.evaluate(moved, ALWAYS)) == pytest.approx(
        figures_of(cope.evaluate(log, ALWAYS)), abs=1e-4
    )


@pytest.mark.parametrize("crossed", [0, 1.5])
@pytest.mark.parametrize("spell", [np.array(["a", "b", "c"]).take, np.asarray])
def test_labels_add_up_unless_the_log_calls_for_crossing(spell, crossed):
    risk = LEVELS[:, :4].sum(axis=1) / 2 + crossed * (LEVELS[:, 4] == 1) * (LEVELS[:, 5] == 2)
    difference, result = gain(confounded(spell(LEVELS), risk))
    assert is_near(difference, 0.5, 0.12)
    assert any("state_4" in name and "state_5" in name for name in result.features) == (crossed > 0)


def test_a_small_discrete_log_stays_exact():
    log = confounded(LEVELS[:, :3], LEVELS[:, 0] * 1.0)
    columns = ["state_0", "state_1", "state_2"]
    means = log[log.action == 1].groupby(columns).reward.mean()
    exact = (means * log.value_counts(columns, normalize=True)).sum()
    assert cope.evaluate(log, ALWAYS).value == pytest.approx(exact)


def test_thin_labels_stay_joint_if_they_do_not_add_up():
    parts = RNG.integers(20, size=(4_000, 2))
    difference, result = gain(confounded(parts, RNG.standard_normal((20, 20))[*parts.T]))
    assert not result.analysis.transitions.is_continuous
    assert is_near(difference, 0.5, 0.25)


def test_a_column_of_notes_is_refused_by_name():
    with pytest.raises(cope.InputError, match="'state_note' has 4,000 of them"):
        cope.evaluate(confounded(X, LUCK).assign(state_note=LUCK.astype(str) + "!"), ALWAYS)


def test_a_board_stays_a_table():
    problem = cope.environment("gridworld")
    assert not cope.evaluate(problem.log(10), problem.target).analysis.transitions.is_continuous


def test_whole_numbers_are_numbers_only_if_they_behave_so():
    age, site = RNG.integers(18, 95, 4_000), RNG.integers(40, size=4_000)
    risk = (age > 65) + age / 40 + RNG.standard_normal(40)[site]
    difference, result = gain(confounded({"age": age, "site": site}, risk))
    labels = result.analysis.transitions.labels
    assert (labels.whole, list(labels.levels)) == (("state_age",), ["state_site"])
    assert is_near(difference, 0.5, 0.12)


def test_every_policy_still_reads_a_label_that_became_a_number():
    age = RNG.integers(300, size=4_000)
    log = confounded({"age": age}, age / 200)
    chosen = 1 * (np.arange(300) > 200)
    policies = {
        "array": np.eye(2)[chosen],
        "function": lambda state: chosen[state],
        "dict": dict(enumerate(chosen)),
        "table": {"state": range(300), "action": chosen},
    }
    found = cope.compare(log, policies)
    assert found.analysis.transitions.is_continuous
    assert np.ptp([found[name].value for name in policies]) < 1e-9
    assert is_near(found["array"], 0.75 + 1 / 6, 0.07)


@pytest.mark.parametrize(
    "values", [X[:, 0], LEVELS[:, 0], LEVELS[:, 0].astype(str)], ids=["number", "whole", "label"]
)
def test_a_blank_is_a_value_of_its_own(values, tmp_path):
    blank = X[:, 1] > 0.5
    log = confounded({"lab": pd.Series(values).mask(blank)}, 2.0 * blank)
    log.to_csv(tmp_path / "log.csv", index=False)
    assert is_near(gain(log)[0], 0.5, 0.12)
    rules = {"lab": ["(blank)", None], "action": [1, 0]}
    found = cope.evaluate(tmp_path / "log.csv", rules)
    assert is_near(found, 2.5 * blank.mean(), 0.08)
    assert found.value == pytest.approx(cope.evaluate(log, rules).value)


@pytest.mark.parametrize("stated", [False, True])
@pytest.mark.parametrize("numeric", [False, True])
def test_an_action_may_lead_to_a_blank(numeric, stated):
    action = RNG.integers(2, size=(300, 11))
    untested = np.roll(action, 1, axis=1) == 0
    lab = np.where(untested, np.nan, RNG.random(action.shape) if numeric else 1)
    ward = RNG.integers(2, size=action.shape)
    reward = untested + RNG.standard_normal(action.shape) / 2
    columns = {"state_lab": lab, "state_ward": ward, "action": action, "reward": reward}
    if stated:
        columns |= {f"next_{name}": np.roll(columns[name], -1, 1) for name in list(columns)[:2]}
    log = panel(**{name: own[:, :-1] for name, own in columns.items()})
    assert is_near(gain(log, criterion="average")[0], -1, 0.07)


@pytest.mark.parametrize(
    ("settings", "options", "width"),
    [
        ({}, {"horizon": 6}, 0.5),
        ({"shape": "rough", "leaving": 0.1}, {"gamma": 0.8}, 0.6),
        ({"actions": 12}, {"criterion": "average"}, 0.2),
        ({"hidden": "proxies"}, {"horizon": 3}, 0.4),
        ({"hidden": "draws"}, {"horizon": 3, "reward_uses_next_state": False}, 1.5),
    ],
)
def test_each_criterion_and_confounder(settings, options, width):
    problem = cope.environment("clinic", columns=10, **settings)
    truth = problem.value(horizon=3) if "hidden" in settings else problem.value(**options)
    found = cope.evaluate(problem.log(2_000, 6), problem.tables()["target"], **options)
    assert is_near(found, truth, width)


def test_a_wide_log_finds_the_one_column_whose_last_value_confounds():
    x = RNG.standard_normal((10, 500, 9))
    action = 1 * (RNG.random((500, 8)) < expit(1.5 * x[4, :, :-1]))
    reward = x[4, :, :-1] + RNG.standard_normal(action.shape) / 2
    log = panel(
        **{f"state_{k}": own[:, 1:] for k, own in enumerate(x)}, action=action, reward=reward
    )
    difference, result = gain(log, criterion="average")
    assert is_near(difference, 0, 0.2)
    assert result.history == ["last"]


@pytest.mark.parametrize(
    ("treated", "whom"),
    [
        (X[:, 3] > 1, r"'state_3' is below (0\.99|1)"),
        ((LUCK > 0) & (X[:, 3:7].sum(axis=1) < 1), "'state_[3-6]' is above"),
        (X[:, 3] + X[:, 4] > 0, "'state_[34]' is below"),
        (
            (LUCK > 0) & ((X[:, 0] < 0) | (X[:, 1] < 0)),
            r"'state_[01]' is above .* and 'state_[01]' is above",
        ),
    ],
    ids=["threshold", "forbidden", "score", "corner"],
)
def test_where_an_action_is_never_taken_the_log_says_so(treated, whom):
    found = cope.evaluate(one_step(X, 1 * treated, treated + NOISE), ALWAYS)
    assert found.diagnostics["unlogged_mass"] > 0.2
    assert found.upper - found.lower > 1
    assert pd.Series(found.warnings).str.contains(whom.replace("(", "(?:")).any()


def test_balance_is_the_standardised_mean_difference():
    log = confounded(X, X[:, 4]).assign(state_ward=np.where(X[:, 0] > 0, "north", "south"))
    found = cope.evaluate(log, ALWAYS)
    treated = log.state_4[log.action == 1].mean() - log.state_4.mean()
    assert found.balance.index[0] == "state_4"
    assert found.balance.before.iloc[0] == pytest.approx(treated / log.state_4.std(ddof=0))
    assert (len(found.balance), found.balance.after.max() < 0.01) == (13, True)
    assert "state_4" in str(found).split("Imbalance before")[1]


def test_balance_counts_blanks():
    log = confounded(X, X[:, 4]).assign(state_lab=np.where(X[:, 4] > 0, np.nan, X[:, 0] + LUCK / 9))
    assert cope.evaluate(log, ALWAYS).balance.before["state_lab"] > 0.3


def test_a_learner_adds_what_no_term_can():
    def wave(x):
        return np.sin(4 * x[:, :4].sum(axis=1, keepdims=True))

    log = confounded(X, 1.5 * wave(X)[:, 0])
    learner = make_pipeline(
        FunctionTransformer(lambda x: wave(x * X.std(0).mean())), LinearRegression()
    )
    assert gain(log)[0].lower > 1
    assert is_near(gain(log, learner=learner)[0], 0.5, 0.2)


def test_a_learner_that_memorises_does_no_harm():
    problem = cope.environment("clinic", columns=10)
    found = cope.evaluate(
        problem.log(600, 3), problem.target, horizon=3, learner=KNeighborsRegressor(1)
    )
    assert is_near(found, problem.value(horizon=3), 0.6)


@pytest.mark.parametrize("learner", [LogisticRegression(), 3, "nowhere:Model"])
def test_a_learner_must_be_a_regressor(learner):
    with pytest.raises(cope.InputError, match="learner"):
        cope.evaluate(confounded(X, X[:, 0]), ALWAYS, learner=learner)


def test_a_model_of_a_wide_log_is_saved_and_applied_again(tmp_path):
    log = cope.environment("clinic", columns=10, hidden="proxies").log(1_000, 1).to_pandas()
    log["state_0"] = log.state_0.mask(log.index % 9 == 0)
    cope.fit_latent(log).save(tmp_path / "model.json")
    assert figures_of(cope.evaluate(log, ALWAYS, horizon=1, latent=tmp_path / "model.json")) == (
        pytest.approx(figures_of(cope.evaluate(log, ALWAYS, horizon=1)))
    )


def test_a_rare_label_cannot_make_the_chain_explode():
    """Its few rows have middling doses, and by them a high dose would multiply it at each step."""
    rng = np.random.default_rng(0)
    x, action = rng.standard_normal((8, 1_500, 12)), rng.integers(25, size=(1_500, 12))
    ward = np.full(action.shape, "usual")
    ward[:3, 4], ward[2, 5] = "rare", "rare"
    action[:3, 4], action[2, 5] = (11, 12, 14), 12
    columns = {f"state_{k}": own for k, own in enumerate(x)}
    reward = action / 24 + rng.standard_normal(action.shape)
    log = panel(**columns, state_ward=ward, action=action, reward=reward)
    assert is_near(cope.evaluate(log, {"action": [24]}, horizon=12), 12, 1.5)


def test_drop_out_loses_none_of_a_threshold_rules_mass():
    """Nobody's episode ends, so one more at each of four steps is four more."""
    problem = cope.environment("clinic", columns=10, leaving=0.2)
    log = problem.log(1_500, 4).to_pandas()
    plain, raised = (
        cope.evaluate(log.assign(reward=log.reward + more), problem.target, horizon=4)
        for more in (0, 100)
    )
    assert raised.value - plain.value == pytest.approx(400, abs=0.01)


def test_a_network_reaches_the_least_squares_of_a_general_solver():
    inputs, outcome = np.vstack([np.ones(300), X[:300, :2].T]), np.abs(X[:300, :2] @ [2, -1])
    fitted = Network(inputs, inputs, outcome, X[:2, :3]).improved(50)

    def errors(numbers):
        units = np.hypot(numbers[:6].reshape(2, 3) @ inputs, 1)
        return np.append(outcome - numbers[6:] @ np.vstack([units, inputs]), numbers)

    best = least_squares(errors, np.append(fitted.weights, np.ones(5)))
    assert fitted.loss == pytest.approx(2 * best.cost, rel=1e-3)
    assert fitted.residual.std() < outcome.std() / 10
