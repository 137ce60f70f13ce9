"""Times of the week, such as `Sat 20:00`, and the range of valid timestamps."""

import re
import unicodedata
from zoneinfo import ZoneInfo

import numpy as np

WEEK_MINUTES = 7 * 24 * 60
_ENGLISH_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_DAYS = {
    name.lower(): number
    for number, (english, korean) in enumerate(zip(_ENGLISH_DAYS, "월화수목금토일", strict=True))
    for name in (korean, f"{korean}요일", f"{english[:3]}s", *(english[:end] for end in range(3, 10)))
}
_CLOCK = re.compile(
    r"\(?(?P<day>[a-z]+|[월화수목금토일](?:요일)?)[).,]* ?(?:at )?(?P<before>오전|오후)? ?"
    r"(?P<hour>[01]?[0-9]|2[0-4])"
    r"(?:[:.](?P<minute>[0-5][0-9])(?:[:.][0-5][0-9])?"
    r"|시(?: ?(?P<korean_minute>[0-5]?[0-9])분)?|(?= ?[ap]))"
    r" ?(?:(?P<after>[ap])\.? ?m\.?)?"
)
_HOURS_BEFORE_1970 = 3 * 24
"""The hours of its week that had passed when 1970 began, on a Thursday."""
_HOUR_ALONE, _DAY_ALONE = 168, 192
WEEK_PARTS = np.array(
    [divmod(hour, 24) for hour in range(168)]
    + [(-1, hour) for hour in range(24)]
    + [(day, -1) for day in (*range(7), -1)]
)
"""The weekday and the hour, or -1, of each `week_hour`. The codes from 168 on have only one of the two."""
FIRST_SECOND, LAST_SECOND = -62_135_510_400, 253_402_128_000
"""The years 1 to 9999 in seconds since 1970, less a margin for time zones."""


def in_range(times: np.ndarray) -> np.ndarray:
    """Return a mask of the times, in microseconds since 1970 UTC, that a log may hold."""
    return (times >= FIRST_SECOND * 10**6) & (times <= LAST_SECOND * 10**6)


def parse_clock(text: str) -> int | None:
    """Return the minutes since Monday 00:00 for a weekday with a clock time, in English or Korean.

    Return None for any other text.
    """
    found = _CLOCK.fullmatch(" ".join(unicodedata.normalize("NFKC", text).lower().split()))
    if not found or found["day"] not in _DAYS:
        return None
    hour = int(found["hour"])
    minute = int(found["minute"] or found["korean_minute"] or 0)
    meridiem = found["before"] or found["after"]  # Korean puts a.m. or p.m. before the hour
    if meridiem and hour <= 12:
        hour = hour % 12 + 12 * (meridiem in ("p", "오후"))
    return (60 * (24 * _DAYS[found["day"]] + hour) + minute) % WEEK_MINUTES


def parse_week_hour(text: str) -> int | None:
    """Return the row of WEEK_PARTS for `Sat 20:00`, `20:00` or `Sat`, or None for any other text."""
    if (clock := parse_clock(text)) is not None:
        return clock // 60
    if ":" in text and (clock := parse_clock(f"Mon {text}")) is not None:
        return _HOUR_ALONE + clock // 60 % 24
    return _DAY_ALONE + _DAYS[text.lower()] if text.lower() in _DAYS else None


def clock_texts(clock: np.ndarray) -> np.ndarray:
    """Return minutes since Monday 00:00 as texts such as `Sat 20:00`, which `parse_clock` reads back."""
    week = [
        f"{day[:3]} {minute // 60:02}:{minute % 60:02}" for day in _ENGLISH_DAYS for minute in range(24 * 60)
    ]
    return np.array(week, dtype=object)[clock]


def week_hours(time: np.ndarray, timezone: str) -> np.ndarray:
    """Convert microseconds since 1970 UTC to int16 hours since the last Monday 00:00 in `timezone`."""
    if timezone != "UTC":
        import pandas as pd

        local = pd.DatetimeIndex(time.view("M8[us]"), tz="UTC").tz_convert(ZoneInfo(timezone))
        time = local.tz_localize(None).to_numpy("M8[us]").view(np.int64)
    return ((time // (3600 * 10**6) + _HOURS_BEFORE_1970) % (7 * 24)).astype(np.int16)
