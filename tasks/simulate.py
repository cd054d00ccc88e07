"""The simulate stage: the logs of a block of seeds, in one Parquet file."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cope.environments.protocol import World, stream


@dataclass(frozen=True)
class Simulate:
    """Each seed's log is one row group."""

    world: World
    size: int
    horizon: int
    seeds: tuple[int, ...]
    stage: ClassVar[str] = "simulate"

    def run(self, parents: Sequence[Path], out: Path) -> None:
        with ExitStack() as stack:
            writer = None
            for seed in self.seeds:
                log = self.world.simulate(stream(seed, self.size), self.size, self.horizon)
                log = log.add_column(0, "seed", pa.array(np.full(log.num_rows, seed, np.int32)))
                writer = writer or stack.enter_context(_writer(out, log.schema))
                writer.write_table(log, row_group_size=log.num_rows)


def _writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """Packed differences are the quickest encoding for small integers."""
    whole = [field.name for field in schema if pa.types.is_integer(field.type)]
    return pq.ParquetWriter(
        path,
        schema,
        use_dictionary=["reward"],
        column_encoding=dict.fromkeys(whole, "DELTA_BINARY_PACKED"),
        write_statistics=False,
    )
