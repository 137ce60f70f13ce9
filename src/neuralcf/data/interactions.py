"""A log of who did what: every event, with the binary matrix derived from it."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from neuralcf.data.attributes import Attributes
from neuralcf.data.clocks import clock_texts, week_hours
from neuralcf.data.schema import Schema
from neuralcf.data.tensors import Tensors, pack
from neuralcf.data.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    """Events in the order they were read. Make one with `neuralcf.read`."""

    users: Vocabulary
    items: Vocabulary
    user: np.ndarray
    """int32 per event: a number in `users`."""
    item: np.ndarray
    """int32 per event: a number in `items`."""
    time: np.ndarray | None = None
    """int64 per event: microseconds since 1970-01-01 UTC."""
    rating: np.ndarray | None = None
    """float32 per event; NaN where the cell was empty."""
    weight: np.ndarray | None = None
    """float32 per event, finite and not negative, as read."""
    titles: np.ndarray | None = None
    """str per item, for display; empty where an item has none."""
    schema: Schema = field(default_factory=Schema)
    clock: np.ndarray | None = None
    """int16 per event: minutes since Monday 00:00. Only for times with no date, and `time` is then None."""
    context: Attributes | None = None
    """A row per event."""
    item_features: Attributes | None = None
    """A row per item. With these, an item may have no events."""
    user_features: Attributes | None = None
    """A row per user."""

    EVENT_FIELDS: ClassVar[dict[str, type]] = {
        "user": np.int32,
        "item": np.int32,
        "time": np.int64,
        "clock": np.int16,
        "rating": np.float32,
        "weight": np.float32,
    }

    ATTRIBUTES: ClassVar[tuple[str, ...]] = ("context", "item_features", "user_features")

    def __len__(self) -> int:
        return len(self.user)

    def __repr__(self) -> str:
        return f"<Interactions: {len(self):,} events, {len(self.users):,} users, {len(self.items):,} items>"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    @property
    def sizes(self) -> dict[str, int]:
        """As results report them. An interaction is a distinct positive pair."""
        users, items = self.shape
        return {"users": users, "items": items, "interactions": self.matrix.nnz, "events": len(self)}

    @property
    def events(self) -> dict[str, np.ndarray]:
        """The per-event arrays that this log has."""
        return {name: array for name in self.EVENT_FIELDS if (array := getattr(self, name)) is not None}

    @property
    def liked(self) -> np.ndarray | slice:
        """Selects the events that are positives: those that reach `min_rating` and have some weight."""
        liked = None
        if self.rating is not None and self.schema.min_rating is not None:
            liked = self.rating >= np.float32(self.schema.min_rating)
        if self.weight is not None:
            liked = self.weight > 0 if liked is None else liked & (self.weight > 0)
        return slice(None) if liked is None else liked

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """Users x items, with an entry for each distinct positive pair, in sorted order.

        An entry is 1, or with weights log2(1 + the pair's summed weight).
        """
        liked = self.liked
        weights = None if self.weight is None else self.weight[liked].astype(np.float64)
        return self._pairs(liked, weights)

    @cached_property
    def seen(self) -> sparse.csr_array:
        """Users x items, with an entry for each pair that has any event, liked or not."""
        return self.matrix if isinstance(self.liked, slice) else self._pairs(slice(None), None)

    @cached_property
    def by_item(self) -> sparse.csr_array:
        """`matrix`, transposed."""
        return self.matrix.T.tocsr()

    @cached_property
    def popularity(self) -> np.ndarray:
        """For each item, how many users it is a positive for."""
        return np.bincount(self.matrix.indices, minlength=len(self.items))

    @cached_property
    def activity(self) -> np.ndarray:
        """For each user, how many positives they have."""
        return np.diff(self.matrix.indptr)

    @cached_property
    def week_hour(self) -> np.ndarray | None:
        """int16 per event: hours since Monday 00:00 in the schema's time zone, from 0 to 167."""
        if self.time is not None:
            return week_hours(self.time, self.schema.timezone)
        return None if self.clock is None else self.clock // 60

    def _pairs(self, rows: np.ndarray | slice, weights: np.ndarray | None) -> sparse.csr_array:
        user, item = self.user[rows], self.item[rows]
        values = np.ones(len(user), dtype=bool) if weights is None else weights
        pairs = sparse.coo_array((values, (user, item)), shape=self.shape).tocsr()
        pairs.sum_duplicates()
        pairs.data = (pairs.data if weights is None else np.log1p(pairs.data) / np.log(2)).astype(np.float32)
        return pairs

    def take(self, rows: np.ndarray) -> Self:
        """The events that a mask or an index array selects, with ids numbered as before."""
        events: dict[str, Any] = {name: array[rows] for name, array in self.events.items()}
        return replace(self, context=_rows_of(self.context, rows), **events)

    def compact(self, keep_items: bool = True) -> Self:
        """The same events, without the ids that have none. With `keep_items`, an item with features stays."""
        has_user = np.bincount(self.user, minlength=len(self.users)) > 0
        has_item = np.bincount(self.item, minlength=len(self.items)) > 0
        if keep_items and self.item_features is not None:
            has_item |= self.item_features.known
        return replace(
            self,
            users=Vocabulary(self.users.ids[has_user]),
            items=Vocabulary(self.items.ids[has_item]),
            user=(np.cumsum(has_user, dtype=np.int32) - 1)[self.user],
            item=(np.cumsum(has_item, dtype=np.int32) - 1)[self.item],
            titles=None if self.titles is None else self.titles[has_item],
            item_features=_rows_of(self.item_features, has_item),
            user_features=_rows_of(self.user_features, has_user),
        )

    def titled(self, titles: np.ndarray) -> Self:
        """The log with these titles for the items that have none."""
        own = titles if self.titles is None else self.titles
        return replace(self, titles=np.where(own == "", titles, own))

    def with_schema(self, **changes: Any) -> Self:
        return replace(self, schema=self.schema.model_copy(update=changes))

    def to_tensors(self) -> Tensors:
        tensors = {f"events.{name}": array for name, array in self.events.items()}
        tensors |= pack("users", self.users.ids) | pack("items", self.items.ids)
        if self.titles is not None:
            tensors |= pack("titles", self.titles)
        for name in self.ATTRIBUTES:
            if (attributes := getattr(self, name)) is not None:
                tensors |= attributes.to_tensors(name)
        return tensors

    @cached_property
    def digest(self) -> str:
        """The same for two logs just if a model would learn the same from them. Titles play no part."""
        total = hashlib.sha256(f"{self.schema.min_rating} {self.schema.timezone}".encode())
        for name, array in sorted(replace(self, titles=None).to_tensors().items()):
            total.update(f"{name} {len(array)}".encode())
            total.update(np.ascontiguousarray(array).data)
        return total.hexdigest()

    def to_frame(self, features: bool = False) -> pd.DataFrame:
        """The events as a table: user, item, whichever of time, rating and weight it has, and the context.

        With `features`, each row also has those of its item and its user, named like `item.genres`.
        """
        frame = pd.DataFrame(
            self.events | {"user": self.users.ids[self.user], "item": self.items.ids[self.item]}
        )
        if self.time is not None:
            frame["time"] = pd.to_datetime(self.time, unit="us", utc=True).tz_convert(self.schema.timezone)
        if self.clock is not None:
            frame = frame.assign(clock=clock_texts(self.clock)).rename(columns={"clock": "time"})
        if self.context is not None:
            frame = frame.join(self.context.to_frame().rename(columns={n: f"context.{n}" for n in frame}))
        for side, described in (("item", self.item_features), ("user", self.user_features)):
            if features and described is not None:
                frame = frame.join(described.take(getattr(self, side)).to_frame().add_prefix(f"{side}."))
        return frame


def _rows_of(attributes: Attributes | None, rows: np.ndarray) -> Attributes | None:
    return None if attributes is None else attributes.take(rows)
