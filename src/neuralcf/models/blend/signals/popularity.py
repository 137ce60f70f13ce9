"""Popularity: how many users have taken an item."""

from functools import cached_property

import numpy as np

from neuralcf.data.sessions import last_times
from neuralcf.live.state import LiveState
from neuralcf.models.blend.signals.base import BlendLog, ItemSignal
from neuralcf.pipeline.constants import LIKE_SHARE_SHRINK
from neuralcf.pipeline.signal import Block
from neuralcf.ranking.protocols import Topic

LIKE_SHARE = "share of likes"
_LATEST_HALF_LIVES = (0.5, 3.0)


class Popularity(ItemSignal):
    """The log of an item's number of users, and whether it is new.

    Where some events are not likes, the likes are also counted alone, and as a share of the item's users.
    In a log with only an order, popularity among each user's latest events stands in for trend.
    """

    name = "popular"
    unordered = ("new item", LIKE_SHARE)

    def __init__(self, log: BlendLog) -> None:
        super().__init__(log)
        schema = log.likes.schema
        self._counts_likes = bool(schema.targets if schema.all_likes else log.grades)
        self._half_lives = _LATEST_HALF_LIVES if schema.is_order else ()
        latest = (f"latest popularity {half_life:g}" for half_life in self._half_lives)
        of_likes = ["popularity of likes", LIKE_SHARE] * self._counts_likes
        self.features = ("popularity", "new item", *of_likes, *latest)

    def topics(self, item: int) -> list[Topic]:
        others: dict[str, Topic] = {"new item": "age", LIKE_SHARE: "approval"}
        return [others.get(name, "popularity") for name in self.features]

    def snapshots(self, block: Block) -> tuple[np.ndarray, None]:
        if (live := self.log.live) is None:
            return self.latest, None
        return live.cached(self, lambda: self.live_values(live, slice(None))[None]), None

    def live_values(self, live: LiveState, items: np.ndarray | slice) -> np.ndarray:
        features = np.array(self.latest[0][:, items])
        np.log1p(live.popularity_of(items), out=features[0], dtype=np.float32)
        return features

    @cached_property
    def latest(self) -> np.ndarray:
        data = self.log.data
        features = [np.log1p(data.popularity), self.log.is_new]
        if self._counts_likes:
            features += [np.log1p(self.log.likes.popularity), self._like_shares()]
        if self._half_lives:
            likes = data.likes_by_user
            ago = last_times(likes.owner, likes.instant) - likes.instant
            counts = (
                np.bincount(likes.item, 0.5 ** (ago / one), len(data.items)) for one in self._half_lives
            )
            features += map(np.log1p, counts)
        return np.array([features], np.float32)

    def _like_shares(self) -> np.ndarray:
        """Return the log of the share of each item's users who liked it, over the share of the whole log."""
        likes, users = self.log.likes.popularity, self.log.data.popularity
        if (disliked := self.log.likes.disliked) is not None:
            users = users + np.bincount(disliked.indices, minlength=len(users))
        usual = max(likes.sum(), 1) / max(users.sum(), 1)
        return np.log((likes / usual + LIKE_SHARE_SHRINK) / (users + LIKE_SHARE_SHRINK))
