"""Parse times as people write them into microseconds since 1970-01-01 UTC.

One format holds for a whole column.

- Unix times: the largest value decides between seconds (below 10^11), milliseconds, microseconds and
  nanoseconds, unless `time_format` names the unit.
- ISO 8601. The offset may differ from row to row.
- `13/04/2020 8:26` or `4/13/20 8:26 PM`: the day or the month comes first, whichever fits every row. If both
  fit, `time_format` must decide. In `13.04.2020` the day is always first.
- `13 Apr 2020`, `April 13th, 2020`, `2020/04/13` and `20200413`. Names of months are English.
- Korean and Japanese forms, such as `2021. 4. 19. 오후 3:21` and `2021年4月19日 午後3:21`.
- A spreadsheet's day number, such as `43934.35`, or `43934` in a column with `date` in its name.
- Anything else, given a `strptime` pattern in `time_format`.
"""

import re
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, log
from neuralcf.core.spelling import option
from neuralcf.data.clocks import FIRST_SECOND, LAST_SECOND, in_range
from neuralcf.data.zones import zone_name
from neuralcf.io.parse.numbers import as_array, parse_numbers
from neuralcf.io.tables.cells import TEXT, is_dated, is_numeric, trimmed
from neuralcf.io.tables.table import Column

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SPREADSHEET_1970 = 25_569
"""A spreadsheet's day number for 1970-01-01."""
_JULIAN_1970 = 2_440_587.5
JULIAN_DAYS = (2_415_020, 2_488_070)
"""The Julian days of 1900 and 2100, as SQLite may store times. As Unix times, they span less than a day."""
_COMPACT_PATTERNS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
"""The pattern of a date that is written as a number, by its count of digits."""
DATE_PATTERNS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y年%m月%d日", "%d.%m.%Y", "%d.%m.%y"),
    *("%Y. %m. %d.", "%Y. %m. %d", "%Y.%m.%d.", "%Y년 %m월 %d일"),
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
_ANY_NAMED_MONTH = "words"
"""A marker for all the patterns in `_NAMED_MONTHS`, which cannot be mistaken for each other."""
_HALVES = {"AM": "오전|午前|上午", "PM": "오후|午後|下午"}
"""The Korean, Japanese and Chinese words for each half of the day, which come before the clock time."""
_DATE_AND_CLOCK = (
    r"(?is)^(?P<date>.*?)(?:(?:T|,?\s+(?:at\s+)?)(?P<hour>[01]?\d|2[0-4])[:.](?P<minute>[0-5]\d)"
    r"(?:[:.](?P<second>[0-5]\d|60)(?:[.,](?P<fraction>\d+))?)?[\s\x{a0}\x{202f}]*(?:(?P<half>[ap])\.?m\.?)?\s*"
    r"(?P<zone>(?:Z|UTC|GMT)?\s*(?:(?P<sign>[+-])(?P<ahead>[01]?\d)(?::?(?P<ahead_minutes>[0-5]\d))?)?))?$"
)


def looks_like_date(text: str) -> bool:
    """Return whether the text is a date, with or without a clock time. A bare number is not."""
    date = pc.extract_regex(_with_halves_last(pa.array([text.strip()])), _DATE_AND_CLOCK)[0]["date"].as_py()
    return not text.strip().isdigit() and any(
        _parse_date(date, pattern) for pattern in (*DATE_PATTERNS, _ANY_NAMED_MONTH)
    )


def looks_like_time(text: str) -> bool:
    """Return whether the text is a date or a Unix time."""
    return _is_number(text) or looks_like_date(text)


def parse_time(value: object, time_format: str | None = None, timezone: str = "UTC") -> int:
    """Parse one time. `time_format` is only tried first, as a model's format is for a later table."""
    cells = pa.chunked_array([[str(value)]], TEXT)
    try:
        times, _ = parse_times(Column("", cells, lambda _: ""), None, zone_name(timezone), time_format)
    except NeuralCFError as error:
        raise NeuralCFError(str(error).removeprefix(", column '': ")) from None
    return int(times[0])


