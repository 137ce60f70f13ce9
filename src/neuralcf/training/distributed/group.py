"""The collective operations of the processes that share one job, through torch.distributed."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.workers import TIMEOUT_VARIABLE, WorkerInfo, timeout_seconds


class WorkerLostError(NeuralCFError):
    """Another worker stopped or did not answer, so the cause lies with that worker."""


@dataclass(frozen=True)
class ProcessGroup:
    """One worker's handle on its group. Every worker must call the same operations in the same order."""

    worker: WorkerInfo
    device: torch.device

    @property
    def rank(self) -> int:
        """This worker's number. The main process has rank 0."""
        return self.worker.rank

    @property
    def size(self) -> int:
        """The number of workers, on all machines."""
        return self.worker.size

    def start_all_reduce(self, values: Tensor) -> Callable[[], object]:
        """Start summing a tensor over the workers, in place, and return a function that waits for the sum."""
        with detect_lost_worker():
            work = dist.all_reduce(values, async_op=True)
        return detect_lost_worker()(work.wait)

    def all_reduce_max(self, values: Tensor) -> None:
        """Replace each element with its maximum over the workers."""
        with detect_lost_worker():
            dist.all_reduce(values, dist.ReduceOp.MAX)

    def broadcast(self, values: Tensor, source: int = 0) -> None:
        """Overwrite the tensor, on every worker, with that of the worker of rank `source`."""
        with detect_lost_worker():
            dist.broadcast(values, source)

    def all_gather(self, value: Any) -> list[Any]:
        """Return every worker's value, by rank. They travel as JSON, where PyTorch would use pickle."""
        encoded = torch.tensor(list(json.dumps(value).encode()), dtype=torch.uint8, device=self.device)
        longest = torch.tensor([len(encoded)], device=self.device)
        self.all_reduce_max(longest)
        texts = encoded.new_zeros(self.size, int(longest))
        texts[self.rank, : len(encoded)] = encoded
        self.all_reduce_max(texts)
        return [json.loads(bytes(text).rstrip(b"\0")) for text in texts.tolist()]

    def concatenate(self, values: np.ndarray) -> np.ndarray:
        """Return every worker's vector, end to end by rank. All must have the same type."""
        parts = []
        for rank, length in enumerate(self.all_gather(len(values))):
            own = values if rank == self.rank else np.empty(length, values.dtype)
            part = torch.as_tensor(own, device=self.device)
            if length:
                self.broadcast(part, rank)
            parts.append(part.cpu().numpy())
        return np.concatenate(parts)

    def from_main(self, value: Any) -> Any:
        """Return the main process's value, which must be one that JSON can hold."""
        return self.all_gather(value)[0]

    @contextmanager
    def shared_errors(self) -> Iterator[None]:
        """Make all workers leave the block together, and raise any one's `NeuralCFError` on all of them."""
        own_message = None
        try:
            yield
        except NeuralCFError as error:
            own_message = str(error)
        for message in self.all_gather(own_message):
            if message:
                raise NeuralCFError(message)

    def require_same(self, parts: dict[str, Any]) -> None:
        """Raise an error on every worker unless all have the same values. It names a key that differs."""
        main, *others = self.all_gather(parts)
        for rank, other in enumerate(others, 1):
            for name, value in main.items():
                if other.get(name) != value:
                    raise NeuralCFError(
                        f"Workers 0 and {rank} differ in their {name}. "
                        "Give every node the same files, the same command and the same release of neuralcf."
                    )


@contextmanager
def detect_lost_worker(problem: str = "Lost touch with another worker") -> Iterator[None]:
    """Turn a failure of torch.distributed within the block into a `WorkerLostError`."""
    try:
        yield
    except (RuntimeError, TimeoutError) as error:
        raise WorkerLostError(
            f"{problem}: it stopped, or gave no answer in {timeout_seconds():g} s. "
            f"Look at its messages, or allow more seconds with {TIMEOUT_VARIABLE}."
        ) from error
