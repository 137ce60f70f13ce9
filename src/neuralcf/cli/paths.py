"""Check output paths before the work starts, so that an output never replaces an input."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.files import MODEL_KEY, check_replaceable, check_writable
from neuralcf.core.urls import is_database, sqlite_file

if TYPE_CHECKING:
    from neuralcf.io.tables.databases import DatabaseTable

_config_file: ContextVar[str | None] = ContextVar("config file", default=None)


class _Query(NamedTuple):
    """The SQL with which a command reads a database."""

    text: str


@contextmanager
def configured_by(path: str | None) -> Iterator[None]:
    """Count a config file among the inputs of the command that runs in this block."""
    token = _config_file.set(path)
    try:
        yield
    finally:
        _config_file.reset(token)


def check_output_path(output: Path, *inputs: object, flag: str = "-o") -> None:
    """Refuse an output that cannot be written, or that is one of the inputs or the config file.

    `inputs` are paths, globs, database URLs, names of data sets and "-". Anything else among them is ignored.
    """
    check_writable(output)
    if not output.exists():
        return
    from neuralcf.io.inputs import input_files

    for source in (*inputs, _config_file.get()):
        if any(map(output.samefile, input_files(source))) or (str(source) == "-" and _is_piped_in(output)):
            raise NeuralCFError(
                f"Cannot write {output}: this command reads that file. Give {flag} another path."
            )


def check_model_path(output: Path, *inputs: object) -> None:
    """Refuse to save a model over one of the inputs, or over any other file that is not a model."""
    check_output_path(output, *inputs)
    check_replaceable(output, MODEL_KEY)


def _is_piped_in(path: Path) -> bool:
    """Return whether the shell has redirected standard input from this file."""
    with suppress(OSError, ValueError):
        return os.path.samestat(os.fstat(sys.stdin.fileno()), path.stat())
    return False


def rows_target(output: str | None, table: str | None, *inputs: object) -> "Path | DatabaseTable | None":
    """Return where rows are to be written, if anywhere. What can be is checked before the work."""
    if is_database(output) != bool(table):
        raise NeuralCFError(
            "A database needs both -o URL and --table NAME. The URL starts with postgresql:// or sqlite:///."
        )
    if output is None:
        return None
    from neuralcf.io.tables.databases import DatabaseTable
    from neuralcf.io.write import check_output

    if table:
        _check_table_is_not_read(output, table, inputs)
        return DatabaseTable(output, table)
    check_output_path(Path(output), *inputs)
    check_output(output)
    return Path(output)


def _check_table_is_not_read(url: str, table: str, inputs: tuple[object, ...]) -> None:
    """Refuse to replace a table that the command's own query reads."""
    own_file = sqlite_file(url)
    urls = [str(source) for source in inputs if is_database(source)]
    files = [file.resolve() for source in urls if (file := sqlite_file(source))]
    is_read = url in urls or (own_file is not None and own_file.resolve() in files)
    name = re.escape(table.rpartition(".")[2].strip('"'))
    queries = " ".join(source.text for source in inputs if isinstance(source, _Query))
    if is_read and re.search(rf"(?<!\w){name}(?!\w)", queries, re.IGNORECASE):
        raise NeuralCFError(f"Cannot write the table {table!r}: --query reads it. Give --table another name.")


def paths_in(options: dict[str, object]) -> list[object]:
    """Return the inputs that the reading options name: the feature tables, and the query."""
    return [
        options.get("item_features"),
        options.get("user_features"),
        _Query(str(options.get("query") or "")),
    ]