def parse_times(
    column: Column, time_format: str | None = None, timezone: str = "UTC", likely: str | None = None
) -> tuple[np.ndarray, str | None]:
    """Return the times of a column with no missing values, and the format for a later table to try first.

    `time_format` must fit. `likely` is used if it fits, and otherwise still tells the day from the month.
    """
    if likely and not time_format:
        with suppress(NeuralCFError):
            return parse_times(column, likely, timezone)
    cells = column.cells
    found = None
    if is_dated(cells.type):
        times = _from_timestamps(cells, timezone)
    elif cells.type != TEXT and not is_numeric(cells.type):
        raise column.type_error("dates or Unix times", f", or give {option('time_col', 'none')}")
    elif time_format in _PER_SECOND or (time_format is None and _is_number(cells[0].cast(TEXT).as_py())):
        times = _parse_numeric(column, time_format, timezone)
    elif time_format is None or time_format in DATE_PATTERNS:
        times, found = _parse_text(column, time_format, timezone, likely)
    else:
        times = _parse_with_pattern(column, time_format, timezone)
    outside = ~in_range(times)
    if outside.any():
        raise column.error(int(outside.argmax()), "is outside the years 1 to 9999. Correct it.")
    return times, time_format or found


def _with_halves_last(cells: pa.Array) -> pa.Array:
    """Write a time such as `오후 3:21` as `3:21 PM`."""
    for half, words in () if pc.all(pc.string_is_ascii(cells)).as_py() else _HALVES.items():
        cells = pc.replace_substring_regex(cells, rf"\s*(?:{words})\s*([\d:.]+)$", rf" \1 {half}")
    return cells


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d+(([.,' \u00a0\u202f]\d{3})*)([.,]\d*)?([eE][-+]?\d+)?", text.strip()))


def _from_timestamps(cells: pa.ChunkedArray, timezone: str) -> np.ndarray:
    """Convert Arrow timestamps or dates. Those with no time zone are taken to be in `timezone`."""
    zone = getattr(cells.type, "tz", None)
    times = as_array(cells.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64()), np.int64)
    return times if zone else _local_to_utc(times, timezone)


def _local_to_utc(clock: np.ndarray, timezone: str) -> np.ndarray:
    """Convert wall-clock times in a zone to UTC.

    An hour that occurs twice is taken as its first occurrence, and one that is skipped moves to its end.
    """
    if timezone == "UTC":
        return clock
    naive = pd.DatetimeIndex(clock.clip((FIRST_SECOND - 1) * 10**6, (LAST_SECOND + 1) * 10**6).view("M8[us]"))
    local = naive.tz_localize(
        timezone, ambiguous=np.ones(len(clock), dtype=bool), nonexistent="shift_forward"
    )
    return local.tz_convert(None).to_numpy("M8[us]").view(np.int64).copy()


def _parse_numeric(column: Column, unit: str | None, timezone: str) -> np.ndarray:
    """Parse Unix times in `unit`.

    With no unit, the size of the numbers tells whether they are a spreadsheet's day numbers, Julian days,
    compact dates such as 20240309, or Unix times, and in which unit.
    """
    cells = parse_numbers(column, ", or write every time in the same way")
    values = as_array(cells, np.int64 if pa.types.is_integer(cells.type) else np.float64)
    low, high = values.min().item(), values.max().item()
    if unit is None:
        in_days = _SPREADSHEET_1970 <= low <= high < 80_000
        if in_days and ("date" in column.name.lower() or (values % 1).any()):
            log.info(f"The column {column.name!r} is read as a spreadsheet's day numbers.")
            return _local_to_utc(
                np.rint((values - _SPREADSHEET_1970) * 86_400.0).astype(np.int64) * 10**6, timezone
            )
        if JULIAN_DAYS[0] <= low <= high < JULIAN_DAYS[1]:
            log.info(f"The column {column.name!r} is read as Julian days.")
            milliseconds = np.rint((values - _JULIAN_1970) * 86_400_000).astype(np.int64)
            return _local_to_utc(milliseconds * 1000, timezone)
        for digits, pattern in _COMPACT_PATTERNS.items():
            if 19 * 10 ** (digits - 2) <= low and high < 21 * 10 ** (digits - 2):
                with suppress(NeuralCFError):
                    return _parse_with_pattern(column, pattern, timezone)
        unit = next((name for name, rate in _PER_SECOND.items() if max(high, -low) < 1e11 * rate), "ns")
        # In a finer unit, a date in a coarser one would fall in the first weeks of 1970.
        if unit != "s" and (coarser := (values >= 10**8) & (values < 10**7 * _PER_SECOND[unit])).any():
            raise column.error(
                int(coarser.argmax()),
                f"and {high} seem to be in different units, such as seconds and milliseconds. Use one unit "
                f"for the whole column, or give {option('time_format', unit)}.",
            )
    rate = _PER_SECOND[unit]
    if not FIRST_SECOND * rate <= low <= high <= LAST_SECOND * rate:
        row = int(np.abs(values).argmax())
        raise column.error(
            row, f"is not a Unix time in {unit}. Give its unit, as in {option('time_format', 'ms')}."
        )
    if values.dtype.kind == "f":
        return np.rint(values * (1e6 / rate)).astype(np.int64)
    if unit == "ns":
        return np.floor_divide(values, 1000, out=values)
    return np.multiply(values, 10**6 // rate, out=values)


def _parse_with_pattern(column: Column, pattern: str, timezone: str) -> np.ndarray:
    """Parse every cell with one strptime pattern."""
    aware = "%z" in pattern.lower()
    if "%" not in pattern:
        raise NeuralCFError(
            f"Bad {option('time_format')} {pattern!r}. Give s, ms, us, ns or a pattern such as '%d/%m/%Y'."
        )
    parsed = []
    for chunk in column.cells.chunks:
        cells = trimmed(chunk)
        for half, words in _HALVES.items() if "%p" in pattern else ():
            cells = pc.replace_substring_regex(cells, words, half)
        coded = cells.dictionary_encode()
        try:
            found = pd.to_datetime(coded.dictionary.to_pandas(), format=pattern, errors="coerce", utc=True)
        except (ValueError, re.error) as error:
            raise NeuralCFError(f"Bad {option('time_format')} {pattern!r}: {error}.") from None
        parsed.append(found.dt.tz_convert(None).to_numpy("M8[us]")[coded.indices.to_numpy()])
    times = np.concatenate(parsed)
    wrong = np.isnat(times)
    if wrong.any():
        raise column.error(
            int(wrong.argmax()), f"does not fit {option('time_format')} {pattern!r}. Correct one of them."
        )
    return times.view(np.int64) if aware else _local_to_utc(times.view(np.int64), timezone)


def _parse_text(
    column: Column, pattern: str | None, timezone: str, likely: str | None
) -> tuple[np.ndarray, str | None]:
    """Parse cells that have a date, in one pattern for the column, and then any clock time and offset.

    Also return that pattern, if a later table could need it to tell the day from the month.
    """
    for zone in (None, "UTC") if pattern is None else ():
        with suppress(pa.ArrowInvalid):  # all ISO 8601, the usual case
            column.cells.slice(0, 100).cast(pa.timestamp("us", zone))
            return _from_timestamps(column.cells.cast(pa.timestamp("us", zone)), timezone), None
    split = [_split_date_and_clock(chunk) for chunk in column.cells.chunks if len(chunk)]
    dates = pa.chunked_array([date for date, _, _ in split]).unify_dictionaries().combine_chunks()
    codes = dates.indices.to_numpy()
    pattern, days = _parse_dates(column, dates.dictionary.to_pylist(), codes, pattern, likely)
    times = days[codes] + np.concatenate([clock for _, clock, _ in split])
    naive = np.concatenate([naive for _, _, naive in split])
    times[naive] = _local_to_utc(times[naive], timezone)
    return times, None if pattern == _ANY_NAMED_MONTH or pattern.startswith("%Y") else pattern


def _split_date_and_clock(cells: pa.Array) -> tuple[pa.DictionaryArray, np.ndarray, np.ndarray]:
    """Return each cell's date as text, its microseconds into that day less any offset, and if it has none."""
    parts = pc.extract_regex(_with_halves_last(trimmed(cells)), _DATE_AND_CLOCK)

    def number(name: str) -> np.ndarray:
        return pc.ascii_lpad(parts.field(name), 1, "0").cast(pa.int64()).to_numpy()

    def equals(name: str, text: str) -> np.ndarray:
        return pc.equal(pc.ascii_lower(parts.field(name)), text).to_numpy(zero_copy_only=False)

    hour = number("hour")
    hour = np.where(equals("half", "") | (hour > 12), hour, hour % 12 + 12 * equals("half", "p"))
    offset_minutes = (60 * number("ahead") + number("ahead_minutes")) * np.where(equals("sign", "-"), -1, 1)
    seconds = 60 * (60 * hour + number("minute") - offset_minutes) + number("second")
    micro = pc.utf8_slice_codeunits(pc.ascii_rpad(parts.field("fraction"), 6, "0"), 0, 6).cast(pa.int64())
    return parts.field("date").dictionary_encode(), seconds * 10**6 + micro.to_numpy(), equals("zone", "")


def _parse_dates(
    column: Column, dates: list[str], codes: np.ndarray, given: str | None, likely: str | None
) -> tuple[str, np.ndarray]:
    """Return the one pattern that fits all the distinct dates, and the start of each in microseconds.

    `codes` gives each row's index in `dates`. If patterns that disagree both fit, the order of day and month
    in `likely` decides, and without that it is an error.
    """

    def error(date: int, complaint: str) -> NeuralCFError:
        return column.error(int((codes == date).argmax()), complaint)

    readings: dict[str, list[datetime | None]] = {
        pattern: [] for pattern in ([given] if given else (*DATE_PATTERNS, _ANY_NAMED_MONTH))
    }
    for index, date in enumerate(dates):
        fitting = {pattern: day for pattern in readings if (day := _parse_date(date, pattern))}
        if not fitting:
            if given:
                raise error(index, f"does not fit {option('time_format')} {given!r}. Correct one of them.")
            if index and looks_like_date(date):
                above = next(iter(readings))
                raise error(
                    index, f"is not written like the dates above it ({above}). Use one format for all."
                )
            remedy = f"Correct it, or give a {option('time_format')} such as '%d/%m/%Y %H:%M'."
            raise error(index, f"is not a time. {remedy}")
        readings = {pattern: readings[pattern] for pattern in fitting}
        for pattern, day in fitting.items():
            readings[pattern].append(day)
    order = _field_order(likely or "")
    same_order = [
        (pattern, days) for pattern, days in readings.items() if order and _field_order(pattern) == order
    ]
    (pattern, days), *others = same_order or readings.items()
    for other, other_days in others:
        if days != other_days:
            raise error(
                int((np.array(days) != np.array(other_days)).argmax()),
                "is ambiguous: day and month cannot be told apart. "
                f"Give {option('time_format', pattern)} or {other}.",
            )
    return pattern, np.array(days, dtype="M8[us]").view(np.int64)


def _field_order(pattern: str) -> str:
    """Return the order of day, month and year in a pattern: `dmy` for `%d/%m/%Y %H:%M`."""
    return "".join(re.findall("%([dmyY])", pattern)).lower()


def _parse_date(text: str, pattern: str) -> datetime | None:
    """Return the date that the text is in this pattern, ignoring any leading weekday, or else None."""
    patterns: tuple[str, ...] = (pattern,)
    text = re.sub(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]*\s+", "", text)
    if pattern == _ANY_NAMED_MONTH:
        text = re.sub(r"(?i)(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b", "", text)
        text, patterns = " ".join(re.findall(r"\d+|[^\W\d]+", text)), _NAMED_MONTHS
    elif pattern == "%Y%m%d" and len(text) != 8:
        return None
    for each in patterns:
        with suppress(ValueError):
            return datetime.strptime(text, each)
    return None
