"""The speed of Dask and of the cache's commands."""

import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import Measure, command, python
from cope.tasks.store import Store
from cope.tasks.upkeep import artifacts

STUDY = """
environment: {name: random, problem: 504}
estimators: [balanced, paper]
sizes: [10000]
seeds: 256
"""


def dask():
    """A study of 256 logs with 10⁶ rows each."""
    with tempfile.TemporaryDirectory() as folder:
        study = Path(folder, "long.yaml")
        study.write_text(STUDY)
        one, two = (command("run", study, "--workers", workers).seconds for workers in (1, 2))
    yield Measure("minutes on one worker", one / 60, at_least=1)
    yield Measure("speed of two workers over one", one / two, at_least=1.5)


def cache_listing():
    """`cope cache ls` on 10,000 artifacts, against importing Prefect's flow and task."""
    with tempfile.TemporaryDirectory() as folder:
        command("run", "--seeds", 16, "--sizes", 10, cwd=folder)
        store = Store(Path(folder, ".cope"))
        recipes = [artifact.recipe for artifact in artifacts(store)]
        for number in range(10_000 - len(recipes)):
            recipe = replace(recipes[number % len(recipes)], inputs=[f"{number:064}"])
            store.save(recipe, lambda path: path.touch() or [])
        listing = min(command("cache", "ls", cwd=folder).seconds for _ in range(3))
    importing = min(
        python("-c", "from prefect import flow, task", DO_NOT_TRACK="1").seconds for _ in range(3)
    )
    yield Measure("time over the import", listing / importing, at_most=1)
