"""Numeric state columns, and draws of the confounder."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from cope.core.arrays import Array
from cope.errors import InputError, listing
from cope.logs.layout import Layout, Roles, as_list, find_heading
from cope.logs.numbers import numbers, try_numbers
from cope.logs.order import Order
from cope.logs.sheet import Sheet
from cope.logs.sources import is_text
from cope.plugins import signature_of

MOST_DRAWS = 256
"""More draws than this are thinned, as they would add time but no accuracy."""
LOOK = 20_000


def is_fractional(sheet: Sheet, heading: str) -> bool:
    """Whether a column holds mostly numbers, and not only whole ones."""
    column = sheet.table[heading]
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if is_text(kind):
        sheet = replace(sheet, table=sheet.table[:LOOK])
    elif not (pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
        return False
    values = try_numbers(sheet, heading)
    finite = values[np.isfinite(values)]
    return 2 * len(finite) > len(values) - sheet.table[heading].null_count and bool(
        (finite % 1).any()
    )


def split_features(sheet: Sheet, roles: Roles, layout: Layout) -> Roles:
    """Move the numeric columns to the roles `feature`, `next_feature` and `numeric_proxy`."""
    listed = [find_heading(sheet, name) for name in as_list(layout.numeric)]
    for heading in set(listed) - {*roles["state"], *roles["next_state"], *roles["proxy"]}:
        raise InputError(f"The numeric column {heading!r} is neither a state nor a proxy.")
    split: Roles = {role: [] for role in ("state", "next_state", "feature", "next_feature")}
    for place, heading in enumerate(roles["state"]):
        following = roles["next_state"][place : place + 1]
        numeric = any(h in listed or is_fractional(sheet, h) for h in (heading, *following))
        split["feature" if numeric else "state"].append(heading)
        split["next_feature" if numeric else "next_state"] += following
    # A posterior or draws make proxies needless.
    given = roles["posterior"] or roles["draw"] or layout.draws is not None
    proxies = [] if given else roles["proxy"]
    split["numeric_proxy"] = [h for h in proxies if h in listed or _is_measured(sheet, h)]
    split["proxy"] = [heading for heading in proxies if heading not in split["numeric_proxy"]]
    if (
        (given or proxies) and not layout.ignores_confounder
    ):  # Those adjust for what the propensity would, and the two would clash.
        split["propensity"] = []
    if layout.ignores_confounder:
        split |= {role: [] for role in ("posterior", "draw", "proxy", "numeric_proxy")}
    return roles | split


def _is_measured(sheet: Sheet, heading: str) -> bool:
    """Whether a proxy has fractions, or too many whole numbers for them to be categories."""
    values = try_numbers(replace(sheet, table=sheet.table[:LOOK]), heading)
    return len(np.unique(values[np.isfinite(values)])) > 12 or is_fractional(sheet, heading)


def read_features(
    sheet: Sheet, roles: Roles, order: Order, linked: Array
) -> tuple[Array, Array] | tuple[None, None]:
    """Each row's features and its next ones, with NaN where the log does not have them."""
    if not roles["feature"]:
        return None, None
    columns = [numbers(sheet, heading, blanks=True) for heading in roles["feature"]]
    now = order.sort(np.stack(columns, axis=1))
    following = np.roll(now, -1, axis=0)
    following[~linked] = np.nan
    for place, heading in enumerate(roles["next_feature"]):
        stated = order.sort(numbers(sheet, heading, blanks=True))
        wrong = np.abs(stated - following[:, place]) > 0.01 * np.nanstd(now[:, place])
        problem = "the next state {} contradicts the state of the trajectory's following row."
        sheet.refuse(heading, order.unsort(wrong), problem)
        following[:, place] = np.where(np.isnan(following[:, place]), stated, following[:, place])
    return now, following


def read_draws(sheet: Sheet, headings: Sequence[str], given: Any, order: Order) -> Array | None:
    """Draws [row, draw, component] for the rows of `order`, with a chain's draws side by side."""
    if given is None and not headings:
        return None
    if given is not None and headings:
        raise InputError(f"{sheet.name} has draw columns, and draws= is given too. Keep one.")
    if given is None:
        ordered = sorted(headings, key=lambda h: [int(digits) for digits in re.findall(r"\d+", h)])
        unused = order.left_out(sheet.table.num_rows)
        draws = np.stack([numbers(sheet, h, blanks=unused) for h in ordered], axis=1)[:, :, None]
    else:
        draws = _arranged(
            _sampled(given, sheet) if callable(given) else given, sheet.table.num_rows
        )
    draws = order.sort(draws)
    if not np.isfinite(draws.sum()):
        row = order.row(np.flatnonzero(~np.isfinite(draws).all(axis=(1, 2)))).min()
        raise InputError(f"The draws of row {row + 1} are missing or not finite.")
    if draws.shape[1] < 2:
        raise InputError(
            f"{sheet.name} has a single draw per row. At least two are needed, to tell the "
            "posterior's spread from the confounder's effect. Eight or more work well."
        )
    if (np.diff(draws[:200, :, 0]) >= 0).all():  # Sorted draws would make unequal halves.
        shuffle = np.random.default_rng(0).random((*draws.shape[:2], 1)).argsort(axis=1)
        draws = np.take_along_axis(draws, shuffle, axis=1)
    return draws[:, :: -(-draws.shape[1] // MOST_DRAWS)]


def _sampled(sampler: Any, sheet: Sheet) -> Any:
    """Call sampler(log) or sampler(log, rng), with the log as a DataFrame."""
    arguments = sheet.table.to_pandas(), np.random.default_rng(0)
    try:
        signature_of(sampler).bind(arguments[0])
    except TypeError:
        return sampler(*arguments)
    return sampler(arguments[0])


def _arranged(draws: Any, rows: int) -> Array:
    draws = getattr(draws, "posterior", draws)
    if hasattr(draws, "data_vars"):
        fitting = [name for name in draws.data_vars if rows in draws[name].shape]
        if len(fitting) != 1:
            raise InputError(
                f"Of the variables {listing(draws.data_vars)}, {len(fitting)} have a dimension of "
                f"{rows:,} rows. Pass the confounder's alone, as draws=posterior['u']."
            )
        draws = draws[fitting[0]]
    if sampled := [dim for dim in ("chain", "draw", "sample") if dim in getattr(draws, "dims", ())]:
        others = sorted(set(draws.dims) - set(sampled), key=lambda d: (draws.sizes[d] != rows, d))
        count = int(np.prod([draws.sizes[dim] for dim in sampled]))
        draws = draws.transpose(*others[:1], *sampled, *others[1:]).values
        draws = draws.reshape(len(draws), count, -1)
    try:
        array = np.array(draws, float)
    except TypeError, ValueError:
        raise InputError("The draws must be numbers, and as many for every row.") from None
    if rows not in array.shape[:3]:
        raise InputError(f"The draws have the shape {array.shape}, but the log has {rows:,} rows.")
    if array.ndim == 3 and array.shape[0] == array.shape[2] == rows:
        raise InputError(
            f"The draws' shape {array.shape} has the rows at either end. Pass an xarray object."
        )
    # In [chain, draw, row], the draws may be as many as the rows.
    axis = 2 if array.shape[1:] == (rows, rows) else array.shape.index(rows)
    count = int(np.prod(array.shape[:axis] if axis else array.shape[1:2]))
    return np.moveaxis(array, axis, 0).reshape(rows, count, -1)
