"""Write plain text and tables as Markdown."""

import html
import re
from collections.abc import Iterable, Sequence


def prose(text: str | None) -> str:
    """Return a help text as one line of Markdown that shows it as it is, with its flags as code."""
    parts = re.split(r"(`[^`]+`|(?<![\w'-])--?[a-z][a-z-]*)", " ".join((text or "").split()))
    parts[::2] = (re.sub(r"[\\*_|\[\]]", r"\\\g<0>", html.escape(part, quote=False)) for part in parts[::2])
    parts[1::2] = (code(part.strip("`")) for part in parts[1::2])
    return "".join(parts)


def paragraphs(text: str | None) -> str:
    """Return a docstring or a command's help as Markdown. Click marks a block of examples with a `\\b`."""
    blocks = (text or "").split("\n\n")
    return "\n\n".join(f"```text{one[1:]}\n```" if one.startswith("\b") else prose(one) for one in blocks)


def code(*values: object) -> str:
    """Return some values as code, separated by commas."""
    return ", ".join(f"`{value}`" for value in values)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table, or nothing if it has no rows."""
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines]) if lines else ""


def joined(*blocks: str) -> str:
    """Return the blocks that are not empty, with a blank line between each two."""
    return "\n\n".join(filter(None, blocks))
