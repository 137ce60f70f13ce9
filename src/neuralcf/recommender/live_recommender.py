"""`Live`: a model that learns from each event at once."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any

import numpy as np

from neuralcf.core.errors import NeuralCFError, StoreUnavailable, warn
from neuralcf.data.vocabulary import as_id, as_ids
from neuralcf.live.state import MOST_EVENTS
from neuralcf.recommender.executor import Executor
from neuralcf.recommender.explain import Explanation
from neuralcf.recommender.live.events import EventBatch, event_batch
from neuralcf.recommender.live.items import item_rows
from neuralcf.recommender.live.memory import LiveMemory
from neuralcf.recommender.load import load
from neuralcf.recommender.ranked import Ranked, as_table
from neuralcf.recommender.recommender import Recommender
from neuralcf.recommender.request import Request
from neuralcf.store import open_store
from neuralcf.store.rows import MODEL, check_placement

if TYPE_CHECKING:
    import pandas as pd

    from neuralcf.recommender.live.follower import Follower
    from neuralcf.store.store import Store


class Live:
    """A wrapper that lets a trained model react to new events and items at once, without retraining.

    Give it each event with `record`, and the next list reflects that event. Every model reads a user's
    recorded events as part of their history. The default model also updates each item's popularity, trend and
    neighbours, and can list items that it was not trained with. The latest million events are kept. The
    wrapped model does not change, and many threads may share one `Live`.

    Args:
        model: A trained model, or the path of its file.
        store: A database that keeps the events and items and shares them with other processes, such as
            servers. Give a postgresql:// URL, or the path of a SQLite file, which is created if need be. With
            a store, a request's `at` defaults to the present time. Without one, events are kept in memory
            only.

    Example:
        >>> live = neuralcf.Live(neuralcf.load("shop.ncf"))
        >>> live.record([{"user": "12347", "item": "22423"}])
        >>> live.recommend("12347", k=5)
    """

    def __init__(self, model: "Recommender[Any] | str | Path", store: str | Path | None = None) -> None:
        self.model = model if isinstance(model, Recommender) else load(model)
        self._event_ids: dict[str, None] = {}
        self._follower: Follower | None = None
        if store is None:
            self._memory, self._lock = LiveMemory(self.model.fitted), RLock()
        else:
            opened = open_store(store)
            weakref.finalize(self, opened.close)
            from neuralcf.recommender.live import follower  # it needs the extra, which has now been checked

            self._follower = follower.Follower(self.model.fitted, opened)
            self._memory, self._lock = self._follower.memory, self._follower.lock
            opened.recorder.begin(self.model.fitted.data.schema.model_dump_json())

    def record(self, events: Any) -> dict[str, int]:
        """Record events, so that the next list reflects them. If one is invalid, none is recorded.

        Args:
            events: A table with the columns of the model's log, or a list of dicts. Each dict has an `item`,
                and a `user`, a guest's `session` or both. It may also have a `time` (by default, now), an
                `event` type, a `rating` and an `id`. Events with the same `id` count once, so a call is safe
                to retry.

        Returns:
            A dict with the number of events that were `accepted`, and the number of `duplicates`.

        Example:
            >>> live.record([{"session": "s1", "item": "22423", "event": "view"}])
        """
        if self._follower is not None:
            self._follower.catch_up()
            checked = self._follower.checked_events(events)
            (accepted,), _ = self._follower.store.add_events([checked])
            return {"accepted": accepted, "duplicates": len(checked) - accepted}
        batch = event_batch(events, self._memory.model.data)
        with self._lock:
            fresh = self._without_repeats(batch)
            self._memory.record(fresh)
            self._event_ids.update(dict.fromkeys(filter(None, fresh.ids)))
            if len(self._event_ids) > 2 * MOST_EVENTS:
                self._event_ids = dict.fromkeys(list(self._event_ids)[-MOST_EVENTS:])
        return {"accepted": len(fresh.items), "duplicates": len(batch.items) - len(fresh.items)}

    def _without_repeats(self, batch: EventBatch) -> EventBatch:
        firsts = {
            id_: place for place, id_ in reversed(list(enumerate(batch.ids))) if id_ not in self._event_ids
        }
        kept = [place for place, id_ in enumerate(batch.ids) if id_ is None or firsts.get(id_) == place]
        return batch if len(kept) == len(batch.ids) else batch.take(np.array(kept, int))

    def put_items(self, table: Any) -> None:
        """Add items, or change their titles and columns. A new item can be listed and filtered at once.

        Args:
            table: An item table, as for `item_features` of `neuralcf.read`, or a list of dicts that each have
                an `item`.

        Example:
            >>> live.put_items([{"item": "99001", "title": "RED CERAMIC TEAPOT", "price": 9.95}])
        """
        if self._follower is not None:
            self._follower.catch_up()
            self._follower.store.put_items(self._follower.checked_items(table))
            return
        items = item_rows(table, self._memory.model.data.with_schema(item_table=self._memory.formats))
        with self._lock:
            self._memory.put_items(items.catalog, items.schema.item_features)

    def remove_items(self, ids: Any) -> None:
        """Keep some items out of every list, until `put_items` brings them back.

        Args:
            ids: One item's id or several.

        Example:
            >>> live.remove_items(["22423"])
        """
        if self._follower is not None:
            self._follower.remove_items(as_ids(ids))
            return
        with self._lock:
            self._memory.remove_items(as_ids(ids))

    def forget_user(self, id: Any) -> None:
        """Delete a user's recorded events, and stop using their history.

        The model file still holds the user. To remove them from it, call `Recommender.update` with
        `forget_user`, or with the store.

        Args:
            id: One user's id or several.

        Example:
            >>> live.forget_user("12347")
        """
        if self._follower is not None:
            for user in as_ids(id):
                self._follower.forget_user(user)
            return
        with self._lock:
            self._memory.forget_users(as_ids(id))

    @contextmanager
    def _executor(self, threads: int | None) -> Iterator[Executor]:
        """Yield the executor for all that has been recorded so far, while nothing else changes it."""
        if self._follower is not None:
            try:
                self._follower.catch_up()
            except StoreUnavailable as error:
                warn(f"{error} This answer may lack the latest events.")
        with self._lock:
            yield self._memory.executor(threads)

    def recommend(
        self,
        user: Any = None,
        *,
        session: Any = None,
        placement: str | None = None,
        record: bool = True,
        threads: int | None = None,
        **request: Any,
    ) -> "pd.DataFrame":
        """List the best items for users or for a guest, using every event recorded so far.

        Args:
            user: One id or several. By default, every user.
            session: The session id of a guest, who is a visitor with no user id.
            placement: Where the list is shown, such as "home". `neuralcf.results` reports each placement
                separately.
            record: Whether to record the list in the store as shown. Only a list for one visitor is recorded.
            threads: The maximum number of threads.
            **request: Any argument of `Recommender.recommend`, such as `k` or `filter`. An `at` in the past
                hides the visitor's later events, but popularity and trends stay current.

        Returns:
            The same table as `Recommender.recommend`. If the list was recorded, its id is in the table's
            `attrs["list_id"]`.

        Example:
            >>> live.recommend(session="s1", k=5, filter="price<5")
        """
        request.pop("device", None)
        check_placement(placement)
        with self._executor(threads) as executor:
            parts = list(executor.recommend(Request(user=user, session=session, **request)))
            offered = self._memory.offered
        table = as_table(parts)
        is_for_all = all(
            one is None for one in (user, session, request.get("history"), request.get("basket"))
        )
        if (
            record
            and self._follower is not None
            and not is_for_all
            and len(parts) == len(parts[0].subjects) == 1
        ):
            guest = None if session is None else as_id(session)
            table.attrs["list_id"] = self._record_list(
                self._follower.store, parts[0], guest, placement, offered
            )
        return table

    def _record_list(
        self, store: "Store", lists: Ranked, session: str | None, placement: str | None, offered: int
    ) -> str:
        """Write one visitor's list to the store, and return its id."""
        recorder, model = store.recorder, self._memory.model
        recorder.offered, items = offered, [item for item, _, _ in lists.entries(0)]
        list_id = recorder.add(
            lists.subjects[0], session, placement, "", MODEL, model.model_id, lists.source(0), items
        )
        try:
            recorder.flush()
            recorder.tidy()
        except StoreUnavailable as error:
            warn(f"{error} This list will be recorded with the next.")
        return list_id

    def similar(
        self,
        item: Any = None,
        *,
        user: Any = None,
        all_users: bool = False,
        threads: int | None = None,
        **request: Any,
    ) -> "pd.DataFrame":
        """List similar items, including those added with `put_items`, or similar users.

        Args:
            item: One item's id or several. By default, every item.
            user: One user's id or several, to list similar users instead.
            all_users: Whether to list similar users for every user.
            threads: The maximum number of threads.
            **request: Any other argument of `Recommender.similar`, such as `k` or `filter`.

        Returns:
            The same table as `Recommender.similar`.

        Example:
            >>> live.similar("22423", k=5)
        """
        if (item is not None) + (user is not None) + all_users > 1:
            raise NeuralCFError("Ask about items or about users, one at a time.")
        with self._executor(threads) as executor:
            if user is not None or all_users:
                return as_table(executor.similar("user", user, Request(**request)))
            return as_table(executor.similar("item", item, Request(**request)))

    def explain(
        self,
        user: Any = None,
        item: Any = None,
        *,
        session: Any = None,
        k: int = 5,
        threads: int | None = None,
        **request: Any,
    ) -> Explanation:
        """Explain an item's score for one visitor, with the recorded events among the reasons.

        Args:
            user: The user's id.
            item: The id of the item to explain.
            session: A guest's session id, in place of a user.
            k: The maximum number of reasons.
            threads: The maximum number of threads.
            **request: Any other argument of `Recommender.explain`, such as `history` or `at`.

        Returns:
            The same explanation as `Recommender.explain`.

        Example:
            >>> live.explain("12347", "22423").summary
        """
        with self._executor(threads) as executor:
            return executor.explain(item, Request(user=user, session=session, k=k, **request))
