"""Looking inside the cache, and cleaning it."""

import json
import shutil
from pathlib import Path

import pytest

import cope
from cope.flows.cli import main
from cope.tasks.store import Store
from cope.tasks.usage import in_use
from tests.commands import Shell

STUDY = {"estimators": ["balanced", "paper"], "sizes": [10, 20], "seeds": 18}


@pytest.fixture(scope="module")
def filled(tmp_path_factory, server):
    shell = Shell(tmp_path_factory.mktemp("filled"), server)
    for C in (5, "auto"):
        shell("run", shell.study(STUDY), "--C", C)
    return shell.folder


@pytest.fixture
def command(filled, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(filled, tmp_path / "copy"))

    def run(*arguments, code=0):
        assert main([*map(str, arguments)]) == code
        return capsys.readouterr().out

    return run


def test_ls_filters_and_show_names_settings_and_parents(command):
    assert len(json.loads(command("cache", "ls", "--stage", "simulate", "--json"))) == 4
    found = json.loads(
        command("cache", "ls", "--stage", "ratio", "--seed", 17, "--size", 20, "--json")
    )
    assert sorted(entry["estimators"] for entry in found) == [["balanced"], ["paper"]]
    shown = command("cache", "show", found[0]["key"][:8], "--seed", 17)
    for part in ("estimand = Estimand(", "impute", "Content for seed 17", "weights"):
        assert part in shown
    command("cache", "show", "zz", code=2)


def test_a_dry_run_says_what_would_rerun_and_why(command):
    before = sorted(Path().rglob("*"))
    stages = json.loads(command("run", "study.yaml", "--dry-run", "--json"))["stages"]
    assert not any(stage["computed"] for stage in stages.values())
    assert "C changed from 'auto' to 7.0 (8)" in command("cache", "why", "study.yaml", "--C", 7)
    assert "not run before" in command("run", "study.yaml", "--dry-run", "--sizes", 30)
    assert sorted(Path().rglob("*")) == before


def test_verify_finds_damage(command):
    assert command("cache", "verify").startswith("0 of")
    path = next(Path(".cope/gram").glob("*.parquet"))
    path.write_bytes(path.read_bytes()[:-1] + b"x")
    assert path.name in command("cache", "verify", code=1)
    assert "missing or damaged (1)" in command("cache", "why", "study.yaml")


def test_gc_previews_and_spares_what_matters(command):
    mine = [
        Path(".cope/notes.txt"),
        Path(".cope/solve/mine.parquet"),
        Path(f".cope/solve/{'a' * 32}.json"),
    ]
    for path in mine:
        path.write_text("{}")
    before = set(Path().rglob("*"))
    assert "Would remove 8 artifacts" in command("cache", "gc")
    with in_use(Store(Path(".cope")), "live", list):
        assert "nothing can be removed" in command("cache", "gc", "--all", "--yes")
    assert "Removed 0" in command("cache", "gc", "--yes", "--older-than", 1)
    assert set(Path().rglob("*")) >= before
    command("cache", "gc", "--yes")
    stages = json.loads(command("cache", "why", "study.yaml", "--json"))["stages"]
    assert not any(stage["computed"] for stage in stages.values())
    command("cache", "gc", "--yes", "--all")
    assert list(Path().rglob("*.parquet")) == [mine[1]]
    assert all(path.exists() for path in before if path.suffix in (".nc", ".png") or path in mine)


def test_any_stage_loads_from_python(command):
    problem = cope.environment("modelwin")
    log = problem.log(20, seed=17)
    expected = cope.evaluate(log, problem.target, behavior=problem.behavior, estimator="paper")

    def load(stage):
        which = {} if stage in ("simulate", "impute") else {"estimator": "paper"}
        return cope.load_artifact("study", stage, seed=17, size=20, **which)

    assert load("simulate").reward.tolist() == log["reward"].to_pylist()
    assert load("impute").rows.sum() == 2_000
    assert load("ratio").d.values == pytest.approx(expected.fit.ratio.d)
    groups, weights = load("impute"), load("solve").weights
    assert load("ratio").d.state.values.tolist() == [0, 1, 2]
    assert load("solve").value == pytest.approx(expected.value)
    assert (weights.rows * weights).values @ groups.mean_reward / 2_000 == pytest.approx(
        expected.value
    )
    cell = groups.query("state == 0 and action == 1")
    for estimator in ("paper", "balanced"):
        gram = cope.load_artifact("study", "gram", seed=17, size=20, estimator=estimator)
        block = gram.sel(block="state=0, action=1", feature="confounder=0")
        literal = (cell.rows * cell.posterior_0 * cell.posterior_1).sum()
        assert block.matrix.sel(other_feature="confounder=1") == pytest.approx(literal)
        assert gram.target.sum() == pytest.approx(1, abs=0.05)
    assert load("aggregate").sizes["seed"] == 18
    with pytest.raises(cope.InputError, match="no ratio artifact"):
        cope.load_artifact("study", "ratio", seed=99)


def test_plot_redraws_a_result(command):
    command("plot", next(Path("results").glob("*.nc")), "--out", "figure.pdf")
    assert Path("figure.pdf").read_bytes().startswith(b"%PDF")
    assert b"/Type3" not in Path("figure.pdf").read_bytes()
    for wrong in ("study.yaml", ".", ".."):
        command("plot", wrong, code=2)


def test_table_prints_a_result(command):
    printed = command("table", next(Path("results").glob("*.nc")), "--format", "csv")
    assert printed.startswith("estimator,size,seeds,failed,bias,bias_se,rmse,rmse_se,coverage,")
    command("table", "study.yaml", code=2)
