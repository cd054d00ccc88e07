"""Apply a stage to each seed of a block."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cope.errors import InputError
from cope.tasks.codec import read_values, write_values


@dataclass(frozen=True)
class Refusal:
    """Stands in for the output of a seed whose log a stage refused, so that the others go on."""

    message: str


Inputs = Iterable[tuple[int, list[Any]]]
"""Each seed, with a stage's inputs for it."""


def stored_values(*parents: Path) -> Inputs:
    """Each log is let go once it is used, and with it all that it has remembered."""
    blocks = [read_values(path) for path in parents]
    for seed in list(blocks[0]):
        yield seed, [values.pop(seed) for values in blocks]


def simulated_logs(path: Path) -> Iterator[tuple[int, list[pa.Table]]]:
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            log = file.read_row_group(group)
            yield log["seed"][0].as_py(), [log.drop_columns("seed")]


def for_each_seed(function: Callable[..., Any], inputs: Inputs) -> Callable[[Path], None]:
    """A writer of the function's outputs."""

    def output(given: list[Any]) -> Any:
        refusal = next((value for value in given if isinstance(value, Refusal)), None)
        try:
            return refusal or function(*given)
        except InputError as error:
            return Refusal(str(error))

    return lambda out: write_values(out, {seed: output(given) for seed, given in inputs})
