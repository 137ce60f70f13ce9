"""Forming a process group: under torchrun, or from processes spawned on this machine."""

import multiprocessing
import os
import secrets
import shutil
import signal
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from functools import cache
from multiprocessing.connection import Connection
from threading import Thread
from typing import Any

import psutil
import torch
import torch.distributed as dist

from neuralcf.core.device import choose_device
from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.core.workers import WorkerInfo, timeout_seconds, torchrun_worker
from neuralcf.training.distributed.group import ProcessGroup, WorkerLostError, detect_lost_worker

_POLL_SECONDS = 0.02


@contextmanager
def process_group(
    workers: int | None, device: str, job: Callable[..., object], *arguments: Any
) -> Iterator[ProcessGroup]:
    """Yield this process's group: torchrun's, or else one of `workers` processes on this machine.

    In the second case this is the main process. The others are spawned, each runs `job(group, *arguments)`,
    and they end when the block does. Under torchrun every worker runs the block itself, and `job` is unused.
    """
    worker = torchrun_worker()
    if worker is not None:
        yield _torchrun_group(worker, _worker_device(device, worker))
        return
    assert workers
    main, *others = (WorkerInfo(rank, workers, rank, workers) for rank in range(workers))
    main_device = _worker_device(device, main)
    with tempfile.TemporaryDirectory(prefix="neuralcf-") as folder, _on_loopback(), ExitStack() as stack:
        stack.callback(_abandon_group)
        pipes = [stack.enter_context(_spawn(other, folder, device)) for other in others]
        _send_job(pipes, job, arguments)
        try:
            with detect_lost_worker():
                group = _init_group(_file_store(folder), main, main_device)
            yield group
            dist.destroy_process_group()  # while the others live, since NCCL needs them all to take part
        except WorkerLostError:
            message = _reported_error(pipes)
            if message is not None:
                raise NeuralCFError(message) from None
            raise


def _worker_device(name: str, worker: WorkerInfo) -> torch.device:
    """Return the CPU, or the GPU whose number is the worker's rank on its machine."""
    device = choose_device(name)
    if device.type == "cpu":
        return device
    if device.index:
        raise NeuralCFError(
            f"Each worker takes the GPU with its own number, so the device cannot be {name!r}. Give "
            f"{option('device', 'cuda')}, and choose the GPUs with CUDA_VISIBLE_DEVICES."
        )
    gpus = torch.cuda.device_count()
    if gpus < worker.local_size:
        raise NeuralCFError(
            f"{worker.local_size} workers need a GPU each, and this machine has {gpus}. "
            f"Use fewer workers, or {option('device', 'cpu')}."
        )
    return torch.device("cuda", worker.local_rank)


