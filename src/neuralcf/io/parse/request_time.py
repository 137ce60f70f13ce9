"""Parse the time of a request, or of one event of its history."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.data.clocks import parse_week_hour, week_hours
from neuralcf.data.schema import Schema

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNIX_SECONDS = re.compile(r"1[0-8][0-9]{8}")  # from 19 on, ten digits could start with a year
_ISO_8601 = re.compile(
    r"(19|20)\d\d-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-][01]\d:[0-5]\d)?)?", re.ASCII
)


class Moment(NamedTuple):
    """The time that a request asks about."""

    time: int | None
    """Microseconds since 1970-01-01 UTC, or a position in an order; None for a weekday with a clock time."""
    week_hour: int
    """As in `Query`, in the zone of the model's log; -1 for a position."""


def is_now(value: object) -> bool:
    """Return whether a request's time is the word "now"."""
    return isinstance(value, str) and value.strip().lower() == "now"


def parse_moment(value: object, schema: Schema) -> Moment:
    """Parse "now", a date and time, a Unix time, or a weekday, a clock time or both.

    The value may be text, a number or a datetime. The schema gives the time zone and the likely format.
    """
    text = str(value).strip()
    if schema.is_order:
        if not re.fullmatch(r"[-+]?[0-9]{1,15}", text):
            raise NeuralCFError(
                f"Bad {option('at')} {text[:60]!r}: the model's log has an order and no dates. "
                "Give a position, such as 5, to ask what comes after the user's events before it."
            )
        return Moment(int(text), -1)
    if is_now(text):
        now = (datetime.now(UTC) - _EPOCH) // timedelta(microseconds=1)
        return Moment(now, int(week_hours(np.array([now]), schema.timezone)[0]))
    if (week_hour := parse_week_hour(text)) is not None:
        return Moment(None, week_hour)
    try:
        time = _parse_standard(text, schema) or _parse_as_cell(text, schema)
    except (NeuralCFError, UnicodeError) as error:
        cause = "day and month cannot be told apart" if "is ambiguous" in str(error) else "it is not a time"
        raise NeuralCFError(
            f"Bad {option('at')} {text[:60]!r}: {cause}. "
            "Write it like '2024-03-09 20:00', 'Sat 20:00' or 1710014400."
        ) from None
    return Moment(time, int(week_hours(np.array([time]), schema.timezone)[0]))


def _parse_standard(text: str, schema: Schema) -> int | None:
    """Parse the two forms that programs send, unless the log's own format or zone could change their meaning.

    This takes a microsecond, where the parser of a table's cells takes a millisecond and needs pandas.
    """
    log_format = schema.time_format or ""
    if _UNIX_SECONDS.fullmatch(text) and (log_format in ("", "s") or re.search("[-/. ]", log_format)):
        return int(text) * 10**6
    if _ISO_8601.fullmatch(text) and not log_format.startswith("%Y-%d"):
        with suppress(ValueError):
            time = datetime.fromisoformat(text)
            if time.tzinfo or schema.timezone == "UTC":
                return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
    return None


def _parse_as_cell(text: str, schema: Schema) -> int:
    from neuralcf.io.parse.times import parse_time

    return parse_time(text, schema.time_format, schema.timezone)
