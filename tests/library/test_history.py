"""What is added to the state, and what is not."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import expit

import cope
from cope.states.history import sample
from cope.states.history.additions import Last, Running
from cope.states.history.past import Past
from tests.problems import ALWAYS, NEVER, earlier, figures_of, is_near, panel, transitions_of

BOTH = {"never": NEVER, "always": ALWAYS}
RNG = np.random.default_rng(0)
ACTION, LABEL = RNG.integers(2, size=(2, 400, 40))
NOISE, NUMBER = RNG.standard_normal((2, 400, 40))
STEP = np.arange(40)


def gain(log, **options):
    found = cope.compare(log, BOTH, **options or {"criterion": "average"})
    return found.difference("always", "never"), found["always"]


def test_additions_are_the_literal_summaries():
    log = (
        panel(state=0, action=ACTION[:9, :12], reward=NOISE[:9, :12])
        .sample(frac=0.8, random_state=0)
        .sort_index()
    )
    past = Past(transitions_of(log))
    for row, (trajectory, step) in enumerate(zip(log.trajectory, log.step, strict=True)):
        own = log[(log.trajectory == trajectory) & (log.step < step)]
        fading = Running("action", 0.7).columns(past)[0][row, 1]
        assert fading == pytest.approx(own.action @ 0.7 ** (step - 1 - own.step), abs=1e-5)
        assert Running("action").columns(past)[0][row, 1] == own.action.sum()
        assert Last("action", 2).signal(past)[row, 1] == own.action[own.step == step - 2].sum()


@pytest.mark.parametrize("options", [{"criterion": "average"}, {"gamma": 0.9}, {"horizon": 10}])
def test_the_last_action_gives_what_it_would_by_hand(options):
    log = panel(
        state=LABEL, action=ACTION, reward=NOISE - earlier(ACTION), state_last=earlier(ACTION + 1)
    )
    found = cope.evaluate(log.drop(columns="state_last"), ALWAYS, **options)
    assert figures_of(found) == pytest.approx(
        figures_of(cope.evaluate(log, ALWAYS, history="none", **options))
    )
    assert found.history == ["last"]
    assert "gained the last action" in " ".join(str(found).split())


@pytest.mark.parametrize("state", [LABEL, NUMBER], ids=["labels", "numbers"])
@pytest.mark.parametrize(
    ("effect", "truth", "kind"),
    [
        (earlier(ACTION), 1, "last"),
        (earlier(ACTION, 7), 1, "last"),
        (earlier(ACTION) * (2 * ACTION - 1), 1, "last"),
        (1.0 * (earlier(ACTION) == earlier(ACTION, 2)), 0, "last"),
        (earlier(lfilter([0.25], [1, -0.75], ACTION)), 1, "means"),
    ],
)
def test_carry_over_is_found(state, effect, truth, kind):
    difference, result = gain(panel(state=state, action=ACTION, reward=effect + 0.5 * NOISE))
    assert is_near(difference, truth, 0.12)
    assert result.history == [kind]


def test_the_past_may_act_on_the_next_state_or_on_the_ending():
    state = 1 * (RNG.random(ACTION.shape) < 0.2 + 0.6 * earlier(ACTION, 2))
    assert is_near(gain(panel(state=state, action=ACTION, reward=state + 0.5 * NOISE))[0], 0.6, 0.1)
    action = RNG.integers(2, size=(8_000, 4))
    event = RNG.random(action.shape) < 0.1 + 0.2 * earlier(action)
    found = cope.evaluate(panel(state=0, action=action, event=event), ALWAYS)
    assert is_near(found, 1 - 0.9 * 0.7**3, 0.03)


def test_the_last_state_may_confound():
    action = 1 * (RNG.random(NUMBER.shape) < expit(earlier(NUMBER)))
    difference, result = gain(
        panel(state=NUMBER, action=action, reward=earlier(NUMBER) + 0.5 * NOISE)
    )
    assert is_near(difference, 0, 0.06)
    assert result.history == ["last"]


@pytest.mark.parametrize("state", [LABEL, NUMBER], ids=["labels", "numbers"])
@pytest.mark.parametrize("busy", [STEP / 40, STEP % 7 >= 5], ids=["trend", "weekends"])
def test_time_may_confound(state, busy):
    action = 1 * (RNG.random(state.shape) < 0.2 + 0.6 * busy)
    log = panel(state=state, action=action, reward=0.2 * action - 2 * busy + 0.5 * NOISE)
    total, result = gain(log, horizon=40)
    assert is_near(total, 8, 1.5)
    assert result.history == ["time"]
    assert is_near(gain(log)[0], 0.2, 0.04)


def test_a_trend_that_evens_out_still_shapes_the_value_by_step():
    trend = STEP / 20 - STEP.mean() / 20
    found = cope.evaluate(panel(state=0, action=ACTION, reward=trend + NOISE), ALWAYS, horizon=40)
    halfway = found.by_step.iloc[19]
    assert halfway.lower < trend[:20].sum() < halfway.upper < -8


def test_a_level_of_each_patient_does_no_harm_in_a_trial():
    def errors(seed):
        rng = np.random.default_rng(seed)
        action, noise = rng.integers(2, size=(200, 12)), rng.standard_normal((200, 13))
        log = panel(state=0, action=action, reward=action + noise[:, :1] + noise[:, 1:] / 2)
        found = [gain(log, horizon=12, history=own)[0] for own in ("auto", "none")]
        return *(own.value - 12 for own in found), found[0].lower < 12 < found[0].upper

    auto, none, covers = np.transpose([errors(seed) for seed in range(12)])
    assert np.linalg.norm(auto) < 1.2 * np.linalg.norm(none)
    assert covers.mean() > 0.8


DOSES = np.random.default_rng(1).integers(2, size=(6_000, 6))
GIVEN = earlier(DOSES.cumsum(axis=1))


@pytest.mark.parametrize(
    ("reward", "truth"),
    [
        (1.0 * (GIVEN > 0), 5),
        (DOSES * 0.5**GIVEN, 2 - 0.5**5),
        (DOSES - 0.1 * GIVEN**2, 6 - 5.5),
        (DOSES.sum(axis=1, keepdims=True) * (np.arange(6) == 5), 6),
    ],
    ids=["ever treated", "habituation", "toxicity", "a final outcome"],
)
def test_a_dose_may_build_up(reward, truth):
    noise = np.random.default_rng(2).standard_normal(DOSES.shape) * reward.any(axis=0)
    difference, _ = gain(panel(state=0, action=DOSES, reward=reward + noise / 2), horizon=6)
    assert is_near(difference, truth, 0.8)


@pytest.mark.parametrize(
    ("name", "settings", "options"),
    [
        ("course", {"drift": 2}, {}),
        ("course", {"confounders": 2}, {"gamma": 0.8}),
        ("course", {"confounders": 2, "proxies": 3, "drift": 1}, {"horizon": 3}),
        ("carry_over", {"confounders": 2, "lag": 2}, {"horizon": 8}),
        ("carry_over", {"confounders": 2, "proxies": 3, "habit": 1}, {"horizon": 8}),
        ("carry_over", {"missing": 0.3, "strength": 2}, {"horizon": 8}),
    ],
)
def test_history_works_with_confounders_and_gaps(name, settings, options):
    problem = cope.environment(name, **settings)
    found = cope.evaluate(problem.log(4_000, 8), **options)
    assert is_near(found, problem.value(**options), 0.8)
    assert found.history == ["time" if name == "course" else "last"]


def test_history_works_with_draws():
    log = cope.environment("linear_gaussian").log(400, 30).to_pandas()
    cost = log.groupby("trajectory").action.shift(fill_value=0)
    plain, found = (
        cope.evaluate(log.assign(reward=log.reward - k * cost), criterion="average") for k in (0, 2)
    )
    assert found.value == pytest.approx(plain.value - 2 * 0.8, abs=plain.std_error + 0.03)
    assert {"unadjusted", "naive"} <= set(found.baselines)


def test_episodes_of_one_length_share_their_steps():
    problem = cope.environment("course", trend=0, steps=300)
    log = problem.log(30, 300)
    found, total = cope.evaluate(log), cope.evaluate(log.drop_columns("terminated"), horizon=300)
    assert figures_of(found) == pytest.approx(figures_of(total))
    assert (found.history, found.horizon) == (["time"], 300)
    assert is_near(found, problem.value(), 15)


@pytest.mark.parametrize(("lag", "states"), [(20, 2), (6, 600)], ids=["far", "too many states"])
def test_memory_is_added_or_else_widens_the_interval(lag, states):
    difference, result = gain(
        panel(
            state=np.char.add("s", RNG.integers(states, size=ACTION.shape).astype(str)),
            action=ACTION,
            reward=0.3 * ACTION - earlier(ACTION, lag) + 0.3 * NOISE,
        )
    )
    assert difference.lower < -0.7 < difference.upper
    assert difference.verdict != "better"
    assert ("memory" in [concern.kind for concern in result.concerns]) == (states > 2)


def test_correlated_noise_in_one_trajectory_is_in_the_interval():
    def covers(seed):
        rng = np.random.default_rng(seed)
        noise = lfilter([1], [1, 0, 0, -0.8], rng.standard_normal((1, 3_000)))
        found = cope.evaluate(
            panel(state=0, action=rng.integers(2, size=noise.shape), reward=noise), ALWAYS
        )
        return found.lower <= 0 <= found.upper

    assert np.mean([covers(seed) for seed in range(20)]) >= 0.85


def test_a_log_without_memory_is_left_alone():
    problem = cope.environment("random", termination=0.1)
    for seed in range(10):
        log = problem.log(300, seed=seed)
        found = cope.evaluate(log, problem.target)
        assert figures_of(found) == figures_of(cope.evaluate(log, problem.target, history="none"))


def test_memory_that_changes_nothing_is_not_added():
    rng = np.random.default_rng(0)
    action, noise = rng.integers(2, size=(2_000, 40)), rng.standard_normal((2_000, 40))
    log = panel(state=0, action=action, reward=noise + 0.04 * earlier(noise))
    assert cope.evaluate(log, ALWAYS, criterion="average").history == []
    assert cope.evaluate(log, ALWAYS, criterion="average", history=["last"]).history == ["last"]


@pytest.mark.parametrize("kinds", [["time"], ["means"], ["time", "last", "means"]])
@pytest.mark.parametrize("state", [LABEL, NUMBER], ids=["labels", "numbers"])
def test_what_the_user_asks_for_is_added(state, kinds):
    found = cope.evaluate(
        panel(state=state, action=ACTION, reward=ACTION + NOISE), ALWAYS, horizon=10, history=kinds
    )
    assert found.history == kinds
    assert is_near(found, 10, 1.5)


@pytest.mark.parametrize("shape", [(400, 40), (2, 8_000)])
def test_a_sample_of_a_large_log_finds_the_same(shape, monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 4_000)
    action = ACTION.reshape(shape)
    difference, result = gain(
        panel(state=0, action=action, reward=earlier(action) + NOISE.reshape(shape))
    )
    assert is_near(difference, 1, 0.1)
    assert result.history == ["last"]


@pytest.mark.parametrize(
    "day",
    [STEP, STEP + 0.5, STEP + np.arange(400)[:, None] % 5],
    ids=["label", "number", "staggered"],
)
def test_a_counter_does_not_ruin_an_average(day):
    log = panel(state=LABEL, state_day=day, action=ACTION, reward=ACTION + LABEL + NOISE)
    found = cope.evaluate(log, ALWAYS, criterion="average")
    assert is_near(found, 1.5, 0.06)
    assert [text for text in found.warnings if "has a horizon: 'state_day'" in text]


def test_the_step_may_be_part_of_the_state():
    log = panel(state=LABEL, action=ACTION, reward=ACTION * STEP / 40 + NOISE)
    late = pd.DataFrame({"step": STEP, "action": 1 * (STEP >= 20)})
    found = cope.evaluate(log, late, horizon=40, columns={"state": ["state", "step"]})
    assert is_near(found, STEP[20:].sum() / 40, 1.2)
    assert (found.history, found.unlogged) == ([], 0)


def test_time_that_matters_is_not_carried_past_the_log():
    log = panel(state=0, action=ACTION, reward=ACTION * STEP / 20 + NOISE)
    difference, _ = gain(log, horizon=60)
    assert "reaches past the 40 steps" in difference.withheld[0]


def test_bounds_use_the_history_too():
    log = panel(state=LABEL, action=ACTION, reward=0.3 * ACTION - earlier(ACTION) + 0.3 * NOISE)
    found = cope.sensitivity(log, ALWAYS, [1], against=NEVER, criterion="average")
    assert found.lower.item() < -0.7 < found.upper.item() < -0.6


@pytest.mark.parametrize("history", ["all", ["time", "lag"], 3])
def test_an_unknown_history_is_refused(history):
    with pytest.raises(cope.InputError, match="history"):
        cope.evaluate(panel(state=0, action=ACTION, reward=NOISE), ALWAYS, history=history)


def test_the_papers_ratio_takes_history_that_is_crossed_with_numbers():
    """After a treatment the reward is cos(2x), whose mean is e⁻². No linear term says that."""
    reward = np.where(earlier(ACTION), np.cos(2 * NUMBER), NUMBER**2) + NOISE / 5
    log = panel(state_x=NUMBER, action=ACTION, reward=reward)
    found = cope.evaluate(log, ALWAYS, criterion="average")
    assert found.analysis.transitions.history.stratum.max() > 0
    for name in ("ips", "direct", "doubly_robust"):
        assert found.baselines[name].value == pytest.approx(np.exp(-2), abs=0.05)


@pytest.mark.parametrize("seed", [0, 3])
def test_a_clock_among_numeric_columns_keeps_time(seed):
    """Treatment never stops once begun, and pays by the months on it. The target begins at 2."""
    rng, count, steps = np.random.default_rng(seed), 8_000, []
    x, months = rng.normal(size=count), np.zeros(count, int)
    for _ in range(8):
        action = 1 * ((months > 0) | (rng.random(count) < 0.1 + 0.3 * expit(x)))
        steps.append((x, months, action, action * months**0.5 - x + rng.normal(size=count)))
        x, months = 0.8 * x - 0.3 * action + rng.normal(0, 0.6, count), months + action
    x, months, action, reward = (np.transpose(own) for own in zip(*steps, strict=True))
    state = {"state_x": x, "state_on": months > 0, "state_months": months, "state_t": np.arange(8)}
    rule = {"state_on": [True, None, None], "state_t": [None, ">=2", None], "action": [1, 1, 0]}
    found = cope.evaluate(panel(**state, action=action, reward=reward), rule, horizon=8)
    assert found.history == ["time"]
    assert is_near(found, sum(k**0.5 + 1.5 * (1 - 0.8**k) for k in range(6)), 0.35)


def test_a_persons_own_level_is_not_moved_by_the_target():
    """It sways the reward and the next state. The action follows the state alone."""
    errors = []
    for seed in range(14, 20):
        rng, steps = np.random.default_rng(seed), []
        x, level = rng.normal(size=(2, 2_000))
        for _ in range(6):
            action = 1 * (rng.random(2_000) < 0.2 + 0.6 * expit(1.5 * x))
            steps.append((x, action, level + x - action / 2 + rng.normal(size=2_000)))
            x = (x + level) / 2 - 0.3 * action + rng.normal(0, 0.7, 2_000)
        x, action, reward = (np.transpose(own) for own in zip(*steps, strict=True))
        found = cope.evaluate(panel(state=x, action=action, reward=reward), ALWAYS, horizon=6)
        errors.append((found.value + sum(1.1 - 0.6 * 0.5**k for k in range(6))) / found.std_error)
    assert abs(np.mean(errors)) < 2.5 / len(errors) ** 0.5
