"""The package's errors, warnings and log, and helpers that word their messages."""

import difflib
import inspect
import logging
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from pathlib import Path
from traceback import walk_stack

from neuralcf.core.spelling import Message, either, for_shell, option
from neuralcf.core.urls import without_passwords

log = logging.getLogger("neuralcf")
"""Choices made on the user's behalf go here at INFO level; the command line prints them."""
_notices: ContextVar[list[str] | None] = ContextVar("notices", default=None)


def _finish_message(record: logging.LogRecord) -> bool:
    record.msg = Message(record.msg) if isinstance(record.msg, str) else record.msg
    return True


log.addFilter(_finish_message)


class NeuralCFError(ValueError):
    """The error for bad input or an impossible request. Its message names the cause and the remedy.

    Example:
        >>> try:
        ...     neuralcf.load("absent.ncf")
        ... except neuralcf.NeuralCFError as error:
        ...     print(error)
    """

    def __init__(self, message: str = "") -> None:
        super().__init__(
            Message(either(without_passwords(Message(message)), without_passwords(for_shell(message))))
        )


class StoreUnavailable(NeuralCFError):
    """The error for a store whose database has failed, as when it is down. A write can be retried.

    Example:
        >>> try:
        ...     live.record([{"user": "12347", "item": "22423", "id": "click-1"}])
        ... except neuralcf.StoreUnavailable as error:
        ...     print(error)
    """


class NeuralCFWarning(UserWarning):
    """The warning that a job finished, but not exactly as asked. For example, some rows were dropped.

    Example:
        >>> warnings.simplefilter("error", neuralcf.NeuralCFWarning)
    """

    def __str__(self) -> str:
        # Tools that pass warnings between processes, such as pytest-xdist, refuse a subclass of str.
        return str.__str__(super().__str__())


def _caller_level() -> int:
    """Return the `stacklevel`, as seen from `warn`, of the line that called into this package."""
    frames = [frame for frame, _ in walk_stack(inspect.currentframe())][1:]
    in_package = [frame.f_globals.get("__name__", "").partition(".")[0] == "neuralcf" for frame in frames]
    return len(in_package) - in_package[::-1].index(True) + 1


def warn(message: str) -> None:
    """Issue a `NeuralCFWarning` that points at the caller's own line, or add to the collected notices."""
    if (notices := _notices.get()) is None:
        warnings.warn(Message(message), NeuralCFWarning, stacklevel=_caller_level())
    else:
        notices.append(Message(message))


@contextmanager
def collect_notices() -> Iterator[list[str]]:
    """Yield a list that gathers the messages of `warn` in this context, in place of warnings.

    Python's own way to catch warnings is not thread-safe.
    """
    notices: list[str] = []
    token = _notices.set(notices)
    try:
        yield notices
    finally:
        _notices.reset(token)


def unknown_name(kind: str, name: str, known: Iterable[str], otherwise: str = "") -> NeuralCFError:
    """Return the error for a name that is not one of `known`.

    It suggests the nearest name. If none is near, it says `otherwise`, or else lists them all.
    """
    names = list(known)
    nearest = difflib.get_close_matches(name.lower(), names, n=1)
    remedy = f"Did you mean {nearest[0]!r}?" if nearest else otherwise or f"Choose from: {', '.join(names)}."
    return NeuralCFError(f"Unknown {kind} {name!r}. {remedy}")


def missing_extra(extra: str, job: str) -> NeuralCFError:
    """Return the error for a job that needs an optional dependency that is not installed."""
    return NeuralCFError(
        f"{job} needs the '{extra}' extra. In the project's folder, run: pip install \".[{extra}]\""
    )


def file_error(verb: str, path: str | Path, error: OSError) -> NeuralCFError:
    """Return the error for a file operation that failed, such as `Cannot read PATH: ...`."""
    message = f"Cannot {verb} {path}: {error.strerror or error}."
    if isinstance(error, PermissionError):
        message += (
            " Run as the file's owner (in Docker, with --user), or have the owner grant access with chmod."
        )
    return NeuralCFError(message)


def is_interrupt(error: BaseException | None) -> bool:
    """Return whether Ctrl-C caused an error.

    Native code, such as DuckDB's and Numba's, wraps an interrupt in an error of its own.
    """
    if error is None or isinstance(error, KeyboardInterrupt):
        return error is not None
    return is_interrupt(error.__cause__ or error.__context__)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether an error is Python's, DuckDB's or PyTorch's report that memory ran out."""
    return isinstance(error, MemoryError) or bool(re.search("OutOfMemory|DefaultCPUAllocator", repr(error)))


def out_of_memory(error: BaseException, remedy: str) -> str:
    """Return the message for running out of memory. `remedy` is the advice for main memory, not a GPU's."""
    if "CUDA" in str(error):
        return Message(
            f"Out of memory on the GPU. Use a smaller model or batch_size, or {option('device', 'cpu')}."
        )
    return f"Out of memory. {remedy}, or a machine with more memory."


def unexpected(error: BaseException) -> str:
    """Return one line that describes an error that the package did not foresee."""
    first_line = str(error).strip().partition("\n")[0][:200]
    return f"Unexpected {type(error).__name__}: {first_line}"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as `1 row` or `2,500 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(values: Collection[object], limit: int = 3) -> str:
    """Return the first few values in quotes, and how many more there are, for a message."""
    shown = ", ".join(repr(str(value)) for value in islice(values, limit))
    return shown + (f" and {len(values) - limit:,} more" if len(values) > limit else "")
