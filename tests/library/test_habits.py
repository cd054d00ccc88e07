"""Things that people do with logs and policies, which must not quietly change the answer."""

import uuid

import numpy as np
import pandas as pd
import pytest

import cope

RNG = np.random.default_rng(0)
LOG = pd.DataFrame(
    {
        "trajectory": np.repeat(np.arange(200), 5),
        "step": np.tile(np.arange(5), 200),
        "state": RNG.choice(["mild", "severe"], 1_000),
        "action": RNG.choice(["wait", "treat"], 1_000),
    }
)
LOG["reward"] = ((LOG.state == "severe") == (LOG.action == "treat")) + RNG.normal(size=1_000) / 5
RULE = {"mild": "wait", "severe": "treat"}
TABLE = pd.DataFrame({"state": list(RULE), "action": list(RULE.values())})


def value(log=LOG, policy=TABLE, **options):
    return cope.evaluate(log, policy, **{"ends": "terminal", **options}).value


def stepped(*steps):
    return LOG.assign(step=np.tile(steps, 200))


@pytest.mark.parametrize(
    ("log", "policy", "options"),
    [
        (LOG, RULE, {}),
        (LOG, pd.Series(RULE), {}),
        (LOG, {state.upper(): {action: 1} for state, action in RULE.items()}, {}),
        (LOG.assign(state=LOG.state.mask(LOG.index == 0, LOG.state.str.title())), RULE.get, {}),
        (LOG.replace({"mild": "0", "severe": "1"}), lambda s: "treat" if s == "1" else "wait", {}),
        (
            LOG.assign(state=pd.cut(1 * (LOG.state == "severe"), [-1, 0, 1])),
            {"(-1, 0]": "wait", "(0, 1]": "treat"},
            {},
        ),
        (LOG.assign(trajectory=LOG.trajectory.map(lambda n: uuid.UUID(int=n))), TABLE, {}),
        (LOG.assign(trajectory=LOG.trajectory.map(lambda n: f"{'aA'[n % 2]}{n // 2}")), TABLE, {}),
        (LOG.assign(notes=[3, "a"] * 500, target_date="2024-01-01", draw_time="noon"), TABLE, {}),
        (stepped("08:00", "09:30", "11:00", "1:15 PM", "23:00"), TABLE, {}),
        (
            stepped("24-01-30", "24-01-31", "24-02-01", "24-02-02", "24-02-03"),
            TABLE,
            {"dates": "year-first"},
        ),
        (
            stepped(*["30/01/2024"] * 2, *["01/02/2024"] * 3).assign(
                time=["20:00", "22:00", "01:00", "02:00", "03:00"] * 200
            )[::-1],
            TABLE,
            {"columns": {"step": ["step", "time"]}},
        ),
    ],
)
def test_the_same_answer(log, policy, options):
    assert value(log, policy, **options) == pytest.approx(value())


@pytest.mark.parametrize(
    ("log", "policy", "options", "message"),
    [
        (stepped("20:00", "22:00", "00:00", "02:00", "04:00"), TABLE, {}, "passed midnight"),
        (stepped("Dec 30", "Dec 31", "Jan 01", "Jan 02", "Jan 03"), TABLE, {}, "not a whole date"),
        (
            stepped("24-01-30", "24-01-31", "24-02-01", "24-02-02", "24-02-03"),
            TABLE,
            {},
            "year-first",
        ),
        (LOG, TABLE.assign(p_treat=[0.1, 0.9]), {}, "'p_treat' looks like one"),
        (LOG, lambda s: RNG.choice(["wait", "treat"], p=[0.9, 0.1]), {}, "different actions"),
        (
            LOG.assign(trajectory=np.where(LOG.step < 3, "P", "p") + LOG.trajectory.astype(str)),
            TABLE,
            {},
            "letter case",
        ),
        (LOG.assign(terminated=LOG.trajectory % 2), TABLE, {}, "an episode of its own"),
        (LOG.assign(reward=LOG.trajectory % 2), TABLE, {}, "--outcome final"),
        (
            LOG.assign(next_state=LOG.state.shift(-1).mask(LOG.step == 4, "home")),
            TABLE,
            {"ends": None},
            "such as 'home'",
        ),
        (LOG.assign(posterior_ill=0.3), TABLE, {}, "'posterior_ill' alone"),
        (LOG.drop(columns="step"), TABLE, {}, "no 'step' column"),
        (LOG, TABLE, {"lower_is_better": "no"}, "True or False"),
        (LOG, TABLE, {"outcome_range": 5}, "least, greatest"),
    ],
)
def test_a_question_or_a_refusal(log, policy, options, message):
    with pytest.raises(cope.InputError, match=message):
        value(log, policy, **options)


def test_one_decision_per_trajectory_needs_no_step():
    assert value(LOG.assign(trajectory=LOG.index).drop(columns="step")) == pytest.approx(
        1, abs=0.03
    )


def test_a_callable_for_one_row_means_the_same_in_a_continuous_log():
    log = LOG.assign(state_age=40.5 + LOG.trajectory % 40, state_ill=LOG.state == "severe").drop(
        columns="state"
    )
    for rule in (lambda s: s["state_ill"] is True, lambda s: str(s["state_ill"]) == "True"):
        found = value(log, lambda s, rule=rule: "treat" if rule(s) else "wait")
        assert found == pytest.approx(5, abs=0.15)


def test_a_model_remembers_its_proxies_headings():
    log = LOG.assign(
        action="wait", **{name: RNG.random(1_000) < 0.2 + 0.6 * (LOG.index % 2) for name in "abc"}
    )
    model = cope.fit_latent(log, columns={"proxy": list("abc")})
    assert cope.evaluate(log, lambda s: "wait", latent=model, ends="cut").columns["a"] == "proxy"


def test_a_policy_may_be_called_logged():
    both = cope.compare(LOG, {"logged": lambda s: "wait", "rule": TABLE}, ends="terminal")
    assert str(both).startswith(
        "Assuming no confounding beyond the state: 'rule' is better than 'logged'"
    )
