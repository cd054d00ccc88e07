"""A user's own environment and estimator, outside the checkout."""

import shutil
from subprocess import DEVNULL

import pytest

from cope.flows.processes import free_port
from tests.commands import ROOT, edit, eventually

HELPER = """
from pathlib import Path

def shift():
    name = "shift"
    return 0 + float(Path(__file__).with_name(f"{name}.txt").read_text())
"""
LAZY = """
from dataclasses import dataclass, replace
import cope, helper

@dataclass(frozen=True)
class Shifted:
    reads_penalty = False
    def solve(self, transitions, gram, C):
        return cope.weighted_estimate(transitions, gram.weights + helper.shift(), gram.notes)

shifted = replace(cope.estimator("naive"), name="shifted", solver=Shifted())
"""


def test_editing_a_data_file_reruns_what_it_affects(shell):
    shutil.copytree(ROOT / "docs/own", shell.folder / "own")
    assert "simulate" in shell.computed("run", "own/study.yaml")
    assert shell.result().estimate.sel(
        estimator="balanced", size=100
    ).mean().item() == pytest.approx(shell.result().truth.item(), abs=0.03)
    edit(shell.folder / "own/machine.py", "clip(max=self.most)", "clip(0.5, self.most)")
    assert shell.computed("run", "own/study.yaml") == {"gram": 2, "solve": 2, "aggregate": 1}
    edit(shell.folder / "own/wear.csv", "0.6", "0.7")
    assert shell.computed("run", "own/study.yaml")["simulate"] == 2


def test_a_long_lived_dask_worker_follows_edits(shell):
    """The helper opens its file only while the stage runs, and by a computed name."""
    for name, text in {"helper.py": HELPER, "lazy.py": LAZY, "shift.txt": "0"}.items():
        (shell.folder / name).write_text(text)
    study = shell.study({"estimators": ["naive", "lazy:shifted"], "sizes": [10], "seeds": 2})
    address, scheduler_file = f"tcp://127.0.0.1:{free_port()}", shell.folder / "scheduler.json"
    local = (
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        scheduler_file,
    )
    quiet = {"module": "dask", "stdout": DEVNULL, "stderr": DEVNULL}
    processes = [shell.start("scheduler", "--host", address, *local, **quiet)]

    def factor():
        assert set(shell.computed("run", study, "--scheduler", address)) >= {"solve"}
        naive, shifted = shell.result().estimate.mean(["size", "seed"]).values
        return shifted / naive

    try:
        eventually(scheduler_file.exists)
        elsewhere, shell.folder = shell.folder, shell.folder.parent
        processes.append(
            shell.start(
                "worker", "--host", "127.0.0.1", "--nthreads", 1, "--no-nanny", *local, **quiet
            )
        )
        shell.folder = elsewhere
        assert factor() == pytest.approx(1)
        (shell.folder / "shift.txt").write_text("1")
        assert "shift.txt changed" in shell("cache", "why", study)
        assert factor() == pytest.approx(2)
        edit(shell.folder / "helper.py", "0 +", "10 +")
        assert factor() == pytest.approx(12)
        assert shell.summary["stages"]["gram"]["computed"] == 0
    finally:
        for process in processes:
            process.kill()
            process.wait()
