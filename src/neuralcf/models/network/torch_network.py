"""Answering from a PyTorch module itself: while it trains, on a GPU, or where NumPy has no version of it."""

from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from neuralcf.core import device as devices
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors
from neuralcf.models.network.fitted import FittedNetwork
from neuralcf.nn.network import Network
from neuralcf.ranking.scores import OnDevice, ScoreFunction


class TorchNetwork(FittedNetwork):
    """A `FittedNetwork` that runs any module on the module's own device, and returns NumPy arrays.

    Args:
        module: The network, in evaluation mode.
        original: The same network on the CPU, if the module is a copy of one. Its embeddings are then used.
    """

    @torch.no_grad()
    def __init__(self, module: Network, original: FittedNetwork | None = None) -> None:
        self.module, self._original = module, original
        self.buffers = tuple(module.stored_name(name) for name, _ in module.named_buffers())
        if original is None:
            self._users, self._items = module.embed_all()
        else:
            self._users, self._items = self._tensor(original.users), self._tensor(original.items)

    @cached_property
    def tensors(self) -> Tensors:  # type: ignore[override]
        return self.module.to_tensors()

    @cached_property
    def users(self) -> np.ndarray:  # type: ignore[override]
        return self._users.cpu().numpy()

    @cached_property
    def items(self) -> np.ndarray:  # type: ignore[override]
        return self._items.cpu().numpy()

    @torch.no_grad()
    def encode(self, query: Query) -> np.ndarray:
        return self._encode(query).cpu().numpy()

    def embed_histories(self, query: Query, histories: sparse.csr_array) -> np.ndarray:
        if self._original is not None:
            return self._original.embed_histories(query, histories)
        return (
            self.encode(query) if self.module.encodes_queries else super().embed_histories(query, histories)
        )

    @torch.no_grad()
    def score(self, query: Query, embeddings: np.ndarray, items: np.ndarray | None) -> np.ndarray:
        return self._score(query, self._tensor(embeddings), items).cpu().numpy()

    @torch.enable_grad()
    def gradients(self, query: Query, embedding: np.ndarray, items: np.ndarray) -> np.ndarray:
        copies = self._tensor(embedding).repeat(len(items), 1).requires_grad_()
        scores = self._score(query.repeated(len(items)), copies, items[:, None])
        return torch.autograd.grad(scores.sum(), copies)[0].cpu().numpy()

    def dot_products(self, vectors: np.ndarray, items: np.ndarray | None) -> np.ndarray:
        return (self._tensor(vectors) @ self._item_rows(items).T).cpu().numpy()

    def for_lists(self, score: ScoreFunction) -> ScoreFunction:
        return OnDevice(score, self._scores_on_device) if devices.is_gpu(self._items.device) else score

    @torch.no_grad()
    def _scores_on_device(self, query: Query, items: np.ndarray | None) -> Tensor:
        """Encode a query and score it, and leave the scores on the device."""
        if not len(query):
            return self._items.new_empty(0, len(self._items if items is None else items))
        return self._score(query, self._encode(query), items)

    def _encode(self, query: Query) -> Tensor:
        if self.module.encodes_queries:
            return self.module.encode_query(query)
        return self._users[self._tensor(query.users).long()]

    def _score(self, query: Query, embeddings: Tensor, items: np.ndarray | None) -> Tensor:
        return self.module.score(query, embeddings, items, self._item_rows(items))

    def _item_rows(self, items: np.ndarray | None) -> Tensor:
        return self._items if items is None else self._items[self._tensor(items).long()]

    def _tensor(self, array: np.ndarray) -> Tensor:
        return devices.upload(array, self.module.generator.device)
