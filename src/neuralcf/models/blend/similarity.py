"""How similar two items, or two users, are to a blend."""

from typing import Any

import numpy as np
from scipy import sparse

from neuralcf.data.query import Query
from neuralcf.pipeline.constants import SIMILARITY_SHARES
from neuralcf.ranking.protocols import Embeddings, Side
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.scores import ScoreFunction, centred_cosines

_COSINES = ("words", "squared words", "vectors")


def similarity(network: Scorer[Any], tables: dict[str, sparse.csr_array], side: Side) -> ScoreFunction:
    """Return the cosine of the network's embeddings, mixed for items with co-occurrence and text.

    Co-occurrence counts as a share of the item's highest. For an item that nobody has taken, text alone
    counts.
    """
    assert isinstance(network, Embeddings)
    cosines, data = centred_cosines(network.embeddings(side)), network.data
    if side == "user":
        return cosines
    learned = data.popularity > 0
    if data.item_features is not None and network.uses_item_features(network.settings):
        learned = learned | (data.item_features.known & ~data.catalog.has_content)

    def score(query: Query, others: np.ndarray | None) -> np.ndarray:
        total = SIMILARITY_SHARES["network"] * learned[query.users, None]
        scores = total * cosines(query, None) * learned
        for name in (name for name in SIMILARITY_SHARES if name in tables):
            values = tables[name][query.users].toarray()
            highest = values.max(axis=1, keepdims=True)
            scores += SIMILARITY_SHARES[name] * (
                values if name in _COSINES else values / np.maximum(highest, 1e-12)
            )
            total = total + SIMILARITY_SHARES[name] * (highest > 0)
        scores = (scores / np.maximum(total, 1e-12)).astype(np.float32)
        return scores if others is None else scores[:, others]

    return score
