"""The HTML that a notebook shows for a model or a result. Every value is escaped."""

from collections.abc import Iterable
from html import escape


def paragraph(text: str) -> str:
    """Return a text as a paragraph, or nothing if it is empty."""
    return f"<p>{escape(text)}</p>" if text else ""


def table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> str:
    """Return a table, in which floats have four decimals and None is an empty cell."""
    body = "".join(_row("td", row) for row in rows)
    return f"<table><thead>{_row('th', header)}</thead><tbody>{body}</tbody></table>"


def folded(title: str, content: str) -> str:
    """Return HTML that stays hidden until its title is clicked."""
    return f"<details><summary>{escape(title)}</summary>{content}</details>"


def _row(tag: str, cells: Iterable[object]) -> str:
    texts = (
        "" if cell is None else f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in cells
    )
    return f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in texts)}</tr>"
