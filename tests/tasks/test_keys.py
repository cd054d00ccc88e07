"""What goes into a cache key, and what comes back from an artifact."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import cope
from cope.flows.settings import bundled_studies
from cope.flows.study_plan import plan_study
from cope.tasks.codec import read_values, write_values
from cope.tasks.fingerprint import Fingerprint
from tests.problems import average, fit, transitions_of


@dataclass
class Holder:
    content: object


def test_different_values_have_different_fingerprints():
    values = [1, 1.0, "1", True, None, [1], [[1]], [1, 2], ["12"], ["1", "2"], {"a": 1}, Holder(1)]
    values += [np.ones(2), np.ones((1, 2)), np.ones(2, int), len, lambda: 1]
    values += [lambda: 2]
    assert len({Fingerprint(value).digest for value in values}) == len(values)


def test_equal_values_have_equal_fingerprints():
    array = np.arange(6.0).reshape(2, 3)
    assert Fingerprint(array).digest == Fingerprint(np.asfortranarray(array)).digest
    assert Fingerprint({"a": 1, "b": 2}).digest == Fingerprint({"b": 2, "a": 1}).digest


def test_each_stage_hashes_only_the_code_that_it_runs():
    code = {
        stage: {module for step in steps for module in step.code}
        for stage, steps in plan_study("accuracy").plan.by_stage().items()
    }
    ratios = {"cope.estimators.gmm", "cope.estimators.importance"}
    assert {*ratios, "cope.core.chain", "numpy"} <= code["ratio"]
    for stage, modules in code.items():
        assert stage == "ratio" or not ratios & modules
        assert stage in ("gram", "solve") or "cope.estimators.balanced" not in modules
        assert not any("plots" in name for name in modules)


@pytest.mark.parametrize("name", bundled_studies())
def test_bundled_studies_are_valid(name):
    assert plan_study(name).result.work.stage == "aggregate"


@pytest.mark.parametrize("name", ["balanced", "paper"])
def test_stage_outputs_survive_storage(name, tmp_path):
    stored = {}
    for seed, reward in enumerate(["additive", "next_state"]):
        problem = cope.environment("random", reward=reward)
        transitions = transitions_of(problem.log(10))
        stored[seed] = {"transitions": transitions, "fit": fit(name, transitions, average(problem))}
    write_values(tmp_path / "block.parquet", stored)
    assert Fingerprint(read_values(tmp_path / "block.parquet")).digest == Fingerprint(stored).digest


def test_the_library_does_not_import_prefect(tmp_path):
    code = "import sys, cope; cope.evaluate; print('prefect' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).strip() == b"False"
