"""Which column of a table is the user, the item, the time and so on."""

import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches

from neuralcf.core.errors import NeuralCFError, some
from neuralcf.data.clocks import parse_clock
from neuralcf.data.schema import Schema
from neuralcf.io.options import ReadOptions
from neuralcf.io.parse.times import looks_like_date
from neuralcf.io.tables.header import Expected, Rows
from neuralcf.io.tables.table import Table

ROLES = ("user", "item", "time", "rating", "weight", "title")
_ID = "(?: ?(?:id|code|no|nr|num|number|key|idx|index|uuid|ref))"
_USER = "(user|customer|cust|client|member|visitor|buyer|shopper|reviewer|listener|viewer|reader|subscriber)"
_ITEM = (
    "(item|product|prod|movie|film|artist|track|song|album|book|article|stock|sku|asin|isbn|game|video|anime"
    "|app|business|venue|recipe|course|listing)"
)
_EVENT = (
    "(event|order|invoice|purchase|transaction|review|rating|click|view|visit|unix|unix ?review|created?)"
)
_NOT_THE_EVENT = r"(?!.*(birth|release|sign ?up|regist|expir|join|update|valid|watch time|play time|dwell))"
# For each role, patterns for the words of a name, from the surest to the least sure.
_NAMES = {
    "user": (f"{_USER}s?{_ID}?|uid", f"(?:.* )?{_USER}{_ID}", f"{_USER} ?name|(person|account|player){_ID}?"),
    "item": (f"{_ITEM}s?{_ID}?|iid", f"(?:.* )?{_ITEM}{_ID}|.* (sku|asin)", f"{_ITEM} ?(name|title)"),
    "time": (
        f"(?:{_EVENT} ?)?(time|date|time ?stamp|date ?time|ts)(?: ?(utc|ms))?|when",
        f"{_NOT_THE_EVENT}(.*(date|timestamp|datetime)|.* (time|at|ts)|.*ed ?(at|on)|(date|timestamp) .*)",
    ),
    "rating": (
        "ratings?|stars?",
        "(user|book|movie|star|review) ?(rating|score)|rating ?value|score|overall",
    ),
    "text": (
        f"(?:(?:{_ITEM}|original|primary|display) ?)?(title|titel)",
        f"(?:(?:{_ITEM}|{_USER}|display|full|first|last) ?)?name",
        f"(?:(?:{_ITEM}|short|long) ?)?(description|desc)",
    ),
    "quantity": ("(.* )?(quantity|qty)( .*)?",),
}


