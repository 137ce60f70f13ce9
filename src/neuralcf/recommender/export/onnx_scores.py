"""A model's vectors, and as an ONNX graph the way that it matches a user's with an item's."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from onnx import GraphProto, helper
from torch import Tensor, nn

from neuralcf.models.factorization.als import Alternating
from neuralcf.models.scoring import NetworkModel
from neuralcf.nn.network import Network, PairScoringNetwork
from neuralcf.recommender.export.onnx_graph import MATCH, OPSET, VECTORS
from neuralcf.recommender.recommender import Recommender


@torch.no_grad()
def match_of(model: Recommender[Any]) -> tuple[np.ndarray, np.ndarray, GraphProto]:
    if isinstance(model, Alternating):
        return *model._vectors, _dot_product()
    assert isinstance(model, NetworkModel)
    network, (users, items) = model._network, model._vectors
    factors = network.dot_product_factors(users, items)
    if factors is None:
        return users.numpy(), items.numpy(), _traced(network, users.shape[1], items.shape[1])
    return factors[0].numpy(), factors[1].numpy(), _dot_product()


def _dot_product() -> GraphProto:
    return helper.make_graph([helper.make_node("Gemm", VECTORS, [MATCH], transB=1)], MATCH, [], [])


class _Match(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        rows = users.shape[0] if isinstance(self.network, PairScoringNetwork) else 1  # the others broadcast
        return self.network.score_pairs(users, items.expand(rows, -1, -1))


def _traced(network: Network, user_width: int, item_width: int) -> GraphProto:
    """PyTorch exports the network's own `match`, so there is no second definition to keep equal."""
    match, examples = _Match(network).eval(), (torch.zeros(2, user_width), torch.zeros(3, item_width))
    match(*examples)  # a constant that is cached on first use must not be made while tracing
    with _quiet():
        program = torch.onnx.export(
            match,
            examples,
            input_names=VECTORS,
            output_names=[MATCH],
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
    """The exporter reports on its own workings, such as the absence of torchvision."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
