"""What workers tell each other in training. Together they take the step that one process would."""

import time
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from neuralcf.training.distributed.group import ProcessGroup
from neuralcf.training.step import Gradient

Sums = tuple[float, dict[str, Gradient]]
_CROWDED = 0.9


class GradientReducer:
    """Each worker trains on a run of the users. The `private` tables' rows stay with their user's worker."""

    def __init__(
        self,
        group: ProcessGroup,
        pairs_before: np.ndarray,
        parameters: dict[str, Tensor],
        tables: Collection[str],
        private: Collection[str],
    ) -> None:
        """`pairs_before` has the number of pairs before each user, and in all."""
        cuts = np.searchsorted(pairs_before, np.arange(group.size) * int(pairs_before[-1]) / group.size)
        self.shares = [range(*ends) for ends in pairwise([*cuts.tolist(), len(pairs_before) - 1])]
        self.group, self.private, self.own = group, private, self.shares[group.rank]
        self.shared = {
            name: part for name, part in parameters.items() if name not in private and part.numel()
        }
        self.rows = {name: len(part) if name in tables else 1 for name, part in self.shared.items()}
        self.widths = {name: part.numel() // self.rows[name] for name, part in self.shared.items()}
        self.crowd = _CROWDED * sum(map(torch.numel, self.shared.values()))
        self.begin_epoch()

    def begin_epoch(self) -> None:
        """Nothing carries over, so a resumed run adds its numbers up as an unbroken one does."""
        self.seconds, self.crowded = 0.0, False

    def start(self, loss: float, gradients: dict[str, Gradient], share: float) -> Callable[[], Sums]:
        """Send the loss and gradients of this worker's `share` of a batch. The result waits for the whole's.

        To agree first on the rows to send takes a round trip. So after a step that touched nearly all of
        them, all are sent, and the marks of the touched ones travel along.
        """
        started, marks = time.perf_counter(), self._marks(gradients)
        if not self.crowded:
            self.group.all_reduce_max(marks)
        sent = self._marked(torch.ones_like(marks) if self.crowded else marks)
        sizes = self._sizes(sent)
        flat = torch.empty(sum(sizes) + self.crowded * len(marks) + 1, device=self.group.device)
        *parts, along, total = flat.split([*sizes, self.crowded * len(marks), 1])
        whole = {
            name: self._packed(part, name, rows, gradients.get(name))
            for (name, rows), part in zip(sent.items(), parts, strict=True)
        }
        total.fill_(loss)
        flat.mul_(share)
        if self.crowded:
            marks = along.copy_(marks)
        wait = self.group.start_all_reduce(flat)
        for name in gradients.keys() & self.private:
            whole[name] = gradients[name]._replace(values=gradients[name].values.mul_(share))
        self.seconds += time.perf_counter() - started

        def finish() -> Sums:
            started = time.perf_counter()
            wait()
            touched = self._marked(marks) if self.crowded else sent
            self.crowded = sum(self._sizes(touched)) >= self.crowd
            self.seconds += time.perf_counter() - started
            return float(total), {name: whole[name] for name in whole if name in (*touched, *self.private)}

        return finish

    def _marks(self, gradients: dict[str, Gradient]) -> Tensor:
        """1 for each shared row that has a gradient. A parameter that is no table counts as one row."""
        marks = torch.zeros(sum(self.rows.values()), dtype=torch.uint8, device=self.group.device)
        for name, part in self._by_name(marks):
            if name in gradients:
                part[slice(None) if (rows := gradients[name].rows) is None else rows] = 1
        return marks

    def _marked(self, marks: Tensor) -> dict[str, Tensor]:
        return {name: rows for name, part in self._by_name(marks) if len(rows := part.nonzero()[:, 0])}

    def _sizes(self, marked: dict[str, Tensor]) -> list[int]:
        return [len(rows) * self.widths[name] for name, rows in marked.items()]

    def _by_name(self, marks: Tensor) -> Iterator[tuple[str, Tensor]]:
        return zip(self.rows, marks.split(list(self.rows.values())), strict=True)

    def _packed(self, room: Tensor, name: str, rows: Tensor, own: Gradient | None) -> Gradient:
        """A gradient for these rows of a parameter, kept in `room`: this worker's own, and else zeros."""
        everything, shape = len(rows) == self.rows[name], self.shared[name].shape
        packed = Gradient(room.view(shape)) if everything else Gradient(room.view(-1, shape[1]), rows)
        if own is None:
            room.zero_()
        elif own.rows is None:
            packed.values.copy_(own.values)
        else:
            places = own.rows if everything else torch.searchsorted(rows, own.rows)
            packed.values.zero_().index_copy_(0, places, own.values)
        return packed

    def pool(self, tables: list[Tensor]) -> None:
        """Give every worker each user's row of these, as that user's worker has it."""
        started = time.perf_counter()
        for table in tables:
            for rank, users in enumerate(self.shares):
                if len(users):
                    self.group.broadcast(table.detach()[users.start : users.stop], rank)
        self.seconds += time.perf_counter() - started
