"""Connect to a SQLite file or a PostgreSQL database, and run transactions on it."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite

import neuralcf.store.tables as tables
from neuralcf.core.errors import NeuralCFError, StoreUnavailable, file_error, missing_extra
from neuralcf.core.urls import is_database, postgresql_uri, sqlite_file, without_passwords

_WAIT_SECONDS = 5
_SCHEMA_LOCK = int.from_bytes(b"neuralcf")
"""The key of PostgreSQL's advisory lock on the creation of the tables."""


class Database:
    """A pool of connections to one store. Many threads may use it.

    Args:
        location: A SQLite file, or a URL that starts with postgresql://.
        create: Whether to make the store if there is none.
    """

    def __init__(self, location: str | Path, create: bool) -> None:
        text = str(location)
        self.name = without_passwords(text)
        self.file = sqlite_file(text) if is_database(text) else Path(text)
        if not is_database(text) and re.match(r"\w[\w+]+:/", text):
            raise NeuralCFError(f"Bad store {self.name!r}. Give a file's path, or a postgresql:// URL.")
        if self.file is None and text.lower().startswith("sqlite"):
            raise NeuralCFError(f"Bad store {self.name!r}. For SQLite, give the path of a file.")
        self._engine = _postgresql(text) if self.file is None else _sqlite(self.file, create)
        try:
            with self.writing() as connection:
                if self.file is None:
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
                tables.prepare(connection, self.name, create)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Yield a connection on which each statement sees all that was committed before it."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, self._engine.dialect.loaded_dbapi.Error) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0].rstrip(".")
            raise StoreUnavailable(f"Cannot use the store {self.name}: {cause}.") from None

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """Yield a connection in a transaction, which is on disk when the block ends without an error."""
        with self.reading() as connection:
            # The drivers are in autocommit, so that a read costs one round trip.
            connection.exec_driver_sql("BEGIN" if self.file is None else "BEGIN IMMEDIATE")
            yield connection
            connection.exec_driver_sql("COMMIT")  # otherwise the pool rolls the connection back

    def insert_rows(self, connection: sa.Connection, table: sa.Table, rows: Sequence[Sequence[Any]]) -> None:
        """Insert rows that have a plain value for each of a table's columns, by the driver's quickest way."""
        if not rows:
            return
        quote = connection.dialect.identifier_preparer.quote
        target = f"{quote(table.name)} ({', '.join(quote(column.name) for column in table.c)})"
        if self.file is not None:
            marks = ", ".join("?" * len(table.c))
            connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({marks})", list(map(tuple, rows)))
            return
        driver: Any = connection.connection.driver_connection
        with driver.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def insertion(self, table: sa.Table) -> Any:
        """Return a statement that inserts the rows in its parameter `rows`, a JSON array of arrays.

        It takes an ON CONFLICT clause. One statement lets go of the GIL once, and `insert_rows` for each row.
        """
        text = sa.bindparam("rows", type_=sa.Text)
        if self.file is None:
            rows = sa.func.json_array_elements(sa.cast(text, sa.JSON))
        else:
            rows = sa.func.json_each(text)
        row = rows.table_valued(sa.column("value", sa.JSON)).c.value
        values = [
            row[place].as_string()
            if isinstance(column.type, sa.Text)
            else sa.cast(row[place].as_string(), column.type)
            for place, column in enumerate(table.c)
        ]
        insert = (postgresql if self.file is None else sqlite).insert(table)
        return insert.from_select(list(table.c), sa.select(*values).where(sa.true()))

    def is_among(self, column: sa.ColumnElement[Any], values: Sequence[str] | None) -> sa.ColumnElement[bool]:
        """Return the condition that a column has one of any number of texts, which travel as one value.

        With None, the texts are the statement's parameter `among`, so that it can be built once.
        """
        kind: Any = sa.ARRAY(sa.Text) if self.file is None else sa.JSON
        texts = sa.bindparam("among", type_=kind) if values is None else sa.literal(list(values), kind)
        if self.file is None:
            return column == sa.any_(texts)
        return column.in_(sa.select(sa.func.json_each(texts).table_valued("value").c.value))

    def scrub(self) -> None:
        """Empty SQLite's journal, which still holds the rows that were deleted."""
        if self.file is not None:
            with self.reading() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def _sqlite(path: Path, create: bool) -> sa.Engine:
    if not (create or path.exists()):
        raise NeuralCFError(f"There is no store {path}. A server or a live model makes one.")
    if path.exists() and not path.is_file():
        raise NeuralCFError(f"The store {path} is not a regular file. Give a path such as events.db.")
    try:
        if not path.exists():
            path.touch(0o600)
        if not path.stat().st_size:  # SQLite gives its journal the same mode
            path.chmod(0o600)
    except OSError as error:
        raise file_error("write", path, error) from None
    address = f"{path.absolute().as_uri()}?mode=rw"

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            address, _WAIT_SECONDS, uri=True, isolation_level=None, check_same_thread=False
        )
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;")
        if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            # SQLite does not wait for another process that is changing the mode too.
            with FileLock(f"{path}.lock"):
                connection.execute("PRAGMA journal_mode = WAL")
            Path(f"{path}.lock").unlink(missing_ok=True)
        return connection

    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.QueuePool, pool_timeout=_WAIT_SECONDS)


def _postgresql(url: str) -> sa.Engine:
    if not find_spec("psycopg"):
        raise missing_extra("store", "A store in PostgreSQL")
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

    patience: dict[str, Any] = {
        "connect_timeout": 3,
        "tcp_user_timeout": 10_000,
        "keepalives_idle": 5,
        "keepalives_interval": 1,
    }

    def connect() -> Any:
        given: dict[str, Any] = conninfo_to_dict(postgresql_uri(url))
        connection = psycopg.connect(**patience | given, autocommit=True)
        # A writer that hangs while it holds the head's lock must not stop the others for long.
        connection.execute(
            f"SET lock_timeout = '{_WAIT_SECONDS}s'; SET idle_in_transaction_session_timeout = '30s'; "
            "SET default_transaction_isolation = 'read committed'; SET client_encoding = 'UTF8'"
        )
        return connection

    return sa.create_engine("postgresql+psycopg://", creator=connect, pool_timeout=_WAIT_SECONDS)
