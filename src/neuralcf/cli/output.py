"""Print lines, small tables and JSON. A terminal never gets to act on what a user's text holds."""

import json
import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from neuralcf.core.console import stderr
from neuralcf.core.spelling import Message, for_shell
from neuralcf.core.urls import without_passwords

# Control characters, line separators, bidirectional overrides, and the bytes of a name that is not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNLIMITED_WIDTH = 100_000


def printable(text: str) -> str:
    """Return the text on one line, with anything that a terminal would act on written as an escape."""
    return text if text.isprintable() else _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(line: str = "") -> None:
    """Print a line of the result to standard output."""
    print(printable(for_shell(line)))


def tell(message: str, style: str | None = None) -> None:
    """Print a notice, warning or error to standard error, clear of any progress bar."""
    text = "\n".join(map(printable, without_passwords(for_shell(message)).split("\n")))
    if sys.stderr.isatty():
        stderr().print(text, style=style)
    else:  # there is no colour and no moving bar, so Rich need not be imported
        print(text, file=sys.stderr, flush=True)


def print_json(document: Any) -> None:
    """Print a document as strict JSON, in which NaN and infinity become null."""
    print(json.dumps(_as_printed(document), indent=2, allow_nan=False, default=str))


def _as_printed(value: Any) -> Any:
    if isinstance(value, Message):
        return value.shell
    if isinstance(value, Mapping):
        return {key: _as_printed(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_as_printed(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, figures: bool = False) -> None:
    """Print a short table, folded to fit a terminal.

    With `figures`, all columns but the first are aligned right.
    """
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False, show_header=any(header))
    for position, name in enumerate(header):
        table.add_column(
            printable(name), justify="right" if figures and position else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(printable, row))
    width = None if sys.stdout.isatty() else _UNLIMITED_WIDTH
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))
