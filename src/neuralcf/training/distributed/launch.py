"""How a group comes together: under torchrun, or as processes started on this machine."""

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
from neuralcf.core.workers import WorkerInfo, timeout_seconds, torchrun_worker
from neuralcf.training.distributed.group import Lost, ProcessGroup, in_touch

_POLL_SECONDS = 0.02


def _device(name: str, place: WorkerInfo) -> torch.device:
    if (device := choose_device(name)).type == "cpu":
        return device
    if (present := torch.cuda.device_count()) < place.local_size:
        raise NeuralCFError(
            f"{place.local_size} workers need a GPU each, and this machine has {present}. "
            "Use fewer workers, or --device cpu."
        )
    return torch.device("cuda", place.local_rank)


def _join(store: dist.Store, place: WorkerInfo, device: torch.device) -> ProcessGroup:
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend, wait = "nccl" if device.type == "cuda" else "gloo", timedelta(seconds=timeout_seconds())
    dist.init_process_group(backend, store=store, rank=place.rank, world_size=place.size, timeout=wait)
    return ProcessGroup(place, device)


@contextmanager
def process_group(
    workers: int | None, device: str, job: Callable[..., object], *arguments: Any
) -> Iterator[ProcessGroup]:
    """This process's group: torchrun's, or `workers` on this machine, of whom the others run `job`."""
    if (place := torchrun_worker()) is not None:
        yield _under_torchrun(place, _device(device, place))
        return
    assert workers
    place = WorkerInfo(0, workers, 0, workers)
    own = _device(device, place)
    with tempfile.TemporaryDirectory(prefix="neuralcf-") as folder, _on_loopback(), ExitStack() as stack:
        stack.callback(lambda: dist.is_initialized() and dist.destroy_process_group())
        pipes = [
            stack.enter_context(_started(WorkerInfo(rank, workers, rank, workers), folder, device))
            for rank in range(1, workers)
        ]
        _hand_out(pipes, job, arguments)
        try:
            with in_touch():
                group = _join(_meeting(folder), place, own)
            yield group
        except Lost:
            for pipe in pipes:
                with suppress(EOFError, OSError):
                    if pipe.poll():
                        raise NeuralCFError(pipe.recv()) from None
            raise


def _meeting(folder: str) -> dist.Store:
    return dist.FileStore(f"{folder}/meeting", -1)  # a TCP store would listen on every address


@contextmanager
def _started(place: WorkerInfo, folder: str, device: str) -> Iterator[Connection]:
    """A pipe to another worker, who lives for as long as the block lasts."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_work, args=(theirs, place, folder, device), daemon=True)
    with theirs:
        process.start()
    try:
        yield ours
    finally:
        process.kill()
        process.join()
        ours.close()


def _hand_out(pipes: list[Connection], job: Callable[..., object], arguments: tuple) -> None:
    """Not as a process's arguments: writing large ones never ends if the process dies while it starts."""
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


def _work(pipe: Connection, place: WorkerInfo, folder: str, device: str) -> None:
    """The first worker alone speaks to the user, and hears Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore")
    Thread(target=_end_with_the_first, args=(folder,), daemon=True).start()
    try:
        pipe.send("ready")
        job, arguments = pipe.recv()
        job(_join(_meeting(folder), place, _device(device, place)), *arguments)
    except Lost:
        pass
    except Exception as error:
        with suppress(OSError):  # the first worker may be gone
            pipe.send(str(error) if isinstance(error, NeuralCFError) else f"Worker {place.rank}: {error!r}")


def _end_with_the_first(folder: str) -> None:
    """If it is killed, the others would hold their memory and their GPUs until an exchange failed."""
    if first := multiprocessing.parent_process():
        first.join()
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)


@contextmanager
def _on_loopback() -> Iterator[None]:
    """Gloo and NCCL are told where to listen by the environment, which the workers inherit."""
    addresses = psutil.net_if_addrs().items()
    name = next(name for name, found in addresses if any(one.address == "127.0.0.1" for one in found))
    before = {key: os.environ.get(key) for key in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")}
    os.environ.update(dict.fromkeys(before, name))
    try:
        yield
    finally:
        for key, value in before.items():
            del os.environ[key]
            os.environ.update({} if value is None else {key: value})


@cache
def _under_torchrun(place: WorkerInfo, device: torch.device) -> ProcessGroup:
    with in_touch("A worker did not join"):
        store, _, _ = next(dist.rendezvous("env://", timeout=timedelta(seconds=timeout_seconds())))
        store.set_timeout(timedelta(seconds=timeout_seconds()))
        return _join(dist.PrefixStore(_round(store, place), store), place, device)


def _round(store: dist.Store, place: WorkerInfo) -> str:
    """A name that this round's workers share. torchrun's store keeps the addresses of the rounds before."""
    name, deadline = secrets.token_hex(8), time.monotonic() + timeout_seconds()
    if place.rank:
        store.set(f"neuralcf/asks/{place.rank}", name)
        name = store.get(f"neuralcf/answer/{name}").decode()
        store.set(f"{name}/{place.rank}", "")
        return name
    while waiting := [rank for rank in range(1, place.size) if not store.check([f"{name}/{rank}"])]:
        if time.monotonic() > deadline:
            raise TimeoutError
        for key in (f"neuralcf/asks/{rank}" for rank in waiting):
            if store.check([key]):
                store.set(f"neuralcf/answer/{store.get(key).decode()}", name)
        time.sleep(_POLL_SECONDS)
    return name
