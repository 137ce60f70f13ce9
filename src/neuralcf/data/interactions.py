"""A log of who did what: every event, and the user-item matrices derived from them."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import sparse

from neuralcf.core.access import PRIVATE, Access
from neuralcf.core.errors import counted
from neuralcf.core.report import Origin
from neuralcf.data.attributes import Attributes
from neuralcf.data.catalog import Catalog
from neuralcf.data.clocks import WEEK_MINUTES, clock_texts, in_range, week_hours
from neuralcf.data.entries import padded
from neuralcf.data.feedback import Evidence, Feedback, Kind, Outcome, judge
from neuralcf.data.histories import NEVER, Events
from neuralcf.data.schema import Schema
from neuralcf.data.sorting import position_type, sort_order
from neuralcf.data.spans import usual_span
from neuralcf.data.tensors import Tensors, pack, require, unpack_distinct, vector
from neuralcf.data.vocabulary import GUEST_PREFIX, UNKNOWN, Vocabulary
from neuralcf.data.zones import is_zone

if TYPE_CHECKING:
    import pandas as pd

_INDEPENDENT_OF_RATINGS = (
    "feedback",
    "liked",
    "matrix",
    "seen",
    "by_item",
    "popularity",
    "activity",
    "week_hour",
)
"""The cached properties that ratings do not affect, in a log where every rating is a like."""
_INDEXES = ("by_user", "matrix", "seen", "disliked", "by_item", "week_hour")
"""The cached properties that are as long as the log, and are only another arrangement of it."""


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    """A log of events, in the order in which they were read. Make one with `neuralcf.read`.

    A log never changes: its methods return a new one. Events refer to users and items by index, and
    `users.ids[user]` gives their ids. `len(data)` is the number of events.

    Attributes:
        users: The users' ids.
        catalog: The items' ids, text, vectors and features. See also `items`, `titles` and `item_features`.
        user: Each event's index in `users`, as int32.
        item: Each event's index in `items`, as int32.
        time: Each event's time, as int64 microseconds since 1970-01-01 UTC, or None. If `schema.is_order`,
            it is the event's position, which can be compared only with those of the same user.
        rating: Each event's rating, as float32 with NaN where the cell was empty, or None.
        weight: Each event's weight as it was read, as finite float32 that is not negative, or None.
        schema: The column names and conventions with which the log was read.
        clock: For times with no date, each event's int16 minutes since Monday 00:00. `time` is then None.
        context: Typed columns with a row for each event, or None.
        user_features: Typed columns with a row for each user, or None.
        sessions: The sessions' ids, or None.
        session: Each event's index in `sessions`, as int32 with -1 where the cell was empty, or None.
        event: Each event's index in `schema.event_types`, as int8 with -1 for any other type, or None.
        quantity: Each event's quantity, as float32 that is negative for a return, or None.
        outcome: What each event's label or order status says, as int8 values of `Outcome`, or None.
        origin: The source and the options with which the log was read.
        guests: The events that have a session and no user, as a log with a user for each session, or None.
            They teach a model, and are in none of the counts and arrays above.

    Example:
        >>> data = neuralcf.read("demo")
        >>> data.shape
        (600, 240)
        >>> list(data.to_frame())
        ['user', 'item', 'time']
    """

    users: Vocabulary
    catalog: Catalog
    user: np.ndarray
    item: np.ndarray
    time: np.ndarray | None = None
    rating: np.ndarray | None = None
    weight: np.ndarray | None = None
    schema: Schema = field(default_factory=Schema)
    clock: np.ndarray | None = None
    context: Attributes | None = None
    user_features: Attributes | None = None
    sessions: Vocabulary | None = None
    session: np.ndarray | None = None
    event: np.ndarray | None = None
    guests: "Interactions | None" = None
    origin: Origin = field(default_factory=Origin)
    quantity: np.ndarray | None = None
    outcome: np.ndarray | None = None
    least_liked: Kind = Kind.POSITIVE
    """The lowest kind of event that `liked` holds. See `with_neutral`."""
    access: Access = PRIVATE
    """Who may read the log's source, and so any file that is made from the log."""

    EVENT_FIELDS: ClassVar[dict[str, type]] = {
        "user": np.int32,
        "item": np.int32,
        "time": np.int64,
        "clock": np.int16,
        "rating": np.float32,
        "weight": np.float32,
        "event": np.int8,
        "session": np.int32,
        "quantity": np.float32,
        "outcome": np.int8,
    }
    """The fields that are arrays with an entry for each event, and their types."""

    ATTRIBUTES: ClassVar[tuple[str, ...]] = ("context", "item_features", "user_features")
    """The names of the log's tables of typed columns."""

    def __len__(self) -> int:
        return len(self.user)

    def __repr__(self) -> str:
        return (
            f"<Interactions: {counted(len(self), 'event')}, {counted(len(self.users), 'user')}, "
            f"{counted(len(self.items), 'item')}>"
        )

    @property
    def items(self) -> Vocabulary:
        """The items' ids."""
        return self.catalog.ids

    @property
    def titles(self) -> np.ndarray | None:
        """Each item's title, which is empty where it has none. None if the log has no titles."""
        return self.catalog.titles

    @property
    def item_features(self) -> Attributes | None:
        """Typed columns with a row for each item, or None. An item with features may have no events."""
        return self.catalog.features

    @property
    def has_dates(self) -> bool:
        """Whether `time` holds points in time, and not only an order."""
        return self.time is not None and not self.schema.is_order

    @property
    def describes_items(self) -> bool:
        """Whether an item with no events can be known by features, a vector, or the text of `text_col`."""
        return (
            self.item_features is not None or self.catalog.vectors is not None or bool(self.schema.text_cols)
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The number of users and the number of items."""
        return len(self.users), len(self.items)

    @property
    def sizes(self) -> dict[str, int]:
        """The counts that results report. An interaction is a distinct positive (user, item) pair."""
        users, items = self.shape
        sizes = {"users": users, "items": items, "interactions": self.matrix.nnz, "events": len(self)}
        if not (guests := int(self.is_guest.sum())):
            return sizes
        guest_events = int(self.is_guest[self.user].sum())
        return sizes | {
            "users": users - guests,
            "interactions": int(self.activity[~self.is_guest].sum()),
            "events": len(self) - guest_events,
            "guest_sessions": guests,
            "guest_events": guest_events,
        }

    @cached_property
    def is_guest(self) -> np.ndarray:
        """A mask of the users who stand for a guest's session. See `neuralcf.data.guests`."""
        if self.session is None and not self.schema.guest_ids:
            return np.zeros(len(self.users), bool)
        return np.array([id_.startswith(GUEST_PREFIX) for id_ in self.users.ids], bool)

    @property
    def events(self) -> dict[str, np.ndarray]:
        """The per-event arrays that this log has, by name."""
        return {name: array for name in self.EVENT_FIELDS if (array := getattr(self, name)) is not None}

    @cached_property
    def feedback(self) -> Feedback:
        """Each event's kind and grade, by the rule in `neuralcf.data.feedback`."""
        pair = self.user * np.int64(len(self.items))
        pair += self.item
        fields = {name: getattr(self, name) for name in Evidence._fields[1:]}
        return judge(Evidence(pair, **fields), self.schema)

    @cached_property
    def liked(self) -> np.ndarray | slice:
        """A mask or a slice of the likes: the events that a model learns from, and is to predict."""
        mask = self.feedback.kind >= self.least_liked
        return slice(None) if mask.all() else mask

    @cached_property
    def with_neutral(self) -> Self:
        """The same events with the neutral ones counted as likes, for signals of any interest."""
        has_neutral = self.least_liked > Kind.NEUTRAL and (self.feedback.kind == Kind.NEUTRAL).any()
        if not has_neutral:
            return self
        other = replace(self, least_liked=Kind.NEUTRAL)
        vars(other).update(feedback=self.feedback, by_user=self.by_user)
        return other

    @cached_property
    def by_user(self) -> Events:
        """The events by user, time and item. The order of the log's rows leaves no trace in them."""
        time, (kind, grade, is_seen) = self.time, self.feedback
        keys = (self.user, self.item) if time is None else (self.user, time, self.item)
        order: np.ndarray = sort_order(*keys).astype(position_type(len(self)))
        return Events(
            np.append(0, np.cumsum(np.bincount(self.user, minlength=len(self.users)))),
            len(self.items),
            self.item[order],
            np.zeros(len(self), np.int64) if time is None else time[order],
            kind[order],
            grade[order],
            is_seen[order],
            log_row=order,
            rating=None if self.rating is None else self.rating[order],
            weight=None if self.weight is None else self.weight[order],
        )

    @cached_property
    def first_likes(self) -> np.ndarray:
        """When each item was first liked, or NEVER."""
        assert self.time is not None
        first = np.full(len(self.items), NEVER)
        np.minimum.at(first, self.item[self.liked], self.time[self.liked])
        return first

    @property
    def likes_by_user(self) -> Events:
        """The likes among `by_user`. Copies of an event in one instant count once."""
        return self.by_user.likes(self.least_liked)[0]

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The users x items matrix, with an entry for each distinct positive pair and sorted indices.

        An entry is 1 or, if the log has weights, log2(1 + the pair's summed weight).
        """
        liked = self.liked
        weights = None if self.weight is None else self.weight[liked].astype(np.float64)
        return self._pair_matrix(liked, weights)

    @cached_property
    def seen(self) -> sparse.csr_array:
        """The users x items matrix of the pairs that are not offered again: those liked, rated or bought."""
        if isinstance(self.liked, slice):
            return self.matrix
        return self._pair_matrix(self.feedback.is_seen | self.liked, None)

    @cached_property
    def disliked(self) -> sparse.csr_array | None:
        """The users x items matrix of the pairs that are never offered, or None if there are none."""
        is_negative = self.feedback.kind == Kind.NEGATIVE
        return self._pair_matrix(is_negative, None) if is_negative.any() else None

    @cached_property
    def by_item(self) -> sparse.csr_array:
        """The transpose of `matrix`, with a row for each item."""
        return self.matrix.T.tocsr()

    @cached_property
    def popularity(self) -> np.ndarray:
        """For each item, the number of users for whom it is a positive."""
        return np.bincount(self.matrix.indices, minlength=len(self.items))

    @cached_property
    def activity(self) -> np.ndarray:
        """For each user, the number of distinct items that are their positives."""
        return np.diff(self.matrix.indptr)

    @cached_property
    def week_hour(self) -> np.ndarray | None:
        """Each event's int16 hours since Monday 00:00 (0 to 167) in the schema's time zone, or None."""
        if self.time is not None and self.has_dates:
            return week_hours(self.time, self.schema.timezone)
        return None if self.clock is None else self.clock // 60

    @cached_property
    def usual_span(self) -> tuple[int, int] | None:
        """The first and the last time, apart from a few users' far-off dates. None if there are no dates."""
        if self.time is None or not self.has_dates or not len(self):
            return None
        return usual_span(self.time, self.user, self.session)

    @property
    def with_usual_times(self) -> Self:
        """The log as a scorer is given it, with each time outside `usual_span` moved to the nearer end.

        Trends, half-lives and ages follow from a log's first and last time, which one wrong date would move.
        The moved times stay in their order, a microsecond apart.
        """
        return self if self._clipped is None else self._clipped

    @cached_property
    def _clipped(self) -> Self | None:
        span = self.usual_span
        if self.time is None or span is None or span == (self.time.min(), self.time.max()):
            return None
        time = self.time.copy()
        for end, direction in zip(span, (-1, 1), strict=True):
            distance = (self.time - end) * direction
            ranks = np.unique(distance[distance > 0], return_inverse=True)[1]
            time[distance > 0] = end + direction * (ranks + 1)
        clipped = replace(self, time=time)
        vars(clipped)["usual_span"] = int(time.min()), int(time.max())
        return clipped

    def release_indexes(self) -> None:
        """Free the memory of the matrices and the sorted events. Each is built again when it is next read."""
        for log in (self, vars(self).get("with_neutral", self)):
            for name in _INDEXES:
                vars(log).pop(name, None)

    def _pair_matrix(self, rows: np.ndarray | slice, weights: np.ndarray | None) -> sparse.csr_array:
        """Build the users x items matrix of some events, with entries of 1 or log2(1 + summed weight)."""
        user, item = self.user[rows], self.item[rows]
        values = np.ones(len(user), dtype=bool) if weights is None else weights
        pairs = sparse.coo_array((values, (user, item)), shape=self.shape).tocsr()
        pairs.sum_duplicates()
        pairs.data = (pairs.data if weights is None else np.log1p(pairs.data) / np.log(2)).astype(np.float32)
        return pairs

    def take(self, rows: np.ndarray) -> Self:
        """Select some events, and no `guests`. Every user and item keeps its index, even with no events.

        Args:
            rows: A mask over the events, or an array of their positions.

        Returns:
            A log of those events.
        """
        events: dict[str, Any] = {name: array[rows] for name, array in self.events.items()}
        return replace(self, context=_take_rows(self.context, rows), guests=None, **events)

    def compact(self, keep_items: bool = True) -> Self:
        """Drop the users and items that have no events, and index the rest from 0.

        Args:
            keep_items: Whether an item with no events stays if it has features, a vector, or text that
                `text_col` named.

        Returns:
            A log of the same events.
        """
        has_user = np.bincount(self.user, minlength=len(self.users)) > 0
        has_item = np.bincount(self.item, minlength=len(self.items)) > 0
        if keep_items:
            has_item |= self.catalog.has_features
            has_item |= self.catalog.has_content if self.schema.text_cols else self.catalog.has_vector
        return replace(
            self.without_unused_sessions(),
            users=Vocabulary(self.users.ids[has_user]),
            catalog=self.catalog.take(has_item),
            user=(np.cumsum(has_user, dtype=np.int32) - 1)[self.user],
            item=(np.cumsum(has_item, dtype=np.int32) - 1)[self.item],
            user_features=_take_rows(self.user_features, has_user),
        )

    def without_unused_sessions(self) -> Self:
        """Return the same events, without the ids of the sessions that have none."""
        if self.sessions is None or self.session is None:
            return self
        is_used = np.bincount(self.session + 1, minlength=len(self.sessions) + 1)[1:] > 0
        indices = np.append(np.cumsum(is_used) - 1, UNKNOWN).astype(np.int32)
        return replace(self, sessions=Vocabulary(self.sessions.ids[is_used]), session=indices[self.session])

    def titled(self, titles: np.ndarray) -> Self:
        """Return the log in which each item that has no title takes its entry of `titles`."""
        return replace(self, catalog=self.catalog.with_fallback_titles(titles))

    def with_catalog(self, catalog: Catalog) -> Self:
        """Return the same events with a catalogue that starts with the same items, and may have more.

        It takes time that follows the catalogue and the users, as the log's indexes are carried over.
        """
        if catalog is self.catalog:
            return self
        other, shape = replace(self, catalog=catalog), (len(self.users), len(catalog))
        self.likes_by_user.instant, self.likes_by_user.usual_gap  # noqa: B018  (so that they are carried over)
        vars(other).update(
            {
                name: getattr(self, name)
                for name in ("feedback", "liked", "activity", "is_guest", "usual_span")
            },
            by_user=self.by_user.resized(len(catalog)),
            matrix=padded(self.matrix, shape),
            seen=padded(self.seen, shape),
            disliked=None if self.disliked is None else padded(self.disliked, shape),
            popularity=np.pad(self.popularity, (0, len(catalog) - len(self.items))),
        )
        vars(other)["with_neutral"] = (
            other if self.with_neutral is self else self.with_neutral.with_catalog(catalog)
        )
        return other

    def with_schema(self, **changes: Any) -> Self:
        """Return the log with some fields of its schema changed, such as `min_rating=4`."""
        return replace(self, schema=self.schema.model_copy(update=changes))

    def with_ratings(self, ratings: np.ndarray | None) -> Self:
        """Return the same log with other ratings: a float32 for each event, or None for no ratings.

        The matrices that this log has already built are shared with the new one. Where they depend
        on the ratings, they are built anew.
        """
        if ratings is not None and len(ratings) != len(self):
            raise ValueError(f"The log has {len(self)} events, but {len(ratings)} ratings were given.")
        other = replace(self, rating=ratings)
        if self.schema.all_likes and self.schema.min_rating is None:
            cached = vars(self)
            vars(other).update({name: cached[name] for name in _INDEPENDENT_OF_RATINGS if name in cached})
        return other

    def to_tensors(self) -> Tensors:
        """Return the log, apart from its schema, as named arrays for a model file."""
        tensors = {f"events.{name}": array for name, array in self.events.items()}
        tensors |= pack("users", self.users.ids) | self.catalog.to_tensors()
        if self.sessions is not None:
            tensors |= pack("sessions", self.sessions.ids)
        if self.context is not None:
            tensors |= self.context.to_tensors("context")
        if self.user_features is not None:
            tensors |= self.user_features.to_tensors("user_features")
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Tensors, schema: Schema) -> Self:
        """Rebuild a log from the output of `to_tensors`, which may have come from an untrusted file.

        Args:
            tensors: The arrays. Any that are not part of a log are ignored.
            schema: The schema that the log had.

        Returns:
            The log, which shares the arrays of its events with `tensors`.

        Raises:
            ValueError: An array is missing, has the wrong type or length, or holds a value out of range.
        """
        events: dict[str, Any] = {
            name: vector(tensors, f"events.{name}", dtype)
            for name, dtype in cls.EVENT_FIELDS.items()
            if name in ("user", "item") or f"events.{name}" in tensors
        }
        users = unpack_distinct("users", tensors)
        data = cls(
            users,
            Catalog.from_tensors(tensors),
            schema=schema,
            context=Attributes.from_tensors_if_present("context", tensors, len(events["user"])),
            user_features=Attributes.from_tensors_if_present("user_features", tensors, len(users)),
            sessions=unpack_distinct("sessions", tensors) if "session" in events else None,
            **events,
        )
        data._check()
        return data

    def _check(self) -> None:
        """Raise ValueError unless the fields agree. Kernels use the indices with no bounds checks."""
        for name, array in self.events.items():
            require(0 < len(array) == len(self), f"events.{name}")
        require(_all_below(self.user, len(self.users)), "events.user")
        require(_all_below(self.item, len(self.items)), "events.item")
        require(self.time is None or (self.clock is None and in_range(self.time).all()), "events.time")
        require(self.time is not None or not self.schema.is_order, "events.time")
        require(self.clock is None or _all_below(self.clock, WEEK_MINUTES), "events.clock")
        if self.session is not None:
            require(_all_below(self.session + 1, len(self.sessions or ()) + 1), "events.session")
        require((self.event is None) == (not self.schema.event_types), "events.event")
        require(
            self.event is None or _all_below(self.event + 1, len(self.schema.event_types) + 1), "events.event"
        )
        require(self.quantity is None or np.isfinite(self.quantity).all(), "events.quantity")
        require(self.outcome is None or _all_below(self.outcome, len(Outcome)), "events.outcome")
        for name in self.ATTRIBUTES:
            require(getattr(self, name) is not None or not getattr(self.schema, name), name)
        if not is_zone(self.schema.timezone):
            raise ValueError(f"the time zone {self.schema.timezone!r} is unknown")

    @cached_property
    def digest(self) -> str:
        """A SHA-256 hash that two logs share just if a model would learn the same from them.

        Text plays a part in it only if `text_col` named some.
        """
        sha256 = hashlib.sha256(f"{self.schema.min_rating} {self.schema.timezone}".encode())
        if self.schema.is_order:
            sha256.update(b"order")
        if self.event is not None:
            sha256.update(repr((self.schema.event_types, self.schema.targets, self.schema.dislikes)).encode())
        if not self.schema.all_likes and not isinstance(self.liked, slice):
            sha256.update(self.feedback.kind.data)
        if self.guests is not None:
            sha256.update(self.guests.digest.encode())
        catalog = (
            self.catalog if self.schema.text_cols else replace(self.catalog, titles=None, descriptions=None)
        )
        for name, array in sorted(
            replace(self, catalog=catalog, quantity=None, outcome=None).to_tensors().items()
        ):
            if ".spellings." in name or name.endswith(".exact"):  # these only say how a value is shown
                continue
            sha256.update(f"{name} {len(array)}".encode())
            sha256.update(np.ascontiguousarray(array).data)
        return sha256.hexdigest()

    def to_frame(self, features: bool = False) -> "pd.DataFrame":
        """Convert the events to a table.

        Args:
            features: Whether each row also gets its item's and its user's features, in columns with names
                such as `item.genres`.

        Returns:
            A DataFrame with `user` and `item`, whichever of `time`, `rating`, `weight`, `event`, `session`,
            `quantity` and `label` the log has, and the context columns. A label is 1 for a row that stands,
            -1 for one that was rejected or returned, and 0 for one that was skipped or cancelled.
        """
        import pandas as pd

        frame = pd.DataFrame(
            self.events | {"user": self.users.ids[self.user], "item": self.items.ids[self.item]}
        )
        if self.time is not None and self.has_dates:
            frame["time"] = pd.to_datetime(self.time, unit="us", utc=True).tz_convert(self.schema.timezone)
        if self.event is not None:
            frame["event"] = pd.Categorical.from_codes(self.event, pd.Index(self.schema.event_types))
        if self.outcome is not None:
            frame["label"] = (self.outcome == Outcome.DONE).astype(int) - (self.outcome == Outcome.REJECTED)
        if self.sessions is not None:
            frame["session"] = np.append(self.sessions.ids, "")[self.session]
        if self.clock is not None:
            frame = frame.assign(clock=clock_texts(self.clock)).rename(columns={"clock": "time"})
        if self.context is not None:
            clashes = {name: f"context.{name}" for name in frame}
            frame = frame.join(self.context.to_frame().rename(columns=clashes))
        for side, attributes in (("item", self.item_features), ("user", self.user_features)):
            if features and attributes is not None:
                frame = frame.join(attributes.take(getattr(self, side)).to_frame().add_prefix(f"{side}."))
        return frame


def _take_rows(attributes: Attributes | None, rows: np.ndarray) -> Attributes | None:
    return None if attributes is None else attributes.take(rows)


def _all_below(values: np.ndarray, limit: int) -> bool:
    """Return whether every value is at least 0 and below `limit`."""
    return bool(values.min() >= 0 and values.max() < limit)
