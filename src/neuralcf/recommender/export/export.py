"""A fitted model as one ONNX file that carries its ids.

The file uses opset 18, and has this interface:

- The input `users`, int64 `[B]`, holds positions in the list of user ids. One outside the list is an error.
- The input `items`, int64 `[K]`, holds positions in the list of item ids, in any order.
- The output `scores`, float32 `[B, K]`, is within 1e-4 of `predict`. For ratings it is the predicted rating,
  with biases and clipping.
- The metadata `users` and `items` are JSON lists of the ids. Users with no liked item are left out. The
  metadata `model` and `task` hold the model's name, and `ranking` or `ratings`.

What the file holds depends on the model:

- A model that scores by a dot product has two tables, `user_table` and `item_table`. A graph model's are its
  final vectors. `fism` also has a correction for each item that the user has taken, since it leaves an item
  out of its own sum.
- `mlp`, `neumf`, `convncf`, and `gcmc` for ratings have their tables and their network. Working memory grows
  with B x K, so ask in batches.
- A blend around `neumf` has the network, the other members' tables, and each user's items and weights. It
  scores as of the end of the log. Each user takes a pass over the catalogue however small K is, so ask for
  all of a user's items at once.

Any other model is refused, and so are a blend with a second model as a member and a model past ONNX's limit
of 2 GB.
"""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from neuralcf.core.device import require_torch
from neuralcf.core.errors import NeuralCFError, counted, log, missing_extra
from neuralcf.core.files import atomic_write, check_writable
from neuralcf.core.resources import require_memory
from neuralcf.core.spelling import option
from neuralcf.data.query import Query
from neuralcf.models.abilities import models_with
from neuralcf.models.ratings import RatingScorer
from neuralcf.ranking.protocols import Exportable
from neuralcf.recommender.fitted import FittedModel

_MOST_BYTES = 2**31 - 2**20  # the limit of Protocol Buffers, less room for the nodes


def export(model: FittedModel, path: str | Path) -> dict[str, Any]:
    """Write a model for ONNX Runtime, and return a summary of the file."""
    data, algorithm = model.data, model.algorithm
    if not isinstance(algorithm, Exportable):
        able = [name for name in models_with("export") if name != "blend"]
        raise NeuralCFError(
            f"{model.name} cannot be exported, as it is neither a plain NCF network nor a dot product.\n"
            f"These can: {', '.join(able)}, and a blend around neumf."
        )
    _check_target(path)
    from neuralcf.recommender.export.onnx_formula import formula_graph
    from neuralcf.recommender.export.onnx_graph import ITEM_ROWS, onnx_model, to_blend, to_ratings
    from neuralcf.recommender.export.onnx_scores import pair_scoring_graph

    users = np.flatnonzero(model.scores.knows(Query(np.arange(len(data.users)))) & ~data.is_guest)
    exported = algorithm.exported_tables()
    scoring = pair_scoring_graph(exported)
    tables = {"user_table": exported.users[users], "item_table": exported.items}
    about = {"model": model.name, "task": "ranking"}
    last = []
    if exported.blended is not None:
        rest, of_rest = formula_graph(exported.blended.rest, users, ITEM_ROWS)
        tables |= of_rest | {"network_weights": exported.blended.weights[users, None]}
        last = to_blend(rest)
    if isinstance(model.scorer, RatingScorer):
        tables |= _rating_tables(model.scorer, users)
        about["task"], last = "ratings", to_ratings()
    metadata = about | {"users": _as_json(data.users.ids[users]), "items": _as_json(data.items.ids)}
    _check_size(
        scoring.ByteSize()
        + sum(node.ByteSize() for node in last)
        + sum(table.nbytes for table in tables.values())
        + sum(len(text.encode()) for text in metadata.values())
    )
    content = onnx_model(tables, scoring, last, metadata).SerializeToString()
    with atomic_write(path, data.access) as temporary:
        temporary.write_bytes(content)
    if left_out := data.sizes["users"] - len(users):
        log.info(f"Left out {counted(left_out, 'user')} with no liked item, whom the model cannot score.")
    return about | {"users": len(users), "items": len(data.items), "bytes": len(content)}


def _check_target(path: str | Path) -> None:
    if Path(path).suffix.lower() != ".onnx":  # which also keeps it from replacing a saved model
        raise NeuralCFError(f"Cannot write {path}: give a name that ends in .onnx.")
    check_writable(path)
    require_torch("Exporting")
    if not all(map(find_spec, ("onnx", "onnxscript"))):
        raise missing_extra("onnx", "Exporting")


def _check_size(size: int) -> None:
    if size > _MOST_BYTES:
        raise NeuralCFError(
            f"The file would take {size / 2**30:.1f} GB, and an ONNX file holds at most 2 GB. Train with "
            f"fewer factors, or raise {option('min_user_count')} or {option('min_item_count')}."
        )
    require_memory(4 * size, "Exporting", "Use a machine with more memory.")


def _as_json(ids: np.ndarray) -> str:
    return json.dumps(ids.tolist(), ensure_ascii=False, separators=(",", ":"))


def _rating_tables(scorer: RatingScorer, users: np.ndarray) -> dict[str, np.ndarray]:
    """Split each rating's offset into a user's part and an item's. A cold user's offsets are the items'."""
    scale, items = scorer.scale, len(scorer.data.items)
    item_offsets = np.broadcast_to(scale.offsets(Query(np.full(1, -1)), None), (1, items))[0]
    with_first_item = np.broadcast_to(scale.offsets(Query(users), np.zeros(1, int)), (len(users), 1))
    parts = {
        "user_offsets": with_first_item - item_offsets[0],
        "item_offsets": item_offsets,
        "scale": scale.factor,
        "lowest": scorer.biases.low,
        "highest": scorer.biases.high,
    }
    return {name: np.asarray(part, np.float32) for name, part in parts.items()}
