"""Columns as real exports have them: whole numbers, long tails, stray text and money."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import cope
from tests.problems import ALWAYS, NEVER, is_near, one_step

RNG = np.random.default_rng(0)
X, (NOISE, LUCK) = RNG.standard_normal((5_000, 2)), RNG.standard_normal((2, 5_000))


def confounded(state, risk):
    """The action's effect is a half."""
    action = 1 * (expit(1.7 * LUCK) < 0.1 + 0.8 * expit(risk))
    return one_step(state, action, action / 2 + risk + NOISE)


def gain(log, **options):
    both = cope.compare(log, {"never": NEVER, "always": ALWAYS}, **options)
    return both.difference("always", "never"), both["always"]


@pytest.mark.parametrize("share", [0.005, 0.02, 0.3])
def test_a_code_such_as_9999_leaves_the_rest_of_its_column_adjusted_for(share):
    coded = np.random.default_rng(1).random(len(X)) < share
    state = {"bmi": np.where(coded, 9999, (27 + 5 * X[:, 0]).round(1)), "other": X[:, 1]}
    assert is_near(gain(confounded(state, X[:, 0] * ~coded))[0], 0.5, 0.1)


@pytest.mark.parametrize("blanks", [0, 0.1])
def test_a_log_normal_column_gives_about_what_its_logarithm_does(blanks):
    column = np.where(np.random.default_rng(1).random(len(X)) < blanks, np.nan, X[:, 0])
    states = ({"lab": own, "other": X[:, 1]} for own in (np.exp(2 * column), column))
    raw, logged = (gain(confounded(own, np.nan_to_num(column)))[0] for own in states)
    assert raw.value == pytest.approx(logged.value, abs=logged.std_error / 2)


def test_a_policy_sees_no_ranks_and_balance_does():
    log, seen = confounded({"lab": np.exp(2 * X[:, 0]), "other": X[:, 1]}, X[:, 0]), set()
    found = cope.evaluate(log, lambda state: seen.update(state) or 1 * (state["state_lab"] > 1))
    assert seen == {"state_lab", "state_other"}
    assert found.balance.after["rank of state_lab"] < 0.02 < found.balance.before.max()
    assert "rank of" not in str(found).partition("Columns:")[2]


def test_the_summary_names_the_numbers_beside_a_ranked_column():
    state = {"lab": np.exp(2 * X[:, 0]), "sex": np.where(X[:, 1] > 0, "f", "m")}
    found = cope.evaluate(confounded(state, X[:, 0]), ALWAYS)
    assert "read as numbers = state_lab" in " ".join(str(found).split())


@pytest.mark.parametrize("seed", range(8))
def test_rare_outcomes_do_not_make_codes_of_a_measurement(seed):
    rng = np.random.default_rng(seed)
    grams, age = rng.normal(3_300, 550, 1_000).astype(int), rng.integers(18, 45, 1_000)
    small = (3_300 - grams) / 550
    action = 1 * (rng.random(1_000) < 0.2 + 0.6 * expit(2 * small))
    died = 1 * (rng.random(1_000) < expit(small - 3.5 - action / 2))
    found = cope.evaluate(one_step({"grams": grams, "age": age}, action, died), ALWAYS)
    assert is_near(found, 0.028, 0.03)


def strokes(patients):
    """Whole-number age and blood pressure. The drug takes 0.02 off each visit's risk."""
    rng, visits = np.random.default_rng(1), []
    age, pressure = rng.integers(40, 90, patients), rng.normal(140, 15, patients)
    present = np.ones(patients, bool)
    for step in range(5):
        risk = 0.02 + expit(-3 + (pressure.round() - 140) / 25 + (age - 65) / 25)
        action = 1 * (rng.random(patients) < expit((pressure - 145) / 15))
        event = rng.random(patients) < risk - 0.02 * action
        visit = {"trajectory": np.arange(patients), "step": step, "action": action, "event": event}
        visit |= {"state_age": age, "state_pressure": pressure.round().astype(int)}
        visits.append(pd.DataFrame(visit)[present])
        present &= ~event
        pressure = 140 + 0.7 * (pressure - 140) + rng.normal(0, 9, patients)
    return pd.concat(visits)


@pytest.mark.parametrize("patients", [2_000, 8_000, 20_000])
def test_whole_numbers_stay_numbers_as_the_log_grows(patients):
    log = strokes(patients)
    difference, result = gain(log)
    told = gain(log, numeric=["state_age", "state_pressure"])[0]
    assert result.analysis.log.transitions.labels.whole == ("state_age", "state_pressure")
    assert (difference.lower, difference.upper) == pytest.approx((told.lower, told.upper), abs=1e-3)


def test_text_that_turns_numbers_into_labels_is_named():
    log = strokes(500)
    assert not any("read as labels" in text for text in gain(log)[1].warnings)
    coded = log.assign(state_age=log.state_age.astype(str).replace("89", ">88"))
    assert any("'state_age'" in text and "'>88'" in text for text in gain(coded)[1].warnings)


def test_bands_that_are_no_ranges_are_named():
    with pytest.raises(cope.InputError, match=r"a range such as.*'18-64'"):
        cope.evaluate(strokes(300), {"state_age": ["18-64", "65+"], "action": [0, 1]})


def test_a_lone_value_is_a_column_of_one_row():
    log = strokes(300).assign(action=lambda own: own.action.map({0: "No", 1: "Yes"}))
    lone, listed = (cope.evaluate(log, {"action": own}).value for own in ("Yes", ["Yes"]))
    assert lone == listed


def test_usual_care_is_the_logged_policy():
    both = cope.compare(strokes(1_000), {"usual": {"action": ["logged"]}, "never": NEVER})
    found = both.difference("usual", "logged")
    assert (found.value, found.lower, found.upper) == (0, 0, 0)
    assert "'usual' is the same as the logged policy" in str(both)


@pytest.mark.parametrize("style", ["${:,.2f}", "{:.2f} €"])
def test_money_is_read_as_a_number(style):
    log = confounded(X, X[:, 0])
    log = log.assign(state_0=(log.state_0 * 3_000).round(2), reward=log.reward.round(2))
    money = log.assign(state_0=log.state_0.map(style.format), reward=log.reward.map(style.format))
    assert gain(money)[0].value == pytest.approx(gain(log)[0].value)
    money.loc[5, "reward"] = "£3.00"
    with pytest.raises(cope.InputError, match="£3"):
        gain(money)


def test_an_event_and_a_loss_are_not_proposed_as_state_or_reward():
    log = strokes(300).rename(columns={"event": "Stroke", "state_age": "Age"})
    log = log.rename(columns={"state_pressure": "SBP"}).assign(Lost=lambda own: own.SBP > 175)
    with pytest.raises(cope.InputError) as error:
        gain(log)
    for role in ("'event': ['Stroke']", "'truncated': ['Lost']", "'state': ['Age', 'SBP']"):
        assert role in str(error.value)


def test_a_yes_or_no_outcome_does_not_make_codes_of_values_that_seldom_repeat():
    rng = np.random.default_rng(0)
    counts, died = rng.integers(10**6, size=(4_000, 2)), rng.random(4_000) < 0.18
    found = cope.evaluate(one_step(counts, rng.integers(2, size=4_000), 1 * died), ALWAYS)
    assert found.analysis.transitions.labels.whole == ("state_0", "state_1")
