"""The inputs of the context network for a query and for items, computed from the log."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from neuralcf import kernels
from neuralcf.data.clocks import WEEK_PARTS
from neuralcf.data.features.encoder import Encoder
from neuralcf.data.features.trend import Trend
from neuralcf.data.histories import Histories
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.kernels import repeats
from neuralcf.kernels.constants import BAG_ENTRIES_PER_SHARD
from neuralcf.kernels.shards import in_shards, shard_count

ENCODED = ("context", "user_features", "item_features")
INPUTS = ("weekday", "hour", *ENCODED, "history", "trend", "repeats")
"""Each has a setting of that name, which switches it on or off."""

RECENCY = np.array([1.5, 6.0, 30.0], np.float32)
"""The history is summed once for each of these half-lives, counted in events."""
_IDLE_SECONDS = np.array([10, 300, 86_400, 30 * 86_400])
NUMBERS = 1 + len(_IDLE_SECONDS) + len(RECENCY)

_DAY, _HOUR = WEEK_PARTS.T
WEEK_TOKENS = {
    "weekday": np.where(_DAY < 0, -1, [_DAY, 7 + (_DAY >= 5)]).T,  # the day; whether it is the weekend
    "hour": np.where(_HOUR < 0, -1, [9 + _HOUR, 33 + _HOUR // 4]).T,  # the hour; the part of the day
}
"""For each row of WEEK_PARTS, the two tokens of each input, which are -1 where it is unknown."""
TIME_TOKENS = 39


def available_inputs(data: Interactions) -> dict[str, bool]:
    """Return, for each of INPUTS, whether a log has it."""
    timed = dict.fromkeys(("weekday", "hour"), data.has_dates or data.clock is not None)
    ordered = dict.fromkeys(("history", "trend", "repeats"), data.time is not None) | {
        "trend": data.has_dates
    }
    return timed | {name: getattr(data, name) is not None for name in ENCODED} | ordered


class Recent(NamedTuple):
    """Each row's recent history: its items, weighted by recency, and a few numbers that summarise it."""

    starts: np.ndarray
    """Row n's items are those from `starts[n]` up to `starts[n + 1]`."""
    items: np.ndarray
    weights: np.ndarray
    """[RECENCY, items], float32."""
    numbers: np.ndarray
    """[requests, NUMBERS]: the history's length, the time since its end, and how its items were rated."""


