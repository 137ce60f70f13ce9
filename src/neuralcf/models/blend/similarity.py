"""How similar two items, or two users, are to a blend."""

from typing import Any

import numpy as np

from neuralcf.data.query import Query
from neuralcf.models.blend.signals import TEXT_TABLES, Signals
from neuralcf.ranking.protocols import Embeddings, Side
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.scores import ScoreFunction, centred_cosines

_TEXT_SHARE = 1 / 3


def similarity(network: Scorer[Any], signals: Signals, side: Side) -> ScoreFunction:
    """Return the cosine of the network's embeddings, mixed for items with that of their text.

    Where the network knows nothing of one of two items, their text alone counts.
    """
    assert isinstance(network, Embeddings)
    cosines, data = centred_cosines(network.embeddings(side)), signals.data
    tables = [table for name, table in signals.tables.items() if name in TEXT_TABLES]
    if side == "user" or not tables:
        return cosines
    learned = data.popularity > 0
    if data.item_features is not None and network.uses_item_features(network.settings):
        learned = learned | data.item_features.known

    def score(query: Query, others: np.ndarray | None) -> np.ndarray:
        of_text = np.mean([table[query.users].toarray() for table in tables], axis=0)
        of_network = cosines(query, None) * learned[query.users, None] * learned
        scores = _TEXT_SHARE * of_text + (1 - _TEXT_SHARE) * of_network
        scores = np.where(learned[query.users, None], scores, of_text).astype(np.float32)
        return scores if others is None else scores[:, others]

    return score
