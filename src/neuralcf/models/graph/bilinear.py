"""GC-MC's network for ratings, with an edge type for each rating level and a bilinear decoder.

van den Berg, Kipf and Welling, "Graph Convolutional Matrix Completion", 2017.
"""

import math
from typing import ClassVar

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from neuralcf.data.interactions import Interactions
from neuralcf.nn.network import Network, dropout_mask
from neuralcf.nn.sparse import SparseAdjacency

_BASES = 2


class BilinearNetwork(Network):
    """One graph convolution and a dense layer, decoded into a probability for each rating level.

    A table's row holds the message that its node sends along each type of edge. The logit of level r is
    u' Q_r v, where each Q_r is a combination of the same few basis matrices. The score is the mean rating.

    Args:
        users: The number of users.
        items: The number of items.
        levels: The rating levels in ascending order, as float32.
        hidden: The width of the convolution.
        factors: The width of the final vectors.
        accumulate: "concat" gives each level its own part of the hidden width. With "sum" each has all of it,
            and a level's message is added to those of the lower levels.
        node_dropout: The probability that a node sends nothing in one step.
        message_dropout: The probability of dropping a unit of the convolution's output.
    """

    has_local_user_gradients = False
    file_names: ClassVar[dict[str, str]] = {"dense_weight": "dense", "basis_coefficients": "shares"}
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
        self.concatenates = accumulate == "concat"
        self.node_dropout, self.message_dropout = node_dropout, message_dropout
        message_width = math.ceil(hidden / len(levels)) if self.concatenates else hidden
        table_width = len(levels) * message_width
        self.users = nn.Parameter(torch.empty(users, table_width))
        self.items = nn.Parameter(torch.empty(items, table_width))
        self.dense_weight = nn.Parameter(torch.empty(table_width if self.concatenates else hidden, factors))
        self.bases = nn.Parameter(torch.empty(_BASES, factors, factors))
        self.basis_coefficients = nn.Parameter(torch.empty(len(levels), _BASES))
        self.register_buffer("levels", torch.tensor(levels))

    def reset_parameters(self) -> None:
        for parameter in (self.users, self.items, self.dense_weight, self.basis_coefficients):
            nn.init.xavier_uniform_(parameter, generator=self.generator)
        for basis in self.bases:
            nn.init.orthogonal_(basis, generator=self.generator)

    def level_of(self, ratings: Tensor) -> Tensor:
        """Return the index of the level nearest to each rating."""
        return torch.bucketize(ratings, (self.levels[1:] + self.levels[:-1]) / 2)

    def set_data(self, data: Interactions) -> None:
        """Build the graph: an edge each way for each rated event, normalised symmetrically.

        The matrix has a column for each (node, level). It has a row for each too if the levels are
        concatenated, and otherwise a row for each node.
        """
        assert data.rating is not None
        rated = ~np.isnan(data.rating)
        if data.weight is not None:
            rated &= data.weight > 0
        level = self.level_of(torch.as_tensor(data.rating[rated], device=self.levels.device)).cpu().numpy()
        level_count, node_count = len(self.levels), sum(data.shape)

        targets = np.stack([data.user[rated], len(data.users) + data.item[rated]]).astype(np.int64)
        sources = targets[::-1]
        degrees = np.bincount(targets.ravel())
        weights = np.tile(degrees[targets].prod(axis=0) ** -0.5, 2).astype(np.float32)
        rows = targets * level_count + level if self.concatenates else targets
        columns = sources * level_count + level
        shape = node_count * (level_count if self.concatenates else 1), node_count * level_count
        matrix = sparse.csr_array((weights, (rows.ravel(), columns.ravel())), shape)
        self.edges = SparseAdjacency.of(matrix, self.levels.device)

    def embed_all(self) -> tuple[Tensor, Tensor]:
        tables = torch.cat([self.users, self.items])
        messages = tables.unflatten(1, (len(self.levels), -1))  # [nodes, levels, message width]
        if self.training and self.node_dropout:
            per_node = torch.Size([len(tables), 1, 1])
            messages = messages * dropout_mask(per_node, self.node_dropout, self.generator)
        if not self.concatenates:
            messages = messages.cumsum(dim=1)
        aggregated = (self.edges @ messages.flatten(0, 1)).view(len(tables), -1)
        vectors = self.apply_dropout(aggregated.relu(), self.message_dropout) @ self.dense_weight
        return vectors[: len(self.users)], vectors[len(self.users) :]

    def embed(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        user_vectors, item_vectors = self.embed_all()
        return user_vectors.index_select(0, users), item_vectors.index_select(0, items)

    def logits(self, users: Tensor, items: Tensor) -> Tensor:
        """Return the logits [B, K, levels] of users [B, D] against items [B, K, D] or [K, D]."""
        return items @ (users @ self.bases).permute(1, 2, 0) @ self.basis_coefficients.T

    def training_scores(self, users: Tensor, items: Tensor) -> Tensor:
        """Return the logits [B, levels] of each user's one rated item."""
        return self.logits(users, items)[:, 0]

    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        """Return the expected ratings [B, K], for items [B, K, D] or [K, D]."""
        return self.logits(users, items).softmax(dim=-1) @ self.levels

    score_all = score_pairs
