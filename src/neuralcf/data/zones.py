"""Look up IANA time zones by name."""

from difflib import get_close_matches
from functools import cache
from zoneinfo import available_timezones

from neuralcf.core.errors import NeuralCFError


@cache
def _zones() -> dict[str, str]:
    """Return the name of every known zone, keyed by its lower-case form."""
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def is_zone(name: str) -> bool:
    """Return whether `name` is exactly the name of a known zone."""
    return name == "UTC" or _zones().get(name.lower()) == name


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
