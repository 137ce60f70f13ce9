"""The entry point. Messages go to standard error, and every ending becomes an exit status."""

import gc
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import TextIOWrapper

from neuralcf.cli.output import tell
from neuralcf.cli.saving import GateClosed
from neuralcf.core.errors import (
    NeuralCFError,
    NeuralCFWarning,
    is_interrupt,
    is_out_of_memory,
    log,
    out_of_memory,
    unexpected,
)
from neuralcf.core.spelling import embedded
from neuralcf.core.workers import is_main_process, torchrun_worker

EXIT_FAILED = 2
EXIT_REJECTED = 3
EXIT_INTERRUPTED = 130
EXIT_TERMINATED = 143
_DEBUG_VARIABLE = "NEURALCF_DEBUG"


def main(args: Sequence[str] | None = None) -> int:
    """Run `neuralcf` with these arguments, and return its exit status.

    With no `args`, it runs as the program: it reads `sys.argv`, treats SIGTERM as Ctrl-C, and expects the
    process to exit afterwards.
    """
    if args is not None:
        return _run(list(args) or ["--help"])
    terminated = []

    def interrupt(*_: object) -> None:
        terminated.append(True)
        raise KeyboardInterrupt

    if torchrun_worker() is None:  # there, SIGTERM means that another worker has gone, and none can finish
        signal.signal(signal.SIGTERM, interrupt)
    status = _run(sys.argv[1:] or ["--help"])
    gc.freeze()  # Python's last collections would scan every imported object, for a tenth of a second or more
    return EXIT_TERMINATED if terminated and status == EXIT_INTERRUPTED else status


def _run(args: list[str]) -> int:
    """Run a command, and turn however it ends into a message and an exit status."""
    # The idle threads of PyTorch and OpenBLAS would spin for long, and starve ours whenever a core is busy.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # the log to base 2 of a number of cycles
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):  # Windows would write a file or a pipe in its legacy code page
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    try:
        from neuralcf.cli.app import dispatch  # here, so that Ctrl-C during the import is caught too

        with _messages_to_stderr(is_main_process()):
            dispatch(args)
        print(end="", flush=True)
    except GateClosed:
        return EXIT_REJECTED
    except BrokenPipeError:  # the reader has all it wants, as with `| head`
        _drop_unwritten_output()
    except (KeyboardInterrupt, Exception) as error:
        if is_interrupt(error):
            tell(f"Interrupted. {embedded(error)}" if isinstance(error, NeuralCFError) else "Interrupted.")
            return EXIT_INTERRUPTED
        tell(f"Error: {embedded(_error_message(error))}", "red")
        _drop_unwritten_output()
        return EXIT_FAILED
    return 0


def _error_message(error: BaseException) -> str:
    """Return a short message for an error. If debugging is on, raise an unexpected error again."""
    if isinstance(error, NeuralCFError):
        return str(error)
    if is_out_of_memory(error):
        return out_of_memory(error, "Use less data, a smaller model or a lower -k")
    if isinstance(error, UnicodeEncodeError):
        return f"{error.object[:60]!r} is not valid text. Give ids, names and paths in UTF-8."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename or 'cannot write the output'}."
    if os.environ.get(_DEBUG_VARIABLE):
        raise error
    return f"{unexpected(error)}\nSet {_DEBUG_VARIABLE}=1 to see the traceback."


def _drop_unwritten_output() -> None:
    """Discard output that cannot be written.

    Python flushes standard output as it exits, and would complain again of a closed pipe or a full disk.
    """
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _StderrHandler(logging.Handler):
    """Prints the library's log records to standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


def _show_warning(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
    """Print a warning. Those of other libraries are meant for programmers, so only debugging shows them."""
    if issubclass(category, NeuralCFWarning):
        text = message.args[0] if isinstance(message, Warning) else message
        tell(f"Warning: {embedded(text)}", "yellow")
    elif os.environ.get(_DEBUG_VARIABLE):
        tell(f"{category.__name__}: {message}")


@contextmanager
def _messages_to_stderr(verbose: bool) -> Iterator[None]:
    """Print the library's notices and warnings in this block, or only its errors if not `verbose`.

    Of the workers that torchrun starts, only the first is verbose.
    """
    handler, level = _StderrHandler(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO if verbose else logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always" if verbose else "ignore", NeuralCFWarning)
            warnings.showwarning = _show_warning
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
