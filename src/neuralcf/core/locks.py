"""Locks between processes, so that two writers of one file take turns."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from neuralcf.core.errors import NeuralCFError, file_error, log

LOCK_PREFIX = ".neuralcf-lock-"
_held: ContextVar[frozenset[Path]] = ContextVar("held locks", default=frozenset())


@contextmanager
def locked(path: str | Path, purpose: str = "write", busy: str | None = None) -> Iterator[None]:
    """Hold a lock on a path, which a holder may take again. The system releases it if the process dies.

    It waits for any other holder, unless `busy` gives the error to raise. Each `purpose` has its own lock.
    """
    target = Path(path).resolve()
    name = hashlib.sha256(os.fsencode(f"{purpose} {target.name}")).hexdigest()[:16]
    lock_path = target.with_name(LOCK_PREFIX + name)
    if lock_path in _held.get():
        yield
        return
    try:
        lock = _acquire(lock_path, path, busy)
    except OSError as error:
        raise file_error("lock", path, error) from None
    token = _held.set(_held.get() | {lock_path})
    try:
        yield
    finally:
        _held.reset(token)
        with suppress(OSError):
            lock_path.unlink()
        lock.release()


def _acquire(lock_path: Path, path: str | Path, busy: str | None) -> Any:
    """Return the lock, held. If its last holder removed the file meanwhile, try again with a new one."""
    from filelock import FileLock, Timeout  # it is slow to import

    opened: list[os.stat_result] = []
    while True:
        lock = FileLock(lock_path, on_acquired=lambda descriptor: opened.append(os.fstat(descriptor)))
        try:
            lock.acquire(timeout=0 if busy else 1)
        except Timeout:
            if busy:
                raise NeuralCFError(busy) from None
            log.info(f"Waiting for another process to finish with {path}.")
            lock.acquire()
        with suppress(FileNotFoundError):
            if os.path.samestat(opened[-1], lock_path.stat()):
                return lock
        lock.release()
