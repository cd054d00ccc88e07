"""The entry points' keywords, and what a call leaves behind."""

import inspect
import os
import subprocess
import sys

import numpy as np
import pytest

import cope

PROBLEM = cope.environment("random", target_sees_confounder=False)
LOG = PROBLEM.log(20)


@pytest.mark.parametrize("name", ["evaluate", "compare", "fit_latent", "sensitivity"])
def test_every_keyword_is_explicit_and_typed(name):
    for parameter in inspect.signature(getattr(cope, name)).parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert parameter.annotation is not parameter.empty


def test_compare_takes_what_evaluate_does():
    one, other = (inspect.signature(f).parameters.values() for f in (cope.evaluate, cope.compare))
    assert list(one)[2:] == list(other)[2:]


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (cope.evaluate, {"gama": 0.9}, "Did you mean 'gamma'"),
        (cope.evaluate, {"estimator": "ips", "C": 1}, "no use for C"),
        (cope.evaluate, {"estimator": "unadjusted", "C": 1}, "no use for C"),
        (cope.evaluate, {"rank": 5}, "rank needs numeric states"),
        (cope.evaluate, {"estimator": "direct", "rank": 5}, "'rank'"),
        (cope.evaluate, {"estimator": "paper", "reward_uses_next_state": True}, "reward_uses"),
        (cope.evaluate, {"reward_uses_next_state": "no"}, "must be True or False"),
        (
            cope.evaluate,
            {"columns": {"posterior": []}, "posterior_uses_next_state": True},
            "needs a",
        ),
        (cope.sensitivity, {"estimator": "paper"}, "option of sensitivity: 'estimator'"),
        (cope.sensitivity, {"behavior": PROBLEM.behavior}, "option of sensitivity: 'behavior'"),
        (cope.fit_latent, {"gamma": 0.9}, "option of fit_latent: 'gamma'"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(function, options, message):
    policy = () if function is cope.fit_latent else (PROBLEM.target[:, :, 0],)
    with pytest.raises(cope.InputError, match=message):
        function(LOG, *policy, **options)


def test_a_comparison_needs_its_files_no_longer(tmp_path):
    paths = {name: tmp_path / f"{name}.csv" for name in ("log", "target", "behavior")}
    for name, table in {"log": LOG, **PROBLEM.tables()}.items():
        table.to_pandas().to_csv(paths[name], index=False)
    expected = cope.sensitivity(paths["log"], paths["target"], [1, 2])
    both = cope.compare(paths["log"], {"a": paths["target"]}, behavior=paths["behavior"])
    for path in paths.values():
        path.unlink()
    assert both.sensitivity("a", odds=[1, 2]).upper.values == pytest.approx(expected.upper.values)
    assert "paper" in str(both)
    assert len(both["a"].weights) == len(LOG)


def test_a_result_does_not_share_the_users_arrays():
    log = cope.environment("linear_gaussian").log(10).to_pandas()
    draws = log.filter(like="draw_").to_numpy(copy=True)
    columns = {name: log[name].to_numpy(copy=True) for name in log if "draw" not in name}
    expected = str(cope.evaluate(columns, draws=draws))
    result = cope.evaluate(columns, draws=draws)
    for array in (draws, *columns.values()):
        array[:] = np.zeros_like(array)
    assert str(result) == expected


def test_library_calls_set_no_environment_variable(tmp_path):
    code = """
import os
before = dict(os.environ)
import cope
problem = cope.environment("random", proxies=3)
str(cope.compare(problem.log(10), {"a": problem.target}))
cope.load_artifact
assert dict(os.environ) == before, set(os.environ) - set(before)
"""
    bare = {k: v for k, v in os.environ.items() if k != "DO_NOT_TRACK" and "PREFECT" not in k}
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=bare, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_importing_the_library_stays_light():
    code = "import sys; from cope import evaluate; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"scipy.stats", "scipy.optimize", "pandas", "xarray", "matplotlib", "jinja2", "prefect"}
    assert "cope.evaluation" in loaded
    assert not heavy & set(loaded)


def test_a_policys_annotations_may_name_what_is_not_imported():
    def policy(state: Unimported) -> Unimported:  # noqa: F821
        return 1

    log = cope.environment("modelwin").log(50)
    found, table = (cope.evaluate(log, own, horizon=3) for own in (policy, {"action": [1]}))
    assert found.value == table.value


def test_public_signatures_can_be_read():
    public = [getattr(cope, name) for name in cope.__all__]
    members = [own for owner in public if inspect.isclass(owner) for own in vars(owner).values()]
    functions = [own for own in public + members if inspect.isfunction(own)]
    assert all(inspect.signature(own).parameters is not None for own in functions)
    assert cope.Result.to_frame in functions
