"""Timestamps as people and programs write them. What is not surely understood is not read."""

import calendar
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cope.core.arrays import Array

DAY = 86_400_000_000
"""In microseconds."""
ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}
_TIME = (
    r"^(?P<before>|.*?(?:[^a-z\d]|\dt))(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))?"
    r"(?:[.,:](?P<part>\d+))?\s*(?P<half>[ap]\.?m\b\.?)?\s*(?P<zone>z\b|utc|gmt)?\s*"
    r"(?:(?P<sign>[+-])(?P<hours>\d\d)(?::?(?P<minutes>\d\d))?\b)?(?P<after>.*)$"
)
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_FILLER = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th|t)\b|\b(of|at)\b")
NO_YEAR = 2000
"""A leap year."""


@dataclass(frozen=True, eq=False)
class Timestamps:
    """Microseconds for each text, as floats with NaN where a reading fails."""

    readings: list[Array]
    lacks_year: bool
    lacks_date: bool
    has_zone: bool


def parse(texts: pa.Array, order: str | None) -> Timestamps:
    """There is a reading for each order of a date's parts that could be meant."""
    texts = pc.utf8_lower(pc.utf8_trim_whitespace(texts.cast(pa.string())))
    if re.search(r" \d\d\.\d\d\.\d\d(\.\d+)? [ap]m", texts[0].as_py()):  # Oracle's.
        texts = pc.replace_substring_regex(texts, r" (\d\d)\.(\d\d)\.(\d\d)", r" \1:\2:\3")
    found = pc.extract_regex(texts, _TIME)
    fields = dict(zip((own.name for own in found.type), found.flatten(), strict=True))
    rest = pc.coalesce(pc.binary_join_element_wise(fields["before"], fields["after"], " "), texts)
    # Few dates are distinct, so only the times need to be read in bulk.
    encoded = pc.dictionary_encode(rest)
    dates = [_parts(own) for own in encoded.dictionary.to_pylist()]
    clock, place = _clock(fields), encoded.indices.to_numpy()
    days = {tuple(_days(dates, own)) for own in ([ORDERS[order]] if order else _likely(dates))}
    return Timestamps(
        [np.array(own, float)[place] * DAY + clock for own in sorted(days, key=str)],
        lacks_year=any(
            len(own) < 3 and not any(len(x) == 4 and x.isdigit() for x in own) for own in dates
        ),
        lacks_date=not any(dates),
        has_zone=any(pc.any(pc.not_equal(fields[own], "")).as_py() for own in ("zone", "sign")),
    )


def _clock(fields: dict[str, pa.Array]) -> Array:
    def number(name: str, prefix: str = "0") -> Array:
        digits = pc.binary_join_element_wise(prefix, fields[name].fill_null(""), "")
        return np.asarray(digits.cast(pa.float64()).to_numpy())

    def starts(name: str, letter: str) -> Array:
        return np.asarray(pc.starts_with(fields[name].fill_null(""), letter))

    hour, minute, second = number("hour"), number("minute"), number("second")
    morning, evening = starts("half", "a"), starts("half", "p")
    is_valid = (hour <= np.where(morning | evening, 12, 24)) & (minute < 60) & (second <= 60)
    hour = np.where(morning | evening, hour % 12 + 12 * evening, hour)
    zone = np.where(starts("sign", "-"), -1, 1) * (60 * number("hours") + number("minutes"))
    seconds = 60 * (60 * hour + minute - zone) + second + number("part", "0.")
    return np.asarray(np.where(is_valid, np.rint(1e6 * seconds), np.nan))


def _parts(text: str) -> list[str]:
    parts: list[str] = re.findall(r"\d+|[^\W\d_]+", _FILLER.sub(" ", text))
    if len(parts) == 1 and len(digits := parts[0]) == 8 and digits.isdigit():
        is_year_first = digits[:2] in ("19", "20") and digits[4:6] <= "12"
        return (
            [digits[:4], digits[4:6], digits[6:]]
            if is_year_first
            else [digits[:2], digits[2:4], digits[4:]]
        )
    return parts


def _likely(dates: Sequence[Sequence[str]]) -> list[str]:
    """A first part of two digits may be a year if it varies less than the last."""
    whole = [own for own in dates if len(own) == 3]
    first, last = ({own[place] for own in whole} for place in (0, 2))
    return ["dmy", "mdy", "ymd"][: 2 + (len(first) < len(last))]


def _days(dates: Sequence[Sequence[str]], order: str) -> Iterator[float]:
    """Since 1970, or NaN."""
    for parts in dates:
        days = np.nan
        with suppress(ValueError, KeyError):
            days = (_date(parts, order) - date(1970, 1, 1)).days if parts else 0
        yield days


def _date(parts: Sequence[str], order: str) -> date:
    """A month's name and a year of four digits fix their own places. The rest follow `order`."""
    if len(parts) > 1 and parts[1] in ("w", "q"):  # As in 2024-W05-3 and 2024Q1.
        year, number, day = map(int, [parts[0], *parts[2:], "1"][:3])
        return (
            date(year, 3 * number - 2, 1)
            if parts[1] == "q"
            else date.fromisocalendar(year, number, day)
        )
    found, rest = {}, []
    for part in parts:
        if not part.isdigit():
            (found["m"],) = (
                k for k, name in enumerate(_MONTHS, 1) if name.startswith(part) and part[2:]
            )
        elif len(part) == 4 and "y" not in found:
            found["y"], order = int(part), "ymd" if part == parts[0] else order
        else:
            rest.append(int(part))
    wanted = [own for own in order if own not in found and (own != "y" or len(parts) > 2)]
    if len(parts) == 2 and "y" in found:
        wanted = [own for own in wanted if own != "d"]
    found |= dict(zip(wanted, rest, strict=True))
    year = found.get("y", NO_YEAR)
    year += 0 if year >= 100 else 2000 if year < 69 else 1900
    return date(year, found["m"], found.get("d", 1))


def repeats_an_hour(days: Array) -> Array:
    """For days since 1970: whether clocks go back on it in Europe, North America or Australia."""
    day = days.astype("datetime64[D]")
    month = day.astype("datetime64[M]")
    number, place = month.astype(int) % 12 + 1, (day - month).astype(int) + 1
    is_sunday = (days + calendar.THURSDAY) % 7 == calendar.SUNDAY
    return np.asarray(
        is_sunday & np.where(number == 10, place > 24, np.isin(number, (4, 11)) & (place < 8))
    )
