"""Run one command: messages go to standard error, and every ending becomes an exit status."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import TextIOWrapper

from neuralcf.cli.output import tell
from neuralcf.core.errors import (
    NeuralCFError,
    NeuralCFWarning,
    from_ctrl_c,
    is_out_of_memory,
    log,
    out_of_memory,
    unexpected,
)
from neuralcf.core.spelling import command_line_spelling
from neuralcf.core.workers import is_main_process

FAILED = 2
INTERRUPTED = 130
_DEBUG = "NEURALCF_DEBUG"


def main(args: Sequence[str] | None = None) -> int:
    """Run `neuralcf` with these arguments (by default, the process's) and return its exit status."""
    # PyTorch's idle threads would spin for milliseconds, and starve ours whenever a core is busy.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from neuralcf.cli.app import run  # here, so that Ctrl-C during the import is caught too

        with _messages_to_stderr(is_main_process()), command_line_spelling():
            run(list(sys.argv[1:] if args is None else args) or ["--help"])
        print(end="", flush=True)
    except BrokenPipeError:  # the reader has all it wants, as with `| head`
        _drop_unwritten_output()
    except (KeyboardInterrupt, Exception) as error:
        if from_ctrl_c(error):
            tell(f"Interrupted. {error}" if isinstance(error, NeuralCFError) else "Interrupted.")
            return INTERRUPTED
        tell(f"Error: {_explain(error)}", "red")
        _drop_unwritten_output()
        return FAILED
    return 0


def _explain(error: BaseException) -> str:
    if isinstance(error, NeuralCFError):
        return str(error)
    if is_out_of_memory(error):
        return out_of_memory(error, "Use less data, a smaller model or a lower -k")
    if isinstance(error, UnicodeEncodeError):
        return f"{error.object[:60]!r} is not valid text. Give ids, names and paths in UTF-8."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename or 'cannot write the output'}."
    if os.environ.get(_DEBUG):
        raise error
    return f"{unexpected(error)}\nSet {_DEBUG}=1 to see the traceback."


def _drop_unwritten_output() -> None:
    """Python flushes standard output as it exits, and would complain again of a closed pipe or full disk."""
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


def _show_warning(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
    """Other libraries' warnings are addressed to programmers, so only debugging shows them."""
    if issubclass(category, NeuralCFWarning):
        tell(f"Warning: {message}", "yellow")
    elif os.environ.get(_DEBUG):
        tell(f"{category.__name__}: {message}")


@contextmanager
def _messages_to_stderr(shown: bool) -> Iterator[None]:
    """Of the workers that torchrun starts, only the first shows notices and warnings."""
    handler, level = _Notices(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO if shown else logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always" if shown else "ignore", NeuralCFWarning)
            warnings.showwarning = _show_warning
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
