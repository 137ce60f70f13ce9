"""Times as people write them -> microseconds since 1970-01-01 UTC, with one format for a whole column."""

import re
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, log
from neuralcf.data.clocks import FIRST_SECOND, LAST_SECOND, in_range
from neuralcf.data.zones import zone_name
from neuralcf.io.parse.numbers import as_array, parse_numbers
from neuralcf.io.tables.cells import TEXT, is_dated, is_numeric, trimmed
from neuralcf.io.tables.table import Column

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SPREADSHEET_1970 = 25_569
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y年%m月%d日", "%d.%m.%Y", "%d.%m.%y"),
    *(
        mark.join([*order, year])
        for mark in "/-"
        for order in (("%d", "%m"), ("%m", "%d"))
        for year in ("%Y", "%y")
    ),
)
_NAMED_MONTHS = tuple(
    pattern.replace("%b", month)
    for month in ("%b", "%B")
    for pattern in ("%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y", "%Y %b %d")
)
_WORDS = "words"
"""Stands for all of _NAMED_MONTHS, which cannot be mistaken for each other."""
_DATE_AND_CLOCK = (
    r"(?is)^(?P<date>.*?)(?:(?:T|,?\s+(?:at\s+)?)(?P<hour>[01]?\d|2[0-4])[:.](?P<minute>[0-5]\d)"
    r"(?:[:.](?P<second>[0-5]\d|60)(?:[.,](?P<fraction>\d+))?)?[\s\x{a0}\x{202f}]*(?:(?P<half>[ap])\.?m\.?)?\s*"
    r"(?P<zone>(?:Z|UTC|GMT)?\s*(?:(?P<sign>[+-])(?P<ahead>[01]?\d)(?::?(?P<ahead_minutes>[0-5]\d))?)?))?$"
)
_REMEDY = "Correct it, or give a --time-format such as '%d/%m/%Y %H:%M'."


def looks_like_date(text: str) -> bool:
    """Whether text is a date, with or without a clock time. A bare number is not."""
    date = pc.extract_regex(pa.array([text.strip()]), _DATE_AND_CLOCK)[0]["date"].as_py()
    return not text.strip().isdigit() and any(_day(date, pattern) for pattern in (*_DATES, _WORDS))


def looks_like_time(text: str) -> bool:
    """Whether text is a date or a Unix time."""
    return _is_number(text) or looks_like_date(text)


def parse_time(value: object, time_format: str | None = None, timezone: str = "UTC") -> int:
    """One typed time. `time_format` is tried first, as a model's format is for a later table."""
    cells = pa.chunked_array([[str(value)]], TEXT)
    try:
        return int(parse_times(Column("", cells, lambda _: ""), None, zone_name(timezone), time_format)[0][0])
    except NeuralCFError as error:
        raise NeuralCFError(str(error).removeprefix(", column '': ")) from None


