"""The ONNX graph around pair scoring: it looks the vectors up, and turns a score into a rating."""

from importlib.metadata import version

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper
from onnx.helper import make_node

OPSET, _IR_VERSION = 18, 8
VECTORS, PAIR_SCORES = ["user_vectors", "item_vectors"], "match"
"""What pair scoring takes, [B, D] and [K, D], and what it gives, [B, K]."""


def onnx_model(tables: dict[str, np.ndarray], scoring: GraphProto, metadata: dict[str, str]) -> ModelProto:
    """Return the whole model, from user and item indices to scores."""
    last = _to_ratings() if "scale" in tables else [make_node("Identity", [PAIR_SCORES], ["scores"])]
    constants = {"first_row": np.array(0, np.int64), "no_row": np.array(2**31 - 1, np.int64)}
    graph = helper.make_graph(
        [*_look_up("user"), *_look_up("item"), *scoring.node, *last],
        metadata["model"],
        [helper.make_tensor_value_info(name, TensorProto.INT64, [name]) for name in ("users", "items")],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["users", "items"])],
        scoring.initializer,
    )
    model = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="neuralcf",
        producer_version=version("neuralcf"),
    )
    for name, array in (tables | constants).items():  # last, since each step above copies what it is given
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    helper.set_model_props(model, metadata)
    return model


def _look_up(side: str) -> list[NodeProto]:
    """Return the nodes that fetch vectors. They refuse -1, which Gather would count from the end."""
    return [
        make_node("Less", [f"{side}s", "first_row"], [f"{side}_unknown"]),
        make_node("Where", [f"{side}_unknown", "no_row", f"{side}s"], [f"{side}_rows"]),
        make_node("Gather", [f"{side}_table", f"{side}_rows"], [f"{side}_vectors"], f"look_up_{side}s"),
    ]


def _to_ratings() -> list[NodeProto]:
    return [
        make_node("Gather", ["user_offsets", "user_rows"], ["user_offset"]),
        make_node("Gather", ["item_offsets", "item_rows"], ["item_offset"]),
        make_node("Mul", [PAIR_SCORES, "scale"], ["scaled_match"]),
        make_node("Sum", ["scaled_match", "user_offset", "item_offset"], ["rating"]),
        make_node("Clip", ["rating", "lowest", "highest"], ["scores"]),
    ]
