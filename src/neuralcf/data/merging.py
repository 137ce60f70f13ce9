"""A log with later rows added, or with some users taken out."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.attributes import Attribute, Attributes
from neuralcf.data.interactions import Interactions
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary, as_id

_NEEDED = {"time": "dates and times", "clock": "weekdays with clock times", "weight": "weights"}


def extended(old: Interactions, new: Interactions) -> Interactions:
    """`old`, then the events of `new` that it lacks. New ids are numbered after the old ones.

    An event is held already if all that is kept of it is the same. Copies within one log all count.
    """
    for name, what in _NEEDED.items():
        if name in old.events and name not in new.events:
            column = old.schema.weight_col if name == "weight" else old.schema.time_col
            raise NeuralCFError(
                f"The model's log has {what}{f' in {column!r}' if column else ''}, and the new rows have "
                f"none. Give --{'weight' if name == 'weight' else 'time'}-col."
            )
    users, items = old.users.plus(new.users), old.items.plus(new.items)
    of_users, of_items = users.indices(new.users.ids), items.indices(new.items.ids)
    later = {"rating": np.full(len(new), np.nan, np.float32)} | new.events
    later |= {"user": of_users[new.user], "item": of_items[new.item]}
    events: dict[str, Any] = {
        name: np.concatenate([array, later[name]]) for name, array in old.events.items()
    }
    places = len(old) + np.arange(len(new))
    both = replace(
        old,
        users=users,
        items=items,
        titles=_titles(old, new, of_items, len(items)),
        context=_overlaid(old.context, new.context, places, len(old) + len(new)),
        item_features=_overlaid(old.item_features, new.item_features, of_items, len(items)),
        user_features=_overlaid(old.user_features, new.user_features, of_users, len(users)),
        **events,
    )
    return both.take(np.concatenate([np.arange(len(old)), places[~_held_already(both, len(old))]]))


def _held_already(both: Interactions, old: int) -> np.ndarray:
    """For each event after the first `old`, whether it has a twin of its own among those."""
    if len(both) == old:
        return np.zeros(0, bool)
    near = np.isin(both.user, both.user[old:])
    if both.time is not None:
        near &= both.time >= both.time[old:].min()
    context = {} if both.context is None else both.context.columns
    parts = [*both.events.values(), *(column.values for column in context.values())]
    keys = pd.DataFrame({number: part[near] for number, part in enumerate(parts)})
    kinds, count = keys.groupby(list(keys), dropna=False, sort=False).ngroup().to_numpy(), len(both) - old
    held = np.bincount(kinds[:-count], minlength=kinds.max() + 1)
    return pd.Series(kinds[-count:]).groupby(kinds[-count:]).cumcount().to_numpy() < held[kinds[-count:]]


def _titles(old: Interactions, new: Interactions, places: np.ndarray, size: int) -> np.ndarray | None:
    if old.titles is None and new.titles is None:
        return None
    titles = np.full(size, "", dtype=object)
    if old.titles is not None:
        titles[: len(old.items)] = old.titles
    if new.titles is not None:
        titles[places[new.titles != ""]] = new.titles[new.titles != ""]
    return titles


def _overlaid(
    old: Attributes | None, new: Attributes | None, places: np.ndarray, size: int
) -> Attributes | None:
    """The old columns with `size` rows, and at `places` the values that `new` has for them."""
    if old is None:
        return None
    grown = old.placed(np.arange(len(old)), size)
    given = {} if new is None else {name.lower(): column for name, column in new.columns.items()}
    for name, column in grown.columns.items():
        if (other := given.get(name.lower())) is None:
            continue
        if column.kind == "number":
            values = np.asarray(
                pd.to_numeric(pd.Series(other.cells(), dtype=object), errors="coerce"), np.float32
            )
            column.values[places[~np.isnan(values)]] = values[~np.isnan(values)]
            continue
        if other.kind == "number":  # a table that was read apart from the model's log
            other = Attribute.of_labels(column.kind, ["" if np.isnan(v) else as_id(v) for v in other.values])
        labels = column.labels.plus(other.labels)
        column.values[places[other.known]] = labels.indices(other.labels.ids)[other.values[other.known]]
        grown.columns[name] = replace(column, labels=labels)
    return grown


def without_users(data: Interactions, kept: np.ndarray) -> Interactions:
    """The log of the users in a mask alone. All items stay, and no label that only the others had."""
    rest = data.take(kept[data.user])
    features = None if data.user_features is None else data.user_features.take(kept)
    return replace(
        rest,
        users=Vocabulary(data.users.ids[kept]),
        user=(np.cumsum(kept, dtype=np.int32) - 1)[rest.user],
        context=_pruned(rest.context),
        user_features=_pruned(features),
    )


def _pruned(attributes: Attributes | None) -> Attributes | None:
    if attributes is None:
        return None
    columns = dict(attributes.columns)
    for name, column in columns.items():
        if column.kind != "number":
            used, values = np.unique(np.append(column.values, UNKNOWN), return_inverse=True)
            labels = Vocabulary(column.labels.ids[used[1:]])
            columns[name] = Attribute(column.kind, values[:-1].astype(np.int32) - 1, labels)
    return Attributes(columns, attributes.size)
