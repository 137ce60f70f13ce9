"""Scores, or predicted ratings, for given pairs of a user and an item."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from neuralcf.core.errors import NeuralCFError, counted, warn
from neuralcf.data.query import Query
from neuralcf.evaluation.ratings import pair_scores, predicted_ratings
from neuralcf.io.read import read_pairs

if TYPE_CHECKING:
    from neuralcf.recommender.recommender import Recommender


def scored_table(
    model: Recommender[Any], source: Any, threads: int | None, reading: dict[str, Any]
) -> pd.DataFrame:
    """The table of `predict`."""
    data, column = model.data, score_name(model)
    ignored: dict[str, Any] = {} if model.uses_time else {"time_col": None}
    ignored |= {} if model.uses_context else {"context": {}}
    pairs = read_pairs(source, data.schema.model_copy(update=ignored), threads=threads, **reading)
    if column in pairs.table.columns:
        raise NeuralCFError(f"The table already has a column named {column!r}. Rename or remove it.")
    query = Query(data.users.indices(pairs.users), pairs.time, pairs.week_hour, pairs.context)
    return pairs.table.assign(**{column: predictions(model, query, data.items.indices(pairs.items), threads)})


def score_name(model: Recommender[Any]) -> str:
    return "predicted_rating" if model._rates else "score"


def predictions(model: Recommender[Any], query: Query, items: np.ndarray, threads: int | None) -> np.ndarray:
    """Each row's predicted rating of its item, or its score, which is NaN for an unknown id."""
    rows = np.flatnonzero(model._knows(query) & (items >= 0))
    unknown = f"{counted(len(items) - len(rows), 'row')} whose user or item the model has not learned"
    if model._rates:
        scores = predicted_ratings(model._scores, model._biases, query, items, threads)
    else:
        scores = np.full(len(items), np.nan, dtype=np.float32)
        scores[rows] = pair_scores(model._scores, query[rows], items[rows], threads)
    if len(rows) < len(items):
        warn(f"Mean ratings stand in for {unknown}." if model._rates else f"No score for {unknown}.")
    return scores
