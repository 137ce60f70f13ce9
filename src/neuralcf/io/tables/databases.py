"""Read a query's rows from PostgreSQL or SQLite, and replace a table there, through ADBC.

- A query runs once, in a read-only transaction. Its rows stream to the temporary folder, and are read from
  there.
- A number keeps its value whatever its type, `money` and `numeric` included. Bytes (`BLOB`, `bytea`) are read
  as the text that they spell, or else as hexadecimal digits. SQLite's Julian days are times. A `REAL` id
  above 2^53 has lost digits, and is refused.
- A table's name keeps its letter case. In PostgreSQL, `reco.lists` is the table `lists` of the schema `reco`,
  so put a name that holds a dot in double quotes.
- A table's rows are replaced in one transaction, after every list is ready. A reader sees the old lists or
  the new ones, and the table's indexes and grants stay. An empty result is an error, and leaves the old rows.
  A table whose columns are not those of a list, apart from `title`, is never touched.
- A read or a write waits up to a minute for another connection's lock, and then fails.
"""

import re
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote

import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, log, missing_extra, some
from neuralcf.core.spelling import option
from neuralcf.core.urls import passwords_in, postgresql_uri, sqlite_file, without_passwords
from neuralcf.io.tables.cells import TEXT
from neuralcf.io.tables.engine import identifier
from neuralcf.io.tables.table import Part, distinct_names

T = TypeVar("T")
_OPTIONAL_COLUMN = "title"
_SQLITE_BATCH_ROWS = 2**16
_TRY_MILLISECONDS, _WAIT_SECONDS = 2000, 60
_LOCK_NOT_AVAILABLE = "55P03"
_SQL_TOKEN = re.compile(
    "(?P<comment>--[^\\n"
    "]*|/\\*.*?\\*/)|\\b[eE]'(?:\\\\.|[^'\\\\])*'|'[^']*'|\"[^\"]*\"|(?P<tag>\\$\\w*\\$).*?(?P=tag)|\\S",
    re.DOTALL,
)
_NAME_PART = r'"(?:[^"]|"")+"|[^".]+'

_BLOB_MARK = "\x01blob "
# A real number that is too large to be exact keeps its exponent, so that it is never taken for a whole id.
# SQLite writes 15 digits, which is too few for some numbers. Those with few decimals skip that slow test.
_SQLITE_TEXT = f"""CASE typeof({{0}})
    WHEN 'null' THEN ''
    WHEN 'blob' THEN '{_BLOB_MARK}' || hex({{0}})
    WHEN 'real' THEN CASE
        WHEN abs({{0}}) >= {2**53} THEN printf('%.15e', {{0}})
        WHEN {{0}} = CAST({{0}} AS INTEGER) THEN CAST(CAST({{0}} AS INTEGER) AS TEXT)
        WHEN abs({{0}}) < 1e9 AND {{0}} = round({{0}} * 1e6) / 1e6 THEN CAST({{0}} AS TEXT)
        WHEN {{0}} = CAST(CAST({{0}} AS TEXT) AS REAL) THEN CAST({{0}} AS TEXT)
        ELSE printf('%!.17g', {{0}}) END
    ELSE CAST({{0}} AS TEXT) END"""
_NUMBERS = ("smallint", "integer", "bigint", "real", "double precision")
_TIMES = ("date", "time without time zone", "timestamp without time zone", "timestamp with time zone")
_POSTGRESQL_CELLS = {
    **dict.fromkeys((*_NUMBERS, *(f"{name}[]" for name in _NUMBERS), *_TIMES, "boolean", "bytea"), "{0}"),
    "numeric": "trim_scale({0})::text",
    "money": "trim_scale({0}::numeric)::text",
    "inet": "abbrev({0})",
    "numeric[]": "{0}::double precision[]",
}
"""How a column of each type is selected. Any other becomes text, as the driver gives many as raw bytes."""


class DatabaseTable(NamedTuple):
    """A table to write to."""

    url: str
    name: str

    def __str__(self) -> str:
        return f"the table {self.name!r} of {without_passwords(self.url)}"


def _is_sqlite(url: str) -> bool:
    return url.lower().startswith("sqlite")


@contextmanager
def _cursor(url: str, writes: bool) -> Iterator[Any]:
    """Yield a cursor. In PostgreSQL it is in a transaction, which is rolled back unless it is committed."""
    driver = "adbc_driver_sqlite" if _is_sqlite(url) else "adbc_driver_postgresql"
    if find_spec(driver) is None:
        raise missing_extra("database", "A database")
    dbapi = import_module(f"{driver}.dbapi")
    if not _is_sqlite(url):
        uri = postgresql_uri(url)
    elif file := sqlite_file(url):
        uri = f"file:{quote(str(file))}?mode={'rwc' if writes else 'ro'}"
    else:
        raise NeuralCFError(f"Write {url} as sqlite:///relative/path or sqlite:////absolute/path.")
    try:
        with dbapi.connect(uri, autocommit=True) as connection, connection.cursor() as cursor:
            if _is_sqlite(url):
                cursor.execute(f"PRAGMA busy_timeout = {_TRY_MILLISECONDS}").fetchall()
            else:
                cursor.execute("BEGIN" if writes else "BEGIN READ ONLY")
                cursor.execute(f"SET LOCAL lock_timeout = {_TRY_MILLISECONDS}")
            yield cursor
    except (dbapi.Error, pa.ArrowException, OSError) as error:
        verb = "write to" if writes else "read from"
        raise NeuralCFError(f"Cannot {verb} {without_passwords(url)}: {_cause(error, url)}.") from None


