"""Put a log's rows in order of trajectory and step."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cope.core.arrays import Array
from cope.errors import InputError
from cope.logs.labels import factorise, join, tidy_label
from cope.logs.layout import Roles
from cope.logs.sheet import Sheet
from cope.logs.sources import is_text
from cope.logs.times import step_readings


@dataclass(frozen=True, eq=False)
class Order:
    """The sorted rows of a log."""

    rows: Array | None
    """The table's row at each sorted position. None if the table is in order."""
    edges: Array | None
    """Where each trajectory begins, and then the row count. None if the log names none."""
    stepped: bool = False
    """Whether rows follow each other in time within a trajectory."""

    def sort(self, values: Array) -> Array:
        return values if self.rows is None else values.take(self.rows, axis=0)

    def unsort(self, values: Array) -> Array:
        if self.rows is None:
            return values
        restored = np.empty_like(values)
        restored[self.rows] = values
        return restored

    def row(self, position: Array) -> Array:
        return position if self.rows is None else self.rows.take(position)


def find_order(sheet: Sheet, roles: Roles, dates: str | None) -> Order:
    """Sort the rows, and refuse duplicate steps and dates that can be read two ways."""
    if not roles["trajectory"]:
        return Order(None, None)
    trajectory = trajectory_numbers(sheet, roles["trajectory"])
    if not roles["step"]:
        rows = np.argsort(trajectory, kind="stable")
        return Order(rows, _edges(trajectory[rows]))
    heading = roles["step"][0]
    first, *others = (
        _sort(sheet, heading, trajectory, step) for step in step_readings(sheet, heading, dates)
    )
    for other in others:
        rows = np.arange(len(trajectory))
        sheet.refuse(
            heading,
            first.unsort(first.sort(rows) != other.sort(rows)),
            "{} could be day-first or month-first, and the order of the steps depends on which. "
            "Pass --dates day-first or --dates month-first (dates= in Python).",
        )
    return first


def trajectory_numbers(sheet: Sheet, headings: list[str]) -> Array:
    """Integers that sort like the trajectories' labels."""
    column = sheet.table[headings[0]]
    if len(headings) == 1 and pa.types.is_integer(column.type) and not column.null_count:
        return np.asarray(column.to_numpy())
    codes = [_ranked(sheet, heading) for heading in headings]
    return join(codes, [int(column.max()) + 1 for column in codes])[0]


def _ranked(sheet: Sheet, heading: str) -> Array:
    codes, values = factorise(sheet, heading)
    sheet.refuse(heading, codes < 0, "every row needs a trajectory, but this is {}.")
    if is_text(values.type):
        values = pc.utf8_trim_whitespace(values)
        sheet.refuse(
            heading, np.asarray(pc.equal(values, ""))[codes], "every row needs a trajectory."
        )
        if sheet.line_of:
            _refuse_mixed_case(sheet, heading, pc.unique(values))
        if pc.all(pc.match_substring_regex(values, r"^(0|[1-9]\d{0,17})(\.0+)?$")).as_py():
            values = pa.array([tidy_label(value) for value in values.to_pylist()])
    ranks: Array = pc.rank(values, tiebreaker="dense").to_numpy().astype(np.intp)[codes]
    return ranks


def _refuse_mixed_case(sheet: Sheet, heading: str, values: pa.Array) -> None:
    counts = pc.value_counts(pc.utf8_lower(values))
    twice = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    if len(twice):
        one, other = values.filter(pc.equal(pc.utf8_lower(values), twice[0])).to_pylist()[:2]
        raise sheet.error(
            heading,
            pc.index(sheet.table[heading], other).as_py(),
            f"{other!r} and {one!r} differ only in letter case, and may be one trajectory or two. "
            "Spell them alike, or further apart.",
        )


def _sort(sheet: Sheet, heading: str, trajectory: Array, step: Array) -> Order:
    same = trajectory[1:] == trajectory[:-1]
    if np.all((trajectory[1:] > trajectory[:-1]) | (same & (step[1:] > step[:-1]))):
        return Order(None, _edges(trajectory), stepped=True)
    (major, majors), (minor, minors) = _codes(trajectory), _codes(step)
    key, distinct = join([major, minor], [majors, minors])
    if distinct < len(key):
        raise _duplicate(sheet, heading, key)
    rows = np.empty_like(key)
    rows[key] = np.arange(len(key))
    return Order(rows, _edges(trajectory.take(rows)), stepped=True)


def _codes(values: Array) -> tuple[Array, int]:
    """Integers from zero that sort like `values`, and a bound on them."""
    if values.dtype.kind == "i" and (span := int(values.max()) - int(values.min())) < 1 << 31:
        return values.astype(np.intp, copy=False) - int(values.min()), span + 1
    distinct, codes = np.unique(values, return_inverse=True)
    return codes, len(distinct)


def _duplicate(sheet: Sheet, heading: str, key: Array) -> InputError:
    first = np.unique(key, return_index=True)[1][key]
    row = int(np.argmax(first != np.arange(len(key))))
    step = sheet.table[heading][row].as_py()
    return sheet.error(
        heading,
        row,
        f"duplicate step: this trajectory already has step {step} at {sheet.where(first[row])}.",
    )


def _edges(trajectory: Array) -> Array:
    changes = np.flatnonzero(trajectory[1:] != trajectory[:-1]) + 1
    return np.concatenate([[0], changes, [len(trajectory)]])
