"""What FISM and SVD++ share: s = b_i + q_i.(p_u + n^-a (the sum of y_j over the user's n items))."""

from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import embedding, pad

from neuralcf.core.device import upload
from neuralcf.core.settings import Ranges, one_of, setting
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.models.network.gradient import GradientScorer
from neuralcf.models.network.scorer import network_tables
from neuralcf.nn.network import Network
from neuralcf.nn.sparse import Bags
from neuralcf.ranking.protocols import ExportedTables, Side
from neuralcf.training.defaults import epochs_for, with_negatives, with_step_sizes
from neuralcf.training.settings import GradientSettings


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


class ItemSumSettings(GradientSettings):
    factors: int = setting(64, "The width of the embeddings.", ge=1, search=one_of(32, 64, 128))
    history_power: float = setting(
        0.5, "The sum of n items is divided by this power of n.", ge=0, le=1, search=one_of(0.25, 0.5, 0.75)
    )

    defaults: ClassVar[dict[str, Any]] = {"loss": "softmax"}
    ranges: ClassVar[Ranges] = {"layer_learning_rate": None}
    fixed_vectors = False

    def unused(self) -> dict[str, str]:
        return super().unused() | {"layer_learning_rate": "this model has only embeddings"}


H = TypeVar("H", bound=ItemSumSettings)


class ItemSumScorer(GradientScorer[H]):
    """A scorer whose user embedding holds a sum over the user's items, which a cold user has too."""

    scores_per_sample = 20
    reads_log = True
    network: ItemSumNetwork

    @classmethod
    def resolve_settings(cls, settings: H, data: Interactions) -> H:
        settings = settings.filled(epochs=epochs_for(data, 6e6), optimizer="adam")
        settings = with_negatives(settings, data, per_row=4, temperature=1.0)
        return with_step_sizes(
            settings, data, rate=0.08, decay=5.0, layer_rate=0.001, steps=32, most_rows=np.inf
        )

    def closed_form_embeddings(self, query: Query, histories: sparse.csr_array) -> Tensor:
        sums, counts = self.network.sums(histories)
        return pad(sums * counts.clamp(min=1) ** -self.settings.history_power, (0, 1), value=1)

    def embeddings(self, side: Side) -> np.ndarray:
        return super().embeddings(side)[:, : self.settings.factors]  # without the column of biases

    def exported_tables(self) -> ExportedTables:
        return network_tables(self)
