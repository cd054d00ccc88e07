"""A run's summaries as rows, for the terminal and for Prefect's UI."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr
from rich import box
from rich.console import Console
from rich.table import Table

from cope.results.study import accuracy

Rows = list[dict[str, str]]
_FORMATS = {"bias": "+.4f", "spread": ".4f", "rmse": ".4f", "coverage": ".0%", "half_width": ".4f"}


def count_rows(counts: Mapping[str, Mapping[str, int]]) -> Rows:
    return [
        {"stage": stage, **{kind: str(count) for kind, count in found.items()}}
        for stage, found in counts.items()
    ]


def accuracy_rows(dataset: xr.Dataset) -> Rows:
    frame = accuracy(dataset).to_dataframe().dropna(axis=1, how="all").reset_index()
    return [
        {_heading(str(name)): _cell(str(name), value) for name, value in record.items()}
        for record in frame.to_dict("records")
    ]


def _heading(name: str) -> str:
    return {"rmse": "RMSE", "half_width": "half-width"}.get(name, name)


def _cell(name: str, value: Any) -> str:
    return "" if value != value else format(value, _FORMATS.get(name, ""))


def print_rows(rows: Sequence[Mapping[str, str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for place, heading in enumerate(rows[0]):
        table.add_column(heading, justify="right" if place else "left", overflow="fold")
    for row in rows:
        table.add_row(*row.values())
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 200
    console.print(table)
