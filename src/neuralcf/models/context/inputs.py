"""The inputs of the context network for a query and for items, computed from the log."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from neuralcf import kernels
from neuralcf.data.clocks import WEEK_PARTS
from neuralcf.data.features.encoder import Encoder
from neuralcf.data.features.history import History, Spans, shared_history
from neuralcf.data.features.trend import Trend
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import NO_TIME, Query
from neuralcf.kernels.shards import in_shards
from neuralcf.models.context.bags import shards_for
from neuralcf.nn.sparse import Bags

ENCODED = ("context", "user_features", "item_features")
INPUTS = ("weekday", "hour", *ENCODED, "history", "trend", "repeats")
"""Each has a setting of that name, which switches it on or off."""

RECENCY = np.array([1.5, 6.0, 30.0], np.float32)
"""The history is summed once for each of these half-lives, counted in events."""
_IDLE_SECONDS = np.array([10, 300, 86_400, 30 * 86_400])
NUMBERS = 1 + len(_IDLE_SECONDS) + len(RECENCY)

_DAY, _HOUR = WEEK_PARTS.T
_TOKENS = {
    "weekday": np.where(_DAY < 0, -1, [_DAY, 7 + (_DAY >= 5)]).T,  # the day; whether it is the weekend
    "hour": np.where(_HOUR < 0, -1, [9 + _HOUR, 33 + _HOUR // 4]).T,  # the hour; the part of the day
}
TIME_TOKENS = 39


def available_inputs(data: Interactions) -> dict[str, bool]:
    """Return, for each of INPUTS, whether a log has it."""
    timed = dict.fromkeys(("weekday", "hour"), data.has_dates or data.clock is not None)
    ordered = dict.fromkeys(("history", "trend", "repeats"), data.time is not None) | {
        "trend": data.has_dates
    }
    return timed | {name: getattr(data, name) is not None for name in ENCODED} | ordered


class Recent(NamedTuple):
    """Each row's recent history: its items, weighted by recency, and nonempty numbers that summarise it."""

    items: Bags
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
        residuals: np.ndarray | None,
    ) -> None:
        """`residuals` are each event's rating less what its user and its item lead one to expect."""
        self.data, self.encoders, self.half_lives = data, encoders, half_lives
        self.history_length, self.residuals = history_length, residuals
        self.features = {n: encoders[n].encode(getattr(data, n)) for n in ENCODED[1:] if n in encoders}

    @cached_property
    def history(self) -> History:
        return shared_history(self.data) if self.residuals is None else History(self.data, self.residuals)

    @cached_property
    def trend(self) -> Trend:
        return Trend(self.data, self.half_lives)

    def spans(self, query: Query) -> tuple[History, Spans]:
        """Return an index of events, and each row's span of it, with its fresh history and no target."""
        end = np.full(len(query), self.history.instants[-1] + 1)
        time = end if query.time is None else np.where(query.time == NO_TIME, end, query.time)
        spans = self.history.before(query.users, time)
        if query.history is None and query.target is None:
            return self.history, spans
        fresh = None if query.history is None else query.history.positions
        return self.history.edited(spans, fresh, query.target)

    def recent(self, query: Query, compiled: bool = False) -> Recent:
        """Return each row's latest events, with a set of unit-norm weights for each of RECENCY.

        Training asks for the `compiled` way. A request does not, so that it never waits for Numba to load.
        """
        history, spans = self.spans(query)
        counts = history.recent_counts(spans, self.history_length)
        starts, nonempty = np.append(0, np.cumsum(counts)), counts > 0
        numbers = np.zeros((len(query), NUMBERS), np.float32)
        numbers[:, 0] = np.log1p(spans.stop - spans.first) / 5
        idle = history.seconds_idle(spans)[nonempty, None]
        numbers[nonempty, 1 : -len(RECENCY)] = _IDLE_SECONDS / (_IDLE_SECONDS + idle)
        if compiled and self.residuals is None:
            return Recent(self._compiled_bags(history, spans, starts), numbers)
        _, events, ago = history.recent(spans, self.history_length)
        weights = np.exp2(
            (np.repeat(ago[starts[1:][nonempty] - 1], counts[nonempty]) - ago) / RECENCY[:, None]
        )
        if self.residuals is not None:
            sums = [
                np.add.reduceat(part, starts[:-1][nonempty], axis=1)
                for part in (weights * history.values[events], weights)
            ]
            numbers[nonempty, -len(RECENCY) :] = (sums[0] / (1 + sums[1])).T
        weights /= np.repeat(
            np.sqrt(np.add.reduceat(weights**2, starts[:-1][nonempty], axis=1)), counts[nonempty], axis=1
        )
        return Recent(Bags(starts, history.item[events], weights), numbers)

    def _compiled_bags(self, history: History, spans: Spans, starts: np.ndarray) -> Bags:
        """Return the bags of `recent`, built by a kernel."""
        decays = np.exp2(np.arange(2 * self.history_length + 1, dtype=np.float32) / (-2 * RECENCY[:, None]))
        bags = Bags(starts, np.empty(starts[-1], np.int32), np.empty((len(RECENCY), starts[-1]), np.float32))
        events = history.item, history.instant_first, history.instant_stop
        shards = shards_for(len(bags.rows))
        in_shards(kernels.bags.recent, shards, spans.stop, starts, *events, decays, bags.rows, bags.weights)
        return bags

    def situation(self, query: Query, active: Collection[str]) -> sparse.csr_array:
        """Return a rows x tokens matrix: the tokens of the weekday and the hour, and then the context's."""
        week_hour = np.full(len(query), -1) if query.week_hour is None else query.week_hour
        parts = [tokens[week_hour] for name, tokens in _TOKENS.items() if name in active]
        tokens = np.hstack([np.empty((len(query), 0), int), *parts])
        chosen, starts = tokens[tokens >= 0], np.append(0, np.cumsum((tokens >= 0).sum(axis=1)))
        times = sparse.csr_array(
            (np.ones(len(chosen), np.float32), chosen, starts), (len(query), TIME_TOKENS)
        )
        if "context" not in active or query.context is None:
            return times
        return sparse.hstack([times, self.encoders["context"].encode(query.context)], format="csr")