class Inputs:
    """Computes a query's inputs from one log, using only the events before each row's time."""

    def __init__(
        self,
        data: Interactions,
        encoders: dict[str, Encoder],
        half_lives: Sequence[float],
        history_length: int,
        reads_ratings: bool,
    ) -> None:
        """With `reads_ratings`, the log's ratings are the residuals of the bias model."""
        self.data, self.encoders, self.half_lives = data, encoders, half_lives
        self.history_length, self.reads_ratings = history_length, reads_ratings

    @cached_property
    def features(self) -> dict[str, sparse.csr_array]:
        """The tokens of each user's features and of each item's, where there is an encoder for them."""
        names = [name for name in ENCODED[1:] if name in self.encoders]
        return {name: self.encoders[name].encode(getattr(self.data, name)) for name in names}

    @cached_property
    def trend(self) -> Trend:
        return Trend(self.data, self.half_lives)

    def likes(self, query: Query) -> Histories:
        """Return each row's likes before its time."""
        return query.history(self.data).likes

    def recent(self, query: Query, threads: int | None = None) -> Recent:
        """Return each row's latest events, with a set of unit-norm weights for each of RECENCY.

        With `threads`, a compiled kernel does the work. Without, NumPy does, and Numba is not imported.
        """
        likes = self.likes(query)
        counts = recent_counts(likes, self.history_length)
        starts, nonempty = np.append(0, np.cumsum(counts)), counts > 0
        numbers = np.zeros((len(query), NUMBERS), np.float32)
        numbers[:, 0] = np.log1p(likes.lengths) / 5
        idle = likes.idle[nonempty, None] / 1e6
        numbers[nonempty, 1 : -len(RECENCY)] = _IDLE_SECONDS / (_IDLE_SECONDS + idle)
        if threads and not self.reads_ratings:
            return Recent(starts, *self._compiled_bags(likes, starts, threads), numbers)

        events, ago = recent_events(likes, counts, self.history_length)
        weights = np.exp2(
            (np.repeat(ago[starts[1:][nonempty] - 1], counts[nonempty]) - ago) / RECENCY[:, None]
        )
        if self.reads_ratings and likes.events.rating is not None:
            sums = [
                np.add.reduceat(part, starts[:-1][nonempty], axis=1)
                for part in (weights * np.nan_to_num(likes.events.rating[events]), weights)
            ]
            numbers[nonempty, -len(RECENCY) :] = (sums[0] / (1 + sums[1])).T
        weights /= np.repeat(
            np.sqrt(np.add.reduceat(weights**2, starts[:-1][nonempty], axis=1)), counts[nonempty], axis=1
        )
        return Recent(starts, likes.events.item[events], weights, numbers)

    @cached_property
    def _decays(self) -> np.ndarray:
        return np.exp2(np.arange(2 * self.history_length + 1, dtype=np.float32) / (-2 * RECENCY[:, None]))

    def _compiled_bags(
        self, likes: Histories, starts: np.ndarray, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the items and the weights of `recent`, built by a kernel."""
        items, weights = np.empty(starts[-1], np.int32), np.empty((len(RECENCY), starts[-1]), np.float32)
        events = likes.events.item, likes.events.instant, likes.events.instant_starts
        shards = shard_count(len(items), BAG_ENTRIES_PER_SHARD, threads)
        in_shards(kernels.bags.recent, shards, likes.stop, starts, *events, self._decays, items, weights)
        return items, weights

    def situation(self, query: Query, active: Collection[str]) -> sparse.csr_array:
        """Return a rows x tokens matrix: the tokens of the weekday and the hour, and then the context's."""
        week_hour = np.full(len(query), -1) if query.week_hour is None else query.week_hour
        parts = [tokens[week_hour] for name, tokens in WEEK_TOKENS.items() if name in active]
        tokens = np.hstack([np.empty((len(query), 0), int), *parts])
        chosen, starts = tokens[tokens >= 0], np.append(0, np.cumsum((tokens >= 0).sum(axis=1)))
        times = sparse.csr_array(
            (np.ones(len(chosen), np.float32), chosen, starts), (len(query), TIME_TOKENS)
        )
        if "context" not in active or query.context is None:
            return times
        return sparse.hstack([times, self.encoders["context"].encode(query.context)], format="csr")


def recent_counts(likes: Histories, length: int) -> np.ndarray:
    """Return how many of each row's latest events are read: up to `length`.

    An instant is read whole or not at all, unless the latest alone has more than `length` events.
    """
    events, oldest = likes.events, np.maximum(likes.first, likes.stop - length)
    rows = np.flatnonzero(oldest > likes.first)
    first, stop = events.instant_bounds(oldest[rows])
    oldest[rows] = np.where((first < oldest[rows]) & (stop < likes.stop[rows]), stop, oldest[rows])
    return likes.stop - oldest


def recent_events(likes: Histories, counts: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of each row's latest events, and how many events ago each was, up to `length`.

    The events of one instant are equally long ago.
    """
    rows, positions = likes.latest(counts)
    first, stop = likes.events.instant_bounds(positions)
    middles = first + (stop - first + 1) / 2
    return positions, np.minimum(likes.stop[rows] - middles, length).astype(np.float32)


def repeat_codes(likes: Histories, items: np.ndarray) -> np.ndarray:
    """Return a code for how often and how recently each row took each item: see `kernels.repeats`.

    `items` has one row for all histories, or a row for each.
    """
    events, codes = likes.events, np.zeros((len(likes), items.shape[1]), np.int32)
    spans, items = (likes.first, likes.stop, likes.now), np.ascontiguousarray(items, np.int64)
    repeats.encode(*spans, events.item, events.time, items, codes)
    return codes
