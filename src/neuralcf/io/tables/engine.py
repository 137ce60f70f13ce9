"""DuckDB, set up to install nothing and leave nothing behind."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path

import duckdb
import pyarrow as pa

BATCH_ROWS = 2**19


def connect(threads: int, *, files: bool = True) -> duckdb.DuckDBPyConnection:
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
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def file_literal(path: Path) -> str:
    """A path that DuckDB takes for one local file, never for a pattern or a URL."""
    return literal(glob.escape(str(path.absolute())))


def stream(connection: duckdb.DuckDBPyConnection, query: str) -> Iterator[pa.RecordBatch]:
    """A query's rows, in order and in bounded batches."""
    result = connection.sql(query)
    reader = getattr(result, "to_arrow_reader", None) or result.fetch_arrow_reader  # renamed in 1.5
    yield from reader(BATCH_ROWS)


FAILURES = (duckdb.Error, pa.ArrowException, OSError, UnicodeError)
"""What reading a bad file can raise. In mid-stream, DuckDB's errors arrive as Arrow's."""


def reason(error: Exception) -> str:
    """The first line of an error, without its class or the name of a working copy."""
    line = str(error).strip().partition("\n")[0].rpartition("Error: ")[2]
    return re.sub(' in file ".*?"', "", line)[:200].rstrip(".!")
