"""The network of FISM and SVD++, and its learner."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import embedding, pad

from neuralcf.core.device import upload
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.models.factorization.item_sums import ItemSumScorer, ItemSumSettings
from neuralcf.models.network.learner import Learner
from neuralcf.nn.network import Network
from neuralcf.nn.sparse import Bags


class ItemSumNetwork(Network):
    """`items` holds q_i with b_i last, `taken` holds y_j, and `users` holds p_u."""

    def __init__(self, users: int | None, items: int, factors: int, power: float) -> None:
        """If `users` is None there is no p_u, as in FISM."""
        super().__init__()
        self.power = power
        self.tables = {"items": "item", "taken": "positive"} | ({"users": "user"} if users else {})
        self.users = nn.Parameter(torch.empty(users, factors)) if users else None
        self.items = nn.Parameter(torch.empty(items, factors + 1))
        self.taken = nn.Parameter(torch.empty(items, factors))

    def reset_parameters(self) -> None:
        for table in self.parameters():
            table.normal_(0, 0.01, generator=self.generator)

    def set_data(self, data: Interactions) -> None:
        self.pairs = data.matrix

    def sums(self, rows: sparse.csr_array) -> tuple[Tensor, Tensor]:
        """Return the sum of y_j over each row's items, and the number of those items."""
        ones = Bags(rows.indptr, rows.indices, np.ones((1, rows.nnz), np.float32))
        return (ones @ self.taken)[0], self._indices(np.diff(rows.indptr)).to(self.taken)[:, None]

    def encode_query(self, query: Query) -> Tensor:
        distinct, positions = np.unique(query.users, return_inverse=True)
        sums, counts = (
            part.index_select(0, self._indices(positions)) for part in self.sums(self.pairs[distinct])
        )
        if query.target is not None:
            sums, counts = sums - embedding(self._indices(query.target), self.taken, sparse=True), counts - 1
        vectors = sums * counts.clamp(min=1) ** -self.power
        if self.users is not None:
            vectors = vectors + embedding(self._indices(query.users), self.users, sparse=True)
        return pad(vectors, (0, 1), value=1)

    def embed_query(self, query: Query, items: Tensor) -> tuple[Tensor, Tensor]:
        return self.encode_query(query), embedding(items, self.items, sparse=True)

    def embed_all(self) -> tuple[Tensor, Tensor]:
        return self.encode_query(Query(np.arange(self.pairs.shape[0]))), self.items.detach()

    def _indices(self, array: np.ndarray) -> Tensor:
        return upload(array, self.items.device).long()


class ItemSumLearner(Learner[ItemSumSettings, ItemSumNetwork]):
    reads_log = True
    scorer: ItemSumScorer[ItemSumSettings]

    def build(self, users: int, items: int) -> ItemSumNetwork:
        own = users if self.scorer.learns_users else None
        return ItemSumNetwork(own, items, self.settings.factors, self.settings.history_power)
