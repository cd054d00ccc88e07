"""Tables from other programs' files and objects. Each is one call of a library."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cope.errors import InputError, listing
from cope.logs.delimited import BLANKS, HEAD_LINES
from cope.logs.sheet import Sheet, heading_key

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def read_workbook(path: Path, expected: Collection[str]) -> Sheet:
    """The header is the row, on any sheet, with the most `expected` headings."""
    import pandas as pd

    try:
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, na_values=BLANKS, keep_default_na=False
        )
    except ImportError:
        raise InputError(f"To read the workbook {path}, install cope's extra 'excel'.") from None
    except Exception as error:  # Each engine has errors of its own.
        raise InputError(f"{path} cannot be read as a workbook. ({error})") from None
    headers = {
        (name, number): (sum(heading_key(str(cell)) in expected for cell in row), row.count())
        for name, cells in sheets.items()
        for number, row in cells[:HEAD_LINES].iterrows()
    }
    if not headers:
        raise InputError(f"{path} is empty.")
    name, number = max(headers, key=headers.__getitem__)
    if (
        len(rivals := {own for (own, _), fit in headers.items() if fit == headers[name, number]})
        > 1
    ):
        raise InputError(
            f"{path} has such a table on the sheets {listing(sorted(rivals))}. Keep one."
        )
    cells = sheets[name].iloc[number:].dropna(axis=1, how="all")
    frame = cells.iloc[1:].dropna(how="all").set_axis(cells.iloc[0].fillna(""), axis=1)
    return Sheet(from_frame(frame), str(path), rows=frame.index.to_numpy())


def read_other(path: Path) -> pa.Table | None:
    """None for a suffix of delimited text."""
    match Path(path.name.lower().removesuffix(".gz")).suffix:
        case ".feather" | ".arrow" | ".ipc":
            import pyarrow.feather

            return pyarrow.feather.read_table(path)
        case ".jsonl" | ".ndjson":
            import pyarrow.json

            return pyarrow.json.read_json(path)
        case ".dta":
            import pandas as pd

            try:
                return from_frame(pd.read_stata(path))
            except ValueError:  # Codes that share a label cannot be categories.
                return from_frame(pd.read_stata(path, convert_categoricals=False))
    return None


def from_object(source: Any) -> pa.Table | None:
    """None for an object that is no table."""
    if hasattr(source, "iterate_episodes"):
        return pa.concat_tables(
            map(_of_episode, source.iterate_episodes()), promote_options="permissive"
        )
    if hasattr(source, "iloc") and source.ndim == 2:
        return from_frame(source)
    if isinstance(source, Mapping):
        # D4RL keeps facts about the whole log beside its columns.
        columns = {str(n): own for n, own in source.items() if not str(n).startswith("metadata/")}
        return pa.table({n: _column([c] if np.isscalar(c) else c) for n, c in columns.items()})
    source = (
        source.collect()
        if hasattr(source, "collect_schema") and hasattr(source, "collect")
        else source
    )
    return pa.table(source) if hasattr(source, "__arrow_c_stream__") else None


def from_frame(frame: Any) -> pa.Table:
    named_index = any(frame.index.names) and not set(frame.index.names) & set(frame)
    frame = frame.reset_index() if named_index else frame
    return pa.table([_column(series) for _, series in frame.items()], list(map(str, frame)))


def _of_episode(episode: Any) -> pa.Table:
    """Minari's has one observation more than it has steps, and may hold those as a dict."""
    steps, seen = len(episode.rewards), episode.observations
    columns = {"trajectory": np.full(steps, episode.id), "step": np.arange(steps)}
    for name, values in (
        {f"_{k}": v for k, v in seen.items()} if isinstance(seen, Mapping) else {"": seen}
    ).items():
        columns |= {f"state{name}": values[:-1], f"next_state{name}": values[1:]}
    columns |= {
        name: getattr(episode, name)
        for name in ("actions", "rewards", "terminations", "truncations")
    }
    return pa.table({name: _column(values) for name, values in columns.items()})


def _column(values: Any) -> pa.Array | pa.ChunkedArray:
    """What Arrow has no plain type for, such as intervals or a mix of kinds, becomes text."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, np.ndarray) and values.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values[0].size)
    with suppress(pa.ArrowException, TypeError, OverflowError):
        column = pa.array(values, from_pandas=True)
        if not isinstance(getattr(column.type, "value_type", column.type), pa.BaseExtensionType):
            return column
    import pandas as pd

    text = pd.Series(values).astype(object).map(str, na_action="ignore")
    return pa.array(text, pa.string(), from_pandas=True)


def with_plain_columns(table: pa.Table) -> pa.Table:
    """Without the types that Arrow's kernels refuse. Vectors get a column for each entry."""
    names, columns = list[str](), list[Any]()
    for heading, given in zip(table.column_names, table.columns, strict=True):
        column, name = (
            _without_views(given),
            " ".join(heading.split()) if "\n" in heading else heading,
        )
        width = _width(column)
        names += [f"{name}_{k}" for k in range(width)] if width > 1 else [name]
        columns += [pc.list_element(column, k) for k in range(width)] or [column]
    return pa.table(columns, names)


def _without_views(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    if pa.types.is_dictionary(kind) and kind.value_type in views:
        return column.cast(pa.dictionary(pa.int32(), views[kind.value_type]))
    return column.cast(views[kind]) if kind in views else column


def _width(column: pa.ChunkedArray) -> int:
    """The length of its vectors if they are all alike and few enough for a state, and else zero."""
    kind = column.type
    if not (
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    ):
        return 0
    lengths = pc.min_max(pc.list_value_length(column)).as_py()
    return (
        int(lengths["max"])
        if lengths["min"] == lengths["max"] and (lengths["max"] or 0) in range(1, 2_001)
        else 0
    )
