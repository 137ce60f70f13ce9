"""Locks between processes, so that two writers of one file take turns."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from pathlib import Path

from neuralcf.core.errors import NeuralCFError, file_error, log

_PREFIX = ".neuralcf-lock-"
_PAUSE_SECONDS, _SILENT_TRIES = 0.05, 20
_SHARED_MODE = 0o666  # whatever the umask, any account that may write in the folder can take its turn
_held: ContextVar[frozenset[Path]] = ContextVar("held locks", default=frozenset())


@contextmanager
def locked(path: str | Path, purpose: str = "write", busy: str | None = None) -> Iterator[None]:
    """Hold a lock on a path, which a holder may take again. The system releases it if the process dies.

    It waits for any other holder, unless `busy` gives the error to raise. Each `purpose` has its own lock.
    """
    target = Path(path).resolve()
    name = hashlib.sha256(os.fsencode(f"{purpose} {target.name}")).hexdigest()[:16]
    lock_path = target.with_name(_PREFIX + name)
    if lock_path in _held.get():
        yield
        return
    with ExitStack() as hold:
        try:
            for tries in count():
                if _take(lock_path, hold):
                    break
                if busy:
                    raise NeuralCFError(busy)
                if tries == _SILENT_TRIES:
                    log.info(f"Waiting for another process to finish with {path}.")
                time.sleep(_PAUSE_SECONDS)
        except OSError as error:
            raise file_error("lock", path, error) from None
        hold.callback(_held.reset, _held.set(_held.get() | {lock_path}))
        yield


def remove_unheld_locks(folder: Path) -> None:
    """Remove the lock files that killed processes left in a folder. A lock that is held stays."""
    for lock_path in folder.glob(f"{_PREFIX}*"):
        with suppress(OSError), ExitStack() as hold:
            _take(lock_path, hold)


def _take(lock_path: Path, hold: ExitStack) -> bool:
    """Take a lock if it is free, until `hold` is closed. Its file is removed just before it is released.

    filelock passes over a file that its last holder has removed, and works where `flock` is missing.
    """
    from filelock import FileLock, Timeout  # it is slow to import

    try:
        hold.enter_context(FileLock(lock_path, mode=_SHARED_MODE).acquire(blocking=False))
    except Timeout:
        return False
    except PermissionError:
        if not lock_path.exists():
            raise
        if not _take_read_only(lock_path, hold):
            return False
    hold.callback(_remove, lock_path)
    return True


def _take_read_only(lock_path: Path, hold: ExitStack) -> bool:
    """Take a lock whose file belongs to another account. `flock` needs no right to write."""
    from filelock import lock_descriptor

    with suppress(FileNotFoundError), ExitStack() as opened:
        descriptor = opened.enter_context(lock_path.open("rb")).fileno()
        is_locked = lock_descriptor(descriptor, blocking=False)
        if is_locked and os.path.samestat(os.fstat(descriptor), lock_path.stat()):
            hold.push(opened.pop_all())
            return True
    return False


def _remove(lock_path: Path) -> None:
    with suppress(OSError):  # Windows cannot remove an open file, nor a user another's file in /tmp
        lock_path.unlink()
