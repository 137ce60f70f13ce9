"""DuckDB, set up to install nothing and leave nothing behind.

It is slow to import, and answering from a model does not need it, so it is imported on first use.
"""

import glob
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import pyarrow as pa

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Connection: TypeAlias = "DuckDBPyConnection"
BATCH_ROWS = 2**19


def connect(threads: int, *, files: bool = True) -> Connection:
    """Return a connection to a new in-memory database. Without `files`, its queries can open no file."""
    import duckdb

    connection = duckdb.connect(
        config={
            "threads": threads,
            "temp_directory": "",
            "enable_external_file_cache": False,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
        }
    )
    connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    if not files:
        connection.execute("SET enable_external_access = false")
    return connection


def literal(text: str) -> str:
    """Return the text as an SQL string literal."""
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    """Return the name as a quoted SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def json_member(value: str, key: str) -> str:
    """Return the SQL for one member, as text, of the JSON object that the SQL `value` gives."""
    return f"json_extract_string({value}, {literal('/' + key.replace('~', '~0').replace('/', '~1'))})"


def file_literal(path: Path) -> str:
    """Return an SQL literal that DuckDB takes for one local file, never for a pattern or a URL."""
    return literal(glob.escape(str(path.absolute())))


def stream(connection: Connection, query: str) -> Iterator[pa.RecordBatch]:
    """Yield a query's rows, in order and in batches of bounded size."""
    result = connection.sql(query)
    reader = getattr(result, "to_arrow_reader", None) or result.fetch_arrow_reader  # renamed in 1.5
    yield from reader(BATCH_ROWS)


def duckdb_error() -> type[Exception]:
    """Return the base class of DuckDB's errors. In an `except` clause it is called only after a failure."""
    import duckdb

    return duckdb.Error


def read_errors() -> tuple[type[Exception], ...]:
    """Return the errors that reading a bad file can raise. In mid-stream, DuckDB's arrive as Arrow's."""
    return duckdb_error(), pa.ArrowException, OSError, UnicodeError


def reason(error: Exception) -> str:
    """Return the first line of an error, without its class or the name of a working copy."""
    line = str(error).strip().partition("\n")[0].rpartition("Error: ")[2]
    return re.sub(' in file ".*?"', "", line)[:200].rstrip(".!")
