"""Add later events to a log, or remove users and items from it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError, counted, log
from neuralcf.core.spelling import option
from neuralcf.data.feedback import default_type
from neuralcf.data.interactions import Interactions
from neuralcf.data.schema import ORDER
from neuralcf.data.vocabulary import GUEST_PREFIX, UNKNOWN, Vocabulary

_UNTYPED = "(earlier rows)"
"""The type that a log's likes get when later rows bring its first types of event."""
_REQUIRED_FIELDS = {"time": "dates and times", "clock": "weekdays with clock times", "weight": "weights"}
"""The fields that new events must have if the old ones do, each with its name in a message."""


def extended(old: Interactions, new: Interactions) -> Interactions:
    """Return `old` followed by the events of `new` that it lacks. New ids are indexed after the old ones.

    An event of `new` is a duplicate if an event of `old` equals it in every field that `old` stores, context
    included. Repeats within one log all count: of three equal new events, two old ones leave one to add.
    In a log that has only an order, the added events come after their user's old ones.
    """
    _check_fields(old, new)
    merged, new_rows = concatenated(old, new), len(old) + np.arange(len(new))
    are_row_numbers = old.schema.is_order and new.schema.time_col is None
    duplicates = (_retold_histories if are_row_numbers else _duplicates)(merged, len(old))
    merged = merged.take(np.concatenate([np.arange(len(old)), new_rows[~duplicates]]))
    if old.schema.is_order and 0 < len(old) < len(merged):
        return replace(merged, time=_continued_order(merged, len(old), are_row_numbers))
    return merged


def with_feedback_of(old: Interactions, new: Interactions) -> Interactions:
    """Return `old` with the types of event, and the columns about likes, that only `new` has.

    `new` was read under the rule of `old`. No old event changes its kind.
    """
    schema = old.schema
    fields: dict[str, Any] = {}
    changes: dict[str, Any] = {}
    if new.event is not None and (old.event is not None or not schema.all_likes):
        names = "event_types", "event_meanings", "views_are_likes", "targets", "dislikes"
        changes |= {name: getattr(new.schema, name) for name in names}
        if old.event is None:
            changes["event_col"] = new.schema.event_col
            changes["event_types"] += (_UNTYPED,)
            changes["event_meanings"] = changes["event_meanings"] | {_UNTYPED: "like"}
            changes["targets"] += (_UNTYPED,) * bool(changes["targets"])
            fields["event"] = np.full(len(old), len(new.schema.event_types), np.int8)
    if new.rating is not None and not schema.all_likes:
        of_scale = "rating_scale", "ratings_are_counts", "unrated_code"
        changes |= {name: getattr(new.schema, name) for name in of_scale}
        if old.rating is None:
            changes["rating_col"], fields["rating"] = (
                new.schema.rating_col,
                np.full(len(old), np.nan, np.float32),
            )
    if new.quantity is not None and old.quantity is None:
        fields["quantity"] = np.ones(len(old), np.float32)
    if new.outcome is not None and old.outcome is None:
        fields["outcome"] = np.zeros(len(old), np.int8)
    for name in ("quantity_col", "label_col", "status_col"):
        changes[name] = getattr(schema, name) or getattr(new.schema, name)
    return replace(old.with_schema(**changes), **fields)


def concatenated(old: Interactions, new: Interactions) -> Interactions:
    """Return the events of both logs, with the fields of `old`. New ids are indexed after the old ones."""
    users = old.users.extended(new.users)
    user_indices = users.indices(new.users.ids)
    catalog = old.catalog.extended(new.catalog)
    item_indices = catalog.ids.indices(new.items.ids)

    new_events = {
        "rating": np.full(len(new), np.nan, np.float32),
        "event": np.full(len(new), default_type(old.schema), np.int8),
        "quantity": np.ones(len(new), np.float32),
        "outcome": np.zeros(len(new), np.int8),
        "session": np.full(len(new), UNKNOWN, np.int32),
    }
    new_events |= new.events | {"user": user_indices[new.user], "item": item_indices[new.item]}
    changes: dict[str, Any] = {"users": users, "catalog": catalog, "access": old.access & new.access}
    kept_ids = tuple(dict.fromkeys((*old.schema.kept_ids, *new.schema.kept_ids)))
    changes["schema"] = old.schema.model_copy(update={"kept_ids": kept_ids})
    if old.sessions is not None and new.sessions is not None:
        changes["sessions"] = sessions = old.sessions.extended(new.sessions)
        new_events["session"] = np.append(sessions.indices(new.sessions.ids), np.int32(UNKNOWN))[new.session]
    changes |= {name: np.concatenate([array, new_events[name]]) for name, array in old.events.items()}
    if old.context is not None:
        new_rows = len(old) + np.arange(len(new))
        changes["context"] = old.context.overlaid(new.context, new_rows, len(old) + len(new))
    if old.user_features is not None:
        changes["user_features"] = old.user_features.overlaid(new.user_features, user_indices, len(users))
    return replace(old, **changes)


