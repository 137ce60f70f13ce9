"""What the graph models share: settings, defaults that follow the data, and vectors kept in the file."""

import math
from typing import Any, ClassVar, Literal, Self, TypeVar

import torch
from pydantic import model_validator
from scipy import sparse

from neuralcf.core.run import Run
from neuralcf.core.settings import Grid, Ranges, one_of, setting
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.evaluation.validation import Validation
from neuralcf.models.gradient import GradientModel
from neuralcf.models.graph.layers import GraphConv, LightGCNConv
from neuralcf.models.graph.network import GraphNetwork
from neuralcf.nn.network import Network
from neuralcf.recommender.file import Tensors
from neuralcf.training.defaults import with_negatives, with_step_sizes
from neuralcf.training.settings import BY_LAYER, GradientSettings

MOST_DEPTH = 16
_RATE, _DECAY, _LAYER_RATE = 0.15, 4.5, 0.0001
_CACHE = "cache."

PAPER = {
    "factors": 64,
    "optimizer": "adam",
    "schedule": "constant",
    "weight_decay": 0.0,
    "loss": "bpr",
    "sampler": "unconsumed",
    "negatives": 1,
    "positives": "users",
    "stop_on": "recall@20",
}
AS_NGCF_BASELINE = PAPER | {
    "epochs": 400,
    "patience": 50,
    "batch_size": 1024,
    "learning_rate": 0.0001,
    "l2": 1e-5,
}
"""How NGCF's paper trained it and its baselines on Gowalla."""
NGCF_GRID: Grid = {
    "learning_rate": (0.0001, 0.0005, 0.001, 0.005),
    "l2": (1e-5, 1e-4, 1e-3, 0.01, 0.1, 1.0, 10.0, 100.0),
}
"""What that paper searched for each of them, with these rates for whichever dropouts it has."""
NGCF_DROPOUTS = tuple(tenths / 10 for tenths in range(9))


class GraphSettings(GradientSettings):
    factors: int = setting(64, "The width of the embeddings.", ge=1, search=one_of(32, 64, 128, 256))
    depth: int | None = setting(None, "Propagation layers.", ge=0, le=MOST_DEPTH, search=one_of(1, 2, 3, 4))
    combine: Literal["concat", "mean", "sum", "weighted", "max", "lstm"] | None = setting(
        None, "How a node's layers become one vector. weighted learns the weights of an average."
    )
    message_dropout: float = setting(
        0.0, "The chance of dropping what a layer passes on.", ge=0, lt=1, search=one_of(0, 0.1, 0.3)
    )
    node_dropout: float = setting(0.0, "The chance that a node sends nothing in a layer.", ge=0, lt=1)
    edge_dropout: float = setting(
        0.0, "The chance of dropping an edge for a step. NGCF's code calls this node dropout.", ge=0, lt=1
    )
    init: Literal["identity", "normal", "xavier"] = setting(
        "identity",
        "xavier draws every parameter so; normal draws the embeddings with init_scale; identity also starts "
        "each layer as a plain sum of its inputs.",
    )
    init_scale: float = setting(0.1, "The standard deviation of the starting embeddings.", gt=0)
    pretrain: bool = setting(
        False, "Start from the embeddings of an MF, trained first with the same settings."
    )

    cosine: bool | None = setting(
        None, "Train on the cosines of the vectors. Ranking is by their dot product still."
    )

    defaults: ClassVar[dict[str, Any]] = {"loss": "softmax"}
    ranges: ClassVar[Ranges] = {"loss": one_of("softmax", "bsl", "bpr")}

    @property
    def all_widths(self) -> tuple[int, ...]:
        return (self.factors,) * (1 + (self.depth or 0))

    @property
    def layer(self) -> type[GraphConv]:
        return LightGCNConv

    @model_validator(mode="after")
    def _layers_can_be_combined(self) -> Self:
        if len(set(self.all_widths)) > 1:
            unequal = f"needs layers of one width, and these have {'-'.join(map(str, self.all_widths))}"
            if self.combine not in (None, "concat"):
                raise ValueError(f"combine={self.combine} {unequal}. Use combine=concat, or equal widths")
            if self.sampler in BY_LAYER:
                raise ValueError(f"sampler={self.sampler} {unequal}. Use sampler=hard, or equal widths")
        return self

    def unused(self) -> dict[str, str]:
        unused = super().unused() | ({"init_scale": "init is xavier"} if self.init == "xavier" else {})
        if self.depth == 0:
            unused |= {f"{kind}_dropout": "depth is 0" for kind in ("message", "node", "edge")}
        return unused


F = TypeVar("F", bound=GraphSettings)


