"""Scores that are the same for everyone: the fallback for strangers, and the bar that a model must clear."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from neuralcf.data.features.trend import Trend
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.ranking.lists import ScoreFunction

_TIE_BREAK = 1e-12


def for_everyone(values: np.ndarray) -> ScoreFunction:
    def score(query: Query, items: np.ndarray | None) -> np.ndarray:
        chosen = values if items is None else values[items]
        return np.broadcast_to(chosen, (len(query), chosen.shape[-1])).astype(np.float32, order="C")

    return score


def popular(data: Interactions) -> ScoreFunction:
    return for_everyone(data.popularity)


def trending(data: Interactions, half_lives: Sequence[float]) -> list[ScoreFunction]:
    """A scorer for each half-life, in days. Items with nothing recent are in order of popularity."""
    trend, plain = cache(partial(Trend, data, half_lives)), for_everyone(_TIE_BREAK * data.popularity)

    def score(speed: int, query: Query, items: np.ndarray | None) -> np.ndarray:
        one = trend().only(speed)
        if items is not None and items.ndim == 2:
            return one.of_pairs(query.time, items)[..., 0] + plain(query, items)
        marks, rows = one.marks_at(query.time, len(query))
        return one.counts(marks, items)[rows, :, 0] + plain(query, items)

    return [partial(score, speed) for speed in range(len(half_lives))]


def baselines(data: Interactions, half_life: float | None) -> dict[str, ScoreFunction]:
    """The scorers whose figures are shown beside a model's. The last is the fallback."""
    return {"popular": popular(data)} | ({"trending": trending(data, [half_life])[0]} if half_life else {})
