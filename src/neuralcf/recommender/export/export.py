"""A trained model as one ONNX file that carries its ids. docs/using.md gives the file's interface."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError, counted, log, missing_extra, warn
from neuralcf.core.files import atomic_write, check_writable
from neuralcf.core.resources import require_memory
from neuralcf.data.query import Query
from neuralcf.models.registry import ENTRIES
from neuralcf.recommender.recommender import Recommender

_MOST_BYTES = 2**31 - 2**20  # the limit of Protocol Buffers, less room for the nodes
_UNSEEN_ONLY = "fism's exported scores hold only for the items that a user has not taken."


def export(model: Recommender[Any], path: str | Path) -> dict[str, Any]:
    """Write a model for ONNX Runtime, and return what the file holds. It needs the `onnx` extra."""
    data = model.data
    _check(model.name, path)

    from neuralcf.recommender.export.onnx_graph import onnx_model
    from neuralcf.recommender.export.onnx_scores import match_of

    users = np.flatnonzero(model._knows(Query(np.arange(len(data.users)))))
    of_users, of_items, match = match_of(model)
    tables = {"user_table": of_users[users], "item_table": of_items}
    tables |= _rating_tables(model, users) if model._rates else {}
    about = {"model": model.name, "task": "ratings" if model._rates else "ranking"}
    about |= {"note": _UNSEEN_ONLY} if model.name == "fism" else {}
    metadata = about | {"users": _listed(data.users.ids[users]), "items": _listed(data.items.ids)}
    _check_size(
        match.ByteSize()
        + sum(table.nbytes for table in tables.values())
        + sum(len(text.encode()) for text in metadata.values())
    )
    content = onnx_model(tables, match, metadata).SerializeToString()
    with atomic_write(path) as temporary:
        temporary.write_bytes(content)
    if left_out := len(data.users) - len(users):
        log.info(f"Left out {counted(left_out, 'user')} with no liked item, whom the model cannot score.")
    if "note" in about:
        warn(about["note"])
    return about | {"users": len(users), "items": len(data.items), "bytes": len(content)}


def _check(name: str, path: str | Path) -> None:
    able = [other for other, entry in ENTRIES.items() if "export" in entry.abilities]
    if name not in able:
        raise NeuralCFError(
            f"{name} cannot be exported, as it is neither a plain NCF network nor a dot product.\n"
            f"These can: {', '.join(able)}."
        )
    if Path(path).suffix.lower() != ".onnx":  # which also keeps it from replacing a saved model
        raise NeuralCFError(f"Cannot write {path}: give a name that ends in .onnx.")
    check_writable(path)
    if not all(map(find_spec, ("onnx", "onnxscript"))):
        raise missing_extra("onnx", "Exporting")


def _check_size(size: int) -> None:
    if size > _MOST_BYTES:
        raise NeuralCFError(
            f"The file would take {size / 2**30:.1f} GB, and ONNX holds at most 2. "
            "Train with fewer factors, or raise --min-user-count or --min-item-count."
        )
    require_memory(4 * size, "Exporting", "Use a machine with more.")


def _listed(ids: np.ndarray) -> str:
    return json.dumps(ids.tolist(), ensure_ascii=False, separators=(",", ":"))


def _rating_tables(model: Recommender[Any], users: np.ndarray) -> dict[str, np.ndarray]:
    """A rating's offset is a user's part plus an item's. A stranger's offsets are the items' parts."""
    offsets, scale = model._rating_scale(Query(np.full(1, -1)), None)
    of_items = np.broadcast_to(offsets, (1, len(model.data.items)))[0]
    with_first = np.broadcast_to(model._rating_scale(Query(users), np.zeros(1, int))[0], (len(users), 1))
    parts = {"user_offsets": with_first - of_items[0], "item_offsets": of_items, "scale": scale}
    parts |= {"lowest": model._biases.low, "highest": model._biases.high}
    return {name: np.asarray(part, np.float32) for name, part in parts.items()}
