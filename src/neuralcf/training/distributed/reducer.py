"""Summing gradients over workers, so that together they take the step that one process would."""

import time
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from neuralcf.training.distributed.group import ProcessGroup
from neuralcf.training.step import Gradient, LossAndGradients

_DENSE_FROM = 0.9
"""After a step that touched this fraction of the shared parameters, the next step sends them all."""


class GradientReducer:
    """All-reduces the gradients of one epoch. Each worker trains on a contiguous range of the users.

    Usually the workers first agree on a mask of the rows that any of them touched, and then sum only those.
    Agreeing takes a round trip. So after a step that touched nearly all rows, the next is dense: it sends
    them all, and the mask travels with them.

    Every epoch has a new reducer, so a resumed run adds its numbers up just as an unbroken one does.

    Args:
        group: The workers.
        indptr: The index pointer of the users x items matrix. Users are divided so that each worker gets
            about the same number of pairs.
        parameters: Every parameter, by name.
        tables: The names of the embedding tables. Any other parameter counts as a single row.
        local_tables: The names of the tables whose rows stay with their user's worker during the epoch.
    """

    def __init__(
        self,
        group: ProcessGroup,
        indptr: np.ndarray,
        parameters: dict[str, Tensor],
        tables: Collection[str],
        local_tables: Collection[str],
    ) -> None:
        self.group = group
        first_users = np.searchsorted(indptr, np.arange(group.size) * int(indptr[-1]) / group.size)
        self._user_ranges = [range(*ends) for ends in pairwise([*first_users.tolist(), len(indptr) - 1])]
        self.own_users = self._user_ranges[group.rank]
        self.seconds = 0.0
        """The time spent in exchanges so far, waiting included."""
        self._local_tables = local_tables
        self._shared = {name: p for name, p in parameters.items() if name not in local_tables and p.numel()}
        self._row_counts = {name: len(p) if name in tables else 1 for name, p in self._shared.items()}
        self._widths = {name: p.numel() // self._row_counts[name] for name, p in self._shared.items()}
        self._dense_size = _DENSE_FROM * sum(map(torch.numel, self._shared.values()))
        self._dense = False

    def start(
        self, loss: float, gradients: dict[str, Gradient], share: float
    ) -> Callable[[], LossAndGradients]:
        """Start summing the loss and gradients of this worker's rows, which are this `share` of the batch.

        Return a function that waits for those of the whole batch.
        """
        started = time.perf_counter()
        mask = self._touched_mask(gradients)
        if not self._dense:
            self.group.all_reduce_max(mask)
        sent_rows = self._masked_rows(torch.ones_like(mask) if self._dense else mask)

        # One buffer holds the gradients, then the mask if the step is dense, and then the loss.
        sizes = [*self._sizes(sent_rows), len(mask) if self._dense else 0, 1]
        buffer = torch.empty(sum(sizes), device=self.group.device)
        *segments, summed_mask, summed_loss = buffer.split(sizes)
        summed = {
            name: self._pack(segment, name, rows, gradients.get(name))
            for (name, rows), segment in zip(sent_rows.items(), segments, strict=True)
        }
        summed_loss.fill_(loss)
        buffer.mul_(share)
        if self._dense:
            summed_mask.copy_(mask)
        wait = self.group.start_all_reduce(buffer)
        for name in gradients.keys() & self._local_tables:
            summed[name] = gradients[name]._replace(values=gradients[name].values.mul_(share))
        self.seconds += time.perf_counter() - started

        def finish() -> LossAndGradients:
            started = time.perf_counter()
            wait()
            touched_rows = self._masked_rows(summed_mask) if self._dense else sent_rows
            self._dense = sum(self._sizes(touched_rows)) >= self._dense_size
            self.seconds += time.perf_counter() - started
            names = (*touched_rows, *self._local_tables)
            return float(summed_loss), {name: summed[name] for name in summed if name in names}

        return finish

    def broadcast_user_rows(self, tables: list[Tensor]) -> None:
        """Give every worker each user's row of these tensors, as that user's worker has it."""
        started = time.perf_counter()
        for table in tables:
            for rank, users in enumerate(self._user_ranges):
                if len(users):
                    self.group.broadcast(table.detach()[users.start : users.stop], rank)
        self.seconds += time.perf_counter() - started

    def _touched_mask(self, gradients: dict[str, Gradient]) -> Tensor:
        """Return a mask over the rows of all shared parameters, with 1 for each that has a gradient."""
        mask = torch.zeros(sum(self._row_counts.values()), dtype=torch.uint8, device=self.group.device)
        for name, part in self._split_mask(mask):
            if name in gradients:
                rows = gradients[name].rows
                part[slice(None) if rows is None else rows] = 1
        return mask

    def _masked_rows(self, mask: Tensor) -> dict[str, Tensor]:
        """Return the rows that the mask selects, for each parameter that has any."""
        rows_of = {name: part.nonzero()[:, 0] for name, part in self._split_mask(mask)}
        return {name: rows for name, rows in rows_of.items() if len(rows)}

    def _split_mask(self, mask: Tensor) -> Iterator[tuple[str, Tensor]]:
        return zip(self._row_counts, mask.split(list(self._row_counts.values())), strict=True)

    def _sizes(self, rows_of: dict[str, Tensor]) -> list[int]:
        """Return the number of elements in these rows of each parameter."""
        return [len(rows) * self._widths[name] for name, rows in rows_of.items()]

    def _pack(self, segment: Tensor, name: str, rows: Tensor, gradient: Gradient | None) -> Gradient:
        """Return a gradient for these rows, stored in `segment`: this worker's values, or else zeros."""
        all_rows = len(rows) == self._row_counts[name]
        shape = self._shared[name].shape
        packed = Gradient(segment.view(shape)) if all_rows else Gradient(segment.view(-1, shape[1]), rows)
        if gradient is None:
            segment.zero_()
        elif gradient.rows is None:
            packed.values.copy_(gradient.values)
        else:
            positions = gradient.rows if all_rows else torch.searchsorted(rows, gradient.rows)
            packed.values.zero_().index_copy_(0, positions, gradient.values)
        return packed
