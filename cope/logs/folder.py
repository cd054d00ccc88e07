"""A folder of Parquet parts, whose subfolders may name the values of columns, as Hive's do."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from cope.core.memory import remembered
from cope.errors import InputError, listing
from cope.logs.formats import with_plain_columns
from cope.logs.numbers import plain
from cope.logs.sheet import Sheet
from cope.logs.sources import is_parquet, open_sheet, readable


def parts_in(folder: Path) -> list[Path]:
    """In order. Names that begin with a dot or an underscore are the writer's own business."""
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    with readable(folder):
        return [
            path
            for path in paths
            if not any(part[0] in "._" for part in path.relative_to(folder).parts)
            and is_parquet(path)
        ]


@dataclass(frozen=True, eq=False)
class Folder:
    path: Path

    @classmethod
    def at(cls, source: Any) -> Folder | None:
        is_folder = isinstance(source, str | os.PathLike) and Path(source).is_dir()
        return cls(Path(source)) if is_folder else None

    @cached_property
    def parts(self) -> list[Any]:
        """Arrow's fragments that have rows."""
        import pyarrow.dataset as ds

        with readable(self.path):
            files = [str(path) for path in parts_in(self.path)]
            dataset = ds.dataset(files, partitioning="hive", partition_base_dir=str(self.path))
            parts = [part for part in dataset.get_fragments() if part.metadata.num_rows]
        if not parts:
            raise InputError(f"The folder {self.path} holds no Parquet files with rows.")
        return parts

    @property
    def rows(self) -> int:
        return sum(part.metadata.num_rows for part in self.parts)

    def sheet(self, part: Any) -> Sheet:
        sheet = open_sheet(part.path, "", ())
        return replace(sheet, table=_with_keys(sheet.table, part))

    def splits(self, trajectory: list[str], step: list[str]) -> bool:
        """Whether a trajectory of one part goes on in another.

        Parts may number their trajectories alike, so the sign is a second opening step.
        """
        if not (trajectory and step):
            return False
        wanted, openings = [*dict.fromkeys(trajectory + step)], []
        with readable(self.path):
            for part in self.parts:
                own = part.to_table(columns=[n for n in part.physical_schema.names if n in wanted])
                own = with_plain_columns(_with_keys(own, part))
                if set(wanted) <= set(own.column_names):
                    own = pa.table({name: plain(own[name]) for name in wanted})
                    openings.append(own.group_by(trajectory).aggregate([(n, "min") for n in step]))
            table = pa.concat_tables(openings, promote_options="permissive")
        distinct = (table.group_by(keys).aggregate([]) for keys in (trajectory, table.column_names))
        return len({*map(len, distinct)}) > 1

    @remembered
    def whole(self) -> Sheet:
        first, *others = sheets = [*map(self.sheet, self.parts)]
        for other in others:
            self.check_columns(first.table.column_names, other)
        with readable(self.path):
            table = pa.concat_tables([own.table for own in sheets], promote_options="permissive")
        return Sheet(table, str(self.path))

    def check_columns(self, wanted: list[str], sheet: Sheet) -> None:
        if not set(wanted) <= set(sheet.table.column_names):
            columns = listing(sheet.table.column_names, 30)
            raise InputError(
                f"{sheet.name} has other columns than {self.parts[0].path}: {columns}."
            )


def _with_keys(table: pa.Table, part: Any) -> pa.Table:
    """Add the columns that the names of a part's folders stand for."""
    import pyarrow.dataset as ds

    for name, value in ds.get_partition_keys(part.partition_expression).items():
        if name not in table.column_names:
            table = table.append_column(name, pa.repeat(value, len(table)))
    return table
