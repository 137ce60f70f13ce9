"""PinSage (Ying et al., KDD 2018) as NGCF's baseline: two layers over the user-item graph."""

from typing import Any, ClassVar, Literal

import numpy as np
from scipy import sparse

from neuralcf.core.run import generator
from neuralcf.core.settings import Grid, one_of, setting
from neuralcf.data.interactions import Interactions
from neuralcf.models.graph.adjacency import adjacency
from neuralcf.models.graph.family import AS_NGCF_BASELINE, NGCF_DROPOUTS, NGCF_GRID, GraphModel, GraphSettings
from neuralcf.models.graph.layers import GraphConv, PinSageConv
from neuralcf.models.graph.network import GraphNetwork
from neuralcf.models.graph.walks import random_neighbours
from neuralcf.nn.network import Network
from neuralcf.nn.sparse import SparseAdjacency
from neuralcf.training.settings import ranking_only

_STEPS = 3
_BLOCK_WALKS = 2**20
_STREAM = 105


class PinSageSettings(GraphSettings):
    task: Literal["ranking"] = ranking_only()
    neighbours: int = setting(
        20,
        "A node hears the so many that walks from it visit most. 0 means its own edges, equally.",
        ge=0,
        search=one_of(0, 10, 20, 50),
    )
    walks: int = setting(64, "The walks of three steps that start at each node.", ge=1, le=_BLOCK_WALKS)

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": AS_NGCF_BASELINE
        | {"depth": 2, "neighbours": 0, "message_dropout": 0.1, "init": "xavier", "combine": "concat"}
    }
    grids: ClassVar[dict[str, Grid]] = {"paper": NGCF_GRID | {"message_dropout": NGCF_DROPOUTS}}

    @property
    def layer(self) -> type[GraphConv]:
        return PinSageConv

    def unused(self) -> dict[str, str]:
        return super().unused() | ({} if self.neighbours else {"walks": "neighbours is 0"})


def most_visited(
    graph: sparse.csr_array, count: int, walks: int, rng: np.random.Generator
) -> sparse.csr_array:
    """For each node, the others that walks from it visit most, with their shares of those visits."""
    parts, size = [], _BLOCK_WALKS // walks
    for low in range(0, graph.shape[0], size):
        degrees = np.diff(graph.indptr[low : low + size + 1])
        rows = np.repeat(np.flatnonzero(degrees), walks)
        nodes, met = low + rows, np.empty((_STEPS, len(rows)), np.int64)
        for visits in met:
            nodes = visits[:] = random_neighbours(graph, nodes, rng)
        cells = np.tile(rows, _STEPS), met.ravel()
        elsewhere = (cells[1] != low + cells[0]).astype(np.float32)
        found = sparse.csr_array((elsewhere, cells), (len(degrees), graph.shape[1]))
        row = np.repeat(np.arange(len(degrees)), np.diff(found.indptr))
        order = np.argsort(row + 1 / (2 + found.data + rng.random(found.nnz)))
        found.data[order[np.arange(found.nnz) - found.indptr[row] >= count]] = 0
        found.data /= np.maximum(found.sum(axis=1), 1)[row]
        found.eliminate_zeros()
        parts.append(found)
    return sparse.vstack(parts, format="csr")


class PinSage(GraphModel[PinSageSettings]):
    """Layers that join a node's vector with a weighted mean of its most visited neighbours'."""

    name = "pinsage"
    Settings = PinSageSettings

    def _resolve(self, settings: PinSageSettings, data: Interactions) -> PinSageSettings:
        return super()._resolve(settings.filled(depth=2, combine="mean", epochs=8), data)

    def _use(self, network: Network, data: Interactions) -> None:
        if not (s := self.settings).neighbours:
            return super()._use(network, data)
        assert isinstance(network, GraphNetwork)
        graph, rng = adjacency(data.matrix, "mean"), generator(self._report.seed, _STREAM)
        network.edges = SparseAdjacency.of(
            most_visited(graph, s.neighbours, s.walks, rng), network.users.device
        )
        return None
