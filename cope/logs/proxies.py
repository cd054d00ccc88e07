"""Read proxy columns: categories or measurements, with blanks."""

import numpy as np

from cope.core.arrays import Array
from cope.core.transitions import UNKNOWN, Label
from cope.logs.labels import encode, label_key, positions, vocabulary
from cope.logs.layout import Roles
from cope.logs.numbers import NO, YES, numbers
from cope.logs.sheet import Sheet

MOST_CATEGORIES = 50
_FLAGS: dict[Label | None, str] = {
    **dict.fromkeys([*YES, 1], "yes"),
    **dict.fromkeys([*NO, 0], "no"),
}


def read_proxies(
    sheet: Sheet, roles: Roles
) -> tuple[list[Array], tuple[tuple[Label, ...] | None, ...]]:
    """Each proxy as floats with NaN for a blank; and its categories, or None for a measurement."""
    columns: list[Array] = []
    categories: list[tuple[Label, ...] | None] = []
    for heading in roles["proxy"]:
        (codes,), labels = encode(sheet, [heading], MOST_CATEGORIES, "categories")
        flags = [_FLAGS.get(label_key(label)) for label in labels]
        if None not in flags:  # Y, yes, TRUE and 1 are one answer.
            labels = vocabulary(flags)
            codes = np.append(positions(flags, labels), UNKNOWN).take(codes)
        columns.append(np.append(np.arange(len(labels)), np.nan).take(codes))
        categories.append(labels)
    for heading in roles["numeric_proxy"]:
        columns.append(numbers(sheet, heading, blanks=True))
        categories.append(None)
    return columns, tuple(categories)
