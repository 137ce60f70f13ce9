"""Parse the text of a filter or a boost, such as `price<5 and colour=red|blue`. It is never run as SQL.

A value is read as the column's cells are, so `£5` and `2024-03-01` work. Dates are compared to the
microsecond, and numbers to 15 digits. In a column of flags, `1`, `true` and `yes` are one value, and so are
`0`, `false` and `no`. A filter that no item meets gives an empty list and a warning.

`and` binds more tightly than `or`, and a semicolon separates parts that must all hold, as in
`price<5 or price>50; colour=red`. One text may hold 20 comparisons. A value may contain those words, as in
`genre=rock and roll`. Put it in quotes if it also holds a sign such as `=`. If no item has a value, the
warning suggests the nearest one.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.data.attributes import LIST_SEPARATOR

SIGN = re.compile(r"<=|>=|!=|==?|<|>")
JOINER = re.compile(r"(?i),?\s(?:and|or)\s|&&|\|\||[;,&]")
_START = re.compile(rf"([^<>=!]*)({SIGN.pattern})(.*)", re.DOTALL)
_QUOTED = re.compile(r"""(?:^|(?<=\|))\s*(?:"[^"]*"|'[^']*')""")
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_MOST_COMPARISONS = 20


class Comparison(NamedTuple):
    """A column's name as it was typed, a sign, and the values of which any one may match."""

    name: str
    sign: str
    values: tuple[str, ...]


Alternatives = list[list[Comparison]]
"""An item meets these if it meets every comparison in one of the inner lists."""


def parse_condition(
    text: str, use: str, is_column: Callable[[str], bool], is_cell: Callable[[str, str], bool]
) -> list[Alternatives]:
    """Return the parts of a condition that semicolons separate. An item must meet every part.

    `and` binds more tightly than `or`. Either word joins two comparisons only if a comparison follows it, so
    `genre=rock and roll` has one value. So has a text that `is_cell` finds in its column.
    """

    def bad(remedy: str) -> NeuralCFError:
        return NeuralCFError(f"Bad {option(use)} {text[:60]!r}. {remedy}")

    parts: list[Alternatives] = [[[]]]
    rest, name = text, ""
    for _ in range(_MOST_COMPARISONS):
        start = _START.fullmatch(rest)
        if not start or not (name := start[1].strip() or name) or start[3].strip()[:1] in "<>=":
            raise bad(
                "Write a column, one of = != < <= > >=, and a value, as in price<5 or colour=red|blue. "
                "Join several comparisons with 'and'."
            )
        if name.count("(") > name.count(")"):
            raise bad(
                "Brackets cannot group comparisons. Use a semicolon: 'price<5 or price>50; colour=red'."
            )
        if _is_range(start, is_column):
            rest = start[3]
            parts[-1][-1].append(Comparison(SIGN.split(rest)[0], _MIRRORED[start[2]], (_unquoted(name),)))
            continue
        joiner = _first_joiner(start[3], is_column)
        if joiner and is_cell(name, start[3]):
            joiner = None
        values = start[3][: joiner and joiner.start()]
        parts[-1][-1].append(Comparison(name, start[2], (*map(_unquoted, values.split(LIST_SEPARATOR)),)))
        if joiner is None:
            return parts
        if joiner[0] == ";":
            parts.append([[]])
        elif joiner[0].lower().split()[-1] in ("or", "||"):
            parts[-1].append([])
        rest = start[3][joiner.end() :]
    raise bad(f"It has more than {_MOST_COMPARISONS} comparisons. Write several values as colour=red|blue.")


def _is_range(start: re.Match[str], is_column: Callable[[str], bool]) -> bool:
    """Return whether a comparison has its column in the middle, as `1<price<5` has."""
    if start[2] not in _MIRRORED or not start[1].strip() or JOINER.search(f"{start[1]} ".replace(",", "")):
        return False
    second = _START.fullmatch(start[3])
    return bool(second and second[2] in _MIRRORED and is_column(second[1]) and not is_column(start[1]))


def _first_joiner(text: str, is_column: Callable[[str], bool]) -> re.Match[str] | None:
    """Return the word or mark after which the next comparison starts, given the text after a sign."""
    outside_quotes = _QUOTED.sub(lambda quoted: "x" * len(quoted[0]), text)
    before_unknown = None
    for joiner in JOINER.finditer(outside_quotes):
        if not (start := _START.fullmatch(outside_quotes, joiner.end())):
            continue
        if before_unknown and SIGN.search(outside_quotes, before_unknown.end(), joiner.start()):
            break
        if is_column(start[1]) or _is_range(start, is_column):
            return joiner
        if joiner[0] not in (",", "&"):  # these are common within values, such as addresses
            before_unknown = joiner  # the next column is misspelt, or is left out as in `price>1 and <5`
    return before_unknown


def _unquoted(value: str) -> str:
    value = value.strip()
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'" else value
