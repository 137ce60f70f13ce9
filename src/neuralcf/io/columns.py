"""Decide which column of a table has each role: the user, the item, the time and so on.

A column's role is guessed from the words in its name, in any letter case. The common Korean, Japanese,
Chinese, German, French and Spanish words are known too. A column that already has a role is never guessed to
have another.

It is an error if no column fits the user or the item, or if two fit one role. The session and the type of
event are exceptions: if two columns fit, neither is used, and a notice says so.

The first 200 rows must bear a guess out:

- An id is not a timestamp or JSON. An order's line number, or an empty column, gives way to another
  candidate.
- A rating is not a code of five digits or more. A column with a name such as `session_time` is not the time
  if its numbers would fall in 1970.
- If no name fits the time, it is the only column of dates, or else of Unix times from 1995 to 2040. A date
  and a clock time in two columns are joined, as `time_col="Date+Time"` would join them.

In a table with no header, a column of dates or Unix times is the time. The first two other columns are the
user and the item, and a third column of numbers is the rating. To change that, give positions, which count
from 1 in a file and are the column labels of a DataFrame.

A later table for a model is first tried with the column names, date format and time zone of its training log.
If the model was trained with no sessions, none are guessed.
"""

import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches

from neuralcf.core.errors import NeuralCFError, log, some
from neuralcf.core.spelling import either, option
from neuralcf.data.schema import Schema
from neuralcf.io import sample
from neuralcf.io.names import (
    DEVICE_ID,
    NOT_THE_EVENT,
    columns_for_role,
    match_column,
    may_be_duration,
    may_be_unix_time,
    name_words,
)
from neuralcf.io.options import ROLES, ReadOptions
from neuralcf.io.parse.positions import reads_as_order
from neuralcf.io.parse.times import DATE_PATTERNS
from neuralcf.io.tables.header import HeaderHints, Rows
from neuralcf.io.tables.matrix import looks_like_matrix
from neuralcf.io.tables.table import Table

_IDS = ("user", "item")
_OPTIONAL_GROUPINGS = ("session", "event")


def log_header_rules(options: ReadOptions, schema: Schema | None) -> HeaderHints:
    """Return how to recognise the header of a log, and what to call its columns if it has none."""

    def named(role: str) -> list[str]:
        names = getattr(options, f"{role}_col"), getattr(schema, f"{role}_col", None)
        return [name for name in names if name and not name.isdigit()]

    def has(role: str, row: Sequence[str]) -> bool:
        return bool(columns_for_role(role, row) or any(match_column(name, row) for name in named(role)))

    return HeaderHints(
        is_header=lambda row: (
            (has("user", row) or has("session", row) or bool(columns_for_role("till number", row)))
            and has("item", row)
        ),
        default_names=lambda rows: _names_by_cells(rows, options, schema),
        headless=any((name or "").isdigit() for name in (options.user_col, options.item_col)),
        has_item=lambda row: has("item", row),
        named=(
            *(name for role in ROLES for name in named(role)),
            *(options.context_col or ()),
            *(schema.context if schema else ()),
        ),
    )


def _names_by_cells(rows: Rows, options: ReadOptions, schema: Schema | None) -> list[str]:
    """Name the columns of a log with no header: user, item, rating and time, as far as the cells allow."""
    width = max(map(len, rows), default=0)
    columns = [[row[position] for row in rows if position < len(row)] for position in range(width)]
    is_order = reads_as_order(options.time_format, schema)
    dated = [
        position
        for position, cells in enumerate(columns)
        if sample.holds_dates(cells) or sample.holds_weekly_times(cells)
    ]
    time = dated[0] if dated and width > 2 else None
    if (
        time is None
        and width > 2
        and sample.holds_codes(columns[2])
        and min(map(len, sample.filled(columns[2]))) > 8
    ):
        time = 2
    elif time is None and width > 3:
        trusted = (
            is_order
            or options.time_format
            or (schema is not None and schema.time_col)
            or set(columns[3]) == {"0"}
        )
        if (sample.holds_numbers(columns[3]) and (trusted or not sample.falls_in_1970(columns[3]))) or (
            options.time_format and not is_order
        ):
            time = 3
    names = [""] * width
    for role, position in zip(
        _IDS, (position for position in range(width) if position != time), strict=False
    ):
        names[position] = role
    if time is not None:
        names[time] = "time"
    if (
        width > 2
        and not names[2]
        and (not sample.filled(columns[2]) or sample.holds_numbers(sample.filled(columns[2])[:1]))
    ):
        names[2] = "rating"
    return names


