"""A study's accuracy as a table: for the terminal, a spreadsheet, Markdown or LaTeX."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from cope.errors import unknown
from cope.results.study import accuracy

MEASURES = ("bias", "rmse", "coverage", "width")
_HEADINGS = {"rmse": "RMSE"}
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    **{mark: "\\" + mark for mark in "&%$#_{}"},
}

Cells = list[list[str]]
"""The headings, and then the rows."""


def study_table(dataset: xr.Dataset, measures: Sequence[str] = MEASURES) -> pd.DataFrame:
    """A row for each estimator, size and swept value. `<measure>_se` is the Monte Carlo error."""
    columns = ["seeds", "failed", *(name + end for name in measures for end in ("", "_se"))]
    dims = [dim for dim in dataset.estimate.dims if dim != "seed"]
    order = [*dims[2:], *dims[1::-1]]  # Estimators are compared, so their rows stay together.
    frame = accuracy(dataset)[columns].to_dataframe(order)[columns].reset_index()
    return frame[[*dims, *columns]]


def cells_of(table: pd.DataFrame) -> Cells:
    """Each measure with its Monte Carlo error in brackets. One that no row has is left out."""
    columns = []
    for name in table:
        if f"{name}_se" in table and table[name].notna().any():
            scale, unit = (100, "%") if name == "coverage" else (1, "")
            pairs = scale * table[[name, f"{name}_se"]].to_numpy()
            columns.append(
                [_HEADINGS.get(name, name), *(_with_error(a, b, unit) for a, b in pairs)]
            )
        elif f"{name}_se" not in table and name.removesuffix("_se") not in set(table) - {name}:
            columns.append([name, *map(_plain, table[name])])
    return [list(row) for row in zip(*columns, strict=True)]


def _plain(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _with_error(value: float, error: float, unit: str) -> str:
    """To the error's second digit."""
    if not np.isfinite(value):
        return "" if np.isnan(value) else str(value)
    if not np.isfinite(error):
        return f"{value:.4g}{unit}"
    places = 1 if unit else int(np.clip(1 - np.floor(np.log10(error or 1e-3)), 0, 8))
    return f"{value:.{places}f}{unit} ({error:.{places}f})"


def _aligned(cells: Cells) -> Cells:
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    return [
        [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]
        for row in cells
    ]


def in_columns(cells: Cells) -> str:
    return "\n".join("  ".join(row).rstrip() for row in _aligned(cells))


def _text(table: pd.DataFrame) -> str:
    left_out = " Failed seeds gave no estimate, and are left out." if table.failed.any() else ""
    return f"{in_columns(cells_of(table))}\n\nMonte Carlo errors are in brackets.{left_out}"


def _csv(table: pd.DataFrame) -> str:
    def inert(cell: object) -> object:
        """A spreadsheet would run such text as a formula."""
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]", cell) else cell

    text = table.map(inert).rename(columns=inert).to_csv(index=False, lineterminator="\n")
    return str(text).rstrip("\n")


def _markdown(table: pd.DataFrame) -> str:
    def escaped(cell: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&$~]|\b_|_\b", r"\\\g<0>", " ".join(cell.split()))

    headings, *rows = _aligned([[*map(escaped, row)] for row in cells_of(table)])
    rule = ["-" * len(headings[0]), *("-" * (len(name) - 1) + ":" for name in headings[1:])]
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, rule, *rows))


def _latex(table: pd.DataFrame) -> str:
    def escaped(cell: str) -> str:
        text = " ".join(cell.split()).translate(str.maketrans(_LATEX))
        return re.sub(r"^-(?=\d)", "$-$", text)

    headings, *rows = (
        " & ".join(row) + r" \\" for row in _aligned([[*map(escaped, r)] for r in cells_of(table)])
    )
    begin = rf"\begin{{tabular}}{{l{'r' * headings.count(' & ')}}}"
    return "\n".join(
        [begin, r"\toprule", headings, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
    )


FORMATS: dict[str, Callable[[pd.DataFrame], str]] = {
    "text": _text,
    "csv": _csv,
    "markdown": _markdown,
    "latex": _latex,
}


def formatted(table: pd.DataFrame, format: str = "text") -> str:
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    return FORMATS[format](table)
