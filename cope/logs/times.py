"""Read the step column as numbers that sort like the steps."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cope.core.arrays import Array
from cope.logs.labels import factorise
from cope.logs.numbers import plain, try_numbers
from cope.logs.sheet import Sheet
from cope.logs.sources import is_text

_DATE = r"^(\d{1,2})[/.-](\d{1,2})[/.-](\d{4}|\d{2})\b\.?,?"
_ORDERS = {"day-first": (0, 1), "month-first": (1, 0)}
_PROBLEM = "expected a number or a timestamp, but found {}."


def step_readings(sheet: Sheet, heading: str, dates: str | None) -> list[Array]:
    """Each way to read the steps. There are two if dates could be day-first or month-first."""
    column = plain(sheet.table[heading])
    if column.null_count:
        sheet.refuse(heading, column.is_null().to_numpy(), _PROBLEM)
    if pa.types.is_integer(column.type):
        return [column.to_numpy()]
    if pa.types.is_temporal(column.type):
        return [column.cast(pa.int32() if column.type.bit_width == 32 else pa.int64()).to_numpy()]
    if is_text(column.type) and pc.match_substring_regex(column[:1], r"\d[/:-]|[ .]\d+[ .,]")[0]:
        return _timestamps(sheet, heading, dates)
    values = try_numbers(sheet, heading)
    if is_text(column.type) and np.isnan(values).all():
        return _timestamps(sheet, heading, dates)
    sheet.refuse(heading, ~np.isfinite(values), _PROBLEM)
    return [values]


def _timestamps(sheet: Sheet, heading: str, dates: str | None) -> list[Array]:
    import pandas as pd

    codes, values = factorise(sheet, heading)
    text = pd.Series(values.to_pandas()).str.strip()
    parts = text.str.extract(_DATE).astype(float)
    century = np.where(parts[2] >= 100, 0, np.where(parts[2] < 69, 2000, 1900))
    readings, failures = [], []
    for order in [dates] if dates else list(_ORDERS)[: 1 + bool(parts[0].notna().any())]:
        day, month = _ORDERS[order]
        date = pd.to_datetime(
            pd.DataFrame({"year": parts[2] + century, "month": parts[month], "day": parts[day]}),
            errors="coerce",
        )
        iso = date.dt.strftime("%Y-%m-%d") + text.str.replace(_DATE, "", regex=True)
        spelled = iso.where(parts[0].notna(), text)
        times = pd.to_datetime(spelled, format="ISO8601", errors="coerce", utc=True)
        if times.isna().any():
            times = pd.to_datetime(spelled, format="mixed", errors="coerce", utc=True)
        if times.isna().any():
            failures.append(times.isna().to_numpy()[codes])
        else:
            readings.append(times.rank(method="dense").to_numpy(np.int64)[codes])
    if not readings:
        sheet.refuse(heading, min(failures, key=np.count_nonzero), _PROBLEM)
    return readings
