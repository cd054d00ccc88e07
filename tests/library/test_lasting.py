"""Confounders that last."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import cope
from cope.confounders.lasting import passes
from cope.estimators.lasting import _held
from tests.problems import ALWAYS, NEVER, earlier, figures_of, is_near, panel

BOTH, AVERAGE = {"never": NEVER, "always": ALWAYS}, {"criterion": "average"}
RNG = np.random.default_rng(0)
SHAPE = 1_000, 10
FRAIL = 1 * (RNG.random((SHAPE[0], 1)) < 0.4)
ACTION = 1 * (RNG.random(SHAPE) < 0.25 + 0.5 * FRAIL)
LABEL, (NOISE, NUMBER) = RNG.integers(2, size=SHAPE), RNG.standard_normal((2, *SHAPE))
FLAGS = [FRAIL ^ (RNG.random(SHAPE) < 0.25) for _ in range(3)]


def frail(flags=0, state=LABEL, action=ACTION, more=0.7 * NOISE, **columns):
    """Frailty draws treatment and costs 1. Treatment earns 0.2."""
    signs = {f"proxy_{k}": own for k, own in enumerate(FLAGS[:flags])}
    return panel(state=state, action=action, reward=0.2 * action - FRAIL + more, **signs, **columns)


def gain(log, **options):
    both = cope.compare(log, BOTH, **{**AVERAGE, **options})
    return both.difference("always", "never"), both["always"]


@pytest.mark.parametrize("short", [128, 2], ids=["whole", "in pieces"])
def test_the_passes_are_the_sum_over_all_paths(short, monkeypatch):
    monkeypatch.setattr(passes, "SHORT", short)
    lengths, start, switching = [5, 1, 3], np.array([0.2, 0.3, 0.5]), RNG.dirichlet([1] * 3, 3)
    chance = RNG.random((3, sum(lengths)))
    packing = passes.Packing.of(np.concatenate([np.arange(own) for own in lengths]))
    found = passes.smooth(packing, np.log(chance[:, packing.tick]), start, switching)
    posteriors, switches, likelihood = [], np.zeros((3, 3)), 0
    for own in np.split(chance, np.cumsum(lengths)[:-1], axis=1):
        paths = np.array([*product(range(3), repeat=own.shape[1])])
        weight = start[paths[:, 0]] * switching[paths[:, :-1], paths[:, 1:]].prod(axis=1)
        weight *= own[paths, range(own.shape[1])].prod(axis=1)
        likelihood, weight = likelihood + np.log(weight.sum()), weight / weight.sum()
        posteriors += [np.bincount(classes, weight) for classes in paths.T]
        np.add.at(switches, (paths[:, :-1], paths[:, 1:]), weight[:, None])
    assert found.posterior == pytest.approx(np.transpose(posteriors)[:, packing.tick])
    assert found.switches == pytest.approx(switches)
    assert found.log_likelihood.sum() == pytest.approx(likelihood)


@pytest.mark.parametrize("options", [AVERAGE, {"horizon": 6}])
def test_the_influence_is_what_leaving_trajectories_out_does(options):
    problem = cope.environment("frailty", proxies=1, accuracy=0.65, problem=1)
    log, options = problem.log(1_500, 8).to_pandas(), {"confounder": "lasting", **options}
    whole = cope.evaluate(log, **options)
    terms = np.bincount(log.trajectory, whole.fit.estimate.errors[0].influence.offset)
    for dropped in np.split(np.argsort(terms)[np.r_[:10, -10:0]], 2):
        rest = cope.evaluate(log[~log.trajectory.isin(dropped)], **options)
        assert whole.value - rest.value == pytest.approx(terms[dropped].sum(), rel=0.15)


@pytest.mark.parametrize(("number", "seed"), [(31, 248), (31, 249), (19, 153)])
def test_a_few_doubtful_switches_are_no_drift(number, seed):
    problem = cope.environment("frailty", problem=number, classes=3, proxies=0, persistence=1)
    found = cope.evaluate(problem.log(2_000, 10, seed), problem.target, **AVERAGE)
    assert found.value == pytest.approx(problem.value(), abs=0.05)


def test_an_average_follows_classes_that_surely_drift():
    """All start well, and a tenth switch at each step. In the long run half are frail."""
    rng = np.random.default_rng(1)
    hidden = (rng.random(SHAPE) < 0.1 * (np.arange(SHAPE[1]) > 0)).cumsum(axis=1) % 2
    signs = {f"proxy_{k}": hidden ^ (rng.random(SHAPE) < 0.15) for k in range(3)}
    action = 1 * (rng.random(SHAPE) < 0.25 + 0.5 * hidden)
    log = panel(state=LABEL, action=action, reward=0.2 * action - hidden + NOISE / 2, **signs)
    assert is_near(cope.evaluate(log, NEVER, **AVERAGE, history="none"), -0.5, 0.1)


def test_a_held_chain_keeps_the_shares():
    shares, switching = RNG.dirichlet([5] * 4), 0.99 * np.eye(4) + RNG.dirichlet([3] * 4, 4) / 100
    assert shares @ _held(switching, shares) == pytest.approx(shares)
    own = np.linalg.matrix_power(switching, 10**5)[0]
    assert _held(switching, own) == pytest.approx(switching, abs=2e-4)


@pytest.mark.parametrize("state", [LABEL, NUMBER], ids=["labels", "numbers"])
@pytest.mark.parametrize("flags", [0, 1, 3])
def test_frailty_is_found_with_any_number_of_flags(flags, state):
    difference, result = gain(frail(flags, state))
    assert is_near(difference, 0.2, 0.06)
    assert (difference.verdict, difference.assuming, result.latent.classes) == ("better", "", 2)
    assert result.latent.dynamics.effects == pytest.approx(
        [FRAIL.mean(), FRAIL.mean() - 1], abs=0.1
    )
    assert np.mean(result.weights * frail(flags).reward) == pytest.approx(result.value)
    assert result.baselines["unadjusted"].value < result.lower
    assert "confounder that lasts, with 2 classes" in " ".join(str(result).split())


@pytest.mark.parametrize(
    ("settings", "options", "width"),
    [
        ({"classes": 3}, AVERAGE, 0.08),
        ({"persistence": 0.4}, {"gamma": 0.8}, 0.3),
        ({"persistence": 1, "proxies": 0}, {"horizon": 5}, 0.5),
        ({"termination": 0.3, "proxies": 2}, {}, 0.8),
        ({"leaving": 0.1, "missing": 0.2}, {"horizon": 5}, 0.5),
        ({"states": 60}, AVERAGE, 0.08),
    ],
)
def test_each_criterion_and_kind_of_log(settings, options, width):
    problem = cope.environment("frailty", problem=1, **settings)
    found = cope.evaluate(problem.log(1_500, 10), **options)
    assert is_near(found, problem.value(**options), width)
    assert found.latent.classes == settings.get("classes", 2)


def test_one_long_trajectory():
    problem = cope.environment("frailty", problem=1)
    assert is_near(cope.evaluate(problem.log(1, 10_000)), problem.value(), 0.2)


def test_a_risk_under_frailty():
    frailty = 1 * (RNG.random((6_000, 1)) < 0.4)
    action = 1 * (RNG.random((6_000, 5)) < 0.25 + 0.5 * frailty)
    event = RNG.random(action.shape) < (0.03 + 0.2 * frailty) * (1 - action / 2)
    log = panel(
        state=0, action=action, event=event, proxy=frailty ^ (RNG.random(action.shape) < 0.2)
    )
    assert is_near(cope.evaluate(log, NEVER), 1 - 0.6 * 0.97**5 - 0.4 * 0.77**5, 0.04)


@pytest.mark.parametrize(
    "more", [RNG.lognormal(size=SHAPE) / 2, RNG.standard_t(3, SHAPE) / 2], ids=["skewed", "heavy"]
)
def test_the_noise_may_have_any_shape(more):
    difference, result = gain(frail(more=more))
    assert is_near(difference, 0.2, 0.08)
    assert result.latent.classes == 2


@pytest.mark.parametrize(
    "draw",
    [
        lambda mean: RNG.poisson(4 * mean) / 4,
        lambda mean: (RNG.random(SHAPE) < mean / 3) * RNG.exponential(3, SHAPE),
    ],
    ids=["counts", "mostly zero"],
)
def test_rewards_that_repeat_make_no_classes(draw):
    difference, result = gain(frail(2).assign(reward=draw(1.5 + 0.2 * ACTION - FRAIL).ravel()))
    assert is_near(difference, 0.2, 0.2)
    assert result.latent.classes == 2


def habitual(pull):
    action = np.zeros(SHAPE, int)
    for step in range(SHAPE[1]):
        action[:, step] = RNG.random(SHAPE[0]) < expit(2 * action[:, step - 1] - 1.5 + pull)
    return action


@pytest.mark.parametrize("delayed", [0, 1])
@pytest.mark.parametrize("shape", [np.asarray, np.exp, np.sign], ids=["plain", "skewed", "binary"])
def test_a_habit_is_no_class(shape, delayed):
    action = habitual(0)
    log = panel(state=LABEL, action=action, reward=shape(NOISE - delayed * earlier(action)))
    assert gain(log)[1].latent is None


def test_a_habit_and_a_delayed_effect_may_come_with_frailty():
    action = habitual(1.5 * FRAIL[:, 0])
    difference, result = gain(frail(2, action=action, more=0.7 * NOISE + 0.3 * earlier(action)))
    assert is_near(difference, 0.5, 0.08)
    assert result.history == ["last"]


def test_a_class_that_actions_change_withholds_the_verdict():
    problem = cope.environment("frailty", healing=0.3, problem=1)
    found = cope.evaluate(problem.log(3_000, 12), **AVERAGE)
    assert [own.kind for own in found.concerns if own.withholds_verdict] == ["lasting_misfit"]


def test_where_the_log_cannot_tell_the_interval_spans_both(monkeypatch):
    monkeypatch.setattr("cope.confounders.lasting.choice.Search.lead_over", lambda *_: 0)
    log = frail()
    found, lasting, none = (gain(log, confounder=own)[1] for own in ("auto", "lasting", "none"))
    assert (
        found.lower < min(lasting.lower, none.value) < max(lasting.upper, none.value) < found.upper
    )
    assert "confounder='lasting' or 'none'" in " ".join(found.warnings)


@pytest.mark.parametrize("kind", ["posterior", "draws"])
def test_a_given_posterior_that_persists_gets_an_answer(kind):
    odds = np.log(0.4 / 0.6) + np.log(3) * (2 * FLAGS[0] - 1 + 2 * ACTION - 1)
    signs = {"posterior_0": expit(-odds), "posterior_1": expit(odds)}
    if kind == "draws":
        signs = {
            f"draw_{k}": (RNG.random(SHAPE) < expit(odds)) + RNG.random(SHAPE) / 9 for k in range(4)
        }
    difference, _ = gain(frail(**signs), posterior_uses_next_state=False)
    assert is_near(difference, 0.2, 0.06)
    assert difference.verdict == "better"


def test_the_keyword_overrules():
    log = frail(3)
    assert gain(log, confounder="none", history="none")[0].verdict == "worse"
    assert "persist within" in gain(log, confounder="fresh")[0].withheld[0]
    with pytest.raises(cope.InputError, match="kind of confounder"):
        gain(log, confounder="sticky")
    with pytest.raises(cope.InputError, match="several steps"):
        gain(log[log.step == 0], confounder="lasting")


@pytest.mark.parametrize("flags", [0, 2])
def test_a_saved_model_gives_the_same_and_names_its_classes(flags, tmp_path):
    log = frail(flags)
    cope.fit_latent(log).save(tmp_path / "model.json")
    model = cope.LatentModel.load(tmp_path / "model.json")
    assert "hardly ever changes" in str(model)
    again = cope.evaluate(log, ALWAYS, latent=model, **AVERAGE)
    assert figures_of(again) == pytest.approx(figures_of(gain(log)[1]), abs=2e-3)
    frail_only = cope.evaluate(log, lambda state, u: u, latent=model, **AVERAGE)
    assert is_near(frail_only, -0.8 * FRAIL.mean(), 0.06)


def test_a_stored_model_opens_whole():
    model = cope.LatentModel.load(Path(__file__).parents[1] / "stored/model-3.json")
    assert model.dynamics.switching.diagonal() == pytest.approx(1, abs=0.01)
    assert is_near(gain(frail(2), latent=model)[0], 0.2, 0.06)


def test_usual_care_and_survey_weights_work_with_frailty():
    weight = 1 + 2 * FRAIL
    both = cope.compare(
        frail(2, sample_weight=weight), {"usual": {"action": ["logged"]}, **BOTH}, **AVERAGE
    )
    assert both["usual"].value == pytest.approx(both["logged"].value, abs=0.01)
    assert is_near(both["never"], -np.average(FRAIL, weights=weight), 0.06)


def test_bounds_are_not_shown_as_if_they_held(tmp_path):
    with pytest.raises(cope.InputError, match="confounder that lasts"):
        cope.sensitivity(frail(), ALWAYS, **AVERAGE)
    assert (
        cope.sensitivity(frail(), ALWAYS, [1], confounder="fresh", history="none", **AVERAGE).lower
        < 0
    )
    cope.compare(frail(), BOTH, **AVERAGE).report(tmp_path / "report.html")
    assert 'id="sensitivity"' not in (tmp_path / "report.html").read_text()


def test_a_verdict_says_that_it_assumes_no_confounding():
    both = cope.compare(panel(state=LABEL, action=ACTION, reward=ACTION + NOISE), BOTH, **AVERAGE)
    assert both.to_dict()["differences"][1]["assuming"] == "no hidden confounding"
    assert (
        both.to_xarray().assuming.sel(policy="always", against="never") == "no hidden confounding"
    )
    assert all("ssuming no" in line for line in str(both).splitlines()[:3])


def test_classes_that_only_change_what_actions_do_are_found():
    problem = cope.environment("frailty", proxies=0)
    result = cope.evaluate(problem.log(1_500, 12), problem.target, horizon=12)
    assert result.latent.classes == 2
    assert result.lower < problem.value(horizon=12) < result.upper


def test_the_steps_before_a_final_outcome_are_no_classes():
    """Staff have a habit, so the past predicts the action. Only the fifth step pays."""
    rng, action = np.random.default_rng(2), np.zeros((3_000, 5), int)
    x, noise = rng.standard_normal((2, *action.shape))
    for step in range(5):
        action[:, step] = rng.random(3_000) < expit(x[:, step] + action[:, step - 1] - 0.5)
    reward = (x + 0.4 * action - 0.6 * earlier(action) + noise) * (np.arange(5) == 4)
    found = cope.evaluate(panel(state=x, action=action, reward=reward), ALWAYS, horizon=5)
    assert found.latent is None
    assert found.by_step.value.to_numpy() == pytest.approx([0, 0, 0, 0, found.value], abs=2e-3)
    assert is_near(found, -0.2, 0.15)