def find_columns(
    table: Table,
    options: ReadOptions,
    schema: Schema | None,
    roles: Sequence[str] = ROLES,
    context: Collection[str] = (),
) -> dict[str, str]:
    """Return the column for each role that the table has.

    The options decide first, then the schema of the model's log, and then the columns' names and first cells.
    A `context` column is never guessed to have a role other than the user's or the item's.
    """
    given = {role: name for role in roles if (name := getattr(options, f"{role}_col")) is not None}
    disabled = [role for role in given if given[role].lower() == "none" and role not in _IDS]
    found = {role: require_column(table, role, name) for role, name in given.items() if role not in disabled}
    _refuse_clashes(found)
    if not table.headed and not all(role in given for role in _IDS):
        _refuse_doubtful_positions(table, given)

    free = _free_columns(table, found)
    for role in roles:
        remembered = getattr(schema, f"{role}_col", None)
        if role not in given and (name := match_column(remembered, free) or _joined(table, role, remembered)):
            found[role] = name

    for role in roles:
        if role in given or role in found:
            continue
        free = [name for name in _free_columns(table, found) if role in _IDS or name not in context]
        plausible = _plausible(table, role, free, options, schema)
        if role == "user" and not plausible and "session" not in disabled:
            sessions = [found["session"]] if "session" in found else _plausible_sessions(table, free)
            if len(sessions) == 1 and (schema is None or schema.session_col):
                found["user"] = found["session"] = sessions[0]
                continue
        if len(plausible) == 1:
            found[role] = plausible[0]
        elif plausible and role in _OPTIONAL_GROUPINGS:
            log.info(
                f"{table.name} has more than one column that could be the {role}, so none is used: "
                f"{some(plausible, 6)}. Choose with {option(f'{role}_col')}."
            )
        elif role in _IDS or (plausible and (schema is None or getattr(schema, f"{role}_col"))):
            raise _undecided_error(table, role, plausible)

    for role in ("user", "item", "rating", "event"):
        if found.get(role) in context:
            raise NeuralCFError(
                f"{option('context_col')} {found[role]!r} is the {role} column. Leave it out."
            )
    return {role: found[role] for role in roles if role in found}


def _plausible(
    table: Table, role: str, free: list[str], options: ReadOptions, schema: Schema | None
) -> list[str]:
    """Return the free columns that fit a role best, by their names and their first cells."""
    if role in _OPTIONAL_GROUPINGS and schema is not None and not getattr(schema, f"{role}_col"):
        return []  # a model that was trained without one guesses none
    if role == "time":
        return _plausible_times(table, free, options, schema)
    if role == "session":
        return _plausible_sessions(table, free)
    if role == "rating":
        return _plausible_ratings(table, free, may_be_loose=schema is None or bool(schema.rating_col))
    best = columns_for_role(role, free)
    if role not in _IDS or not table.headed or not best:
        return best
    free = [name for name in free if name not in best or sample.could_be_ids(table.sample[name])]
    best = columns_for_role(role, free)
    devices = [name for name in free if role == "user" and re.fullmatch(DEVICE_ID, name_words(name))]
    if len(devices) == 1 and any(2 * table.sample[name].count("") > len(table.sample[name]) for name in best):
        return devices  # as in Google Analytics, where few visitors log in
    # An empty column, or the number of an order's line, is only taken if there is no other.
    poor = [
        name
        for name in best
        if not any(table.sample[name]) or (role == "item" and sample.holds_line_numbers(table.sample[name]))
    ]
    others = [
        name
        for name in columns_for_role(role, [one for one in free if one not in poor])
        if any(table.sample[name])
    ]
    return others if poor and len(others) == 1 else best


