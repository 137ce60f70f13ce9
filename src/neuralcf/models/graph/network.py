"""The network behind NGCF (Wang et al., SIGIR 2019) and LightGCN (He et al., SIGIR 2020)."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from neuralcf.data.interactions import Interactions
from neuralcf.models.graph.edges import Edges, adjacency
from neuralcf.models.graph.layers import Layer
from neuralcf.nn.network import Network, mask
from neuralcf.nn.sparse import Bags

_SHARE_PACE = 50.0  # at the layers' small rate, the few logits of the average would never move


class GraphNetwork(Network):
    """Embeddings are passed along the edges, layer by layer. A node's vector combines its layers."""

    keeps_users_apart = False
    edges: Edges

    def __init__(
        self,
        users: int,
        items: int,
        widths: tuple[int, ...],
        layer: type[Layer] = Layer,
        *,
        combine: str = "concat",
        message_dropout: float = 0.0,
        node_dropout: float = 0.0,
        edge_dropout: float = 0.0,
        cosine: bool = False,
        init: str = "xavier",
        init_scale: float = 0.1,
    ) -> None:
        """`widths` are the embeddings' and then each layer's."""
        super().__init__()
        self.kind, self.combine, self.cosine, self.init, self.init_scale = (
            layer,
            combine,
            cosine,
            init,
            init_scale,
        )
        self.message_dropout, self.node_dropout, self.edge_dropout = (
            message_dropout,
            node_dropout,
            edge_dropout,
        )
        self.users = nn.Parameter(torch.empty(users, widths[0]))
        self.items = nn.Parameter(torch.empty(items, widths[0]))
        self.layers = nn.ModuleList(layer(*shape) for shape in pairwise(widths))
        self.shows_embedding = layer.shows_embedding or len(widths) == 1
        if combine == "weighted":
            self.shares = nn.Parameter(torch.empty(len(self.layers) + self.shows_embedding))
        if combine == "lstm":
            self.lstm = nn.LSTM(widths[-1], widths[-1], batch_first=True, device="meta")
            self.lstm.to_empty(device=self.users.device)

    def reset_parameters(self) -> None:
        for table in (self.users, self.items):
            if self.init == "xavier":
                nn.init.xavier_uniform_(table, generator=self.generator)
            else:
                table.normal_(0, self.init_scale, generator=self.generator)
        for layer in self._layers():
            layer.reset_parameters(self.init == "identity", self.generator)
        if self.combine == "weighted":
            self.shares.zero_()
        if self.combine == "lstm":
            bound = 1 / math.sqrt(self.lstm.hidden_size)
            for name, part in self.lstm.named_parameters():
                part.uniform_(-bound, bound, generator=self.generator).mul_(name.startswith("weight"))

    def set_data(self, data: Interactions) -> None:
        self.edges = Edges.of(adjacency(data.matrix, self.kind.weighting), self.users.device)

    def _layers(self) -> list[Layer]:
        return list(self.layers)  # type: ignore[arg-type]

    def propagate(self, last: Tensor | None = None) -> Iterator[Tensor]:
        """E^0, E^1, ... for all nodes. If `last` lists nodes, the last layer is worked out for them alone."""
        message, node, edge = (
            self.training * chance for chance in (self.message_dropout, self.node_dropout, self.edge_dropout)
        )
        edges = (
            self.edges.scaled(mask(self.edges.weights.shape, edge, self.generator)) if edge else self.edges
        )
        vectors = torch.cat([self.users, self.items])
        yield vectors
        for layer in self._layers():
            links, sent, keep = edges, layer.send(vectors), vectors.new_ones(len(vectors))
            if node:
                keep = mask(keep.shape, node, self.generator)
                sent = sent * keep[:, None]
            if message and layer.drops_messages:
                links = edges.scaled(mask(edges.weights.shape, message, self.generator))
                keep = keep * mask(keep.shape, message, self.generator)
            inputs = vectors, links @ sent, keep
            if last is not None and layer is self.layers[-1]:
                inputs = tuple(part.index_select(0, last) for part in inputs)  # type: ignore[assignment]
            vectors = layer(*inputs, 0.0 if layer.drops_messages else message, self.generator)
            yield vectors

    def _shown(self, layers: list[Tensor]) -> list[Tensor]:
        later = [layer.show(vectors) for layer, vectors in zip(self._layers(), layers[1:], strict=True)]
        return layers[: self.shows_embedding] + later

    def _combined(self, shown: list[Tensor]) -> Tensor:
        if self.combine == "concat":
            return torch.cat(shown, dim=-1)
        if self.combine in ("sum", "mean"):
            return sum(shown[1:], shown[0]) / (len(shown) if self.combine == "mean" else 1)
        stack = torch.stack(shown, dim=-2)
        if self.combine == "weighted":
            return (_SHARE_PACE * self.shares).softmax(dim=0) @ stack
        if self.combine == "max":
            return stack.amax(dim=-2)
        return self.lstm(stack.flatten(0, -3))[0][:, -1].unflatten(0, stack.shape[:-2])

    def _of_batch(self, users: Tensor, items: Tensor) -> tuple[list[Tensor], Tensor, int]:
        """The shown layers of the distinct users and then the items; each user's place; how many they are."""
        distinct, places = users.unique(return_inverse=True)
        nodes = torch.cat([distinct, len(self.users) + items])
        layers = list(self.propagate(nodes))
        whole = max(len(self.layers), 1)
        return (
            self._shown([e.index_select(0, nodes) for e in layers[:whole]] + layers[whole:]),
            places,
            len(distinct),
        )

    def embed(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        shown, places, count = self._of_batch(users, items)
        of_users, of_items = self._combined(shown).split([count, len(items)])
        return of_users.index_select(0, places), of_items

    def embed_layers(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        shown, places, count = self._of_batch(users, items)
        of_users, of_items = torch.stack(shown, dim=1).split([count, len(items)])
        return of_users.index_select(0, places), of_items

    def pool(self, layers: Tensor) -> Tensor:
        return self._combined(list(layers.unbind(dim=-2)))

    def query(self, layers: Tensor) -> Tensor:
        return layers if self.combine == "concat" else super().query(layers)

    def newcomers(
        self, own: Tensor, rows: sparse.csr_array, items: list[Tensor], degrees: np.ndarray
    ) -> Tensor:
        """The vectors of users with these embeddings and rows, while the items' layers and degrees stay."""
        used, columns = np.unique(rows.indices, return_inverse=True)
        counts = np.diff(rows.indptr) + (with_self := self.kind.weighting == "mean with self")
        shares = 1 / np.repeat(counts, np.diff(rows.indptr))
        if self.kind.weighting == "symmetric":
            shares = np.sqrt(shares / np.maximum(degrees[rows.indices], 1))
        bags, layers = Bags(rows.indptr, columns, shares[None]), [own]
        for layer, sent in zip(self._layers(), [self.items, *items], strict=False):
            heard = (bags @ layer.send(sent[used]))[0]
            if with_self:
                heard += layer.send(layers[-1]) / own.new_tensor(counts)[:, None]
            layers.append(layer.update(layers[-1], heard, own.new_ones(len(own))))
        return self._combined(self._shown(layers))

    def embed_all(self) -> tuple[Tensor, Tensor]:
        vectors = self._combined(self._shown(list(self.propagate())))
        return vectors[: len(self.users)], vectors[len(self.users) :]
