"""Trend and age: how many users took an item lately, and how long it has been around."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from neuralcf.data.features.trend import DAY, Trend, span_days
from neuralcf.models.blend.signals.base import ItemSignal
from neuralcf.pipeline.constants import TREND_FLOOR, TREND_SPEEDS
from neuralcf.pipeline.signal import Block

_AGE_UNITS = 1000


class _DatedSignal(ItemSignal):
    """A signal that a request at a past time reads as it stood at the latest of `Trend.marks` before that."""

    needs = "dates"

    @cached_property
    def trend(self) -> Trend:
        data = self.log.data
        return Trend(data, [span_days(data) / speed for speed in TREND_SPEEDS])

    @abstractmethod
    def at(self, marks: np.ndarray | None) -> np.ndarray:
        """Return all items' features [marks, F, I] at some marks, or for None at the log's end."""

    @cached_property
    def _latest(self) -> np.ndarray:
        return self.at(None)

    def snapshots(self, block: Block) -> tuple[np.ndarray, np.ndarray | None]:
        if self.trend.is_at_end(block.query.time):
            return self._latest, None
        marks, rows = self.trend.marks_at(block.query.time, len(block))
        return block.once(self, lambda: self.at(marks)), rows if len(marks) > 1 else None


class Trending(_DatedSignal):
    """The log of an item's number of users, decayed at each of several half-lives."""

    name = "trend"
    features = tuple(f"trend 1/{speed}" for speed in TREND_SPEEDS)

    def at(self, marks: np.ndarray | None) -> np.ndarray:
        counts = self.trend.latest if marks is None else self.trend.counts(marks, None)
        return np.ascontiguousarray(np.log1p(counts / TREND_FLOOR).transpose(0, 2, 1), np.float32)


class Age(_DatedSignal):
    """Minus the log of the time since an item was first liked, so that a newer item scores higher."""

    name = "age"
    features = ("age",)

    def at(self, marks: np.ndarray | None) -> np.ndarray:
        times = np.array([self.trend.end]) if marks is None else self.trend.marks[marks]
        ages = np.maximum(times[:, None].astype(float) - self.first_times, 0)
        ages *= _AGE_UNITS / (span_days(self.log.data) * DAY)
        return (np.log1p(_AGE_UNITS) - np.log1p(ages))[:, None].astype(np.float32)

    @cached_property
    def first_times(self) -> np.ndarray:
        """When each item was first liked. A new item starts at the log's end, and any other at its start."""
        data = self.log.data
        assert data.time is not None
        first = np.full(len(data.items), data.time.max())
        np.minimum.at(first, data.item[data.liked], data.time[data.liked])
        first[(data.popularity == 0) & ~self.log.is_new] = data.time.min()
        return first
