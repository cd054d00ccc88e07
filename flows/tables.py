"""A run's summaries as rows, for the terminal and for Prefect's UI."""

from collections.abc import Mapping

import xarray as xr

from cope.results.table import MEASURES, cells_of, in_columns, study_table

Rows = list[dict[str, str]]
RUN_MEASURES = (MEASURES[0], "spread", *MEASURES[1:])


def count_rows(counts: Mapping[str, Mapping[str, int]]) -> Rows:
    return [
        {"stage": stage, **{kind: str(count) for kind, count in found.items()}}
        for stage, found in counts.items()
    ]


def accuracy_rows(dataset: xr.Dataset) -> Rows:
    headings, *rows = cells_of(study_table(dataset, RUN_MEASURES))
    return [dict(zip(headings, row, strict=True)) for row in rows]


def print_rows(rows: Rows) -> None:
    print(in_columns([list(rows[0]), *(list(row.values()) for row in rows)]), end="\n\n")