class GraphModel(GradientModel[F]):
    scores_per_sample = 20
    has_paths = True

    _network: GraphNetwork
    _item_layers: list[torch.Tensor]
    """The items' E^1, E^2, ... as they are passed on, from which a new user's row can be worked out."""

    def _resolve(self, settings: F, data: Interactions) -> F:
        """An epoch has a fixed number of steps, each a pass over the graph, so time follows the edges."""
        epochs = min(max(round(math.sqrt(data.matrix.nnz) / 45), 10), 20)
        settings = settings.filled(depth=3, epochs=epochs, optimizer="adam", cosine=settings.loss == "bsl")
        settings = with_negatives(settings, data, per_row=8, temperature=0.15 if settings.cosine else 1.0)
        averaged = 1 + (settings.depth or 0) if settings.combine in ("mean", "weighted") else 1
        sizes: dict[str, Any] = {
            "rate": _RATE * averaged,
            "decay": _DECAY / averaged,
            "layer_rate": _LAYER_RATE,
        }
        if settings.layer is not LightGCNConv:  # learned layers fit the noise sooner
            sizes["decay"] *= 1.3
        if settings.combine == "lstm" or not settings.layer.includes_input:  # no path goes round the weights
            sizes = {"rate": 3 * _RATE, "decay": _DECAY / 8, "layer_rate": 30 * _LAYER_RATE}
        if settings.cosine:  # it cannot see the vectors' lengths
            sizes |= {"rate": _RATE, "decay": 0.0}
        return with_step_sizes(settings, data, **sizes, steps=25, most_rows=math.inf)

    def _build(self, users: int, items: int, depth: int = MOST_DEPTH) -> GraphNetwork:
        s = self.settings
        options = {"message_dropout", "node_dropout", "edge_dropout", "init", "init_scale"}
        combine = s.combine if depth else "concat"
        return GraphNetwork(
            users,
            items,
            s.all_widths[: depth + 1],
            s.layer,
            cosine=bool(s.cosine),
            combine=combine or "concat",
            **s.model_dump(include=options),
        )

    def _working_numbers(self, network: Network, data: Interactions) -> int:
        widths, edges = self.settings.all_widths, 2 * data.matrix.nnz
        return 6 * sum(data.shape) * sum(widths) + 6 * edges + super()._working_numbers(network, data)

    def _start(self, data: Interactions, run: Run, validation: Validation | None) -> Network:
        network = super()._start(data, run, validation)
        if self.settings.pretrain:
            mf = self._fresh(self._build(*data.shape, depth=0), data, run)
            try:
                self._train("mf", mf, self.settings, data, run, validation)
            finally:  # even a run that is interrupted ends with a whole network
                self._network = network  # type: ignore[assignment]
                network.load_state_dict(mf.state_dict(), strict=False)
                self._refresh()
        return network

    def _guess(self, query: Query, rows: sparse.csr_array) -> torch.Tensor:
        own = self._kept("mean user", lambda: self._network.users.detach().mean(dim=0)).expand(len(query), -1)
        return self._network.embed_cold_users(own, rows, self._item_layers, self._data.popularity)

    def _tidy(self) -> None:
        if hasattr(network := getattr(self, "_network", None), "edges"):
            with torch.no_grad():
                layers = self._network.propagate()
                self._item_layers = [e[len(self._network.users) :].to("cpu", copy=True) for e in layers][1:]
            del network.edges  # type: ignore[union-attr]
        super()._tidy()

    def _state(self) -> Tensors:
        kept = dict(zip(("users", "items"), self._vectors, strict=True))
        kept |= {f"items.{number}": layer for number, layer in enumerate(self._item_layers, 1)}
        return super()._state() | {_CACHE + name: values.numpy() for name, values in kept.items()}

    def _restore(self, state: Tensors) -> None:
        """Nothing is propagated: the file has the vectors."""
        (users, items), widths = self._data.shape, self.settings.all_widths
        shown = widths[1:] if len(widths) > 1 and not self.settings.layer.includes_input else widths
        width = sum(shown) if self.settings.combine == "concat" else widths[0]
        shapes = {"users": (users, width), "items": (items, width)}
        shapes |= {f"items.{number}": (items, width) for number, width in enumerate(widths[1:], 1)}
        kept = [torch.from_numpy(state.pop(_CACHE + name)) for name in shapes]
        if [(part.shape, part.dtype) for part in kept] != [
            (shape, torch.float32) for shape in shapes.values()
        ]:
            raise ValueError("vectors")
        self._load_network(state)
        self._vectors, self._item_layers = (kept[0], kept[1]), kept[2:]
