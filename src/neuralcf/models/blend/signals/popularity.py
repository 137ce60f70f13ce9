"""Popularity: how many users have taken an item."""

from functools import cached_property

import numpy as np

from neuralcf.data.sessions import last_times
from neuralcf.live.state import LiveState
from neuralcf.models.blend.signals.base import BlendLog, ItemSignal
from neuralcf.pipeline.signal import Block

_LATEST_HALF_LIVES = (0.5, 3.0)


class Popularity(ItemSignal):
    """The log of an item's number of users, and whether it is new.

    Where some events are not likes, the likes are also counted alone. In a log with only an order,
    popularity among each user's latest events stands in for trend.
    """

    name = "popular"
    unordered = ("new item",)

    def __init__(self, log: BlendLog) -> None:
        super().__init__(log)
        schema = log.likes.schema
        self._counts_likes = bool(schema.targets if schema.all_likes else log.grades)
        self._half_lives = _LATEST_HALF_LIVES if schema.is_order else ()
        latest = (f"latest popularity {half_life:g}" for half_life in self._half_lives)
        self.features = ("popularity", "new item", *["popularity of likes"] * self._counts_likes, *latest)

    def snapshots(self, block: Block) -> tuple[np.ndarray, None]:
        live = self.log.live
        return self._features if live is None else live.cached(
            self, lambda: self._with_live_counts(live)
        ), None

    def _with_live_counts(self, live: LiveState) -> np.ndarray:
        features = self._features.copy()
        np.log1p(live.popularity, out=features[0, 0], dtype=np.float32)
        return features

    @cached_property
    def _features(self) -> np.ndarray:
        data = self.log.data
        counts = [self.log.likes.popularity] if self._counts_likes else []
        if self._half_lives:
            likes = data.likes_by_user
            ago = last_times(likes.owner, likes.instant) - likes.instant
            counts += [
                np.bincount(likes.item, 0.5 ** (ago / one), len(data.items)) for one in self._half_lives
            ]
        return np.array([[np.log1p(data.popularity), self.log.is_new, *map(np.log1p, counts)]], np.float32)
