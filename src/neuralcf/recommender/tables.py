"""The pandas tables of `predict`, `item_vectors` and `user_vectors`."""

from typing import Any

import numpy as np
import pandas as pd

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.data.doubtful_ids import refuse_respelt
from neuralcf.data.query import Query
from neuralcf.io.read import read_pairs
from neuralcf.ranking.protocols import Embeddings, Side
from neuralcf.recommender.executor import Executor
from neuralcf.recommender.fitted import FittedModel


def scored_table(executor: Executor, source: Any, reading: dict[str, Any]) -> pd.DataFrame:
    """Return the table of `predict`: the input's own rows, with a column of scores."""
    model = executor.model
    data, column = model.data, model.task.score_name
    ignored: dict[str, Any] = {} if model.algorithm.uses_time else {"time_col": None}
    ignored |= {} if model.algorithm.uses_context else {"context": {}}
    pairs = read_pairs(source, data.schema.model_copy(update=ignored), threads=executor.threads, **reading)
    if column in pairs.table.columns:
        raise NeuralCFError(f"The table already has a column named {column!r}. Rename or remove it.")
    refuse_respelt(pairs.users, data.users, "user")
    refuse_respelt(pairs.items, data.items, "item")
    query = Query(data.users.indices(pairs.users), pairs.time, pairs.week_hour, pairs.context)
    return pairs.table.assign(**{column: executor.predict(query, pairs.items)})


def vector_table(model: FittedModel, side: Side) -> pd.DataFrame:
    """Return a row for each user or for each item, indexed by id, with a column for each dimension."""
    if not isinstance(model.algorithm, Embeddings):
        raise NeuralCFError(
            f"{model.name} has no embeddings. Train the default model, "
            f"or another such as {option('model', 'ials')}."
        )
    data = model.data
    rows = np.flatnonzero(~data.is_guest) if side == "user" else np.arange(len(data.items))
    ids = (data.users if side == "user" else data.items).ids[rows]
    return pd.DataFrame(model.algorithm.embeddings(side)[rows], pd.Index(ids, dtype="str", name=side))