def _plausible_ratings(table: Table, free: list[str], may_be_loose: bool) -> list[str]:
    """Return the columns named like a rating. A vaguer name needs stronger evidence from the cells.

    A column of words such as `true` or `dislike` is skipped here, to be read as labels or event types.
    """
    cells = table.sample
    foreign = [name for name in columns_for_role("foreign rating", free) if sample.holds_numbers(cells[name])]
    stars = [name for name in free if may_be_loose and name in cells and sample.holds_stars(cells[name])]
    return [
        name
        for name in columns_for_role("rating", free) or foreign or columns_for_role("loose rating", stars)
        if not sample.holds_codes(cells[name]) and not sample.holds_verdicts(cells[name])
    ]


def _plausible_sessions(table: Table, free: list[str]) -> list[str]:
    """Return the columns named like a session. A bare `Transaction` may also hold a type or an amount.

    Shopify's export has an order's number, such as `#1001`, under `Name`.
    """
    numbered = [
        name
        for name in columns_for_role("till number", free)
        if sample.holds_serial_numbers(table.sample[name])
    ]
    orders = [name for name in free if name_words(name) in ("name", "order") and name in table.sample]
    return (
        columns_for_role("session", free)
        or numbered
        or [name for name in orders if sample.holds_order_numbers(table.sample[name])]
    )


def _plausible_times(table: Table, free: list[str], options: ReadOptions, schema: Schema | None) -> list[str]:
    if reads_as_order(options.time_format, schema):
        if schema is not None and schema.is_order and not schema.time_col:
            return []  # the model took the order of the rows
        return columns_for_role("position", free) or columns_for_role("time", free)
    cells = table.sample
    own = [name for name in free if name in cells and name not in table.partitions]
    named = columns_for_role("time", own) or columns_for_role(
        "time", [name for name in free if name in cells]
    )
    if (
        not options.time_format
    ):  # `session_time` may be a duration, though a plain `time` is taken at its word
        named = [
            name for name in named if not may_be_duration(name) or not sample.falls_in_1970(cells[name], name)
        ]
    clocks = [name for name in own if sample.holds_clocks(cells[name])]
    named = (
        [name for name in named if name not in clocks]
        if len(clocks) == 1 and unused_dates(table, free)
        else named
    )
    if not named and (schema is None or schema.time_col):
        foreign = [
            name
            for name in columns_for_role("foreign time", own)
            if sample.holds_dates(cells[name]) or sample.holds_codes(cells[name])
        ]
        named = foreign or unused_dates(table, free)
        if len(named) > 1:
            return []  # a warning names them once the log is read
    if (
        len(named) == 1
        and len(clocks) == 1
        and sample.holds_days(cells[named[0]])
        and _is_the_clock(clocks[0], options)
    ):
        return [table.join(named[0], clocks[0])]
    finer = [name for name in named if not name_words(name).endswith("date")]
    same_event = len({re.sub(r" ?(date|time ?stamp|time|ts)$", "", name_words(name)) for name in named}) == 1
    return finer if len(finer) == 1 and same_event and not sample.falls_in_1970(cells[finer[0]]) else named


def _is_the_clock(name: str, options: ReadOptions) -> bool:
    """Return whether a column of clock times is the event's own, and not a duration."""
    is_named = (
        columns_for_role("time", [name])
        or columns_for_role("foreign time", [name])
        or name_words(name) in ("heure", "hora", "hour")
    )
    return bool(is_named) and (
        options.time_format is None
        or "%H" in options.time_format
        or "%I" in options.time_format
        or options.time_format in DATE_PATTERNS
    )


def unused_dates(table: Table, free: Sequence[str]) -> list[str]:
    """Return the columns that could be the event's time: those with dates, or else with Unix times."""
    names = [name for name in free if name in table.sample and re.match(NOT_THE_EVENT, name_words(name))]
    return [name for name in names if sample.holds_dates(table.sample[name])] or [
        name for name in names if sample.holds_unix_times(table.sample[name]) and may_be_unix_time(name)
    ]


def _joined(table: Table, role: str, name: str | None) -> str | None:
    """Return the column for a time that is named like `Date+Time`, if the table has both parts."""
    date, plus, clock = (name or "").partition("+")
    parts = [match_column(part.strip(), table.columns) for part in (date, clock)]
    return table.join(parts[0], parts[1]) if role == "time" and plus and parts[0] and parts[1] else None


