"""Replay test rows in time order, and make the lists that a live model and live baselines would serve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from neuralcf.core.errors import NeuralCFError, counted
from neuralcf.core.run import generator
from neuralcf.core.spelling import option
from neuralcf.core.threads import limit_threads
from neuralcf.data.entries import entries
from neuralcf.data.features.trend import span_days
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.sessions import basket_numbers, last_times
from neuralcf.data.splits import held_out
from neuralcf.evaluation.replay import Replay, asked_rows, by_request
from neuralcf.evaluation.targets import ListMetrics, Targets
from neuralcf.live.state import LiveState
from neuralcf.models.live import live_popular, live_trending, newest_first
from neuralcf.ranking.item_filter import ItemFilter
from neuralcf.ranking.lists import best_items
from neuralcf.ranking.scores import ScoreFunction
from neuralcf.ranking.top_k import top_k
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.live.model import LiveModel

MOST_REQUESTS = 20_000
_HALF_LIFE_REQUESTS, _HALF_LIFE_ROWS = 1000, 50_000
_HALF_LIVES = tuple(4.0**power / 24 for power in range(-1, 8))  # in days, from a quarter of an hour


def check_replay(
    log: Interactions, test: Interactions, predicts_ratings: bool, sampled: Any = None, ask: str = "user"
) -> None:
    """Refuse test rows that cannot be replayed after a log, and options that do not go with a replay."""
    if predicts_ratings:
        raise NeuralCFError(
            f"A replay scores lists, and not predicted ratings. Leave out {option('replay')}."
        )
    if sampled is not None:
        raise NeuralCFError(f"A replay ranks every item. Leave out {option('sampled')}.")
    if ask != "user":
        raise NeuralCFError(
            f"A replay makes a list before every event of every user. Leave out {option('ask')}."
        )
    end = Replay(log.with_usual_times, test).start
    assert test.time is not None
    sessions = None if test.session is None else basket_numbers(test)  # a split keeps each of them whole
    times = test.time if sessions is None else last_times(sessions, test.time)
    if early := int(np.count_nonzero(times < end)):
        last = np.datetime_as_string(np.datetime64(end, "us"), "s")
        raise NeuralCFError(
            f"A replay starts where the training rows end, at {last} UTC, and {early:,} of the "
            f"{counted(len(test), 'test row')} came before that. Split with {option('by', 'time')}."
        )


@dataclass(frozen=True)
class Requests:
    """The requests that a replay asks."""

    replay: Replay
    seen: str
    every: Targets
    """A row for each distinct user and timestamp, with or without targets."""
    asked: np.ndarray
    """The sorted positions of the rows that are asked."""

    @classmethod
    def of(
        cls, logs: Sequence[Interactions], test: Interactions, seen: str, seed: int, most: int
    ) -> list[Self]:
        """Return the same requests for each log's model: at most `most`, each with targets in all logs."""
        replays = [Replay(log.with_usual_times, test) for log in logs]
        every = [replay.targets(seen=seen) for replay in replays]
        shared = replace(every[0], counts=np.min([one.counts for one in every], axis=0))
        asked = asked_rows(shared, most, generator(seed))
        return [cls(replay, seen, targets, asked) for replay, targets in zip(replays, every, strict=True)]

    @property
    def targets(self) -> Targets:
        """The asked rows, each of which counts by itself in a mean."""
        return by_request(self.every[self.asked])

    def new_state(self, learned: Interactions) -> LiveState:
        """Return a state at the end of a log, with room for the test rows' items."""
        state = LiveState(learned)
        state.grow(len(self.replay.data.items))
        return state

    def lists(
        self, state: LiveState, model: LiveModel | None, counts: Sequence[ScoreFunction], k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Record the test rows in a state, and list the best k items before each request.

        Returns the lists [1 + counts, requests, k] of the model and then of each score function of `counts`,
        and for each request how many of its targets the model could not list.
        """
        k, targets = min(k, state.size), self.every.items[self.asked]
        lists = np.full((1 + len(counts), len(self.asked), k), -1, np.int32)
        unlisted = np.zeros(len(self.asked), int)
        allowed, size = ItemFilter.of(self.replay.data, self.seen), len(model.data.items) if model else 0
        own_targets, own_filter = (
            targets[:, :size],
            ItemFilter.of(model.data, self.seen) if model else allowed,
        )
        with limit_threads(1):
            for number, query, is_listed in self.replay.moments(state, self.every, self.asked):
                wanted, candidates = entries(targets, np.array([number]))[1], np.flatnonzero(is_listed[:size])
                if counts:
                    lists[1:, number] = _best_by_counts(counts, query, allowed, is_listed, wanted, k)
                if model is not None:
                    best = best_items(
                        model.for_lists(),
                        _within(query, size),
                        k,
                        own_filter if len(candidates) == size else replace(own_filter, candidates=candidates),
                        tie_losers=own_targets[number : number + 1],
                        threads=1,
                    ).items[0]
                    lists[0, number, : len(best)] = best
                    unlisted[number] = np.count_nonzero(~is_listed[wanted] | (wanted >= size))
        return lists, unlisted


def _within(query: Query, size: int) -> Query:
    """Return a query without the recorded events about items beyond a catalogue's size."""
    if query.new_events is None or (is_known := query.new_events.items < size).all():
        return query
    return replace(query, new_events=query.new_events.where(is_known) if is_known.any() else None)


def _best_by_counts(
    counts: Sequence[ScoreFunction],
    query: Query,
    allowed: ItemFilter,
    is_listed: np.ndarray,
    targets: np.ndarray,
    k: int,
) -> np.ndarray:
    """Return each score function's list for one request. They share one pass of the filter."""
    mask = np.where(is_listed, 0, -np.inf).astype(np.float32)[None]
    allowed.mask(mask, query, np.zeros(1, int))
    scores = np.concatenate([score(query, None) for score in counts], dtype=np.float32) + mask
    return top_k(scores, k, (np.arange(len(counts)).repeat(len(targets)), np.tile(targets, len(counts))))


def live_half_life(log: Interactions, seen: str, seed: int) -> float:
    """Return the half-life, in days, with which live trending does best on a replay of a log's last rows."""
    log = log.with_usual_times
    choices = [days for days in reversed(_HALF_LIVES) if days <= max(2 * span_days(log), _HALF_LIVES[0])]
    is_late = held_out(log, "time", min(0.1, _HALF_LIFE_ROWS / len(log)))
    if not is_late.any():
        return choices[0]
    (requests,) = Requests.of([log.take(~is_late)], log.take(is_late), seen, seed, _HALF_LIFE_REQUESTS)
    if not len(requests.asked):
        return choices[0]
    state = requests.new_state(requests.replay.log)
    lists, _ = requests.lists(state, None, [live_trending(state, log, days) for days in choices], 10)
    return choices[np.argmax([requests.targets.score_lists(one, [10]).means["ndcg@10"] for one in lists[1:]])]


@dataclass(frozen=True)
class Served:
    """How a live model and the live baselines did on the requests of a replay."""

    model: ListMetrics
    baselines: Mapping[str, ListMetrics]
    half_life: float | None
    """The half-life of the baseline `trending`, in days."""
    unlisted: int
    """The number of targets whose item had no earlier event, or was outside the model's catalogue."""


def serve(fitted: FittedModel, requests: Requests, ks: list[int], seed: int, with_baselines: bool) -> Served:
    """Answer a replay's requests as `neuralcf.Live` would, and score the lists."""
    state, data = requests.new_state(fitted.learned), requests.replay.data
    counts: dict[str, ScoreFunction] = {}
    half_life = live_half_life(fitted.learned, requests.seen, seed) if with_baselines else None
    if half_life is not None:
        counts = {
            "popular": live_popular(state, data),
            "newest": newest_first(state, data),
            "trending": live_trending(state, data, half_life),
        }
    model = LiveModel.of(fitted, state, data.catalog)
    lists, unlisted = requests.lists(state, model, list(counts.values()), max(ks))
    own, *others = (requests.targets.score_lists(one, ks) for one in lists)
    return Served(own, dict(zip(counts, others, strict=True)), half_life, int(unlisted.sum()))


def scores_by_user(per_request: pd.DataFrame) -> pd.DataFrame:
    """Turn per-request metrics, indexed by user, into per-user scores for a significance test.

    One user's requests are not independent, so users are the unit of sampling. By the delta method, the mean
    of these scores equals the mean over requests, and their standard error is that of this mean.
    """
    deviations = (per_request - per_request.mean()).groupby(level=0, sort=False).sum()
    return per_request.mean() + deviations * len(deviations) / len(per_request)
