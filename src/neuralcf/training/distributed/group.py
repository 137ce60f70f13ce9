"""What the processes that share one job can tell each other, through torch.distributed."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.workers import TIMEOUT, WorkerInfo, timeout_seconds


class Lost(NeuralCFError):
    """The cause lies with another worker."""


@dataclass(frozen=True)
class ProcessGroup:
    worker: WorkerInfo
    device: torch.device

    @property
    def rank(self) -> int:
        return self.worker.rank

    @property
    def size(self) -> int:
        return self.worker.size

    def start_all_reduce(self, values: Tensor) -> Callable[[], object]:
        """Sum over the workers, in place and in the background. The result waits for the end of it."""
        with in_touch():
            work = dist.all_reduce(values, async_op=True)
        return in_touch()(work.wait)

    def all_reduce_max(self, values: Tensor) -> None:
        with in_touch():
            dist.all_reduce(values, dist.ReduceOp.MAX)

    def broadcast(self, values: Tensor, source: int = 0) -> None:
        """Give every worker what `source` has, in place."""
        with in_touch():
            dist.broadcast(values, source)

    def all_gather(self, value: Any) -> list[Any]:
        """Each worker's plain value. They travel as JSON, as PyTorch's own way would unpickle them."""
        own = torch.tensor(list(json.dumps(value).encode()), dtype=torch.uint8, device=self.device)
        self.all_reduce_max(longest := torch.tensor([len(own)], device=self.device))
        texts = own.new_zeros(self.size, int(longest))
        texts[self.rank, : len(own)] = own
        self.all_reduce_max(texts)
        return [json.loads(bytes(text).rstrip(b"\0")) for text in texts.tolist()]

    def from_main(self, value: Any) -> Any:
        """The first worker's plain value."""
        return self.all_gather(value)[0]

    @contextmanager
    def shared_errors(self) -> Iterator[None]:
        """All leave the block at once, and a refusal on any worker is raised on every one."""
        problem = None
        try:
            yield
        except NeuralCFError as error:
            problem = str(error)
        if problem := next(filter(None, self.all_gather(problem)), None):
            raise NeuralCFError(problem)

    def require_same(self, parts: dict[str, Any]) -> None:
        """Refuse, on every worker, unless all have the same of each part."""
        first, *others = self.all_gather(parts)
        for rank, other in enumerate(others, 1):
            if different := [name for name in first if other.get(name) != first[name]]:
                raise NeuralCFError(
                    f"Workers 0 and {rank} differ in their {different[0]}. "
                    "Give every node the same files, the same command and the same release of neuralcf."
                )


@contextmanager
def in_touch(problem: str = "Lost touch with another worker") -> Iterator[None]:
    try:
        yield
    except (RuntimeError, TimeoutError) as error:
        raise Lost(
            f"{problem}: it stopped, or gave no answer in {timeout_seconds():g} s. "
            f"Look at its messages, or allow more seconds with {TIMEOUT}."
        ) from error
