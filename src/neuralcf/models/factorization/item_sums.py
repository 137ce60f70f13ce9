"""What FISM and SVD++ share: s = b_i + q_i.(p_u + n^-a (the sum of y_j over the user's n items))."""

from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import embedding, pad

from neuralcf.core.settings import Ranges, one_of, setting
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.models.gradient import GradientModel
from neuralcf.nn.network import Network
from neuralcf.nn.sparse import Bags
from neuralcf.training.defaults import epochs_for, with_negatives, with_step_sizes
from neuralcf.training.settings import GradientSettings


class ItemSumNetwork(Network):
    def __init__(self, users: int | None, items: int, factors: int, power: float) -> None:
        """With no count of `users`, there is no p."""
        super().__init__()
        self.power, self.tables = (
            power,
            {"items": "item", "taken": "positive"} | ({"users": "user"} if users else {}),
        )
        self.users = nn.Parameter(torch.empty(users, factors)) if users else None
        self.items = nn.Parameter(torch.empty(items, factors + 1))
        self.taken = nn.Parameter(torch.empty(items, factors))

    def reset_parameters(self) -> None:
        for table in self.parameters():
            table.normal_(0, 0.01, generator=self.generator)

    def set_data(self, data: Interactions) -> None:
        self.pairs = data.matrix

    def sums(self, rows: sparse.csr_array) -> tuple[Tensor, Tensor]:
        """The sum of each row's y, and how many they are."""
        ones = Bags(rows.indptr, rows.indices, np.ones((1, rows.nnz), np.float32))
        return (ones @ self.taken)[0], self.taken.new_tensor(np.diff(rows.indptr))[:, None]

    def encode_query(self, query: Query) -> Tensor:
        distinct, places = np.unique(query.users, return_inverse=True)
        sums, counts = (
            part.index_select(0, self._numbers(places)) for part in self.sums(self.pairs[distinct])
        )
        if query.target is not None:
            sums, counts = sums - embedding(self._numbers(query.target), self.taken, sparse=True), counts - 1
        vectors = sums * counts.clamp(min=1) ** -self.power
        if self.users is not None:
            vectors = vectors + embedding(self._numbers(query.users), self.users, sparse=True)
        return pad(vectors, (0, 1), value=1)

    def embed_query(self, query: Query, items: Tensor) -> tuple[Tensor, Tensor]:
        return self.encode_query(query), embedding(items, self.items, sparse=True)

    def embed_all(self) -> tuple[Tensor, Tensor]:
        return self.encode_query(Query(np.arange(self.pairs.shape[0]))), self.items.detach()

    def _numbers(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.items.device).long()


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


class ItemSumModel(GradientModel[H]):
    scores_per_sample = 20

    _network: ItemSumNetwork

    def _resolve(self, settings: H, data: Interactions) -> H:
        settings = settings.filled(epochs=epochs_for(data, 6e6), optimizer="adam")
        settings = with_negatives(settings, data, per_row=4, temperature=1.0)
        return with_step_sizes(
            settings, data, rate=0.08, decay=5.0, layer_rate=0.001, steps=32, most_rows=np.inf
        )

    def _guess(self, query: Query, rows: sparse.csr_array) -> Tensor:
        sums, counts = self._network.sums(rows)
        return pad(sums * counts.clamp(min=1) ** -self.settings.history_power, (0, 1), value=1)

    def _embeddings(self, side: str) -> np.ndarray:
        return super()._embeddings(side)[:, : self.settings.factors]

    @property
    def _reads_log(self) -> bool:
        return True
