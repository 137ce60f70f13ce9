"""How a message names an option: `--only` on the command line, and `only` in Python and HTTP.

The code that words a message does not know its reader. `option` puts both spellings in the text, between
markers. An error, a warning or a log record turns that text into a `Message`, which reads as Python's
spelling, and the command line asks `for_shell` as it prints.
"""

import re
from typing import Self

_SHORT_FLAGS = {"model": "-m", "k": "-k", "output": "-o", "settings": "-s"}
# The markers are noncharacters, which Unicode keeps for a program's internal use.
_EITHER = re.compile("\ufdd0([^\ufdd0-\ufdd2]*)\ufdd1([^\ufdd0-\ufdd2]*)\ufdd2")


class Message(str):
    """A finished text in Python's spelling, which also keeps the command line's."""

    shell: str

    def __new__(cls, text: str) -> Self:
        message = super().__new__(cls, _EITHER.sub(r"\1", text))
        message.shell = for_shell(text)
        return message

    def __str__(self) -> str:
        return self  # so that `str(error)` keeps both spellings


def for_shell(text: str) -> str:
    """Return a message, or a text that holds options, as a user of the command line should read it."""
    return text.shell if isinstance(text, Message) else _EITHER.sub(r"\2", text)


def either(python: str, shell: str) -> str:
    """Return a part of a message that reads one way in Python and HTTP, and another on the command line."""
    return f"\ufdd0{Message(python)}\ufdd1{for_shell(shell)}\ufdd2"


def embedded(message: object) -> str:
    """Return a message or an error as a part of another message, with both its spellings."""
    return either(str(message), str(message))


def option(name: str, value: object = None, shell_value: str | None = None) -> str:
    """Name an option in a message, with a value if one is given, as the reader would type it.

    `shell_value` is the value on the command line, if it needs quotes there.

    | Call                          | Command line      | Python and HTTP    |
    | `option("min_rating")`        | `--min-rating`    | `min_rating`       |
    | `option("model", "ease")`     | `-m ease`         | `model='ease'`     |
    | `option("validation", False)` | `--no-validation` | `validation=False` |
    """
    flag = _SHORT_FLAGS.get(name) or f"--{'no-' if value is False else ''}{name.replace('_', '-')}"
    if value is None:
        return either(name, flag)
    return either(f"{name}={value!r}", flag if isinstance(value, bool) else f"{flag} {shell_value or value}")
