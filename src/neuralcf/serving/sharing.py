"""Let a server's workers share one copy of a model's arrays, and of all that is derived from them.

The first worker to need a model loads it, warms it up and writes it to a file that exists only in memory.
Every worker maps that file, which the others find among their siblings' open files. It has no name that `cp`
could overwrite, nothing reaches a disk, and it is freed when the last worker lets go. This needs Linux.
Elsewhere each worker loads its own copy.

The file is a pickle with its arrays out of band. Only a worker of the same server can have written it.
"""

import mmap
import os
import pickle
import struct
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import psutil
from filelock import FileLock, Timeout

T = TypeVar("T")

_ALIGNMENT = 64
_LEAST_SHARED_BYTES = 4096
_TRAILER = struct.Struct("Q")
"""The file ends with the position of its table of contents."""
_MOST_WAIT_SECONDS = 600


def shared(key: str, load: Callable[[], T], lock_file: str | None) -> T:
    """Return the result of `load`, with its arrays in memory that all workers who give this key share.

    `lock_file` lets the workers take turns. It is None in a server of one process, which just loads.
    """
    if lock_file is None or not hasattr(os, "memfd_create"):
        return load()
    name = f"neuralcf {key}"
    with suppress(Timeout), FileLock(lock_file, _MOST_WAIT_SECONDS):
        if (memory := _of_a_sibling(name)) is None:
            value = load()
            with os.fdopen(os.memfd_create(name), "w+b") as file:
                try:
                    _write(value, file)
                except (pickle.PicklingError, TypeError, AttributeError):  # a scorer may hold anything
                    return value
                del value
                memory = _mapped(file)
        return _read(memory)
    return load()


def _of_a_sibling(name: str) -> mmap.mmap | None:
    """Map the file of this name that another worker holds, if one does."""
    for worker in psutil.Process(os.getppid()).children():
        with suppress(OSError):  # the worker has ended
            for link in list(Path(f"/proc/{worker.pid}/fd").iterdir()):
                if _is_named(link, name):
                    with link.open("rb") as file:
                        if _is_named(Path(f"/proc/self/fd/{file.fileno()}"), name):  # a number may be reused
                            return _mapped(file)
    return None


def _is_named(link: Path, name: str) -> bool:
    with suppress(OSError):
        return str(link.readlink()) == f"/memfd:{name} (deleted)"
    return False


def _mapped(file: BinaryIO) -> mmap.mmap:
    """Map a file so that a write would be this worker's alone. The map keeps the file open."""
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)


def _write(value: Any, file: BinaryIO) -> None:
    spans = []

    def is_kept_in_band(buffer: pickle.PickleBuffer) -> bool:
        if (content := buffer.raw()).nbytes >= _LEAST_SHARED_BYTES:
            spans.append((file.seek(-file.tell() % _ALIGNMENT, os.SEEK_CUR), file.write(content)))
        return content.nbytes < _LEAST_SHARED_BYTES

    objects = pickle.dumps(value, protocol=5, buffer_callback=is_kept_in_band)
    contents = file.tell()
    pickle.dump((spans, objects), file)
    file.write(_TRAILER.pack(contents))
    file.flush()


def _read(memory: mmap.mmap) -> Any:
    view = memoryview(memory)
    spans, objects = pickle.loads(view[_TRAILER.unpack(view[-_TRAILER.size :])[0] :])
    buffers = [view[start : start + size] for start, size in spans]
    return pickle.loads(objects, buffers=buffers)