def _refuse_clashes(found: dict[str, str]) -> None:
    """Refuse options that give one column two roles which it cannot have at once."""
    for role, others in (
        ("user", ("item",)),
        ("session", ("item", "time", "event")),
        ("event", ("user", "item", "time")),
    ):
        for other in others:
            if role in found and found.get(other) == found[role]:
                raise NeuralCFError(
                    f"{option(f'{role}_col')} and {option(f'{other}_col')} are both {found[role]!r}. "
                    "Name two columns."
                )


def _refuse_doubtful_positions(table: Table, given: Collection[str]) -> None:
    """Refuse a table with no header in which the first two columns may well not be the user and the item."""
    cells, first = table.sample, table.first_column
    corner = next(iter(cells.values()))[:1]
    if corner and (not corner[0] or columns_for_role("user", corner)) and looks_like_matrix(cells):
        raise _matrix_error(table)
    if "rating" in cells and "rating" not in given and sample.holds_codes(cells["rating"]):
        is_label = len(set(cells["user"])) == 1 and cells["user"][0].isalpha()
        user, item = (
            table.columns.index(name) + first for name in (("item", "rating") if is_label else _IDS)
        )
        raise NeuralCFError(
            f"{table.name} has no header, and its first row would be read as {first_row(table)}. That value "
            "does not look like a rating.\nGive the id columns by number, such as "
            f"{option('user_col', user)} {either('and ', '')}{option('item_col', item)}."
        )


def first_row(table: Table, names: dict[str, str] | None = None) -> str:
    """Return the first row's cells, each beside its role or else its column's name, for a message."""
    roles = {name: role for role, name in reversed((names or {}).items())}
    cells = {
        name: cells[0][:40]
        for name, cells in table.sample.items()
        if cells and (names is None or name in roles)
    }
    return ", ".join(f"{roles.get(name, name)} = {cell!r}" for name, cell in list(cells.items())[:8])


def _free_columns(table: Table, found: dict[str, str]) -> list[str]:
    """Return the columns that can still take a role. A column of weights or titles may have a second one."""
    taken = {name for role, name in found.items() if role not in ("weight", "title")}
    return [name for name in table.columns if name not in taken]


def column_at_position(table: Table, number: str) -> str | None:
    """Return the column that a number means, or None if it means none."""
    if not number.isdecimal() or not 0 <= int(number) - table.first_column < len(table.columns):
        return None
    return table.columns[int(number) - table.first_column]


def require_column(table: Table, role: str, name: str) -> str:
    """Return the column that a role's option names, or raise an error that suggests one."""
    if (
        found := match_column(name.strip(), table.columns)
        or column_at_position(table, name)
        or _joined(table, role, name)
    ):
        return found
    lowered = {column.lower(): column for column in table.columns}
    near = get_close_matches(name.lower(), lowered, 1)
    remedy = f"Did you mean {lowered[near[0]]!r}?" if near else f"It has {table.listed}."
    raise NeuralCFError(f"{table.name} has no column {name!r} for {option(f'{role}_col')}. {remedy}")


def _matrix_error(table: Table) -> NeuralCFError:
    return NeuralCFError(
        f"{table.name} seems to have a row for each user and a column for each item. If so, give "
        f"{option('format', 'matrix')}.\nIf not, name the id columns with {option('user_col')} and "
        f"{option('item_col')}."
    )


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
    if looks_like_matrix(table.sample) and not columns_for_role("item", table.columns):
        return _matrix_error(table)
    if unfit := columns_for_role(
        role, [name for name in table.sample if not sample.could_be_ids(table.sample[name])]
    ):
        return NeuralCFError(
            f"The column {unfit[0]!r} of {table.name} holds "
            f"{next(filter(None, table.sample[unfit[0]]))[:40]!r}, which does not look like the {role}'s "
            f"id. The table has {table.listed}.\nChoose with {option(f'{role}_col')}."
        )
    if role == "user" and columns_for_role("item", table.columns):
        return NeuralCFError(
            f"{table.name} has no column named like a user id: it has {table.listed}.\n"
            "One person's history is not enough, because a model learns from what many people do. "
            f"If a column tells people or orders apart, choose it with {option('user_col')} or "
            f"{option('session_col')}."
        )
    return NeuralCFError(
        f"{table.name} has no column named like {'an' if role == 'item' else 'a'} {role} id: it has "
        f"{table.listed}.\nChoose with {option(f'{role}_col')}. For a file with no header, "
        f"give {option('user_col', 1)} and {option('item_col', 2)}."
    )