def _init_group(store: dist.Store, worker: WorkerInfo, device: torch.device) -> ProcessGroup:
    """Join the group that meets at this store, with NCCL on GPUs that have it, and otherwise Gloo."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
        os.environ.setdefault("TORCH_NCCL_BLOCKING_WAIT", "1")  # a time-out then raises, and does not abort
    backend = "nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo"
    timeout = timedelta(seconds=timeout_seconds())
    dist.init_process_group(backend, store=store, rank=worker.rank, world_size=worker.size, timeout=timeout)
    return ProcessGroup(worker, device)


def _abandon_group() -> None:
    """Leave a group whose other workers are gone. Destroying an NCCL group would wait for them."""
    if dist.is_initialized() and dist.get_backend() == "nccl":
        dist.distributed_c10d._abort_process_group()  # noqa: SLF001  (PyTorch has no public name for it)
    elif dist.is_initialized():
        dist.destroy_process_group()


# Workers spawned on this machine


def _file_store(folder: str) -> dist.Store:
    return dist.FileStore(f"{folder}/store", -1)  # a TCP store would listen on every address


@contextmanager
def _spawn(worker: WorkerInfo, folder: str, device: str) -> Iterator[Connection]:
    """Start a worker that lives for as long as the block lasts, and yield a pipe to it."""
    context = multiprocessing.get_context("spawn")
    parent_end, child_end = context.Pipe()
    process = context.Process(target=_worker_main, args=(child_end, worker, folder, device), daemon=True)
    with child_end:
        process.start()
    try:
        yield parent_end
    finally:
        process.kill()
        process.join()
        parent_end.close()


def _send_job(pipes: list[Connection], job: Callable[..., object], arguments: tuple) -> None:
    """Send the job to each worker once that worker says it is ready.

    The job is not among a process's arguments, as writing large ones hangs if the process dies as it starts.
    """
    try:
        for pipe in pipes:
            if not pipe.poll(timeout_seconds()):
                raise TimeoutError
            pipe.recv()
            pipe.send((job, arguments))
    except (EOFError, OSError):
        raise NeuralCFError(
            "A worker did not start. A script that uses workers must keep its own work under "
            "'if __name__ == \"__main__\":', as each worker imports it."
        ) from None


def _reported_error(pipes: list[Connection]) -> str | None:
    """Return the message that a failed worker has left in its pipe, if one has."""
    for pipe in pipes:
        with suppress(EOFError, OSError):
            if pipe.poll():
                return pipe.recv()
    return None


def _worker_main(pipe: Connection, worker: WorkerInfo, folder: str, device: str) -> None:
    """Run a spawned worker. Only the main process prints and handles Ctrl-C, so errors are sent to it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore")
    Thread(target=_exit_with_parent, args=(folder,), daemon=True).start()
    try:
        pipe.send("ready")
        job, arguments = pipe.recv()
        job(_init_group(_file_store(folder), worker, _worker_device(device, worker)), *arguments)
        dist.destroy_process_group()
    except WorkerLostError:
        pass
    except Exception as error:
        with suppress(OSError):  # the main process may be gone
            pipe.send(str(error) if isinstance(error, NeuralCFError) else f"Worker {worker.rank}: {error!r}")


def _exit_with_parent(folder: str) -> None:
    """Exit if the main process is killed, instead of holding memory and a GPU until an exchange fails."""
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)


@contextmanager
def _on_loopback() -> Iterator[None]:
    """Make Gloo and NCCL listen on loopback alone, through the environment, which the workers inherit."""
    interface = next(
        name
        for name, addresses in psutil.net_if_addrs().items()
        if any(entry.address == "127.0.0.1" for entry in addresses)
    )
    previous = {key: os.environ.get(key) for key in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")}
    os.environ.update(dict.fromkeys(previous, interface))
    try:
        yield
    finally:
        for key, value in previous.items():
            if value is None:
                del os.environ[key]
            else:
                os.environ[key] = value


# Workers that torchrun has started


@cache
def _torchrun_group(worker: WorkerInfo, device: torch.device) -> ProcessGroup:
    """Join torchrun's group, once for the life of the process."""
    with detect_lost_worker("A worker did not join"):
        timeout = timedelta(seconds=timeout_seconds())
        store, _, _ = next(dist.rendezvous("env://", timeout=timeout))
        store.set_timeout(timeout)
        return _init_group(dist.PrefixStore(_agree_on_prefix(store, worker), store), worker, device)


def _agree_on_prefix(store: dist.Store, worker: WorkerInfo) -> str:
    """Return a fresh prefix for keys, the same on all workers.

    After a restart, torchrun's store still holds the addresses of the earlier workers. So each worker posts a
    random token, the main process answers each token with its own, and that becomes the prefix.
    """
    token = secrets.token_hex(8)
    if worker.rank:
        store.set(f"neuralcf/asks/{worker.rank}", token)
        prefix = store.get(f"neuralcf/answer/{token}").decode()
        store.set(f"{prefix}/{worker.rank}", "")
        return prefix
    deadline = time.monotonic() + timeout_seconds()
    while waiting := [rank for rank in range(1, worker.size) if not store.check([f"{token}/{rank}"])]:
        if time.monotonic() > deadline:
            raise TimeoutError
        for rank in waiting:
            key = f"neuralcf/asks/{rank}"
            if store.check([key]):
                store.set(f"neuralcf/answer/{store.get(key).decode()}", token)
        time.sleep(_POLL_SECONDS)
    return token
