"""What the user is told when something is wrong, or worth knowing."""

import difflib
import logging
import re
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from pathlib import Path
from traceback import walk_stack

log = logging.getLogger("neuralcf")
"""Choices made on the user's behalf go here at INFO level; the command line prints them."""
_notices: ContextVar[list[str] | None] = ContextVar("notices", default=None)


class NeuralCFError(ValueError):
    """Bad input or an impossible request. The message names the cause and the remedy."""


class NeuralCFWarning(UserWarning):
    """The job went on, but not quite as asked: rows were dropped, or an id was unknown."""


def _caller_level() -> int:
    """Return the `stacklevel`, as seen from `warn`, of the line that called into this package."""
    frames = [frame for frame, _ in walk_stack(sys._getframe(1))]
    ours = [frame.f_globals.get("__name__", "").partition(".")[0] == "neuralcf" for frame in frames]
    return len(ours) - ours[::-1].index(True) + 1


def warn(message: str) -> None:
    """Issue a `NeuralCFWarning` that points at the caller's own line, or add to the collected notices."""
    if (notices := _notices.get()) is None:
        warnings.warn(message, NeuralCFWarning, stacklevel=_caller_level())
    else:
        notices.append(message)


@contextmanager
def collect_notices() -> Iterator[list[str]]:
    """Gather what this thread would warn of. Python's own way to catch warnings is not thread-safe."""
    notices: list[str] = []
    token = _notices.set(notices)
    try:
        yield notices
    finally:
        _notices.reset(token)


def unknown_name(kind: str, name: str, known: Iterable[str], otherwise: str = "") -> NeuralCFError:
    """The error for a name that is not one of `known`: with the nearest one, `otherwise`, or the list."""
    names = list(known)
    near = difflib.get_close_matches(name.lower(), names, n=1)
    remedy = f"Did you mean {near[0]!r}?" if near else otherwise or f"Choose from: {', '.join(names)}."
    return NeuralCFError(f"Unknown {kind} {name!r}. {remedy}")


def missing_extra(extra: str, job: str) -> NeuralCFError:
    return NeuralCFError(
        f"{job} needs the '{extra}' extra. In the project's folder, run: pip install \".[{extra}]\""
    )


def file_error(verb: str, path: str | Path, error: OSError) -> NeuralCFError:
    return NeuralCFError(f"Cannot {verb} {path}: {error.strerror or error}.")


def from_ctrl_c(error: BaseException | None) -> bool:
    """Native code, such as DuckDB's and Numba's, wraps an interrupt in an error of its own."""
    if error is None or isinstance(error, KeyboardInterrupt):
        return error is not None
    return from_ctrl_c(error.__cause__ or error.__context__)


def is_out_of_memory(error: BaseException) -> bool:
    """As Python, DuckDB or PyTorch says it."""
    return isinstance(error, MemoryError) or bool(re.search("OutOfMemory|DefaultCPUAllocator", repr(error)))


def out_of_memory(error: BaseException, remedy: str) -> str:
    if "CUDA" in str(error):
        return "Out of memory on the GPU. Use a smaller model or batch_size, or --device cpu."
    return f"Out of memory. {remedy}, or a machine with more memory."


def unexpected(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0][:200]
    return f"Unexpected {type(error).__name__}: {first_line}"


def counted(count: int, noun: str) -> str:
    """`1 row`, `2,500 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(values: Collection[object], limit: int = 3) -> str:
    """The first few values, quoted, for a message."""
    shown = ", ".join(repr(str(value)) for value in islice(values, limit))
    return shown + (f" and {len(values) - limit:,} more" if len(values) > limit else "")
