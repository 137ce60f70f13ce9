"""Read a query's rows from PostgreSQL or SQLite, and replace a table there, through ADBC."""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import pyarrow as pa

from neuralcf.core.errors import NeuralCFError, missing_extra, some
from neuralcf.core.spelling import on_command_line, option
from neuralcf.core.urls import passwords_in, without_passwords
from neuralcf.io.tables.cells import TEXT
from neuralcf.io.tables.engine import identifier
from neuralcf.io.tables.table import Part, distinct_names

_STAGING = "neuralcf_staging"
_SQLITE_TEXT = """coalesce(CAST(
    CASE WHEN typeof({0}) = 'real' AND {0} = CAST({0} AS INTEGER) THEN CAST({0} AS INTEGER) ELSE {0} END AS
    TEXT
), '') AS {0}"""
_OPTIONAL_COLUMN = "title"
_SQLITE_BATCH_ROWS, _SQLITE_WAIT_MILLISECONDS = 2**16, 60_000


class DatabaseTable(NamedTuple):
    """A table to write to."""

    url: str
    name: str

    def __str__(self) -> str:
        return f"the table {self.name!r} of {without_passwords(self.url)}"


def _is_sqlite(url: str) -> bool:
    return url.lower().startswith("sqlite")


@contextmanager
def _connected(url: str, writes: bool) -> Iterator[Any]:
    """Yield a connection in a transaction, which is rolled back unless it is committed."""
    driver = "adbc_driver_sqlite" if _is_sqlite(url) else "adbc_driver_postgresql"
    if find_spec(driver) is None:
        raise missing_extra("database", "A database")
    dbapi, rest = import_module(f"{driver}.dbapi"), url.partition("://")[2]
    uri = f"postgresql://{rest}"
    if _is_sqlite(url):
        if not rest.startswith("/") or len(rest) < 2:
            raise NeuralCFError(f"Write {url} as sqlite:///relative/path or sqlite:////absolute/path.")
        uri = f"file:{quote(rest[1:].partition('?')[0])}?mode={'rwc' if writes else 'ro'}"
    try:
        with dbapi.connect(uri) as connection:
            with connection.cursor() as cursor:
                if _is_sqlite(url):
                    cursor.execute(f"PRAGMA busy_timeout = {_SQLITE_WAIT_MILLISECONDS}").fetchall()
                elif not writes:
                    cursor.execute("SET TRANSACTION READ ONLY")
            yield connection
    except (dbapi.Error, pa.ArrowException, OSError) as error:
        verb = "write to" if writes else "read from"
        raise NeuralCFError(f"Cannot {verb} {without_passwords(url)}: {_cause(error, url)}.") from None


def _cause(error: Exception, url: str) -> str:
    """Return a driver's reason in one line. It may quote any piece of a password that has odd characters."""
    text = re.sub(r"^[A-Z_]+: (\[\w+\] )?", "", str(error).strip().partition("\n")[0])
    for password in passwords_in(url):
        pieces = {password, unquote(password), *re.split(r"[@/:?#]", password)} - {""}
        for piece in sorted(pieces, key=len, reverse=True):
            text = text.replace(piece, "***")
    return text[:300].rstrip(". ")


def query_part(url: str, query: str | None, scratch: Path) -> Part:
    """Run a query once, and stream its rows to a file in the folder `scratch`, from which they are read.

    A second run might give the rows in another order.
    """
    name, copy = without_passwords(url), str(scratch / "rows.arrow")
    if not query or not (query := query.strip().rstrip("; \n")):
        example = option("query", '"SELECT * FROM orders"' if on_command_line() else "SELECT * FROM orders")
        raise NeuralCFError(f"Say which rows of {name} to read, as in {example}.")
    with _connected(url, writes=False) as connection, connection.cursor() as cursor:
        if _is_sqlite(url):
            query = _as_text(cursor, query)
        reader = cursor.execute(query).fetch_record_batch()
        names = distinct_names(reader.schema.names)
        schema = pa.schema(
            [
                (one, _plain(pa.array([], field.type)).type)
                for one, field in zip(names, reader.schema, strict=True)
            ]
        )
        with pa.ipc.new_stream(copy, schema) as writer:
            for batch in reader:
                writer.write_batch(pa.record_batch(list(map(_plain, batch.columns)), schema))
    if not names:
        raise NeuralCFError(f"The {option('query')} gives no columns. Give one SELECT statement.")

    def scan(positions: list[int]) -> Iterator[Sequence[pa.Array]]:
        with pa.OSFile(copy) as file:
            for batch in pa.ipc.open_stream(file):
                yield [batch[position] for position in positions]

    return Part(name, names, scan)


def _as_text(cursor: Any, query: str) -> str:
    """Wrap a SQLite query so that it gives text, as one of its columns may hold values of several types."""
    names = cursor.execute(f"SELECT * FROM ({query}\n) LIMIT 0").fetch_arrow_table().column_names
    cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(_SQLITE_BATCH_ROWS)})
    cells = (_SQLITE_TEXT.format(identifier(name)) for name in names)
    return f"SELECT {', '.join(cells)} FROM ({query}\n)"


def _plain(cells: pa.Array) -> pa.Array:
    """Return a column of a type that Arrow lacks, such as PostgreSQL's numeric or uuid, as text."""
    if not isinstance(cells.type, pa.BaseExtensionType):
        return cells
    if "uuid" not in (getattr(cells.type, "type_name", None), cells.type.extension_name.partition(".")[2]):
        return cells.storage
    return pa.array([value and str(uuid.UUID(bytes=value)) for value in cells.storage.to_pylist()], TEXT)


def replace_table(blocks: Iterator[pa.Table], target: DatabaseTable) -> None:
    """Make these the only rows of a table, in one transaction. It is created if need be.

    The rows are deleted and the table is not dropped, so its indexes, grants and views stay, and no reader
    waits.
    """
    first, table = next(blocks), identifier(target.name)
    with _connected(target.url, writes=True) as connection, connection.cursor() as cursor:
        columns = _columns_to_fill(cursor, target, first.column_names)
        for number, block in enumerate(chain([first], blocks)):
            cursor.adbc_ingest(
                _STAGING, block.cast(first.schema), "append" if number else "create", temporary=True
            )
        cursor.execute(f"CREATE TABLE IF NOT EXISTS {table} AS SELECT * FROM {_STAGING} WHERE 1 = 0")
        if not _is_sqlite(target.url):
            cursor.execute(f"LOCK TABLE {table} IN EXCLUSIVE MODE")  # against another writer, and no reader
        cursor.execute(f"DELETE FROM {table}")
        listed = ", ".join(map(identifier, columns))
        cursor.execute(f"INSERT INTO {table} ({listed}) SELECT {listed} FROM {_STAGING}")
        connection.commit()


def _columns_to_fill(cursor: Any, target: DatabaseTable, ours: list[str]) -> list[str]:
    """Return those of our columns that the table is to get. Refuse a table that holds something else."""
    if _is_sqlite(target.url):
        cursor.execute("SELECT name FROM pragma_table_info(?)", [target.name])
    else:
        query = """SELECT attname::text FROM pg_attribute
            WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped"""
        cursor.execute(query, [identifier(target.name)])
    theirs = [name for (name,) in cursor.fetchall()]
    if theirs and set(theirs) - {_OPTIONAL_COLUMN} != set(ours) - {_OPTIONAL_COLUMN}:
        raise NeuralCFError(
            f"Will not replace {target}: it has the columns {some(theirs, 8)}, and not {some(ours, 8)}. "
            f"Give another {option('table')}."
        )
    return [name for name in ours if name in theirs or not theirs]