def parse_times(
    column: Column, time_format: str | None = None, timezone: str = "UTC", likely: str | None = None
) -> tuple[np.ndarray, str | None]:
    """The times of a column with no gaps, and the format that a later table should try first.

    `time_format` must fit; `likely` is used if it does, and else still tells day from month.
    """
    if likely and not time_format:
        with suppress(NeuralCFError):
            return parse_times(column, likely, timezone)
    cells, found = column.cells, None
    if is_dated(cells.type):
        times = _instants(cells, timezone)
    elif cells.type != TEXT and not is_numeric(cells.type):
        raise column.type_error("dates or Unix times", ", or give --time-col none")
    elif time_format in _PER_SECOND or (time_format is None and _is_number(cells[0].cast(TEXT).as_py())):
        times = _unix(column, time_format, timezone)
    elif time_format is None or time_format in _DATES:
        times, found = _written(column, time_format, timezone, likely)
    else:
        times = _patterned(column, time_format, timezone)
    if (outside := ~in_range(times)).any():
        raise column.error(int(outside.argmax()), "is outside the years 1 to 9999. Correct it.")
    return times, time_format or found


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d+(([.,' \u00a0\u202f]\d{3})*)([.,]\d*)?([eE][-+]?\d+)?", text.strip()))


def _instants(cells: pa.ChunkedArray, timezone: str) -> np.ndarray:
    zone = getattr(cells.type, "tz", None)
    times = as_array(cells.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64()), np.int64)
    return times if zone else _localised(times, timezone)


def _localised(clock: np.ndarray, timezone: str) -> np.ndarray:
    """An hour that occurs twice is its first occurrence, and one that is skipped moves to its end."""
    if timezone == "UTC":
        return clock
    naive = pd.DatetimeIndex(clock.clip((FIRST_SECOND - 1) * 10**6, (LAST_SECOND + 1) * 10**6).view("M8[us]"))
    local = naive.tz_localize(
        timezone, ambiguous=np.ones(len(clock), dtype=bool), nonexistent="shift_forward"
    )
    return local.tz_convert(None).to_numpy("M8[us]").view(np.int64).copy()


def _unix(column: Column, unit: str | None, timezone: str) -> np.ndarray:
    cells = parse_numbers(column, ", or write every time in the same way")
    values = as_array(cells, np.int64 if pa.types.is_integer(cells.type) else np.float64)
    low, high = values.min().item(), values.max().item()
    if unit is None:
        in_days = _SPREADSHEET_1970 <= low <= high < 80_000
        if in_days and ("date" in column.name.lower() or (values % 1).any()):
            log.info(f"The column {column.name!r} is read as a spreadsheet's day numbers.")
            return _localised(
                np.rint((values - _SPREADSHEET_1970) * 86_400.0).astype(np.int64) * 10**6, timezone
            )
        for digits, pattern in _COMPACT.items():
            if 19 * 10 ** (digits - 2) <= low and high < 21 * 10 ** (digits - 2):
                with suppress(NeuralCFError):
                    return _patterned(column, pattern, timezone)
        unit = next((name for name, rate in _PER_SECOND.items() if max(high, -low) < 1e11 * rate), "ns")
        # In a finer unit, a date in a coarser one would fall in the first weeks of 1970.
        if unit != "s" and (coarser := (values >= 10**8) & (values < 10**7 * _PER_SECOND[unit])).any():
            raise column.error(
                int(coarser.argmax()),
                f"and {high} seem to be in different units, such as seconds and milliseconds. "
                f"Use one for the column, or give --time-format {unit}.",
            )
    rate = _PER_SECOND[unit]
    if not FIRST_SECOND * rate <= low <= high <= LAST_SECOND * rate:
        row = int(np.abs(values).argmax())
        raise column.error(row, f"is not a Unix time in {unit}. Give its unit, as in --time-format ms.")
    if values.dtype.kind == "f":
        return np.rint(values * (1e6 / rate)).astype(np.int64)
    return (
        np.floor_divide(values, 1000, out=values)
        if unit == "ns"
        else np.multiply(values, 10**6 // rate, out=values)
    )


def _patterned(column: Column, pattern: str, timezone: str) -> np.ndarray:
    aware = "%z" in pattern.lower()
    if "%" not in pattern:
        raise NeuralCFError(
            f"Bad --time-format {pattern!r}. Give s, ms, us, ns or a pattern such as '%d/%m/%Y'."
        )
    parsed = []
    for chunk in column.cells.chunks:
        coded = trimmed(chunk).dictionary_encode()
        try:
            found = pd.to_datetime(coded.dictionary.to_pandas(), format=pattern, errors="coerce", utc=True)
        except (ValueError, re.error) as error:
            raise NeuralCFError(f"Bad --time-format {pattern!r}: {error}.") from None
        parsed.append(found.dt.tz_convert(None).to_numpy("M8[us]")[coded.indices.to_numpy()])
    times = np.concatenate(parsed)
    if (wrong := np.isnat(times)).any():
        raise column.error(
            int(wrong.argmax()), f"does not fit --time-format {pattern!r}. Correct one of them."
        )
    return times.view(np.int64) if aware else _localised(times.view(np.int64), timezone)


def _written(
    column: Column, pattern: str | None, timezone: str, likely: str | None
) -> tuple[np.ndarray, str | None]:
    """A date in one pattern for the column, then any clock time and offset."""
    for zone in (None, "UTC") if pattern is None else ():
        with suppress(pa.ArrowInvalid):  # all ISO 8601, the usual case
            column.cells.slice(0, 100).cast(pa.timestamp("us", zone))
            return _instants(column.cells.cast(pa.timestamp("us", zone)), timezone), None
    split = [_clocks(chunk) for chunk in column.cells.chunks if len(chunk)]
    dates = pa.chunked_array([date for date, _, _ in split]).unify_dictionaries().combine_chunks()
    codes = dates.indices.to_numpy()
    pattern, days = _days(column, dates.dictionary.to_pylist(), codes, pattern, likely)
    times = days[codes] + np.concatenate([clock for _, clock, _ in split])
    naive = np.concatenate([naive for _, _, naive in split])
    times[naive] = _localised(times[naive], timezone)
    return times, None if pattern == _WORDS or pattern.startswith("%Y") else pattern


def _clocks(cells: pa.Array) -> tuple[pa.DictionaryArray, np.ndarray, np.ndarray]:
    """Each cell's date as text, its microseconds into that date less any offset, and if it has no offset."""
    parts = pc.extract_regex(trimmed(cells), _DATE_AND_CLOCK)

    def number(name: str) -> np.ndarray:
        return pc.ascii_lpad(parts.field(name), 1, "0").cast(pa.int64()).to_numpy()

    def equals(name: str, text: str) -> np.ndarray:
        return pc.equal(pc.ascii_lower(parts.field(name)), text).to_numpy(zero_copy_only=False)

    hour = number("hour")
    hour = np.where(equals("half", "") | (hour > 12), hour, hour % 12 + 12 * equals("half", "p"))
    ahead = (60 * number("ahead") + number("ahead_minutes")) * np.where(equals("sign", "-"), -1, 1)
    seconds = 60 * (60 * hour + number("minute") - ahead) + number("second")
    micro = pc.utf8_slice_codeunits(pc.ascii_rpad(parts.field("fraction"), 6, "0"), 0, 6).cast(pa.int64())
    return parts.field("date").dictionary_encode(), seconds * 10**6 + micro.to_numpy(), equals("zone", "")


def _days(
    column: Column, dates: list[str], codes: np.ndarray, given: str | None, likely: str | None
) -> tuple[str, np.ndarray]:
    """The one pattern that fits all the distinct dates, and the start of each."""

    def error(date: int, complaint: str) -> NeuralCFError:
        return column.error(int((codes == date).argmax()), complaint)

    readings: dict[str, list[datetime | None]] = {
        pattern: [] for pattern in ([given] if given else (*_DATES, _WORDS))
    }
    for number, date in enumerate(dates):
        fitting = {pattern: day for pattern in readings if (day := _day(date, pattern))}
        if not fitting:
            if given:
                raise error(number, f"does not fit --time-format {given!r}. Correct one of them.")
            if number and looks_like_date(date):
                above = next(iter(readings))
                raise error(
                    number, f"is not written like the dates above it ({above}). Use one format for all."
                )
            raise error(number, f"is not a time. {_REMEDY}")
        readings = {pattern: readings[pattern] for pattern in fitting}
        for pattern, day in fitting.items():
            readings[pattern].append(day)
    order = _order(likely or "")
    alike = [(pattern, days) for pattern, days in readings.items() if order and _order(pattern) == order]
    (pattern, days), *others = alike or readings.items()
    for other, theirs in others:
        if days != theirs:
            raise error(
                int((np.array(days) != np.array(theirs)).argmax()),
                f"is ambiguous: day and month cannot be told apart. Give --time-format {pattern} or {other}.",
            )
    return pattern, np.array(days, dtype="M8[us]").view(np.int64)


def _order(pattern: str) -> str:
    """`dmy` for `%d/%m/%Y %H:%M`."""
    return "".join(re.findall("%([dmyY])", pattern)).lower()


def _day(text: str, pattern: str) -> datetime | None:
    patterns: tuple[str, ...] = (pattern,)
    text = re.sub(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]*\s+", "", text)
    if pattern == _WORDS:
        text = re.sub(r"(?i)(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b", "", text)
        text, patterns = " ".join(re.findall(r"\d+|[^\W\d]+", text)), _NAMED_MONTHS
    elif pattern == "%Y%m%d" and len(text) != 8:
        return None
    for each in patterns:
        with suppress(ValueError):
            return datetime.strptime(text, each)
    return None
