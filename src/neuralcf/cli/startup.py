"""Keep Python's garbage collector out of a command's start-up and exit.

Importing PyTorch, pandas and Numba makes hundreds of thousands of objects that live until the process ends.
The collector would scan them many times during the imports, and again at exit, and free almost none. Its
settings are global, so they are changed only in a process that exists to run the command.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_owns_process: ContextVar[bool] = ContextVar("owns process", default=False)


@contextmanager
def owning_process() -> Iterator[None]:
    """Declare that the process exits after this block. That enables `paused_gc`, and a quick exit."""
    token = _owns_process.set(True)
    try:
        yield
    finally:
        _owns_process.reset(token)
        gc.freeze()  # the interpreter's last collections pass over frozen objects


@contextmanager
def paused_gc() -> Iterator[None]:
    """Collect no garbage in this block, and leave all that exists at its end out of later collections.

    Put imports and the loading of a model in it, and never work that may run for long. It does nothing
    outside `owning_process`.
    """
    if not (_owns_process.get() and gc.isenabled()):
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
