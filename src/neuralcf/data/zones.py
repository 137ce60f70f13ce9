"""Look up IANA time zones by name, or by their offsets from UTC."""

from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from neuralcf.core.errors import NeuralCFError

_POPULOUS = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens"),
    *("Asia/Kolkata", "Australia/Sydney", "Pacific/Auckland"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
)
"""The zones to prefer among the many that have the same offsets."""


@cache
def _zones() -> dict[str, str]:
    """Return the name of every known zone, keyed by its lower-case form."""
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def is_zone(name: str) -> bool:
    """Return whether `name` is exactly the name of a known zone."""
    return name == "UTC" or _zones().get(name.lower()) == name


def zone_with_offsets(seconds: list[int], minutes_ahead: list[int]) -> str:
    """Return the zone that is ahead of UTC by these minutes at the most of these Unix times.

    One offset in whole hours gives a fixed zone. Its IANA name has the opposite sign: `Etc/GMT-9` is +09:00.
    """
    epoch = datetime(1970, 1, 1, tzinfo=UTC)
    offsets = [
        (epoch + timedelta(seconds=second), timedelta(minutes=minutes))
        for second, minutes in zip(seconds, minutes_ahead, strict=True)
    ]
    fixed = [f"Etc/GMT{-hours:+}" for hours in range(-12, 15) if hours]
    best, most = "UTC", 0
    for name in filter(is_zone, ("UTC", *fixed, *_POPULOUS, *sorted(_zones().values()))):
        zone = ZoneInfo(name)
        fitting = sum(instant.astimezone(zone).utcoffset() == offset for instant, offset in offsets)
        if fitting > most:
            best, most = name, fitting
        if most == len(offsets):
            break
    return best


def zone_name(zone: str) -> str:
    """Return the IANA name that `zone` means in any letter case, or raise an error that suggests one."""
    if zone.upper() == "UTC":
        return "UTC"
    known = _zones()
    typed = zone.strip().lower()
    if typed in known:
        return known[typed]
    near = [name for name in sorted(known) if name.endswith(f"/{typed}")]
    near = near or get_close_matches(typed, known, 1)
    remedy = f"Did you mean {known[near[0]]!r}?" if near else "Use a name such as Europe/London."
    raise NeuralCFError(f"Unknown time zone {zone!r}. {remedy}")
