"""Build the vector indexes of a model with a large catalogue, as the last step of a fit or an update."""

from dataclasses import replace

import numpy as np

from neuralcf.core.run import Run
from neuralcf.data.entries import concatenated_ranges
from neuralcf.data.new_events import NewEvents
from neuralcf.data.query import Query
from neuralcf.ranking.index import VectorIndex, has_faiss, is_large
from neuralcf.ranking.protocols import FoldIn, InnerProduct
from neuralcf.ranking.scorer import encode
from neuralcf.recommender.fitted import LIST_INDEX, SIMILAR_INDEX, FittedModel
from neuralcf.recommender.similar import vectors_for_index

_KNOWN_USERS, _COLD_USERS, _ITEMS = 768, 256, 1024
_LONGEST_HISTORY, _HOURS_IN_WEEK = 8, 168
_STREAM = 113


def with_indexes(model: FittedModel, run: Run) -> FittedModel:
    """Return the model with an index for lists and one for similar items, where it can use them."""
    scorer, data = model.scorer, model.learned
    if not (is_large(len(data.items)) and isinstance(scorer, InnerProduct)):
        return model
    if (vectors := scorer.item_vectors()) is None or not has_faiss():
        return model
    rng = run.generator(_STREAM)
    queries = np.concatenate(
        [scorer.query_vectors(encode(scorer, one)) for one in _sample_queries(model, rng)]
    )
    indexes = {LIST_INDEX: VectorIndex.build(vectors, rng.permutation(queries), run.threads)}
    del vectors
    if (of_items := vectors_for_index(model, rng.choice(data.matrix.indices, _ITEMS))) is not None:
        indexes[SIMILAR_INDEX] = VectorIndex.build(*of_items, run.threads)
    return replace(model, indexes=indexes)


def _sample_queries(model: FittedModel, rng: np.random.Generator) -> list[Query]:
    """Return requests like those that it will get: of known users, and of visitors with a few items."""
    data = model.learned
    users = rng.choice(np.flatnonzero(data.activity), _KNOWN_USERS).astype(np.int32)
    queries = [Query(users[::2]), Query(users[1::2])]
    if data.has_dates:  # half of them ask just after the log's end, at any hour
        count = len(queries[1])
        queries[1] = Query(
            users[1::2], np.full(count, data.by_user.end), rng.integers(_HOURS_IN_WEEK, size=count)
        )
    if isinstance(model.scorer, FoldIn):
        likes, users = data.likes_by_user, users[:_COLD_USERS]
        stops = likes.starts[users + 1]
        lengths = np.minimum(stops - likes.starts[users], rng.integers(1, _LONGEST_HISTORY + 1, len(users)))
        history = NewEvents(
            np.append(0, np.cumsum(lengths)), likes.item[concatenated_ranges(stops - lengths, lengths)]
        )
        queries.append(Query(np.full(len(users), -1), new_events=history))
    return queries
