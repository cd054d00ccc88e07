"""Results as plain text."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cope.results import sections, wording
from cope.results.assumptions import assumptions
from cope.results.sections import Table

if TYPE_CHECKING:
    from cope.results.comparison import Comparison
    from cope.results.result import Result

WIDTH = 96


def summarise(result: Result, comparison: Comparison | None = None) -> str:
    """A `comparison` adds that of this one policy with the logged one."""
    departs = (
        f"The policy departs from the log at {wording.percent(result.conduct.departs)} of its rows."
    )
    scope = textwrap.fill(f"{wording.scope(result.analysis)} {departs}", WIDTH)
    compared = sections.comparison_tables(comparison) if comparison else []
    has_columns = result.analysis.transitions.features is not None
    return _join(
        f"{wording.headline(result)}\n{scope}",
        "\n".join(wording.verdicts(comparison, opens=False)) if comparison else "",
        *map(_table, compared or [sections.result_subgroups(result)]),
        _bullets("Warnings", wording.all_warnings([result])),
        _table(sections.uncertainty(result)),
        _table(sections.baselines([result])),
        _table(sections.weights(result)),
        _table(sections.balance(result)) if has_columns else "",
        *_closing([result]),
    )


def summarise_comparison(comparison: Comparison) -> str:
    results = [*comparison.results.values()]
    if len(results) == 1:
        return summarise(results[0], comparison)
    return _join(
        "\n".join(wording.verdicts(comparison)),
        textwrap.fill(wording.scope(comparison.analysis), WIDTH),
        *map(_table, sections.comparison_tables(comparison)),
        _bullets("Warnings", wording.all_warnings(results)),
        _table(sections.baselines(results)),
        *_closing(results),
    )


def _closing(results: Sequence[Result]) -> list[str]:
    roles = sections.columns(results[0]).rows
    parts = [role if names == role else f"{role} = {names}" for role, names in roles]
    return [
        _bullets("Learned features", wording.first_few(results[0].features, 8)),
        _bullets("Assumptions", [*map(str, assumptions(results))]),
        textwrap.fill("Columns: " + "; ".join(parts), WIDTH, subsequent_indent="  "),
    ]


def _join(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _table(table: Table) -> str:
    rows = [*filter(None, [table.headings]), *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
    return "\n".join([table.title, *lines]) if table else ""


def _bullets(title: str, items: Sequence[str]) -> str:
    lines = [
        textwrap.fill(i, WIDTH, initial_indent="  - ", subsequent_indent="    ") for i in items
    ]
    return "\n".join([title, *lines]) if lines else ""
