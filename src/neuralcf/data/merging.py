"""Add later events to a log, or remove users from it."""

from dataclasses import replace
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.data.interactions import Interactions
from neuralcf.data.vocabulary import Vocabulary

_REQUIRED_FIELDS = {"time": "dates and times", "clock": "weekdays with clock times", "weight": "weights"}
"""The fields that new events must have if the old ones do, each with its name in a message."""


def extended(old: Interactions, new: Interactions) -> Interactions:
    """Return `old` followed by the events of `new` that it lacks. New ids are indexed after the old ones.

    An event of `new` is a duplicate if an event of `old` equals it in every field that `old` stores, context
    included. Repeats within one log all count: of three equal new events, two old ones leave one to add.
    """
    _check_fields(old, new)
    users = old.users.extended(new.users)
    user_indices = users.indices(new.users.ids)
    catalog = old.catalog.extended(new.catalog)
    item_indices = catalog.ids.indices(new.items.ids)

    new_events = {"rating": np.full(len(new), np.nan, np.float32)} | new.events
    new_events |= {"user": user_indices[new.user], "item": item_indices[new.item]}
    changes: dict[str, Any] = {
        name: np.concatenate([array, new_events[name]]) for name, array in old.events.items()
    }
    new_rows = len(old) + np.arange(len(new))
    if old.context is not None:
        changes["context"] = old.context.overlaid(new.context, new_rows, len(old) + len(new))
    if old.user_features is not None:
        changes["user_features"] = old.user_features.overlaid(new.user_features, user_indices, len(users))
    merged = replace(old, users=users, catalog=catalog, **changes)
    return merged.take(np.concatenate([np.arange(len(old)), new_rows[~_duplicates(merged, len(old))]]))


def _check_fields(old: Interactions, new: Interactions) -> None:
    """Refuse new events that lack the times or the weights that the old ones have."""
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
    fields = [*merged.events.values(), *(column.values for column in context.values())]
    keys = pd.DataFrame({position: field[relevant] for position, field in enumerate(fields)})

    groups = keys.groupby(list(keys), dropna=False, sort=False).ngroup().to_numpy()
    old_groups, new_groups = groups[:-new_count], groups[-new_count:]
    old_copies = np.bincount(old_groups, minlength=groups.max() + 1)
    earlier_new_copies = pd.Series(new_groups).groupby(new_groups).cumcount().to_numpy()
    return earlier_new_copies < old_copies[new_groups]


def select_users(data: Interactions, kept: np.ndarray) -> Interactions:
    """Return the log of only those users for whom the mask `kept` is true.

    All items stay. A category of context or of user features goes if only the removed users had it, so that
    nothing of theirs is left behind.
    """
    rest = data.take(kept[data.user])
    features = data.user_features
    return replace(
        rest,
        users=Vocabulary(data.users.ids[kept]),
        user=(np.cumsum(kept, dtype=np.int32) - 1)[rest.user],
        context=None if rest.context is None else rest.context.without_unused_labels(),
        user_features=None if features is None else features.take(kept).without_unused_labels(),
    )
