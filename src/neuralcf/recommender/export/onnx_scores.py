"""The ONNX graph that scores a user's vector against an item's: a dot product, or a network's own."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from onnx import GraphProto, helper
from torch import Tensor, nn

from neuralcf.nn.network import Network, PairScoringNetwork
from neuralcf.ranking.protocols import ExportedTables
from neuralcf.recommender.export.onnx_graph import OPSET, PAIR_SCORES, VECTORS


@torch.no_grad()
def pair_scoring_graph(exported: ExportedTables) -> GraphProto:
    """Return the graph that takes VECTORS and gives PAIR_SCORES."""
    if exported.network is None:
        dot_product = helper.make_node("Gemm", VECTORS, [PAIR_SCORES], transB=1)
        return helper.make_graph([dot_product], PAIR_SCORES, [], [])
    return _traced(exported.network, exported.users.shape[1], exported.items.shape[1])


class _AllPairs(nn.Module):
    """Scores every user of a batch against every item, as the exported file does."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        rows = users.shape[0] if isinstance(self.network, PairScoringNetwork) else 1  # the others broadcast
        return self.network.score_pairs(users, items.expand(rows, -1, -1))


def _traced(network: Network, user_width: int, item_width: int) -> GraphProto:
    """Export the network's own `score_pairs`, so that there is no second definition to keep equal."""
    module, examples = _AllPairs(network).eval(), (torch.zeros(2, user_width), torch.zeros(3, item_width))
    module(*examples)  # a constant that is cached on first use must not be made while tracing
    with _quiet():
        program = torch.onnx.export(
            module,
            examples,
            input_names=VECTORS,
            output_names=[PAIR_SCORES],
            dynamic_shapes=[{0: torch.export.Dim(name)} for name in ("users", "items")],
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto.graph
    for part in [*graph.node, *graph.initializer]:
        part.ClearField("metadata_props")  # stack traces, with this machine's paths
    return graph


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence the exporter's reports on its own workings, such as the absence of torchvision."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