def _cause(error: Exception, url: str) -> str:
    """Return a driver's error message in one line, without any fragment of the URL's password."""
    text = re.sub(r"^[A-Z_]+: (\[\w+\] )?", "", str(error).strip().partition("\n")[0])
    for password in passwords_in(url):
        forms = (password, unquote(password), quote(password, safe=":%"), password.replace(" ", "%20"))
        pieces = {piece for form in forms for piece in (form, *re.split(r"[@/:?#&=,\s]", form)) if piece}
        for piece in sorted(pieces, key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w)", "***", text)
    return text[:300].rstrip(". ")


def _when_unlocked(url: str, cursor: Any, work: Callable[[], T]) -> T:
    """Run a database operation, and retry it while another connection holds a lock that it needs.

    Each wait in the driver is short, since Python cannot act on Ctrl-C or SIGTERM until the driver returns.
    """
    deadline = time.monotonic() + _WAIT_SECONDS
    for tries in count():
        if not _is_sqlite(url):
            cursor.execute("SAVEPOINT attempt")
        try:
            return work()
        except Exception as error:
            is_locked = getattr(error, "sqlstate", None) == _LOCK_NOT_AVAILABLE
            if not is_locked and "database is locked" not in str(error):
                raise
        if not _is_sqlite(url):
            cursor.execute("ROLLBACK TO attempt")
        if time.monotonic() > deadline:
            break
        if not tries:
            log.info(f"Waiting for another connection to release a lock in {without_passwords(url)}.")
    raise NeuralCFError(
        f"Another connection has held a lock in {without_passwords(url)} for {_WAIT_SECONDS} s. "
        "Nothing was changed. End its transaction, and try again."
    )


def query_part(url: str, query: str | None, scratch: Path) -> Part:
    """Run a query once, and stream its rows to a file in the folder `scratch`, from which they are read.

    A second run might give the rows in another order.
    """
    name, copy = without_passwords(url), str(scratch / "rows.arrow")
    if not query or not (query := _without_semicolon(query).strip()):
        example = option("query", "SELECT * FROM orders", '"SELECT * FROM orders"')
        raise NeuralCFError(f"Give the SQL query that selects the rows of {name}, as in {example}.")
    with _cursor(url, writes=False) as cursor:
        names = _when_unlocked(url, cursor, partial(_copy_rows, url, cursor, f"({query}\n)", copy))

    def scan(positions: list[int]) -> Iterator[Sequence[pa.Array]]:
        with pa.OSFile(copy) as file:
            for batch in pa.ipc.open_stream(file):
                yield [batch[position] for position in positions]

    return Part(name, names, scan)


def _without_semicolon(query: str) -> str:
    """Return a statement without its closing semicolon, or any comment after that."""
    tokens = [token for token in _SQL_TOKEN.finditer(query) if not token["comment"]]
    while tokens and tokens[-1][0] == ";":
        query = query[: tokens.pop().start()]
    return query


def _copy_rows(url: str, cursor: Any, subquery: str, copy: str) -> list[str]:
    """Write the rows of a query in brackets to an Arrow file, and return the names of its columns."""
    names = cursor.execute(f"SELECT * FROM {subquery} AS given LIMIT 0").fetch_arrow_table().column_names
    if not names:
        raise NeuralCFError(f"The {option('query')} gives no columns. Give one SELECT statement.")
    select = _sqlite_select if _is_sqlite(url) else _postgresql_select
    reader = cursor.execute(select(cursor, subquery, names)).fetch_record_batch()
    names = distinct_names(names)
    types = [_readable(pa.array([], field.type)).type for field in reader.schema]
    schema = pa.schema(zip(names, types, strict=True))
    with pa.ipc.new_stream(copy, schema) as writer:
        for batch in reader:
            writer.write_batch(pa.record_batch(list(map(_readable, batch.columns)), schema))
    return names


def _sqlite_select(cursor: Any, subquery: str, names: list[str]) -> str:
    """Wrap a SQLite query so that it gives text, as one of its columns may hold values of several types."""
    cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(_SQLITE_BATCH_ROWS)})
    return f"SELECT {', '.join(_SQLITE_TEXT.format(identifier(name)) for name in names)} FROM {subquery}"


