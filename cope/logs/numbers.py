"""Read a column as numbers, yes/no flags or probabilities."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cope.core.arrays import Array
from cope.errors import InputError
from cope.logs.sheet import Sheet
from cope.logs.sources import is_text

YES = ("true", "yes", "y", "t")
NO = ("false", "no", "n", "f")
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
ROUNDING = 0.005
"""How far rounding to two decimals moves one probability."""


def plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column without dictionary encoding."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def is_blank(column: pa.ChunkedArray) -> Array:
    column = plain(column)
    blank = pc.is_null(column, nan_is_null=True)
    if is_text(column.type):
        blank = pc.or_kleene(blank, pc.equal(pc.utf8_trim_whitespace(column), ""))
    return np.asarray(blank.to_numpy())


def has_blank(column: pa.ChunkedArray) -> bool:
    if pa.types.is_integer(column.type):
        return bool(column.null_count)
    return bool(is_blank(pa.chunked_array([pc.unique(column)])).any())


def numbers(sheet: Sheet, heading: str, *, blanks: Array | bool = False) -> Array:
    """The column as finite floats. A blank is NaN where allowed, and else an error."""
    values = try_numbers(sheet, heading)
    if not np.isfinite(values).all():
        bad = ~np.isfinite(values)
        if np.any(blanks):
            bad &= ~(blanks & is_blank(sheet.table[heading]))
        sheet.refuse(heading, bad, "expected a finite number, but found {}.")
    return values


def try_numbers(sheet: Sheet, heading: str) -> Array:
    """The column as floats, with NaN for whatever is not a number."""
    column = plain(sheet.table[heading])
    try:
        values: Array = column.cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        if not is_text(column.type):
            return np.full(len(column), np.nan)
        return _spelled_numbers(sheet, heading, column)
    if sheet.decimal_comma and _only_grouped(column, "."):
        dotted = pc.match_substring(column, ".").fill_null(False).to_numpy()
        sheet.refuse(heading, dotted, _AMBIGUOUS)
    return values


_AMBIGUOUS = "{} could be a decimal or a thousand. Save numbers without thousands separators."


def _only_grouped(text: pa.ChunkedArray, mark: str) -> bool:
    """Whether `mark` occurs, and only where a thousands separator could stand."""
    marked = text.filter(pc.match_substring(text, mark))
    pattern = rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([^{mark}\d]\d*)?$"
    return bool(pc.all(pc.match_substring_regex(marked, pattern)).as_py())


def _spelled_numbers(sheet: Sheet, heading: str, text: pa.ChunkedArray) -> Array:
    """Numbers with decimal commas, grouped thousands, percent or currency signs, and yes/no."""
    text = pc.replace_substring(pc.utf8_lower(text), "\N{MINUS SIGN}", "-")
    signs = pc.struct_field(pc.extract_regex(text, r"(?P<sign>\p{Sc})"), "sign").drop_null()
    if len(signs):  # A second currency stays, and is refused.
        text = pc.replace_substring(text, signs[0].as_py(), "", max_replacements=1)
    percent = pc.ends_with(text, "%").fill_null(False).to_numpy()
    text = pc.replace_substring_regex(text, "^[\\s\xa0]+|[\\s\xa0\u202f]*%?$", "")
    text = pc.replace_substring_regex(text, "(\\d)[ \xa0\u202f'](\\d{3})", r"\1\2")
    commas = pc.match_substring(text, ",").fill_null(False).to_numpy()
    dotted = pc.any(pc.match_substring(text, ".")).as_py()
    if _only_grouped(text, ",") and (dotted or not sheet.decimal_comma):
        if not dotted:
            sheet.refuse(heading, commas, _AMBIGUOUS)
        text = pc.replace_substring(text, ",", "")
    elif commas.any():
        if _only_grouped(text, "."):
            text = pc.replace_substring(text, ".", "")
        text = pc.replace_substring(text, ",", ".")
    for words, digit in ((YES, "1"), (NO, "0")):
        text = pc.if_else(pc.is_in(text, pa.array(words, text.type)), digit, text)
    text = pc.if_else(pc.match_substring_regex(text, NUMBER), text, None)
    values: Array = text.cast(pa.float64()).to_numpy() / np.where(percent, 100.0, 1.0)
    return values


def flags(sheet: Sheet, heading: str) -> Array:
    """The column as booleans. A blank is "no"."""
    column = plain(sheet.table[heading])
    if pa.types.is_boolean(column.type):
        return np.asarray(column.fill_null(False).to_numpy())
    values = try_numbers(sheet, heading)
    blank = is_blank(column)
    yes: Array = values == 1
    sheet.refuse(heading, ~(yes | blank | (values == 0)), "expected yes or no, but found {}.")
    return yes


def sums_to_one(total: Array, terms: Array | int) -> Array:
    """Whether rounding `terms` probabilities to two decimals explains their total."""
    close: Array = np.abs(total - 1) <= np.minimum(ROUNDING * terms, 0.15) + 1e-6
    return close


def refuse_improbable(sheet: Sheet, heading: str, values: Array) -> None:
    """Raise unless every value is a probability."""
    outside = (values < -1e-9) | (values > 1 + 1e-6)
    sheet.refuse(heading, outside, "a probability lies between 0 and 1, but this is {}.")


def distributions(
    sheet: Sheet, headings: Sequence[str], columns: Sequence[Array], picked: Array
) -> Array:
    """The `picked` rows of columns that must sum to one, with any rounding removed."""
    if len(headings) == 1 and not np.allclose(columns[0], 1):
        raise InputError(
            f"{sheet.name} has the column {headings[0]!r} alone. Give each value a column of its "
            "own, so that the probabilities sum to 1."
        )
    table = np.stack([column[picked] for column in columns], axis=1)
    total = table.sum(axis=1)
    if table.min() < 0 or table.max() > 1 or not sums_to_one(total, len(columns)).all():
        for heading, column in zip(headings, columns, strict=True):
            refuse_improbable(sheet, heading, column)
        totals = np.sum(columns, axis=0)
        bad = ~sums_to_one(totals, len(columns)) & ~np.isnan(totals)
        sheet.refuse(
            headings[0],
            bad,
            f"the probabilities in {headings[0]!r} to {headings[-1]!r} "
            f"sum to {totals[np.argmax(bad)]:.4g}, not to 1.",
        )
    rounded: Array = table.clip(0) / total[:, None]
    return rounded
