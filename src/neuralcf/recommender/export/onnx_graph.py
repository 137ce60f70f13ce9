"""The ONNX graph around pair scoring: it looks the vectors up, and makes a rating or a blend of a score."""

from importlib.metadata import version

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper
from onnx.helper import make_node

OPSET, _IR_VERSION = 18, 8
VECTORS, PAIR_SCORES = ["user_vectors", "item_vectors"], "match"
"""What pair scoring takes, [B, D] and [K, D], and what it gives, [B, K]."""
ITEM_ROWS = "item_rows"
"""The positions of the items that are asked for."""


def onnx_model(
    tables: dict[str, np.ndarray], scoring: GraphProto, last: list[NodeProto], metadata: dict[str, str]
) -> ModelProto:
    """Return the whole model, from indices to scores. `last` turns pair scores into those, if they differ."""
    last = last or [make_node("Identity", [PAIR_SCORES], ["scores"])]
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


def to_blend(rest: GraphProto) -> list[NodeProto]:
    """Return the nodes that weigh the pair scores, and add what `rest` gives for each distinct user."""
    return [
        make_node("Gather", ["network_weights", "user_rows"], ["network_weight"]),
        make_node("Mul", [PAIR_SCORES, "network_weight"], ["weighted_match"]),
        make_node("Unique", ["user_rows"], ["distinct_users", "", "user_copies"]),
        # Scan refuses an empty batch, so that one gets the first user.
        make_node("Constant", [], ["just_zero"], value_ints=[0]),
        make_node("Constant", [], ["just_one"], value_ints=[1]),
        make_node("Concat", ["distinct_users", "just_zero"], ["padded_users"], axis=0),
        make_node("Shape", ["distinct_users"], ["user_count"]),
        make_node("Max", ["user_count", "just_one"], ["scan_length"]),
        make_node("Slice", ["padded_users", "just_zero", "scan_length"], ["scanned_users"]),
        make_node("Scan", ["scanned_users"], ["distinct_rest"], body=rest, num_scan_inputs=1),
        make_node("Gather", ["distinct_rest", "user_copies"], ["rest"]),
        make_node("Add", ["weighted_match", "rest"], ["scores"]),
    ]


def to_ratings() -> list[NodeProto]:
    """Return the nodes that scale the pair scores, add the offsets and clip."""
    return [
        make_node("Gather", ["user_offsets", "user_rows"], ["user_offset"]),
        make_node("Gather", ["item_offsets", ITEM_ROWS], ["item_offset"]),
        make_node("Mul", [PAIR_SCORES, "scale"], ["scaled_match"]),
        make_node("Sum", ["scaled_match", "user_offset", "item_offset"], ["rating"]),
        make_node("Clip", ["rating", "lowest", "highest"], ["scores"]),
    ]