def _postgresql_select(cursor: Any, subquery: str, names: list[str]) -> str:
    """Wrap a PostgreSQL query so that the server converts the types that the driver would misread."""
    columns = [f"c{position}" for position in range(len(names))]
    alias = f"AS given ({', '.join(columns)})"
    # The join gives one row of nulls without running the query, and `coalesce` gives a domain's base type.
    types = ", ".join(f"pg_typeof(coalesce({column}, NULL))::text AS {column}" for column in columns)
    cursor.execute(f"SELECT {types} FROM (SELECT) AS one LEFT JOIN {subquery} {alias} ON false")
    cells = [
        _POSTGRESQL_CELLS.get(kind, "{0}::text[]" if kind.endswith("[]") else "{0}::text").format(column)
        for column, kind in zip(columns, cursor.fetchall()[0], strict=True)
    ]
    return f"SELECT {', '.join(cells)} FROM {subquery} {alias}"


def _readable(cells: pa.Array) -> pa.Array:
    """Return a column with any bytes in it as text: PostgreSQL's bytea, or the BLOBs that SQLite marked."""
    if cells.type == pa.binary():
        return pa.array([value and _bytes_as_text(value) for value in cells.to_pylist()], TEXT)
    if cells.type != pa.string() or not pc.any(is_blob := pc.starts_with(cells, _BLOB_MARK)).as_py():
        return cells
    blobs = (bytes.fromhex(text.removeprefix(_BLOB_MARK)) for text in cells.filter(is_blob).to_pylist())
    return pc.replace_with_mask(cells, is_blob, pa.array(map(_bytes_as_text, blobs), pa.string()))


def _bytes_as_text(value: bytes) -> str:
    """Return the text that some bytes spell, or else their hexadecimal digits."""
    text = value.decode(errors="surrogateescape")
    return text if text.isprintable() and text == text.strip() else value.hex()


def replace_table(blocks: Iterator[pa.Table], target: DatabaseTable) -> None:
    """Replace all the rows of a table, in one transaction. The table is created if need be.

    The rows first go to a temporary table, so the database is locked only while they are copied from there.
    The old rows are deleted and the table is not dropped, so its indexes, grants and views stay.
    """
    first, table, staging = next(blocks), _quoted_name(target), f"neuralcf_{secrets.token_hex(8)}"
    with _cursor(target.url, writes=True) as cursor:
        columns = _when_unlocked(
            target.url, cursor, partial(_columns_to_fill, cursor, target, first.column_names)
        )
        rows, listed = 0, ", ".join(map(identifier, columns))
        for number, block in enumerate(chain([first], blocks)):
            cursor.adbc_ingest(
                staging, block.cast(first.schema), "append" if number else "create", temporary=True
            )
            rows += len(block)

        def swap() -> None:
            cursor.execute(f"CREATE TABLE IF NOT EXISTS {table} AS SELECT * FROM {staging} WHERE 1 = 0")
            if not _is_sqlite(target.url):
                cursor.execute(f"LOCK TABLE {table} IN EXCLUSIVE MODE")  # against writers, and no reader
            if not rows and cursor.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchall():
                raise NeuralCFError(
                    f"There are no rows to write, so {target} keeps its old rows. "
                    "Check the filters, and the lists of users and items."
                )
            cursor.execute(f"DELETE FROM {table}")
            cursor.execute(f"INSERT INTO {table} ({listed}) SELECT {listed} FROM {staging}")
            cursor.execute(f"DROP TABLE {staging}")  # a pooler may keep the session open

        if _is_sqlite(target.url):  # a transaction that began by reading would not wait for another writer
            _when_unlocked(target.url, cursor, partial(cursor.execute, "BEGIN IMMEDIATE"))
        _when_unlocked(target.url, cursor, swap)
        _when_unlocked(target.url, cursor, partial(cursor.execute, "COMMIT"))


def _quoted_name(target: DatabaseTable) -> str:
    """Return a table's name as SQL. In PostgreSQL, a dot outside double quotes follows a schema's name."""
    if _is_sqlite(target.url) or not re.fullmatch(rf"({_NAME_PART})(\.({_NAME_PART}))*", target.name):
        return identifier(target.name)
    parts = re.findall(_NAME_PART, target.name)
    return ".".join(part if part.startswith('"') else identifier(part) for part in parts)


def _columns_to_fill(cursor: Any, target: DatabaseTable, ours: list[str]) -> list[str]:
    """Return the columns to insert into the table. Refuse a table that has unrelated columns."""
    if _is_sqlite(target.url):
        cursor.execute("SELECT name FROM pragma_table_info(?)", [target.name])
    else:
        query = """SELECT attname::text FROM pg_attribute
            WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped"""
        cursor.execute(query, [_quoted_name(target)])
    theirs = [name for (name,) in cursor.fetchall()]
    if theirs and set(theirs) - {_OPTIONAL_COLUMN} != set(ours) - {_OPTIONAL_COLUMN}:
        raise NeuralCFError(
            f"Will not replace {target}: it has the columns {some(theirs, 8)}, and not {some(ours, 8)}. "
            f"Give another {option('table')}."
        )
    return [name for name in ours if name in theirs or not theirs]
