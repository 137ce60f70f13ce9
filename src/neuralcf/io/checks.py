"""One look at a log after it is read, for the faults that would otherwise train without a word."""

import re
import shlex
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import counted, log, some, warn
from neuralcf.core.spelling import on_command_line, option
from neuralcf.data.interactions import Interactions
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary
from neuralcf.io import sample
from neuralcf.io.columns import first_row, unused_dates
from neuralcf.io.names import columns_for_role, mentions_user
from neuralcf.io.options import ReadOptions
from neuralcf.io.tables.cells import TEXT
from neuralcf.io.tables.engine import identifier, literal
from neuralcf.io.tables.table import Table

_FEWEST_USERS = 10
"""A smaller log is an example, of which nothing can be told."""
_FEWEST_ROWS = 20
_NOBODY = re.compile(r"(?i)-?[01](\.0)?|n/?a|nan|null|none|nil|\\n|-|guest|anonym\w*|unknown|undefined")
_ROUNDED = r"^\d([.,]\d+)?[eE]\+\d\d$"
_SQL_WORDS = ("like", "user", "order", "end", "in", "is", "on", "to", "from", "group", "default", "check")
_IDS_TRIED = 1000


def check_log(
    data: Interactions,
    table: Table,
    names: dict[str, str],
    options: ReadOptions,
) -> None:
    """Warn of what looks wrong in a log for training. `names` has each role's column."""
    unused = [name for name in table.sample if name not in (*names.values(), *data.schema.context)]
    if not table.headed:
        log.info(
            f"Its first row has {first_row(table, names)}. "
            f"That gives {counted(int((~data.is_guest).sum()), 'user')} and "
            f"{counted(len(data.items), 'item')}. If it is wrong, "
            f"give {option('user_col')} and {option('item_col')} by number."
        )
    _check_shares(data, names, table.headed)
    if _has_one_item_each(data):
        others = [
            name for name in unused if mentions_user(name) and not sample.holds_dates(table.sample[name])
        ]
        remedy = f"Try {some(others)} for {option('user_col')}" if others else f"Check {option('user_col')}"
        warn(
            f"Nearly every user in {names['user']!r} has one item, "
            "so little can be learned of what goes together. "
            f"It may be an id for each order, and not for each person. {remedy}."
        )
    if "time" not in names and options.time_col is None and not data.schema.is_order:
        dates = [
            name
            for name in unused_dates(table, unused)
            if len(set(table.sample[name])) > 1 and not columns_for_role("time", [name])
        ]
        if dates:
            warn(
                f"The log has no times, though {some(dates, 6)} {'holds' if len(dates) == 1 else 'hold'} "
                "dates. "
                f"Choose one with {option('time_col')}, or give {option('time_col', 'none')}."
            )


def _has_one_item_each(data: Interactions) -> bool:
    """Return whether nearly all of a log's users, who are not just a few, have a single item."""
    if len(data.users) < _FEWEST_USERS:
        return False
    some_item = np.zeros(len(data.users), np.int32)
    some_item[data.user] = data.item
    has_more = np.zeros(len(data.users), bool)
    has_more[data.user[some_item[data.user] != data.item]] = True
    return bool(has_more.mean() <= 0.05)


def _check_shares(data: Interactions, names: dict[str, str], are_named: bool) -> None:
    """Warn of a user or an item with a large share of the rows, and several times those of the next."""
    if len(data) < _FEWEST_ROWS:
        return
    for side, ids in (("user", data.users.ids), ("item", data.items.ids)):
        counts = np.bincount(getattr(data, side), minlength=2)
        top, runner_up = int(counts.argmax()), np.partition(counts, -2)[-2]
        share, is_nobody = counts[top] / len(data), bool(_NOBODY.fullmatch(ids[top]))
        if data.is_guest[top] if side == "user" else share < 0.5:
            continue
        if (
            share >= (0.1 if is_nobody else 0.3)
            and counts[top] >= 5 * runner_up
            and (is_nobody or len(ids) > 3 or (len(ids) == 1 and not are_named))
        ):
            if len(ids) == 1 and not is_nobody:
                remedy = f"Check {option(f'{side}_col')}"
            elif side == "user":
                remedy = f"If it stands for nobody, give {option('guest_id', ids[top])}"
            else:
                condition = f"{_quoted(names[side])}::VARCHAR != {literal(ids[top])}"
                remedy = f"If it is no real item, give {_where(condition)}"
            warn(f"The {side} {ids[top][:60]!r} has {share:.0%} of the rows. {remedy}.")


def _quoted(name: str) -> str:
    return (
        name if re.fullmatch(r"[A-Za-z_]\w*", name) and name.lower() not in _SQL_WORDS else identifier(name)
    )


def _where(condition: str) -> str:
    return option("where", shlex.quote(condition) if on_command_line() else condition)


def check_digits(ids: pa.Array, column: str) -> None:
    """Warn if a spreadsheet has rounded some of a column's distinct ids to a form such as 4.71020E+12."""
    if len(rounded := ids.filter(pc.match_substring_regex(ids.cast(TEXT), _ROUNDED))):
        warn(
            f"{column!r} has ids such as {rounded[0].as_py()!r}, whose digits were lost in a spreadsheet, "
            "so different "
            "ones have merged. Export the column again as text."
        )


def check_spelling(ids: Sequence[str] | np.ndarray, known: Vocabulary, side: str) -> None:
    """Warn of later ids that match a model's only after a `.0` or leading zeros are added or taken away."""
    ids = np.asarray(ids, dtype=object)
    unknown = list(dict.fromkeys(ids[known.indices(ids) == UNKNOWN][:_IDS_TRIED]))
    numbers = {id_: match[1] for id_ in unknown if (match := re.fullmatch(r"0*(\d+)(\.0+)?", id_))}
    widths = {len(id_) for id_ in known.ids[:_IDS_TRIED] if id_.startswith("0")} if numbers else ()
    twins = {
        id_: twin
        for id_, number in numbers.items()
        for twin in (f"{number}.0", *map(number.zfill, widths), number)
        if twin in known
    }
    if 2 * len(twins) >= len(unknown) > 0:
        id_, twin = next(iter(twins.items()))
        warn(
            f"The model has no {side} {id_!r}, but has {twin!r}, and ids are compared as text. "
            "A spreadsheet or pandas "
            f"may have changed {counted(len(twins), 'such id')} or more. Save them as text, "
            "as they were in training."
        )


def check_later_log(later: Interactions, trained: Interactions) -> None:
    """Warn of a later log whose ids are spelt differently from those of a model's."""
    check_spelling(later.users.ids, trained.users, "user")
    check_spelling(later.items.ids, trained.items, "item")
