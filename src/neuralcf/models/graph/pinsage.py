"""PinSage, as NGCF's paper uses it for a baseline: two layers over the user-item graph."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from scipy import sparse

from neuralcf.core.run import Run, generator
from neuralcf.core.settings import Grid, one_of, setting
from neuralcf.data.interactions import Interactions
from neuralcf.models.graph.adjacency import adjacency
from neuralcf.models.graph.family import (
    AS_NGCF_BASELINE,
    NGCF_DROPOUTS,
    NGCF_GRID,
    GraphScorer,
    GraphSettings,
)
from neuralcf.models.graph.layers import GraphConv, PinSageConv
from neuralcf.models.graph.network import GraphNetwork
from neuralcf.models.graph.walks import random_neighbours
from neuralcf.nn.network import Network
from neuralcf.nn.sparse import SparseAdjacency
from neuralcf.ranking.protocols import UpdatePlan
from neuralcf.ranking.validation import Validation
from neuralcf.training.settings import ranking_only

_STEPS = 3
_BLOCK_WALKS = 2**20
_STREAM = 105


class PinSageSettings(GraphSettings):
    task: Literal["ranking"] = ranking_only()
    neighbours: int = setting(
        20,
        "Neighbours per node, chosen by random-walk visit counts. 0 means its own edges, equally weighted.",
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
    """Return each node's `count` most visited nodes on random walks, weighted by their shares of visits."""
    parts, size = [], _BLOCK_WALKS // walks
    for first in range(0, graph.shape[0], size):
        degrees = np.diff(graph.indptr[first : first + size + 1])
        rows = np.repeat(np.flatnonzero(degrees), walks)
        nodes, visited = first + rows, np.empty((_STEPS, len(rows)), np.int64)
        for visits in visited:
            nodes = visits[:] = random_neighbours(graph, nodes, rng)
        cells = np.tile(rows, _STEPS), visited.ravel()
        elsewhere = (cells[1] != first + cells[0]).astype(np.float32)
        counts = sparse.csr_array((elsewhere, cells), (len(degrees), graph.shape[1]))
        row = np.repeat(np.arange(len(degrees)), np.diff(counts.indptr))
        order = np.argsort(row + 1 / (2 + counts.data + rng.random(counts.nnz)))
        counts.data[order[np.arange(counts.nnz) - counts.indptr[row] >= count]] = 0
        counts.data /= np.maximum(counts.sum(axis=1), 1)[row]
        counts.eliminate_zeros()
        parts.append(counts)
    return sparse.vstack(parts, format="csr")


class PinSageScorer(GraphScorer[PinSageSettings]):
    """Layers over the neighbours that random walks find.

    A layer joins a node's embedding with a mean of its neighbours', weighted by importance pooling.

    Ying et al., "Graph Convolutional Neural Networks for Web-Scale Recommender Systems", KDD 2018.
    """

    name = "pinsage"
    Settings = PinSageSettings
    walk_seed = 0
    """The seed of the first fit, so that an update finds much the same neighbours."""

    @classmethod
    def resolve_settings(cls, settings: PinSageSettings, data: Interactions) -> PinSageSettings:
        return super().resolve_settings(settings.filled(depth=2, combine="mean", epochs=8), data)

    def fit(self, data: Interactions, run: Run, validation: Validation | None) -> int | None:
        self.walk_seed = run.seed
        return super().fit(data, run, validation)

    def partial_fit(self, data: Interactions, run: Run, plan: UpdatePlan) -> Self:
        seeded = self.clone()
        seeded.walk_seed = plan.training_seed
        return super(PinSageScorer, seeded).partial_fit(data, run, plan)

    def connect(self, network: Network, data: Interactions) -> None:
        if not self.settings.neighbours:
            super().connect(network, data)
            return
        assert isinstance(network, GraphNetwork)
        graph, rng = adjacency(data.matrix, "mean"), generator(self.walk_seed, _STREAM)
        neighbours = most_visited(graph, self.settings.neighbours, self.settings.walks, rng)
        network.edges = SparseAdjacency.of(neighbours, network.users.device)
