"""Check a log after it is read, for faults that would otherwise be trained on silently.

Each of these gives a warning that names its remedy:

- One user has 30% of the rows, or one item has half, and five times as many as the next. That is usually an
  id that means nobody, or no real item.
- There are ten users or more, and 95% of them have one item. That usually means that each order has its own
  id. If another column is named like a user's id, the log is refused until `user_col` chooses. If every user
  has one item and nothing describes the items, lists can only hold what is popular.
- The log has no times, but has an unused column of dates.
- A few users' rows are dated far outside the rest, such as in 1970 or 2099.
"""

import re
import shlex

import numpy as np

from neuralcf.core.errors import NeuralCFError, counted, log, some, warn
from neuralcf.core.spelling import option
from neuralcf.data.doubtful_ids import keep_option, refuse_packed, refuse_respelt
from neuralcf.data.interactions import Interactions
from neuralcf.data.vocabulary import GUEST_PREFIX, UNKNOWN, Vocabulary
from neuralcf.io import sample
from neuralcf.io.columns import first_row, unused_dates
from neuralcf.io.names import columns_for_role, mentions_user, name_words
from neuralcf.io.options import ReadOptions
from neuralcf.io.tables.engine import identifier, literal
from neuralcf.io.tables.table import Table

_FEWEST_USERS = 10
"""The smallest log that is checked. A smaller one is a toy example, whose statistics mean nothing."""
_FEWEST_ROWS = 20
_MANY_ROWS = 100
_NOBODY = re.compile(r"(?i)(0+|-1)(\.0)?|[0-]+|nil|guest|anonym\w*|unknown")
"""The ids that often stand for an anonymous visitor, but may also be real."""
_SQL_WORDS = ("like", "user", "order", "end", "in", "is", "on", "to", "from", "group", "default", "check")


def check_log(
    data: Interactions,
    table: Table,
    names: dict[str, str],
    options: ReadOptions,
) -> None:
    """Refuse a training log that is clearly wrong, and warn of doubts. `names` has each role's column."""
    unused = [name for name in table.sample if name not in (*names.values(), *data.schema.context)]
    if not table.headed:
        log.info(
            f"Its first row has {first_row(table, names)}. "
            f"That gives {counted(int((~data.is_guest).sum()), 'user')} and "
            f"{counted(len(data.items), 'item')}. If it is wrong, "
            f"give {option('user_col')} and {option('item_col')} by number."
        )
    _refuse_packed_items(data)
    _check_shares(data, table.headed)
    if _has_one_item_each(data):
        others = [
            name for name in unused if mentions_user(name) and not sample.holds_dates(table.sample[name])
        ]
        ids = [name for name in others if re.search(r"(id|mail|key|\bno|number)$", name_words(name))]
        if ids and options.user_col is None:
            raise NeuralCFError(
                f"Nearly every user in {names['user']!r} has one item, so the column may identify orders "
                f"and not people. Choose among {some([*ids, names['user']], 6)} with {option('user_col')}."
            )
        remedy = f"Try {some(others)} for {option('user_col')}" if others else f"Check {option('user_col')}"
        warn(
            f"Nearly every user in {names['user']!r} has one item, so the model can learn little about "
            f"which items go together. The column may identify orders and not people. {remedy}."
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
    """Return whether a log has more than a few users, and nearly all of them have a single item."""
    if len(data.users) < _FEWEST_USERS:
        return False
    some_item = np.zeros(len(data.users), np.int32)
    some_item[data.user] = data.item
    has_more = np.zeros(len(data.users), bool)
    has_more[data.user[some_item[data.user] != data.item]] = True
    return bool(has_more.mean() <= 0.05)


def _refuse_packed_items(data: Interactions) -> None:
    refuse_packed(data.items.ids, len(data), f"The column {data.schema.item_col!r}", data.schema.kept_ids)


def _dominant(codes: np.ndarray, ids: Vocabulary) -> tuple[str, int] | None:
    """Return the id, if any, that has at least five times the rows of any other, and its number of rows."""
    if len(codes) < _FEWEST_ROWS:
        return None
    counts = np.bincount(codes, minlength=2)
    top, runner_up = int(counts.argmax()), np.partition(counts, -2)[-2]
    return (ids.ids[top], int(counts[top])) if counts[top] >= 5 * runner_up else None


def _check_shares(data: Interactions, are_named: bool) -> None:
    """Refuse an id such as `0` that has far more rows than any other. Warn of any other such user or item."""
    for side, ids, least_share in (("user", data.users, 0.3), ("item", data.items, 0.5)):
        if not (found := _dominant(getattr(data, side), ids)):
            continue
        id_, count = found
        if id_ in data.schema.kept_ids or id_.startswith(GUEST_PREFIX):
            continue
        if len(ids) > 1:
            _refuse_nobody(data, side, id_, count)
        if count >= least_share * len(data) and (len(ids) > 3 or (len(ids) == 1 and not are_named)):
            remedy = f"Check {option(f'{side}_col')}" if len(ids) == 1 else _remedy(data, side, id_)
            warn(f"The {side} {id_[:60]!r} has {count / len(data):.0%} of the rows. {remedy}.")
    if data.session is not None and data.sessions is not None and len(data.sessions) > 1:
        found = _dominant(data.session[data.session != UNKNOWN], data.sessions)
        if found and np.ptp(data.user[data.session == data.sessions.indices([found[0]])[0]]):
            _refuse_nobody(data, "session", *found)


def _refuse_nobody(data: Interactions, side: str, id_: str, count: int) -> None:
    """Refuse a dominant id such as `0` or `guest`, unless its rows are few or `keep_id` names it."""
    is_many = count >= min(_MANY_ROWS, len(data) / 10)
    if is_many and _NOBODY.fullmatch(id_) and id_ not in data.schema.kept_ids:
        raise NeuralCFError(
            f"The {side} {id_!r} has {count:,} of {counted(len(data), 'row')}, far more than any other. "
            f"{_remedy(data, side, id_)}. If it is a real one, give {keep_option(id_)}."
        )


def _remedy(data: Interactions, side: str, id_: str) -> str:
    """Return the advice for an id that is no real user, item or session."""
    if side == "user":
        return f"If it stands for anonymous visitors, give {option('guest_id', id_)}"
    if side == "session":
        return f"If it stands for no session, empty its cells or give {option('session_col', 'none')}"
    condition = f"{_quoted(data.schema.item_col)}::VARCHAR != {literal(id_)}"
    return f"If it is no real item, give {_where(condition)}"


def _quoted(name: str) -> str:
    return (
        name if re.fullmatch(r"[A-Za-z_]\w*", name) and name.lower() not in _SQL_WORDS else identifier(name)
    )


def _where(condition: str) -> str:
    return option("where", condition, shlex.quote(condition))


def check_later_log(later: Interactions, trained: Interactions) -> None:
    """Refuse a later log that spells a model's ids differently, or brings a new anonymous id."""
    for side in ("user", "item"):
        ids, known = getattr(later, f"{side}s"), getattr(trained, f"{side}s")
        refuse_respelt(ids.ids, known, side, later.schema.kept_ids)
        if len(ids) > 1 and (found := _dominant(getattr(later, side), ids)) and found[0] not in known:
            _refuse_nobody(later, side, *found)
    if 2 * np.count_nonzero(trained.items.indices(later.items.ids) == UNKNOWN) > len(later.items):
        _refuse_packed_items(later)
