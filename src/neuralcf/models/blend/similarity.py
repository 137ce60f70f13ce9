"""How similar two items, or two users, are to a blend."""

from typing import Any

import numpy as np
from scipy import sparse

from neuralcf.data.entries import concatenated_ranges, entries, in_rows, places_in
from neuralcf.data.query import Query
from neuralcf.pipeline.constants import SIMILARITY_SHARES
from neuralcf.ranking.protocols import Embeddings, Side
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.scores import CentredCosines

_COSINES = ("words", "squared words", "vectors")


def similarity(network: Scorer[Any], tables: dict[str, sparse.csr_array], side: Side) -> CentredCosines:
    """Return the cosine of the network's embeddings, which for items is mixed with co-occurrence and text."""
    assert isinstance(network, Embeddings)
    if side == "user":
        return CentredCosines(network.embeddings(side))
    data = network.data
    learned = data.popularity > 0
    if data.item_features is not None and network.uses_item_features(network.settings):
        learned = learned | (data.item_features.known & ~data.catalog.has_content)
    return _ItemSimilarity(network.embeddings(side), learned, tables)


class _ItemSimilarity(CentredCosines):
    """A weighted mean of the cosine and of those tables in which an item has links.

    Co-occurrence counts as a share of the item's highest. For an item that nobody has taken, text alone
    counts.
    """

    def __init__(
        self, embeddings: np.ndarray, learned: np.ndarray, tables: dict[str, sparse.csr_array]
    ) -> None:
        super().__init__(embeddings, learned)
        self._learned, self._tables = (
            learned,
            {name: tables[name] for name in SIMILARITY_SHARES if name in tables},
        )

    def linked(self, query: Query) -> np.ndarray:
        rows = (in_rows(*entries(table, query.users), len(query)) for table in self._tables.values())
        return np.hstack([super().linked(query), *rows])

    def __call__(self, query: Query, others: np.ndarray | None) -> np.ndarray:
        size, rows = len(self._learned), np.arange(len(query))
        total = SIMILARITY_SHARES["network"] * self._learned[query.users]
        scores = SIMILARITY_SHARES["network"] * super().__call__(query, others)
        for name, table in self._tables.items():
            counts = table.indptr[query.users + 1] - table.indptr[query.users]
            links, owners = concatenated_ranges(table.indptr[query.users], counts), rows.repeat(counts)
            values, highest = table.data[links], np.zeros(len(query), np.float32)
            np.maximum.at(highest, owners, values)
            values = SIMILARITY_SHARES[name] * (
                values if name in _COSINES else values / highest[owners].clip(1e-12)
            )
            total += SIMILARITY_SHARES[name] * (highest > 0)
            if others is None:
                scores[owners, table.indices[links]] += values
            else:
                order = np.argsort(cells := owners * size + table.indices[links])
                scores += np.append(values[order], 0)[places_in(cells[order], rows[:, None] * size + others)]
        return (scores / np.maximum(total, 1e-12)[:, None]).astype(np.float32)
