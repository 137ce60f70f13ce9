"""The searches of the scorers that need none of their own: by a vector index, or by one order for all."""

from functools import partial
from typing import Any

import numpy as np

from neuralcf.data.query import Query
from neuralcf.ranking.index import VectorIndex
from neuralcf.ranking.scorer import encode
from neuralcf.ranking.scores import Reranked, ScoreFunction, Search

_NEAREST_PER_PLACE, _MORE_NEAREST, _MOST_SPARE = 2, 40, 500


def nearest_counts(depth: int, ruled_out: np.ndarray, shortlist: int = 0) -> np.ndarray:
    """Return how many items to take from an index for each row, so that they include its `depth` best."""
    return max(_NEAREST_PER_PLACE * depth + _MORE_NEAREST, shortlist) + np.minimum(ruled_out, _MOST_SPARE)


def index_search(scorer: Any, query: Query, index: VectorIndex) -> Search:
    """Return the search of an `InnerProduct` scorer. One that re-ranks takes its shortlist from the index."""
    encoded, stages = encode(scorer, query), scorer.for_lists()
    vectors, shortlist = (
        scorer.query_vectors(encoded),
        stages.shortlist if isinstance(stages, Reranked) else 0,
    )
    return Search(
        lambda depth, ruled_out: index.search(vectors, nearest_counts(depth, ruled_out, shortlist)),
        partial(scorer.score, encoded),
    )


def ordered_search(score: ScoreFunction, query: Query, order: np.ndarray) -> Search:
    """Return the search of a score that is the same for every row, given the items from best to worst."""

    def candidates(depth: int, ruled_out: np.ndarray) -> np.ndarray:
        return np.tile(order[: depth + ruled_out.max()], (len(query), 1))

    return Search(candidates, partial(score, query))
