"""Trend and age: how many users took an item lately, and how long it has been around."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from neuralcf.data.features.trend import DAY, Trend, span_days
from neuralcf.data.histories import NEVER
from neuralcf.live.state import LiveState
from neuralcf.models.blend.signals.base import ItemSignal
from neuralcf.pipeline.constants import TREND_FLOOR, TREND_HOURS, TREND_SPEEDS
from neuralcf.pipeline.signal import Block

_AGE_UNITS = 1000


class _DatedSignal(ItemSignal):
    """A signal that changes with time.

    A live blend reads it as of the last event. In any other, a request at a past time reads it as it stood at
    the latest of `Trend.marks` before that.
    """

    needs = "dates"

    @cached_property
    def _span_days(self) -> float:
        live = self.log.live
        return span_days(self.log.data) if live is None else live.span_days

    @cached_property
    def _half_lives(self) -> tuple[float, ...]:
        return (*(self._span_days / speed for speed in TREND_SPEEDS), *(hours / 24 for hours in TREND_HOURS))

    @cached_property
    def _trend(self) -> Trend:
        return Trend(self.log.data, self._half_lives)

    @abstractmethod
    def at(self, marks: np.ndarray | None) -> np.ndarray:
        """Return all items' features [marks, F, I] at some marks, or for None at the log's end."""

    @abstractmethod
    def of_pairs(self, time: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return the features [B, F, K] of each request's items at its time."""

    def _asks_of_the_past(self, block: Block) -> bool:
        return self.log.live is None and not self._trend.is_at_end(block.query.time)

    def marks_of(self, block: Block) -> tuple[Sequence[int | None], np.ndarray]:
        if not self._asks_of_the_past(block):
            return super().marks_of(block)
        marks, rows = self._trend.marks_at(block.query.time, len(block))
        return marks.tolist(), rows

    def values(self, block: Block, items: np.ndarray | None) -> np.ndarray:
        if items is None or block.query.time is None or not self._asks_of_the_past(block):
            return super().values(block, items)
        return self.of_pairs(block.query.time, np.broadcast_to(items, (len(block), items.shape[1])))

    @cached_property
    def latest(self) -> np.ndarray:
        return self.at(None)

    def snapshots(self, block: Block) -> tuple[np.ndarray, np.ndarray | None]:
        if (live := self.log.live) is not None:
            return live.cached(self, lambda: self.live_values(live, slice(None))[None]), None
        if self._trend.is_at_end(block.query.time):
            return self.latest, None
        marks, rows = self._trend.marks_at(block.query.time, len(block))
        return block.once(self, lambda: self.at(marks)), rows if len(marks) > 1 else None


class Trending(_DatedSignal):
    """The log of an item's number of users, decayed at each of several half-lives."""

    name = "trend"
    topic = "trend"
    features = (
        *(f"trend 1/{speed}" for speed in TREND_SPEEDS),
        *(f"trend {hours}h" for hours in TREND_HOURS),
    )

    def at(self, marks: np.ndarray | None) -> np.ndarray:
        counts = self._trend.latest if marks is None else self._trend.counts(marks, None)
        return self._features(counts)

    def of_pairs(self, time: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._features(self._trend.of_pairs(time, items))

    @staticmethod
    def _features(counts: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.log1p(counts / TREND_FLOOR).transpose(0, 2, 1), np.float32)

    def live_values(self, live: LiveState, items: np.ndarray | slice) -> np.ndarray:
        counts = live.trend(self._half_lives, items)
        counts *= 1 / TREND_FLOOR
        counts += 1
        return np.log(counts, out=counts)


class Age(_DatedSignal):
    """Minus the log of the time since an item was first liked, in parts of the log's span and in hours."""

    name = "age"
    topic = "age"
    features = ("age", "age in hours")

    def at(self, marks: np.ndarray | None) -> np.ndarray:
        times = np.array([self._trend.end]) if marks is None else self._trend.marks[marks]
        return self._features(times[:, None], self._first_times)

    def of_pairs(self, time: np.ndarray, items: np.ndarray) -> np.ndarray:
        marks, rows = self._trend.marks_at(time, len(items))
        return self._features(self._trend.marks[marks[rows], None], self._first_times[items])

    @cached_property
    def _first_times(self) -> np.ndarray:
        data = self.log.data
        assert data.time is not None
        # A new item starts at the log's end, and any other that has no likes at its start.
        unliked = np.where(self.log.is_new, data.time.max(), data.time.min())
        return np.where(data.popularity > 0, data.first_likes, unliked)

    def live_values(self, live: LiveState, items: np.ndarray | slice) -> np.ndarray:
        unseen = live.clock.start - np.where(self.log.is_new[items], 0, int(live.span_days * DAY))
        first = live.first_likes_of(items)
        return self._features(np.array([[live.clock.now]]), np.where(first == NEVER, unseen, first))[0]

    def _features(self, now: np.ndarray, first: np.ndarray) -> np.ndarray:
        spans = (np.maximum(now - first, 0) / (self._span_days * DAY)).astype(np.float32)[:, None]
        units = np.array([[_AGE_UNITS], [24 * self._span_days]], np.float32)
        return np.log1p(units) - np.log(1 + spans * units)