def _continued_order(merged: Interactions, old_count: int, are_row_numbers: bool) -> np.ndarray:
    """Return the positions, with those after the first `old_count` moved past the old ones where need be.

    Row numbers go on from the log's last. Other positions stay, unless a user's new ones start again.
    """
    assert merged.time is not None
    old, new = np.split(merged.time, [old_count])
    if are_row_numbers:
        return np.concatenate([old, new + max(old.max() + 1 - new.min(), 0)])
    old_users, new_users = np.split(merged.user, [old_count])
    last_old, first_new = np.full(len(merged.users), new.min() - 1), np.full(len(merged.users), new.max())
    np.maximum.at(last_old, old_users, old)
    np.minimum.at(first_new, new_users, new)
    shifts = np.maximum(last_old + 1 - first_new, 0)[new_users]
    if shifts.any():
        users = counted(len(np.unique(new_users[shifts > 0])), "user")
        log.info(f"The new positions of {users} do not follow their old ones, so they are moved to the end.")
    return np.concatenate([old, new + shifts])


def _check_fields(old: Interactions, new: Interactions) -> None:
    """Refuse new events that lack the times or the weights that the old ones have."""
    if old.time is not None and old.schema.is_order != new.schema.is_order:
        has, how = ("only an order", "with") if old.schema.is_order else ("dates", "without")
        raise NeuralCFError(
            f"The model's log has {has}. Read the new rows {how} {option('time_format', ORDER)}."
        )
    for name, description in _REQUIRED_FIELDS.items():
        if name in old.events and name not in new.events:
            column_option = "weight_col" if name == "weight" else "time_col"
            column = getattr(old.schema, column_option)
            raise NeuralCFError(
                f"The model's log has {description}{f' in {column!r}' if column else ''}, and the new rows "
                f"have none. Give {option(column_option)}."
            )


def _duplicates(merged: Interactions, old_count: int) -> np.ndarray:
    """Return a mask over the events after the first `old_count`, of those that duplicate an old event.

    Each old event accounts for one new event at most.
    """
    import pandas as pd

    new_count = len(merged) - old_count
    if not new_count:
        return np.zeros(0, bool)
    # An old event can match only if it belongs to a user, and to a period, that the new events cover.
    relevant = np.isin(merged.user, merged.user[old_count:])
    if merged.time is not None:
        relevant &= merged.time >= merged.time[old_count:].min()
    context = {} if merged.context is None else merged.context.columns
    events = merged.events
    if merged.session is not None and merged.session[old_count:].max() == UNKNOWN:
        del events["session"]  # the new rows came without that column
    if merged.quantity is not None:  # an old log may have been read with no quantities
        events["quantity"] = np.sign(merged.quantity)
    fields = [*events.values(), *(column.values for column in context.values())]
    keys = pd.DataFrame({position: field[relevant] for position, field in enumerate(fields)})

    groups = keys.groupby(list(keys), dropna=False, sort=False).ngroup().to_numpy()
    old_groups, new_groups = groups[:-new_count], groups[-new_count:]
    old_copies = np.bincount(old_groups, minlength=groups.max() + 1)
    earlier_new_copies = pd.Series(new_groups).groupby(new_groups).cumcount().to_numpy()
    return earlier_new_copies < old_copies[new_groups]


