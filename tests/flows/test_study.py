"""`cope run`, through the real flow: what it writes, and what each change recomputes."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cope
from cope.flows.cli import main
from tests.commands import ask, eventually

SMALL = {"estimators": ["balanced", "paper", "naive"], "sizes": [10], "seeds": 3}
EVERYTHING = {"simulate": 1, "impute": 1, "ratio": 3, "gram": 3, "solve": 3, "aggregate": 1}


def run(shell, *arguments, **changes):
    return shell.computed("run", shell.study(SMALL | changes), *arguments)


def test_a_run_needs_no_server_and_leaves_the_profile_alone(bare_shell, tmp_path):
    home = tmp_path / "home"
    (home / ".prefect").mkdir(parents=True)
    profile = 'active = "mine"\n[profiles.mine]\nPREFECT_API_URL = "http://127.0.0.1:9/api"\n'
    (home / ".prefect/profiles.toml").write_text(profile)
    bare_shell.environment["HOME"] = str(home)
    (tmp_path / ".env").write_text(
        "PREFECT_FLOWS_DEFAULT_RETRIES=7\nPREFECT_SERVER_API_BASE_PATH=/x"
    )
    (tmp_path / "pyproject.toml").write_text("[tool.prefect]\ntasks.default_retries = 7")
    printed = bare_shell("run", "--seeds", 2, "--sizes", "10,20")
    for word in ("computed", "cached", "bias", "spread", "RMSE", "True value: 3.5108"):
        assert word in printed
    assert {path.suffix for path in (tmp_path / "results").iterdir()} == {".nc", ".png"}
    assert [path.read_text() for path in (home / ".prefect").iterdir()] == [profile]

    bare_shell("run", "--seeds", 2, "--sizes", "10,20")
    with closing(sqlite3.connect(tmp_path / ".cope/service/prefect.db")) as history:
        states = dict(history.execute("SELECT state_name, count(*) FROM task_run GROUP BY 1"))
        policies = (
            "SELECT empirical_policy FROM task_run UNION SELECT empirical_policy FROM flow_run"
        )
        assert {json.loads(policy)["retries"] for (policy,) in history.execute(policies)} == {0}
    assert states == {"Completed": 31, "Cached": 31}


def assert_whole_graph(server, name, state):
    """Each task of the latest run has its name and its parents, as the UI gets them."""
    (run,) = ask(
        server,
        "/flow_runs/filter",
        flow_runs={"name": {"any_": [name]}},
        sort="START_TIME_DESC",
        limit=1,
    )

    def finished():
        tasks = ask(server, "/task_runs/filter", flow_runs={"id": {"any_": [run["id"]]}})
        return [t["state_name"] for t in tasks] == [state] * sum(EVERYTHING.values()) and tasks

    tasks = {task["id"]: task for task in eventually(finished)}
    parents = {
        task["name"]: sorted(
            tasks[parent["id"]]["name"]
            for given in task["task_inputs"].values()
            for parent in given
        )
        for task in tasks.values()
    }
    cell = "size=10 seeds=0-2"
    expected = {f"simulate {cell}": [], f"impute {cell}": [f"simulate {cell}"]}
    for estimator in SMALL["estimators"]:
        own = f"{cell} estimators={estimator}"
        expected[f"ratio {own}"] = [f"impute {cell}"]
        expected[f"gram {own}"] = [f"impute {cell}", f"ratio {own}"]
        expected[f"solve {own} C=auto"] = [f"gram {own}", f"impute {cell}"]
    expected["aggregate study=graph"] = sorted(name for name in expected if name[:5] == "solve")
    assert parents == expected


@pytest.mark.parametrize("runner", [(), ("--workers", 1)], ids=["one process", "Dask"])
def test_the_server_sees_the_graph_on_cache_hits_too(shell, server, runner):
    path = (shell.folder / shell.study(SMALL)).rename(shell.folder / "graph.yaml")
    for state in ("Completed", "Cached"):
        shell("run", path, *runner)
        assert_whole_graph(server, str(path), state)


def test_the_result_equals_the_librarys_and_artifacts_open_without_cope(shell):
    assert run(shell) == EVERYTHING
    problem, dataset = cope.environment("modelwin"), shell.result()
    assert dataset.estimate.dims == ("estimator", "size", "seed")
    assert dataset.truth == pytest.approx(3.5108)
    for name in SMALL["estimators"]:
        log = problem.log(10, seed=2)
        direct = cope.evaluate(log, problem.target, behavior=problem.behavior, estimator=name)
        assert dataset.estimate.sel(estimator=name, size=10, seed=2) == pytest.approx(direct.value)
    for path in (shell.folder / ".cope").glob("*/*.parquet"):
        assert set(pd.read_parquet(path).seed) == {0, 1, 2}


def test_nothing_reruns_when_nothing_changed_or_the_folder_moved(shell, tmp_path):
    shell.folder = tmp_path / "before"
    shell.folder.mkdir()
    run(shell)
    assert run(shell) == {}
    shell.folder = shell.folder.rename(tmp_path / "after")
    assert run(shell) == {}
    assert (
        "More rows will not help"
        in shell.result().warning_text.sel(warning="not_identified").item()
    )
    assert not (tmp_path / "before").exists()


def test_a_new_c_reruns_only_solve_and_a_sweep_shares_one_gram(shell):
    run(shell)
    assert run(shell, "--C", 10) == {"solve": 2, "aggregate": 1}
    single = shell.result().estimate.sel(estimator="paper")
    assert run(shell, sweep={"C": [10, 1e6]}) == {"solve": 2, "aggregate": 1}
    swept = shell.result()
    assert swept.estimate.sel(estimator="paper", C=10).values == pytest.approx(single.values)
    assert swept.truth.dims == ()
    balanced = swept.sel(estimator="balanced")
    assert (balanced.C_used == swept.C).all()
    assert ((balanced.lower <= balanced.estimate) & (balanced.estimate <= balanced.upper)).all()


def test_more_seeds_or_sizes_add_only_their_cells(shell):
    run(shell, seeds=18)
    before = shell.result().estimate
    assert run(shell, seeds=20) == EVERYTHING
    assert shell.summary["stages"]["simulate"]["cached"] == 1
    assert run(shell, seeds=20, sizes=[5, 10])["simulate"] == 2
    assert np.array_equal(shell.result().estimate.sel(size=[10], seed=range(18)), before)


def test_a_new_target_keeps_the_logs(shell):
    run(shell)
    computed = run(shell, sweep={"target": [0.1, 0.3]})
    assert set(computed) == {"ratio", "gram", "solve", "aggregate"}
    assert shell.result().truth.dims == ("target",)


def test_edited_code_reruns_the_stages_that_run_it(shell):
    run(shell, estimators="paper")
    shell.edit_cope("results/study_plots.py", "Interval width", "Width")
    assert run(shell, estimators="paper") == {}
    shell.edit_cope(
        "estimators/importance.py", "import numpy as np", "import numpy as np  # A remark."
    )
    assert run(shell, estimators="paper") == {"ratio": 1}
    shell.edit_cope("estimators/gmm.py", "return Ratio(d,", "return Ratio(1.1 * d,")
    assert set(run(shell, estimators="paper")) == {"ratio", "gram", "solve", "aggregate"}


def test_a_deleted_or_cut_artifact_is_made_again(shell):
    run(shell)
    before, cache = Path(shell.summary["results"]).read_bytes(), shell.folder / ".cope"
    next(cache.glob("simulate/*.parquet")).unlink()
    for path in (next(cache.glob("gram/*.parquet")), next(cache.glob("aggregate/*.nc"))):
        path.write_bytes(path.read_bytes()[:200])
    next(cache.glob("solve/*.json")).write_text('{"key')
    assert run(shell) == {"simulate": 1, "gram": 1, "solve": 1, "aggregate": 1}
    assert Path(shell.summary["results"]).read_bytes() == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seedz: 3", "Unknown key in study.yaml: 'seedz'. Did you mean 'seeds'?"),
        ("estimators: [papr]", "Unknown estimator 'papr'"),
        ("estimators: [paper, paper]", "listed twice"),
        ("C: -1", "C must be 'auto' or a number that is not negative"),
        ("sweep: {C: [1, -2]}", "not negative"),
        ("sweep: {colour: [1]}", "Unknown setting of the environment modelwin: 'colour'"),
        ("environment: {name: modelwin, behavior: 1.5}", "outside [0, 1]"),
        ("environment: nowhere:thing", "No module named 'nowhere'"),
        ("sizes: [0]", "Bad sizes"),
        ("seeds: 0", "Bad seeds"),
        ("sizes: [1000000000]", "too large"),
        ("{sizes: [500000], seeds: 1000000, estimators: naive, horizon: 100}", "GB of disk"),
        ("criterion: episode", "no episodes that end"),
        ("criterion: discounted", "needs gamma"),
        ("sizes: [1", "not readable YAML"),
        ("seeds: 2\nseeds: 3", "the key 'seeds' is given twice (line 2)"),
        ("sweep: {C: [1], C: [2]}", "the key 'C' is given twice"),
        ("seeds: 2027-13-45", "not readable YAML"),
        ("seeds: !!bool maybe", "not readable YAML"),
        ("sizes: &a [*a]", "not readable YAML"),
        ("{1: 2}", "Bad"),
        ("sweep: 3", "Bad sweep"),
        ("sweep: {horizon: [0]}", "Bad sweep"),
        ("sweep: {seeds: [1]}", "not 'seeds'"),
        ("sweep: {mine.cap: [1]}", "names no estimator"),
        ("environment: Taxi-v99", "needs a `behavior` and a `target`"),
        ("C: 1.0e+308", "at most 1e100"),
        ("", "must hold keys and values"),
    ],
)
def test_bad_settings_exit_before_any_work(text, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PREFECT_API_URL", "http://127.0.0.1:9/api")  # So that none is started.
    Path("study.yaml").write_text(text)
    assert main(["run", "study.yaml"]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["study.yaml"]


def test_a_continuous_study_takes_the_same_stages(shell):
    assert run(shell, environment="pendulum") == EVERYTHING
    problem, dataset = cope.environment("pendulum"), shell.result()
    expected = cope.evaluate(problem.log(10, seed=1)).value
    assert dataset.estimate.sel(estimator="balanced", seed=1).item() == pytest.approx(expected)
    assert 0 < dataset.truth_std_error < 1e-3
    assert run(shell, "--C", 3, environment="pendulum") == {"solve": 2, "aggregate": 1}


def test_a_refused_log_does_not_stop_the_study(shell):
    """In two steps, some logs see no episode end."""
    run(shell, environment={"name": "random", "termination": 0.1}, sizes=[3], horizon=2, seeds=12)
    dataset = shell.result().sel(estimator="balanced")
    assert 0 < dataset.estimate.isnull().sum() < 12
    assert (dataset.estimate.isnull() == dataset.warned.sel(warning="refused")).all()
