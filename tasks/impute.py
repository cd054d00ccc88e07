"""The impute stage of a study: read each log, add the confounder's posterior, and pool its rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pyarrow.parquet as pq

from cope.core.pooling import pooled
from cope.environments.protocol import Oracle
from cope.logs.layout import Layout
from cope.logs.load import load_log
from cope.tasks.codec import write_values


@dataclass(frozen=True)
class Impute:
    oracle: Oracle
    stage: ClassVar[str] = "impute"

    def run(self, parents: Sequence[Path], out: Path) -> None:
        logs = {}
        with pq.ParquetFile(parents[0]) as file:
            for group in range(file.num_row_groups):
                log = file.read_row_group(group)
                transitions = load_log(log, Layout(ends="cut", keep_numbers=True)).transitions
                logs[log["seed"][0].as_py()] = pooled(self.oracle.impute(transitions))
        write_values(out, logs)