def _retold_histories(merged: Interactions, old_count: int) -> np.ndarray:
    """Return a mask of the new events that duplicate old ones, in a log ordered only by its rows.

    A row's number does not identify its event. So there are duplicates only if the new events are a log that
    has grown: one in which the rows of every known user start with the whole of that user's old history.
    """
    assert merged.time is not None
    is_new = np.arange(len(merged)) >= old_count
    order = np.lexsort((merged.time, is_new, merged.user))  # each user's old events, and then their new ones
    users, is_new = merged.user[order], is_new[order]
    old_lengths = np.bincount(merged.user[:old_count], minlength=len(merged.users))[users]
    ranks = np.arange(len(merged)) - np.searchsorted(users, users)
    retold = np.flatnonzero(is_new & (ranks < 2 * old_lengths))
    expected = np.isin(merged.user[:old_count], merged.user[old_count:]).sum()
    items = merged.item[order]
    duplicates = np.zeros(len(merged) - old_count, bool)
    if len(retold) == expected and (items[retold] == items[retold - old_lengths[retold]]).all():
        duplicates[order[retold] - old_count] = True
    return duplicates


def select_users(data: Interactions, kept: np.ndarray) -> Interactions:
    """Return the log of only those users for whom the mask `kept` is true.

    All items stay. A session, or a category of context or of user features, goes if only the removed users
    had it, so that nothing of theirs is left behind.
    """
    rest = data.take(kept[data.user]).without_unused_sessions()
    features = data.user_features
    return replace(
        rest,
        users=Vocabulary(data.users.ids[kept]),
        user=(np.cumsum(kept, dtype=np.int32) - 1)[rest.user],
        context=None if rest.context is None else rest.context.without_unused_labels(),
        user_features=None if features is None else features.take(kept).without_unused_labels(),
    )


def select_items(data: Interactions, kept: np.ndarray) -> Interactions:
    """Return the log with only those items for which the mask `kept` is true. The others have no events."""
    if kept.all():
        return data
    indices = np.cumsum(kept, dtype=np.int32) - 1
    return replace(data, catalog=data.catalog.take(kept), item=indices[data.item])


def without_items(data: Interactions, ids: Sequence[str]) -> Interactions:
    """Return the log without some items and their events. Every user stays."""
    kept = Vocabulary(ids).indices(data.items.ids) == UNKNOWN
    return data if kept.all() else select_items(data.take(kept[data.item]), kept)


def with_guests_of(old: Interactions, new: Interactions) -> Interactions:
    """Return `old`, ready to take the guests of `new` even if it has no sessions."""
    if old.session is None and not old.schema.guest_ids and new.is_guest.any():
        return old.with_schema(guest_ids=("",))  # an empty id means nobody in any log
    return old


def logged_in_as(old: Interactions, new: Interactions) -> list[np.ndarray]:
    """Return, for the users of each log, the id of the user whom a guest turns out to be, or "".

    As within one log, a guest's session belongs to a user if it names just one, in the two logs together.
    """
    import pandas as pd

    logs = old, new
    if not any(data.is_guest.any() for data in logs):
        return [np.full(len(data.users), "", object) for data in logs]
    guests = Vocabulary(np.unique(np.concatenate([data.users.ids[data.is_guest] for data in logs])))
    named = [pd.DataFrame({"guest": np.zeros(0, np.int32), "user": np.zeros(0, object)})]
    for data in logs:
        if data.sessions is not None and data.session is not None:
            guest = np.append(guests.indices(GUEST_PREFIX + data.sessions.ids), UNKNOWN)[data.session]
            rows = (guest != UNKNOWN) & ~data.is_guest[data.user]
            named.append(pd.DataFrame({"guest": guest[rows], "user": data.users.ids[data.user[rows]]}))
    sole = pd.concat(named).drop_duplicates().drop_duplicates("guest", keep=False)
    owners = np.full(len(guests) + 1, "", object)  # the last is for those who are no guests
    owners[sole["guest"].to_numpy()] = sole["user"].to_numpy()
    return [owners[guests.indices(data.users.ids)] for data in logs]


def rows_under_new_ids(data: Interactions, ids: np.ndarray) -> Interactions:
    """Return the events of the users whose entry in `ids` is not empty, as the events of those ids."""
    part = select_users(data, ids != "")
    distinct, indices = np.unique(ids[ids != ""], return_inverse=True)
    return replace(
        part, users=Vocabulary(distinct), user=indices.astype(np.int32)[part.user], user_features=None
    )
