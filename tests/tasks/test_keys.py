"""What goes into a cache key, and what comes back from an artifact."""

import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

import cope
from cope.flows.design import design_study
from cope.flows.settings import bundled_studies
from cope.flows.study import pipeline
from cope.tasks.code import code_digests
from cope.tasks.codec import read_values, write_values
from cope.tasks.fingerprint import Fingerprint
from cope.tasks.graph import Graph
from cope.tasks.store import Store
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


def recipes(study):
    graph = Graph(Store(Path("unused")), lambda task, parameters: parameters["job"].recipe)
    pipeline(design_study(study), graph)
    return [node.future for node in graph.nodes]


def test_each_stage_hashes_only_the_code_that_it_runs():
    code = defaultdict(set)
    for recipe in recipes("accuracy"):
        code[recipe.stage] |= set(recipe.code)
    ratios = {"cope.estimators.gmm", "cope.estimators.importance"}
    assert {*ratios, "cope.core.chain", "numpy"} <= code["ratio"]
    for stage, modules in code.items():
        assert stage == "ratio" or not ratios & modules
        assert stage in ("gram", "solve") or "cope.estimators.balanced" not in modules
        assert not any("plots" in name or "prefect" in name for name in modules)


def test_a_key_holds_the_version_of_each_library_that_the_code_imports(tmp_path, monkeypatch):
    (tmp_path / "learned.py").write_text("import pandas\ndef f():\n    import sklearn.tree, cope")
    monkeypatch.syspath_prepend(tmp_path)
    code = code_digests(["learned"])
    assert code["pandas"] == metadata.version("pandas")
    assert code["sklearn"] == metadata.version("scikit-learn")
    assert "cope.estimators.balanced" in code


CELL = """
import functools, threading
from dataclasses import dataclass
SHARED = {"lock": threading.Lock(), "scale": 2}

@functools.cache
def helper(x):
    return x + 1

@dataclass(frozen=True)
class Part:
    factor = 3
    @property
    def shift(self):
        return 4
    def run(self):
        return [helper(k) * 5 for k in range(SHARED["scale"])]

def mine(log, policy, power=6):
    import scipy.stats
    with SHARED["lock"]:
        return Part().run() if log else mine(True, policy)
"""


def in_a_notebook(source):
    exec(source, cell := {"__name__": "__main__"})
    return Fingerprint(cell["mine"])


@pytest.mark.parametrize("digit", "123456")
def test_any_edit_in_a_notebook_changes_the_fingerprint(digit):
    assert in_a_notebook(CELL.replace(digit, "7")).digest != in_a_notebook(CELL).digest


def test_running_a_cell_again_keeps_the_fingerprint():
    found = in_a_notebook(CELL)
    assert in_a_notebook(f"run = 'no global that it uses'\n{CELL}").digest == found.digest
    assert "scipy.stats" in found.modules


def test_a_cache_folder_that_existed_becomes_private(tmp_path):
    for name in ("empty", "project"):
        (tmp_path / name).mkdir(mode=0o755)
    (tmp_path / "project/paper.tex").touch()
    for name in ("empty", "project"):
        Store(tmp_path / name).prepare()
    modes = [(tmp_path / n).stat().st_mode & 0o777 for n in ("empty", "project", "project/load")]
    assert modes == [0o700, 0o755, 0o700]
    assert not (tmp_path / "project/.gitignore").exists()


@pytest.mark.parametrize("name", bundled_studies())
def test_bundled_studies_are_valid(name):
    assert recipes(name)[-1].stage == "aggregate"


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


def test_a_class_keeps_its_fingerprint_when_it_moves_or_its_annotations_are_read():
    def defined(blank_lines):
        scope = {"__name__": "__main__"}
        exec("\n" * blank_lines + "class Own:\n    size: int = 3", scope)
        return scope["Own"]

    first, moved = defined(0), defined(5)
    assert moved.__annotations__ == {"size": int}
    assert Fingerprint(first).digest == Fingerprint(moved).digest
