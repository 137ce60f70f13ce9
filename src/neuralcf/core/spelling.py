"""How a message names an option: `--only` on the command line, and `only` in Python and HTTP."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_command_line: ContextVar[bool] = ContextVar("command line", default=False)
_SHORT_FLAGS = {"model": "-m", "k": "-k", "output": "-o", "settings": "-s"}


def on_command_line() -> bool:
    """Return whether the current messages are for a user of the command line."""
    return _command_line.get()


@contextmanager
def command_line_spelling(active: bool = True) -> Iterator[None]:
    """Within this block, and in this thread alone, `option` gives flags (or, if not `active`, arguments)."""
    token = _command_line.set(active)
    try:
        yield
    finally:
        _command_line.reset(token)


def option(name: str, value: object = None) -> str:
    """Spell an option, with a value if one is given, as the reader of a message would type it.

    | Call                          | Command line      | Python and HTTP    |
    | `option("min_rating")`        | `--min-rating`    | `min_rating`       |
    | `option("model", "ease")`     | `-m ease`         | `model='ease'`     |
    | `option("validation", False)` | `--no-validation` | `validation=False` |
    """
    if not on_command_line():
        return name if value is None else f"{name}={value!r}"
    flag = _SHORT_FLAGS.get(name) or f"--{'no-' if value is False else ''}{name.replace('_', '-')}"
    return flag if value is None or isinstance(value, bool) else f"{flag} {value}"
