"""The `l2` setting: half the squared embeddings of a row's user, positive and mean negative, per row."""

import torch
from torch import Tensor

from neuralcf.training.batches import Batch
from neuralcf.training.step import Gradient


def penalise(
    batch: Batch, l2: float, tables: dict[str, tuple[str, Tensor]], gradients: dict[str, Gradient]
) -> float:
    """Add the penalty's gradient to that of each table (with what indexes it), and return its value."""
    total, indexed = 0.0, {"user": batch.users[:, None], "item": batch.items, "positive": batch.items[:, :1]}
    for name, (index, table) in tables.items():
        if index not in indexed:
            continue
        used = torch.as_tensor(indexed[index], device=table.device)
        shares = table.new_full(used.shape, l2 / len(used))
        shares[:, 1:] /= max(used.shape[1] - 1, 1)
        rows, slots = used.flatten().long().unique(return_inverse=True)
        vectors = table.detach()[rows]
        pull = table.new_zeros(len(rows)).index_add_(0, slots, shares.flatten())[:, None] * vectors
        total += float((pull * vectors).sum()) / 2
        if (held := gradients[name].rows) is not None:
            ordered, places = held.sort()
            rows = places[torch.searchsorted(ordered, rows)]
        gradients[name].values.index_add_(0, rows, pull)
    return total
