"""How the graph models are trained."""

from typing import Any

import numpy as np
import torch

from neuralcf.core.run import Run, generator
from neuralcf.data.interactions import Interactions
from neuralcf.data.tensors import Tensors, require, vector
from neuralcf.models.graph import layers
from neuralcf.models.graph.baselines import GCMCSettings, rating_levels
from neuralcf.models.graph.bilinear import BilinearNetwork
from neuralcf.models.graph.edges import adjacency, most_visited
from neuralcf.models.graph.fitted import PROPAGATED, LayerKind
from neuralcf.models.graph.network import GraphNetwork
from neuralcf.models.network.custom_learner import edges_of
from neuralcf.models.network.fitted import FittedNetwork
from neuralcf.models.network.learner import Learner, Pretraining
from neuralcf.nn.graph import NGCF, LightGCN
from neuralcf.nn.network import with_state
from neuralcf.nn.sparse import SparseAdjacency
from neuralcf.ranking.protocols import UpdatePlan
from neuralcf.ranking.validation import Validation, whole_log
from neuralcf.training.autograd import AutogradStep
from neuralcf.training.losses import level_loss
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Step

CONVS: dict[LayerKind, type[layers.GraphConv]] = {
    "lightgcn": layers.LightGCNConv,
    "ngcf": layers.NGCFConv,
    "ngcf-code": layers.NGCFCodeConv,
    "gcmc": layers.GCMCConv,
    "pinsage": layers.PinSageConv,
    "spectral": layers.SpectralConv,
}
_WALK_STREAM = 105


class GraphLearner(Learner[Any, GraphNetwork]):
    def build(self, users: int, items: int) -> GraphNetwork:
        settings = self.settings
        options = {"message_dropout", "node_dropout", "edge_dropout", "init", "init_scale"}
        return GraphNetwork(
            users,
            items,
            settings.all_widths,
            CONVS[settings.layer],
            cosine=bool(settings.cosine),
            combine=settings.combine or "concat",
            **settings.model_dump(include=options),
        )

    def definition(self, module: GraphNetwork, data: Interactions) -> torch.nn.Module | None:
        settings = self.settings
        if module.combine not in ("concat", "mean", "sum") or len(set(settings.all_widths)) > 1:
            return None
        shape = *data.shape, edges_of(data), settings.factors, len(module.layers)
        state = {
            "user_embedding.weight": module.users.detach(),
            "item_embedding.weight": module.items.detach(),
        }
        if settings.layer == "lightgcn":
            return with_state(LightGCN(*shape, combine=module.combine), state)
        if settings.layer != "ngcf":
            return None
        for number, layer in enumerate(module.layers):
            w1, w2 = layer.get_parameter("weights").detach().mT
            state |= {f"w1.{number}.weight": w1, f"w2.{number}.weight": w2}
        return with_state(NGCF(*shape, combine=module.combine, message_dropout=module.message_dropout), state)

    def working_floats(self, module: GraphNetwork, data: Interactions) -> int:
        activations, edges = sum(data.shape) * sum(self.settings.all_widths), 2 * data.matrix.nnz
        return 6 * (activations + edges) + super().working_floats(module, data)

    def pretraining(self, data: Interactions) -> Pretraining | None:
        if not self.settings.pretrain:
            return None
        mf = GraphLearner(type(self.scorer)(self.settings.without_layers()))
        return Pretraining(
            {"mf": mf}, lambda _: self.module.load_state_dict(mf.module.state_dict(), strict=False)
        )

    @torch.no_grad()
    def fitted(self, data: Interactions) -> FittedNetwork:
        """Propagate once and store the results, so that answering never needs the graph."""
        nodes = list(self.module.propagate())
        propagated = dict(zip(("users", "items"), self.module.final_vectors(nodes), strict=True))
        propagated |= {f"items.{depth}": x[len(data.users) :].clone() for depth, x in enumerate(nodes[1:], 1)}
        arrays = {PROPAGATED + name: values.cpu().numpy() for name, values in propagated.items()}
        return self.scorer.read_network(self.module.to_tensors() | arrays, data)


class PinSageLearner(GraphLearner):
    """Replaces the graph's edges with each node's most visited neighbours."""

    _walk_seed = 0
    """The seed of the first fit, so that an update finds much the same neighbours."""

    def start(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        self._walk_seed = run.seed
        super().start(data, run, validation)

    def update(self, data: Interactions, run: Run, plan: UpdatePlan) -> None:
        self._walk_seed = plan.training_seed
        super().update(data, run, plan)

    def connect(self, data: Interactions) -> None:
        if not self.settings.neighbours:
            super().connect(data)
            return
        graph, rng = adjacency(data.matrix, "mean"), generator(self._walk_seed, _WALK_STREAM)
        neighbours = most_visited(graph, self.settings.neighbours, self.settings.walks, rng)
        self.module.edges = SparseAdjacency.of(neighbours, self.module.users.device)


class GCMCRatingLearner(Learner[GCMCSettings, BilinearNetwork]):
    reads_log = True
    _levels: np.ndarray | None = None
    """The rating levels of a new log or a file. If None, they are those of the scorer's network."""

    def build(self, users: int, items: int) -> BilinearNetwork:
        levels = self.scorer.network.tensors["levels"] if self._levels is None else self._levels
        options = {"hidden", "factors", "accumulate", "node_dropout", "message_dropout"}
        return BilinearNetwork(users, items, levels, **self.settings.model_dump(include=options))

    def make_step(self, settings: GradientSettings, run: Run) -> Step:
        return AutogradStep(self.module, settings, loss=level_loss(self.module.level_of))

    def working_floats(self, module: BilinearNetwork, data: Interactions) -> int:
        return 6 * sum(data.shape) * module.users.shape[1] + 12 * len(data)

    def start(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        self._levels = rating_levels(whole_log(data, validation))
        super().start(data, run, validation)

    def read_with_torch(self, state: Tensors, data: Interactions) -> FittedNetwork:
        self._levels = vector(state, "levels", np.float32)
        require(len(self._levels) > 1, "levels")
        return super().read_with_torch(state, data)
