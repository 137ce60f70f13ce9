"""Scores, or predicted ratings, for given pairs of a user and an item."""

from typing import Any

import numpy as np
import pandas as pd

from neuralcf.core.errors import NeuralCFError, counted, warn
from neuralcf.data.doubtful_ids import refuse_respelt
from neuralcf.data.query import Query
from neuralcf.evaluation.ratings import pair_scores, predicted_ratings
from neuralcf.io.read import read_pairs
from neuralcf.recommender.fitted import FittedModel


def scored_table(
    model: FittedModel, source: Any, threads: int | None, reading: dict[str, Any]
) -> pd.DataFrame:
    """Return the table of `predict`: the input's own rows, with a column of scores."""
    data, column = model.data, score_column(model)
    ignored: dict[str, Any] = {} if model.algorithm.uses_time else {"time_col": None}
    ignored |= {} if model.algorithm.uses_context else {"context": {}}
    pairs = read_pairs(source, data.schema.model_copy(update=ignored), threads=threads, **reading)
    if column in pairs.table.columns:
        raise NeuralCFError(f"The table already has a column named {column!r}. Rename or remove it.")
    refuse_respelt(pairs.users, data.users, "user")
    refuse_respelt(pairs.items, data.items, "item")
    query = Query(data.users.indices(pairs.users), pairs.time, pairs.week_hour, pairs.context)
    return pairs.table.assign(**{column: predictions(model, query, data.items.indices(pairs.items), threads)})


def score_column(model: FittedModel) -> str:
    """Return the name under which a model's predictions are shown."""
    return "score" if model.biases is None else "predicted_rating"


def predictions(model: FittedModel, query: Query, items: np.ndarray, threads: int | None) -> np.ndarray:
    """Return each row's predicted rating of its item, or its score, which is NaN for an unknown id."""
    known = np.flatnonzero(model.scores.knows(query) & (items >= 0))
    if model.biases is None:
        scores, notice = np.full(len(items), np.nan, dtype=np.float32), "No score for"
        scores[known] = pair_scores(model.scores, query[known], items[known], threads)
    else:
        scores = predicted_ratings(model.scores, model.biases, query, items, threads)
        notice = "Mean ratings stand in for"
    if unknown := len(items) - len(known):
        warn(f"{notice} {counted(unknown, 'row')} whose user or item the model has not learned.")
    return scores
