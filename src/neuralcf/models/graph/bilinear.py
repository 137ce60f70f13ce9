"""GC-MC's network for ratings: an edge type for each rating level, and a bilinear decoder over the levels."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from neuralcf.data.interactions import Interactions
from neuralcf.models.graph.edges import Edges
from neuralcf.nn.network import Network, mask

_BASES = 2


class BilinearNetwork(Network):
    """A table's row holds what the node sends along each type of edge."""

    keeps_users_apart = False
    levels: Tensor

    def __init__(
        self,
        users: int,
        items: int,
        levels: np.ndarray,
        *,
        hidden: int,
        factors: int,
        accumulate: str,
        node_dropout: float,
        message_dropout: float,
    ) -> None:
        super().__init__()
        self.stacked, self.node_dropout, self.message_dropout = (
            accumulate == "concat",
            node_dropout,
            message_dropout,
        )
        width = -(-hidden // len(levels)) if self.stacked else hidden
        self.users = nn.Parameter(torch.empty(users, len(levels) * width))
        self.items = nn.Parameter(torch.empty(items, len(levels) * width))
        self.dense = nn.Parameter(torch.empty(len(levels) * width if self.stacked else width, factors))
        self.bases = nn.Parameter(torch.empty(_BASES, factors, factors))
        self.shares = nn.Parameter(torch.empty(len(levels), _BASES))
        self.register_buffer("levels", torch.tensor(levels))

    def reset_parameters(self) -> None:
        for part in (self.users, self.items, self.dense, self.shares):
            nn.init.xavier_uniform_(part, generator=self.generator)
        for basis in self.bases:
            nn.init.orthogonal_(basis, generator=self.generator)

    def level_of(self, ratings: Tensor) -> Tensor:
        return torch.bucketize(ratings, (self.levels[1:] + self.levels[:-1]) / 2)

    def set_data(self, data: Interactions) -> None:
        assert data.rating is not None
        rated, count, nodes = ~np.isnan(data.rating), len(self.levels), sum(data.shape)
        if data.weight is not None:
            rated &= data.weight > 0
        level = self.level_of(torch.as_tensor(data.rating[rated], device=self.levels.device)).cpu().numpy()
        ends = np.stack([data.user[rated], len(data.users) + data.item[rated]]).astype(np.int64)
        weights = np.tile(np.bincount(ends.ravel())[ends].prod(axis=0) ** -0.5, 2).astype(np.float32)
        rows, size = (ends * count + level, nodes * count) if self.stacked else (ends, nodes)
        cells = rows.ravel(), (ends[::-1] * count + level).ravel()
        self.edges = Edges.of(sparse.csr_array((weights, cells), (size, nodes * count)), self.levels.device)

    def embed_all(self) -> tuple[Tensor, Tensor]:
        sent = torch.cat([self.users, self.items]).unflatten(1, (len(self.levels), -1))
        if self.training and self.node_dropout:
            sent = sent * mask(torch.Size([len(sent), 1, 1]), self.node_dropout, self.generator)
        heard = self.edges @ (sent if self.stacked else sent.cumsum(dim=1)).flatten(0, 1)
        vectors = self.drop(heard.view(len(sent), -1).relu(), self.message_dropout) @ self.dense
        return vectors[: len(self.users)], vectors[len(self.users) :]

    def embed(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        of_users, of_items = self.embed_all()
        return of_users.index_select(0, users), of_items.index_select(0, items)

    def logits(self, users: Tensor, items: Tensor) -> Tensor:
        """[B, K, levels], for items [B, K, d] or [K, d]."""
        return items @ (users @ self.bases).permute(1, 2, 0) @ self.shares.T

    def training_scores(self, users: Tensor, items: Tensor) -> Tensor:
        return self.logits(users, items)[:, 0]

    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        return self.logits(users, items).softmax(dim=-1) @ self.levels

    score_all = score_pairs
