"""Time zones by name."""

from difflib import get_close_matches
from functools import cache
from zoneinfo import available_timezones

from neuralcf.core.errors import NeuralCFError


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def is_zone(name: str) -> bool:
    return name == "UTC" or _zones().get(name.lower()) == name


def zone_name(zone: str) -> str:
    """The IANA name that `zone` stands for."""
    if zone.upper() == "UTC":
        return "UTC"
    known = _zones()
    if (typed := zone.strip().lower()) in known:
        return known[typed]
    near = [name for name in sorted(known) if name.endswith(f"/{typed}")] or get_close_matches(
        typed, known, 1
    )
    remedy = f"Did you mean {known[near[0]]!r}?" if near else "Use a name such as Europe/London."
    raise NeuralCFError(f"Unknown time zone {zone!r}. {remedy}")
