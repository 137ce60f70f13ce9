"""The network of NGCF, LightGCN and their relatives.

Wang et al., "Neural Graph Collaborative Filtering", SIGIR 2019; He et al., "LightGCN", SIGIR 2020. The
graph's nodes are the users and then the items. E^0 [nodes, widths[0]] holds their embeddings, and layer l
makes E^l [nodes, widths[l]] from E^(l-1). The score is the dot product of two nodes' combined layers.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor, nn

from neuralcf.data.interactions import Interactions
from neuralcf.models.graph.edges import adjacency
from neuralcf.models.graph.fitted import LAYER_LOGIT_SCALE
from neuralcf.models.graph.layers import GraphConv, LightGCNConv
from neuralcf.nn.network import Network, dropout_mask
from neuralcf.nn.sparse import SparseAdjacency


class GraphNetwork(Network):
    """Embeddings propagated over the user-item graph by a stack of graph convolutions.

    Args:
        users: The number of users.
        items: The number of items.
        widths: The width of the embeddings, and then that of each layer.
        layer: The class of the convolutions.
        combine: How a node's layers become one vector: "concat", "sum", "mean", "weighted", "max" or "lstm".
        message_dropout: The probability of dropping a message, or a unit of a layer's output.
        node_dropout: The probability that a node sends nothing in one layer.
        edge_dropout: The probability of dropping an edge in all layers of one step.
        cosine: Whether training compares vectors by their cosine.
        init: "xavier" for Xavier-uniform parameters; "normal" for normal embeddings; "identity" for normal
            embeddings and layers that start by passing their inputs on.
        init_scale: The standard deviation of normal embeddings.
    """

    has_local_user_gradients = False
    file_names: ClassVar[dict[str, str]] = {"layer_logits": "shares"}
    edges: SparseAdjacency

    def __init__(
        self,
        users: int,
        items: int,
        widths: tuple[int, ...],
        layer: type[GraphConv] = LightGCNConv,
        *,
        combine: str = "concat",
        message_dropout: float = 0.0,
        node_dropout: float = 0.0,
        edge_dropout: float = 0.0,
        cosine: bool = False,
        init: str = "xavier",
        init_scale: float = 0.1,
    ) -> None:
        super().__init__()
        self.combine, self.cosine = combine, cosine
        self.init, self.init_scale = init, init_scale
        self.message_dropout = message_dropout
        self.node_dropout = node_dropout
        self.edge_dropout = edge_dropout
        self.normalization = layer.normalization
        self.includes_input = layer.includes_input or len(widths) == 1

        self.users = nn.Parameter(torch.empty(users, widths[0]))
        self.items = nn.Parameter(torch.empty(items, widths[0]))
        self.layers = nn.ModuleList(layer(inputs, outputs) for inputs, outputs in pairwise(widths))
        if combine == "weighted":
            self.layer_logits = nn.Parameter(torch.empty(len(self.layers) + self.includes_input))
        if combine == "lstm":
            self.lstm = _UninitializedLSTM(widths[-1], widths[-1], batch_first=True)

    def _convs(self) -> list[GraphConv]:
        return list(self.layers)  # type: ignore[arg-type]

    def reset_parameters(self) -> None:
        for table in (self.users, self.items):
            if self.init == "xavier":
                nn.init.xavier_uniform_(table, generator=self.generator)
            else:
                table.normal_(0, self.init_scale, generator=self.generator)
        for conv in self._convs():
            conv.reset_parameters(self.init == "identity", self.generator)
        if self.combine == "weighted":
            self.layer_logits.zero_()
        if self.combine == "lstm":
            bound = 1 / math.sqrt(self.lstm.hidden_size)
            for name, parameter in self.lstm.named_parameters():
                parameter.uniform_(-bound, bound, generator=self.generator)
                if name.startswith("bias"):
                    parameter.zero_()

    def set_data(self, data: Interactions) -> None:
        self.edges = SparseAdjacency.of(adjacency(data.matrix, self.normalization), self.users.device)

    def propagate(self, output_nodes: Tensor | None = None) -> Iterator[Tensor]:
        """Yield E^0, E^1, ..., each [nodes, width].

        If `output_nodes` is given, the last convolution's output has the rows of those nodes alone.
        """
        message_dropout = self.message_dropout if self.training else 0.0
        node_dropout = self.node_dropout if self.training else 0.0
        edges = self._drop_edges(self.edges, self.edge_dropout if self.training else 0.0)

        x = torch.cat([self.users, self.items])
        yield x
        for conv in self._convs():
            messages, self_weights = conv.message(x), x.new_ones(len(x))
            if node_dropout:
                self_weights = dropout_mask(self_weights.shape, node_dropout, self.generator)
                messages = messages * self_weights[:, None]
            layer_edges, unit_dropout = edges, message_dropout
            if message_dropout and conv.drops_whole_messages:
                layer_edges, unit_dropout = self._drop_edges(edges, message_dropout), 0.0
                self_weights = self.apply_dropout(self_weights, message_dropout)

            aggregated = layer_edges @ messages
            if output_nodes is not None and conv is self.layers[-1]:
                x = x.index_select(0, output_nodes)
                aggregated = aggregated.index_select(0, output_nodes)
                self_weights = self_weights.index_select(0, output_nodes)
            x = conv(x, aggregated, self_weights, unit_dropout, self.generator)
            yield x

    def _drop_edges(self, edges: SparseAdjacency, rate: float) -> SparseAdjacency:
        return edges.scaled(dropout_mask(edges.weights.shape, rate, self.generator)) if rate else edges

    def _readouts(self, layers: list[Tensor]) -> list[Tensor]:
        """Return the readouts of E^0, E^1, ..., which make up the final vectors. E^0 may be left out."""
        readouts = [conv.readout(x) for conv, x in zip(self._convs(), layers[1:], strict=True)]
        return [layers[0], *readouts] if self.includes_input else readouts

    def _combine(self, readouts: list[Tensor]) -> Tensor:
        """Combine L readouts, each [..., d], into the final vectors [..., D]."""
        if self.combine == "concat":
            return torch.cat(readouts, dim=-1)
        if self.combine in ("sum", "mean"):
            return sum(readouts[1:], readouts[0]) / (len(readouts) if self.combine == "mean" else 1)
        stacked = torch.stack(readouts, dim=-2)
        if self.combine == "weighted":
            return (LAYER_LOGIT_SCALE * self.layer_logits).softmax(dim=0) @ stacked
        if self.combine == "max":
            return stacked.amax(dim=-2)
        outputs, _ = self.lstm(stacked.flatten(0, -3))
        return outputs[:, -1].unflatten(0, stacked.shape[:-2])

    def embed_all(self) -> tuple[Tensor, Tensor]:
        return self.final_vectors(list(self.propagate()))

    def final_vectors(self, layers: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Return every user's vector and every item's, given all that `propagate` yields."""
        vectors = self._combine(self._readouts(layers))
        return vectors[: len(self.users)], vectors[len(self.users) :]

    def embed(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        distinct_users, inverse = users.unique(return_inverse=True)
        vectors = self._combine(self._batch_readouts(distinct_users, items))
        user_vectors, item_vectors = vectors.split([len(distinct_users), len(items)])
        return user_vectors.index_select(0, inverse), item_vectors

    def embed_layers(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        distinct_users, inverse = users.unique(return_inverse=True)
        layers = torch.stack(self._batch_readouts(distinct_users, items), dim=1)
        user_layers, item_layers = layers.split([len(distinct_users), len(items)])
        return user_layers.index_select(0, inverse), item_layers

    def _batch_readouts(self, users: Tensor, items: Tensor) -> list[Tensor]:
        """Return each layer's readout [users + items, d] for these users and then these items."""
        nodes = torch.cat([users, len(self.users) + items])
        layers = list(self.propagate(nodes))
        whole_count = max(len(self.layers), 1)  # all but the last convolution's output cover every node
        selected = [x.index_select(0, nodes) for x in layers[:whole_count]]
        return self._readouts(selected + layers[whole_count:])

    def combine_layers(self, layers: Tensor) -> Tensor:
        return self._combine(list(layers.unbind(dim=-2)))

    def layer_queries(self, layers: Tensor) -> Tensor:
        return layers if self.combine == "concat" else super().layer_queries(layers)


class _UninitializedLSTM(nn.LSTM):
    """An LSTM that leaves its parameters for its owner to set.

    `nn.LSTM` draws them from the global random state when it is made. Avoiding that by way of the meta device
    and `to_empty` makes PyTorch import SymPy, which slows the loading of a model.
    """

    def reset_parameters(self) -> None:
        pass
