"""Wide logs through the command line, the flows and the report."""

import json

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import cope


def test_the_flow_gives_what_the_library_does(shell, tmp_path):
    log = cope.environment("clinic", columns=10, actions=9).log(600, 3).to_pandas()
    log["state_<b>ward</b>"] = (log.trajectory % 3).map({0: "north", 1: "south"})
    log.assign(sample_weight=1 + log.trajectory % 2).to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "rule.csv").write_text("state_0,step,action\n>=0,<2,8\n,,logged\n")
    expected = cope.evaluate(
        tmp_path / "log.csv", tmp_path / "rule.csv", horizon=3, learner=Ridge()
    )
    arguments = ["evaluate", "log.csv", "--policy", "rule.csv", "--horizon", "3", "--cache", "c"]
    arguments += ["--learner", "sklearn.linear_model:Ridge", "--report", "report.html"]
    first, again = (shell.json(*arguments) for _ in range(2))
    found = first["policies"]["rule"]
    assert (found["value"], found["upper"]) == pytest.approx((expected.value, expected.upper))
    assert (found["features"], len(found["balance"])) == (expected.features, len(expected.balance))
    assert {"state_0", "predicted action"} <= set(found["balance"])
    assert not any(counts["computed"] for counts in again["stages"].values())
    page = (tmp_path / "report.html").read_text()
    assert 'id="features"' in page
    assert "<b>" not in page


def test_the_flow_gives_the_librarys_subgroups(shell, tmp_path):
    log = cope.environment("clinic", columns=10).log(600, 2).to_pandas()
    log.assign(ward=log.trajectory % 2).to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "rule.csv").write_text("state_0,action\n>=0,1\n,0\n")
    arguments = ["evaluate", "log.csv", "--policy", "rule.csv", "--horizon", "2", "--by", "ward"]
    direct = shell(*arguments)
    assert "ward" in direct
    for _ in range(2):  # The second run reads the cache.
        assert direct.strip() in shell(*arguments, "--cache", "c")


def test_ranks_and_a_surface_come_back_from_the_cache(shell, tmp_path):
    log = cope.environment("clinic", columns=10, shape="tangled").log(4_000, 1).to_pandas()
    log.assign(state_lab=np.exp(3 * log.state_0)).to_parquet(tmp_path / "log.parquet")
    (tmp_path / "all.csv").write_text("action\n1\n")
    arguments = ["evaluate", "log.parquet", "--policy", "all.csv", "--horizon", "1"]
    direct = shell(*arguments, "--json")
    assert "rank of state_lab" in direct
    assert "a smooth surface" in direct
    assert shell.json(*arguments, "--cache", "c")["policies"] == json.loads(direct)["policies"]


def test_a_study_learns_features(tmp_path):
    keys = {"sizes": [2_000], "seeds": 2, "horizon": 2, "criterion": "total"}
    environment = {"name": "clinic", "columns": 10}
    study = cope.run_study(cache=tmp_path, environment=environment, estimators=["balanced"], **keys)
    assert (abs(study.estimate - study.truth) < study.upper - study.lower).all()
    assert (study.upper - study.lower < 0.4).all()
