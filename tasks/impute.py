"""The impute stage of a study: tally each log, and add the confounder's posterior."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pyarrow.parquet as pq

from cope.environments.protocol import Oracle
from cope.logs.layout import Layout
from cope.logs.load import load_log
from cope.tasks.codec import write_values


@dataclass(frozen=True)
class Impute:
    oracle: Oracle
    stage: ClassVar[str] = "impute"

    def run(self, parents: Sequence[Path], out: Path) -> None:
        tallies = {}
        with pq.ParquetFile(parents[0]) as file:
            for group in range(file.num_row_groups):
                log = file.read_row_group(group)
                tally = load_log(log, Layout(ends="cut")).tally
                tallies[log["seed"][0].as_py()] = self.oracle.impute(tally)
        write_values(out, tallies)