def words(name: str) -> str:
    """`CustomerID` -> `customer id`. A type after a colon, as in `user_id:token`, is left out."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r":\w+$", "", name))
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def candidates(role: str, names: Sequence[str]) -> list[str]:
    """The names that fit a role best. Of `product` and `product_id`, only the second does."""
    worded = {name: words(name) for name in names if len(name) < 100}
    for pattern in _NAMES.get(role, ()):
        if found := [name for name, text in worded.items() if re.fullmatch(pattern, text)]:
            with_id = {re.sub(f"{_ID}$", "", worded[n]) for n in found if re.search(f"{_ID}$", worded[n])}
            found = [name for name in found if worded[name] not in with_id]
            return found + [
                n for n in names for name in found if re.fullmatch(rf"(?i){re.escape(name)}_\d+", n)
            ]
    return []


def match(name: str | None, names: Sequence[str]) -> str | None:
    """The column that `name` means, in any letter case and with any marks between its words."""
    if name is None or name in names:
        return name
    squeezed = words(name).replace(" ", "")
    return next((other for other in names if squeezed and words(other).replace(" ", "") == squeezed), None)


def expected_log(options: ReadOptions, schema: Schema | None) -> Expected:
    """How to tell the header of a log, and what its columns are called if it has none."""

    def has(role: str, row: Sequence[str]) -> bool:
        given, remembered = getattr(options, f"{role}_col"), getattr(schema, f"{role}_col", None)
        names = [name for name in (given, remembered) if name and not name.isdigit()]
        return bool(candidates(role, row) or any(match(name, row) for name in names))

    def is_header(row: Sequence[str]) -> bool:
        return has("user", row) and has("item", row)

    def default_names(rows: Rows) -> list[str]:
        third = rows[0][2] if rows and len(rows[0]) > 2 else ""
        is_time = looks_like_date(third) or re.fullmatch(r"\d{9,}", third) or parse_clock(third) is not None
        return ["user", "item", "time"] if is_time else ["user", "item", "rating", "time"]

    return Expected(
        is_header, default_names, any((name or "").isdigit() for name in (options.user_col, options.item_col))
    )


def find_columns(
    table: Table,
    options: ReadOptions,
    schema: Schema | None,
    roles: Sequence[str] = ROLES,
    context: Collection[str] = (),
) -> dict[str, str]:
    """Role -> column: as the options say, else as the model's log had it, else by the words in its name.

    A `context` column is not taken for the time or the rating because of its name.
    """
    given = {role: name for role in roles if (name := getattr(options, f"{role}_col")) is not None}
    off = [role for role in given if given[role].lower() == "none" and role not in ("user", "item")]
    found = {role: given_column(table, role, name) for role, name in given.items() if role not in off}
    if "user" in found and found["user"] == found.get("item"):
        raise NeuralCFError(f"--user-col and --item-col are both {found['user']!r}. Name two columns.")
    taken = {name for role, name in found.items() if role not in ("weight", "title")}
    free = [name for name in table.columns if name not in taken]
    for role in roles:
        if role not in given and (name := match(getattr(schema, f"{role}_col", None), free)):
            found[role] = name
    for role in roles:
        if role in given or role in found:
            continue
        taken = {name for other, name in found.items() if other not in ("weight", "title")}
        fitting = candidates(role, [name for name in table.columns if name not in taken])
        fitting = [name for name in fitting if role in ("user", "item") or name not in context]
        if len(fitting) == 1:
            found[role] = fitting[0]
        elif role in ("user", "item") or (fitting and (schema is None or getattr(schema, f"{role}_col"))):
            raise _undecided(table, role, fitting)
    for role in ("user", "item", "rating"):
        if found.get(role) in context:
            raise NeuralCFError(f"--context-col {found[role]!r} is the {role} column. Leave it out.")
    return {role: found[role] for role in roles if role in found}


def position(table: Table, number: str) -> str | None:
    """The column that a number means in a table with no header."""
    if (
        table.headed
        or not number.isdecimal()
        or not 0 <= int(number) - table.first_column < len(table.columns)
    ):
        return None
    return table.columns[int(number) - table.first_column]


def given_column(table: Table, role: str, name: str) -> str:
    if found := match(name.strip(), table.columns) or position(table, name):
        return found
    lowered = {column.lower(): column for column in table.columns}
    near = get_close_matches(name.lower(), lowered, 1)
    remedy = f"Did you mean {lowered[near[0]]!r}?" if near else f"It has {table.listed}."
    raise NeuralCFError(f"{table.name} has no column {name!r} for --{role}-col. {remedy}")


def _undecided(table: Table, role: str, fitting: list[str]) -> NeuralCFError:
    if fitting:
        return NeuralCFError(
            f"{table.name} has more than one column that could be the {role}: {some(fitting, 6)}. "
            f"Choose with --{role}-col."
        )
    if len(table.columns) == 1:
        return NeuralCFError(
            f"{table.name} has one column, and a log needs two. Give its separator with --sep."
        )
    return NeuralCFError(
        f"{table.name} has no column named like {'an' if role == 'item' else 'a'} {role} id: it has "
        f"{table.listed}.\nChoose with --{role}-col. For a file with no header, "
        "give --user-col 1 --item-col 2."
    )
