"""NGCF and LightGCN, as their papers define them.

Wang, He, Wang, Feng and Chua, "Neural Graph Collaborative Filtering", SIGIR 2019:
https://arxiv.org/abs/1905.08108. He, Deng, Wang, Li, Zhang and Wang, "LightGCN", SIGIR 2020:
https://arxiv.org/abs/2002.02126. The equations' numbers are those of each module's own paper.

The graph's nodes are the users and then the items. Each module maps user indices and item indices of one
shape to scores of that shape, and propagates over the whole graph once in every call.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, embedding_bag, leaky_relu


class GraphModule(nn.Module):
    """Embeddings on a user-item graph, scored by a dot product. A subclass supplies `propagate`."""

    neighbours: Tensor
    offsets: Tensor
    edge_weights: Tensor

    def __init__(self, users: int, items: int, edges: Tensor, factors: int, combine: str) -> None:
        super().__init__()
        if combine not in ("concat", "mean", "sum"):
            raise ValueError(f"combine must be concat, mean or sum, not {combine!r}.")
        self.combine = combine
        self.user_embedding = nn.Embedding(users, factors)
        self.item_embedding = nn.Embedding(items, factors)
        self.set_edges(edges)

    def set_edges(self, edges: Tensor) -> None:
        """Replace the graph. It is data and not a parameter, so `state_dict` leaves it out.

        The normalised adjacency matrix S = D^-1/2 A D^-1/2 is kept row by row. NGCF's equation 8 calls it L.
        """
        users, items = self.user_embedding.num_embeddings, self.item_embedding.num_embeddings
        edges = torch.as_tensor(edges).cpu().long()
        if edges.ndim != 2 or len(edges) != 2:
            raise ValueError(f"edges must have the shape [2, pairs], not {list(edges.shape)}.")
        if (edges < 0).any() or (edges[0] >= users).any() or (edges[1] >= items).any():
            raise ValueError(f"edges must hold user indices below {users}, then item indices below {items}.")
        nodes, u, i = users + items, edges[0], users + edges[1]
        cells = torch.cat([u * nodes + i, i * nodes + u]).unique()
        rows, columns = cells // nodes, cells % nodes
        degrees, like = rows.bincount(minlength=nodes), self.user_embedding.weight
        weights = (degrees[rows] * degrees[columns]).rsqrt()
        self.register_buffer("neighbours", columns.to(like.device), persistent=False)
        self.register_buffer("offsets", (degrees.cumsum(0) - degrees).to(like.device), persistent=False)
        self.register_buffer("edge_weights", weights.to(like), persistent=False)

    def aggregate(self, e: Tensor, message_dropout: float = 0.0) -> Tensor:
        """Return S E: for each node, the weighted sum of its neighbours' rows of E [nodes, width]."""
        weights = dropout(self.edge_weights, message_dropout, self.training)
        return embedding_bag(self.neighbours, e, self.offsets, mode="sum", per_sample_weights=weights)

    def propagate(self, e: Tensor) -> list[Tensor]:
        """Return E^0, E^1, ..., each [nodes, width], given E^0."""
        raise NotImplementedError

    def embeddings(self) -> tuple[Tensor, Tensor]:
        """Return the final embeddings of all users and of all items, whose product is every score."""
        layers = self.propagate(torch.cat([self.user_embedding.weight, self.item_embedding.weight]))
        if self.combine == "concat":
            final = torch.cat(layers, dim=1)  # NGCF's equation 9
        else:
            final = sum(layers[1:], layers[0]) / (len(layers) if self.combine == "mean" else 1)
        p, q = final.split([self.user_embedding.num_embeddings, self.item_embedding.num_embeddings])
        return p, q

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        p, q = self.embeddings()
        return (nn.functional.embedding(users, p) * nn.functional.embedding(items, q)).sum(dim=-1)


class NGCF(GraphModule):
    """Neural graph collaborative filtering: learned layers pass messages between users and their items.

    The layers are concatenated (equation 9), and the score is a dot product (equation 10). Every parameter
    starts Xavier-uniform.

    Args:
        users: The number of users.
        items: The number of items.
        edges: The training pairs, [2, pairs]: user indices, and then item indices. A repeat counts once.
        factors: The width of the embeddings and of each layer.
        depth: The number of layers.
        combine: How a node's layers become one vector: "concat", "mean" or "sum".
        message_dropout: The probability of dropping a message in training.

    Example:
        >>> network = neuralcf.nn.NGCF(users=2, items=3, edges=torch.tensor([[0, 0, 1], [0, 2, 2]]))
        >>> scores = network(torch.tensor([1, 1]), torch.tensor([0, 1]))
    """

    def __init__(
        self,
        users: int,
        items: int,
        edges: Tensor,
        factors: int = 64,
        depth: int = 3,
        *,
        combine: str = "concat",
        message_dropout: float = 0.0,
    ) -> None:
        super().__init__(users, items, edges, factors, combine)
        self.message_dropout = message_dropout
        self.w1 = nn.ModuleList(nn.Linear(factors, factors, bias=False) for _ in range(depth))
        self.w2 = nn.ModuleList(nn.Linear(factors, factors, bias=False) for _ in range(depth))
        NGCF.reset_parameters(self)

    def propagate(self, e: Tensor) -> list[Tensor]:
        layers = [e]
        for w1, w2 in zip(self.w1, self.w2, strict=True):
            neighbours = self.aggregate(e, self.message_dropout)
            own = e * dropout(e.new_ones(len(e), 1), self.message_dropout, self.training)
            e = leaky_relu(w1(neighbours + own) + w2(neighbours * e), 0.2)  # equation 7
            layers.append(e)
        return layers

    def reset_parameters(self) -> None:
        """Draw the parameters again."""
        for part in self.modules():
            if isinstance(part, nn.Embedding | nn.Linear):
                nn.init.xavier_uniform_(part.weight)


class LightGCN(GraphModule):
    """NGCF with no weights, no activation and no self-connection.

    The layers are averaged (equation 4), and the score is a dot product (equation 5). The embeddings start
    from N(0, 0.1^2), as in the authors' PyTorch code.

    Args:
        users, items, edges, factors, depth, combine: As for `NGCF`.
    """

    def __init__(
        self,
        users: int,
        items: int,
        edges: Tensor,
        factors: int = 64,
        depth: int = 3,
        *,
        combine: str = "mean",
    ) -> None:
        super().__init__(users, items, edges, factors, combine)
        self.depth = depth
        LightGCN.reset_parameters(self)

    def propagate(self, e: Tensor) -> list[Tensor]:
        layers = [e]
        for _ in range(self.depth):
            layers.append(self.aggregate(layers[-1]))  # equation 3
        return layers

    def reset_parameters(self) -> None:
        """Draw the embeddings again."""
        nn.init.normal_(self.user_embedding.weight, std=0.1)
        nn.init.normal_(self.item_embedding.weight, std=0.1)
