"""The speed of continuous problems."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import cope
from benchmarks.harness import Measure, command, seconds
from tests import literal


def many_draws():
    """2,000 rows × 50 draws, with tuning and the interval, against the literal n × n weights."""
    log = cope.environment("linear_gaussian", draws=50).log(20, seed=505)
    frame = log.to_pandas()
    columns = frame.state_x, frame.action, frame.filter(like="draw_"), frame.target_1
    start = time.perf_counter()
    literal.shadow_weights(*map(np.array, columns), np.ones(len(frame)), 1)
    slow = time.perf_counter() - start
    yield Measure(
        "the literal time over cope's", slow / seconds(lambda: cope.evaluate(log)), at_least=100
    )
    few, many = (cope.environment("pendulum", draws=draws).log(200) for draws in (16, 160))
    ratio = seconds(lambda: cope.evaluate(many), 1) / seconds(lambda: cope.evaluate(few), 1)
    yield Measure("time of ten times the draws, at 20,000 rows", ratio, at_most=12)


def million_rows():
    """The pendulum with 16 draws, from Parquet."""
    problem = cope.environment("pendulum", draws=16)
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.parquet"), Path(folder, "large.parquet")
        pq.write_table(problem.log(1_000), small)
        pq.write_table(problem.log(10_000), large)
        ratio = seconds(lambda: cope.evaluate(large), 1) / seconds(lambda: cope.evaluate(small), 1)
        yield Measure("time of 10⁶ rows over 10⁵", ratio, at_most=12)
        yield Measure(
            "peak GB of the command, baselines included",
            command("evaluate", large).gigabytes,
            at_most=2,
        )
