"""Decide which column of a table has each role: the user, the item, the time and so on."""

import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches

from neuralcf.core.errors import NeuralCFError, log, some
from neuralcf.core.spelling import option
from neuralcf.data.clocks import parse_clock
from neuralcf.data.schema import Schema
from neuralcf.io.options import ROLES, ReadOptions
from neuralcf.io.parse.positions import reads_as_order
from neuralcf.io.parse.times import looks_like_date
from neuralcf.io.tables.header import HeaderHints, Rows
from neuralcf.io.tables.table import Table

_OPTIONAL_GROUPINGS = ("session", "event")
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
# For each role, patterns for the words of a name, from the most certain to the least.
_ROLE_PATTERNS = {
    "user": (f"{_USER}s?{_ID}?|uid", f"(?:.* )?{_USER}{_ID}", f"{_USER} ?name|(person|account|player){_ID}?"),
    "item": (f"{_ITEM}s?{_ID}?|iid", f"(?:.* )?{_ITEM}{_ID}|.* (sku|asin)", f"{_ITEM} ?(name|title)"),
    "time": (
        f"(?:{_EVENT} ?)?(time|date|time ?stamp|date ?time|ts)(?: ?(utc|ms))?|when",
        f"{_NOT_THE_EVENT}(.*(date|timestamp|datetime)|.* (time|at|ts)|.*ed ?(at|on)|(date|timestamp) .*)",
    ),
    "position": (
        "(?:(event|item) ?)?(position|pos|step|seq|sequence)(?: ?(no|nr|num|number|index))?",
        "order",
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
    "session": (
        f"(?:.* )?(session|basket){_ID}?|(?:.* )?(order|invoice|cart|visit|transaction|receipt){_ID}|invoice",
    ),
    "event": ("(event|action|behaviou?r|interaction|activity) ?(type|name|kind)|event|action|behaviou?r",),
    "quantity": ("(.* )?(quantity|qty)( .*)?",),
}


def name_words(name: str) -> str:
    """Split a column's name into lower-case words, so that `CustomerID` gives `customer id`.

    A type after a colon, as in `user_id:token`, is left out.
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r":\w+$", "", name))
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def columns_for_role(role: str, names: Sequence[str]) -> list[str]:
    """Return the column names that fit a role best. Of `product` and `product_id`, only the second does."""
    words = {name: name_words(name) for name in names if len(name) < 100}
    for pattern in _ROLE_PATTERNS.get(role, ()):
        found = [name for name, text in words.items() if re.fullmatch(pattern, text)]
        if not found:
            continue
        id_stems = {re.sub(f"{_ID}$", "", words[name]) for name in found if re.search(f"{_ID}$", words[name])}
        found = [name for name in found if words[name] not in id_stems]
        # A name that the header repeats was given a suffix, as in `item_3`. It fits just as well.
        repeats = [
            other for other in names for name in found if re.fullmatch(rf"(?i){re.escape(name)}_\d+", other)
        ]
        return found + repeats
    return []


def match_column(name: str | None, names: Sequence[str]) -> str | None:
    """Return the one of `names` that `name` means, in any letter case and with any marks between words."""
    if name is None or name in names:
        return name
    letters = name_words(name).replace(" ", "")
    return next((other for other in names if letters and name_words(other).replace(" ", "") == letters), None)


def log_header_rules(options: ReadOptions, schema: Schema | None) -> HeaderHints:
    """Return how to recognise the header of a log, and what to call its columns if it has none."""

    def has(role: str, row: Sequence[str]) -> bool:
        given = getattr(options, f"{role}_col")
        remembered = getattr(schema, f"{role}_col", None)
        names = [name for name in (given, remembered) if name and not name.isdigit()]
        return bool(columns_for_role(role, row) or any(match_column(name, row) for name in names))

    def is_header(row: Sequence[str]) -> bool:
        return (has("user", row) or has("session", row)) and has("item", row)

    def default_names(rows: Rows) -> list[str]:
        third = rows[0][2] if rows and len(rows[0]) > 2 else ""
        is_time = looks_like_date(third) or re.fullmatch(r"\d{9,}", third) or parse_clock(third) is not None
        return ["user", "item", "time"] if is_time else ["user", "item", "rating", "time"]

    by_position = any((name or "").isdigit() for name in (options.user_col, options.item_col))
    return HeaderHints(is_header, default_names, by_position)


def find_columns(
    table: Table,
    options: ReadOptions,
    schema: Schema | None,
    roles: Sequence[str] = ROLES,
    context: Collection[str] = (),
) -> dict[str, str]:
    """Return the column for each role that the table has.

    The options decide first, then the schema of the model's log, and then the words in the columns' names. A
    `context` column is never taken for the time or the rating because of its name.
    """
    given = {role: name for role in roles if (name := getattr(options, f"{role}_col")) is not None}
    disabled = [role for role in given if given[role].lower() == "none" and role not in ("user", "item")]
    found = {role: require_column(table, role, name) for role, name in given.items() if role not in disabled}
    if "user" in found and found["user"] == found.get("item"):
        raise NeuralCFError(
            f"{option('user_col')} and {option('item_col')} are both {found['user']!r}. Name two columns."
        )

    for role, others in (("session", ("item", "time", "event")), ("event", ("user", "item", "time"))):
        if other := next((one for one in others if role in found and found.get(one) == found[role]), None):
            raise NeuralCFError(
                f"{option(f'{role}_col')} and {option(f'{other}_col')} are both {found[role]!r}. "
                "Name two columns."
            )

    free = _free_columns(table, found)
    for role in roles:
        if role not in given and (name := match_column(getattr(schema, f"{role}_col", None), free)):
            found[role] = name

    for role in roles:
        if role in given or role in found:
            continue
        free = _free_columns(table, found)
        plausible = columns_for_role(role, free)
        if role in _OPTIONAL_GROUPINGS:
            if schema is None or getattr(schema, f"{role}_col"):  # a model trained without one guesses none
                found |= _optional_column(table, role, [name for name in plausible if name not in context])
            continue
        if role == "user" and not plausible and "session" not in disabled:
            sessions = [found["session"]] if "session" in found else columns_for_role("session", free)
            if len(sessions) == 1 and (schema is None or schema.session_col):
                found["user"] = found["session"] = sessions[0]
                continue
        if role == "time" and schema is not None and schema.is_order and not schema.time_col:
            continue  # the model took the order of the rows
        if role == "time" and reads_as_order(options.time_format, schema):
            plausible = columns_for_role("position", free) or plausible
        plausible = [name for name in plausible if role in ("user", "item") or name not in context]
        if len(plausible) == 1:
            found[role] = plausible[0]
        elif role in ("user", "item") or (plausible and (schema is None or getattr(schema, f"{role}_col"))):
            raise _undecided_error(table, role, plausible)

    for role in ("user", "item", "rating", "event"):
        if found.get(role) in context:
            raise NeuralCFError(
                f"{option('context_col')} {found[role]!r} is the {role} column. Leave it out."
            )
    return {role: found[role] for role in roles if role in found}


def _optional_column(table: Table, role: str, plausible: list[str]) -> dict[str, str]:
    """Return the one column that could be the session or the event type. Of several, take none and say so."""
    if len(plausible) > 1:
        log.info(
            f"{table.name} has more than one column that could be the {role}, so none is used: "
            f"{some(plausible, 6)}. Choose with {option(f'{role}_col')}."
        )
    return {role: plausible[0]} if len(plausible) == 1 else {}


def _free_columns(table: Table, found: dict[str, str]) -> list[str]:
    """Return the columns that can still take a role. A column of weights or titles may have a second one."""
    taken = {name for role, name in found.items() if role not in ("weight", "title")}
    return [name for name in table.columns if name not in taken]


def column_at_position(table: Table, number: str) -> str | None:
    """Return the column that a number means in a table with no header, or None if it means none."""
    if (
        table.headed
        or not number.isdecimal()
        or not 0 <= int(number) - table.first_column < len(table.columns)
    ):
        return None
    return table.columns[int(number) - table.first_column]


def require_column(table: Table, role: str, name: str) -> str:
    """Return the column that a role's option names, or raise an error that suggests one."""
    if found := match_column(name.strip(), table.columns) or column_at_position(table, name):
        return found
    lowered = {column.lower(): column for column in table.columns}
    near = get_close_matches(name.lower(), lowered, 1)
    remedy = f"Did you mean {lowered[near[0]]!r}?" if near else f"It has {table.listed}."
    raise NeuralCFError(f"{table.name} has no column {name!r} for {option(f'{role}_col')}. {remedy}")


def _undecided_error(table: Table, role: str, plausible: list[str]) -> NeuralCFError:
    """Return the error for a role that several columns fit, or that none does."""
    if plausible:
        return NeuralCFError(
            f"{table.name} has more than one column that could be the {role}: {some(plausible, 6)}. "
            f"Choose with {option(f'{role}_col')}."
        )
    if len(table.columns) == 1:
        return NeuralCFError(
            f"{table.name} has one column, and a log needs two. Give its separator with {option('sep')}."
        )
    return NeuralCFError(
        f"{table.name} has no column named like {'an' if role == 'item' else 'a'} {role} id: it has "
        f"{table.listed}.\nChoose with {option(f'{role}_col')}. For a file with no header, "
        f"give {option('user_col', 1)} and {option('item_col', 2)}."
    )
