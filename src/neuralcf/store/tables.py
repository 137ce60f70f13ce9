"""The store's tables, and the steps that bring those of an earlier release up to date.

To change a table, edit it here and append a step to `MIGRATIONS`. A step gets the tables as the version
before it left them. tests/released/stores has a sample of each version, which must still open.
"""

import secrets
from collections.abc import Callable

import sqlalchemy as sa

from neuralcf.core.errors import NeuralCFError

PREFIX = "neuralcf_"
metadata = sa.MetaData()
POSITION = sa.BigInteger().with_variant(sa.Integer(), "sqlite")  # so that SQLite orders its rows by it


def _index_of_filled(table: sa.Table, column: str, unique: bool = False) -> sa.Index:
    is_filled = table.c[column].is_not(None)
    return sa.Index(
        f"{table.name}_by_{column}",
        table.c[column],
        unique=unique,
        sqlite_where=is_filled,
        postgresql_where=is_filled,
    )


head = sa.Table(
    f"{PREFIX}store",
    metadata,
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("store_id", sa.Text, nullable=False),
    sa.Column("salt", sa.Text, nullable=False),
    sa.Column("position", sa.BigInteger, nullable=False),
    sa.Column("edited_at", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("sample_items", sa.JSON, nullable=False),
    sa.Column("credited_to", sa.BigInteger, nullable=False, server_default="0"),
)
"""One row. `position` is that of the latest change, and `edited_at` that of the latest to an item or a user.

`sample_items` are some items of the store's log.
"""

events = sa.Table(
    f"{PREFIX}events",
    metadata,
    sa.Column("position", POSITION, primary_key=True, autoincrement=False),
    sa.Column("item", sa.Text, nullable=False),
    sa.Column("user_id", sa.Text),
    sa.Column("session", sa.Text),
    sa.Column("id", sa.Text),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("event", sa.Text),
    sa.Column("rating", sa.Double),
    sa.Column("quantity", sa.Double),
    sa.Column("weight", sa.Double),
    sa.Column("context", sa.Text),
    sa.Column("list_id", sa.Text),
)
"""Events in the caller's own values. A time is in microseconds since 1970, and a context is JSON."""
_index_of_filled(events, "id", unique=True)
_index_of_filled(events, "user_id")
_index_of_filled(events, "session")

items = sa.Table(
    f"{PREFIX}items",
    metadata,
    sa.Column("item", sa.Text, primary_key=True),
    sa.Column("position", sa.BigInteger, nullable=False, index=True),
    sa.Column("cells", sa.JSON, nullable=False),
    sa.Column("is_removed", sa.Boolean, nullable=False),
    sa.Column("time", sa.BigInteger, nullable=False),
)
"""Each item's latest values by column, with the position of its last change and the time of its first."""

deletions = sa.Table(
    f"{PREFIX}deletions",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("position", sa.BigInteger, primary_key=True, index=True),
    sa.Column("time", sa.BigInteger),
)
"""Salted hashes of what went with a deleted user. A user or a guest has a time, and an event's id none."""

models = sa.Table(
    f"{PREFIX}models",
    metadata,
    sa.Column("model_id", sa.Text, primary_key=True),
    sa.Column("time", sa.BigInteger, nullable=False),
)
"""The models that have used the store, and so may come back in a rollback, with when each first did."""


def _key(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, primary_key=True, autoincrement=False)


lists = sa.Table(
    f"{PREFIX}lists",
    metadata,
    sa.Column("id", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), primary_key=True),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("user_id", sa.Text),
    sa.Column("session", sa.Text),
    sa.Column("placement", sa.Text, nullable=False),
    sa.Column("trial", sa.Text, nullable=False),
    sa.Column("arm", sa.Text, nullable=False),
    sa.Column("model_id", sa.Text, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("item_ids", sa.Text, nullable=False),
    sa.Column("picked_by", sa.Text),
    sqlite_with_rowid=False,
)
"""The served lists, as `rows.ServedList` describes them. Ids sort by time, and `item_ids` is JSON."""
_index_of_filled(lists, "user_id")
_index_of_filled(lists, "session")

trials = sa.Table(
    f"{PREFIX}trials",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("design", sa.Text, nullable=False),
    sa.Column("log_schema", sa.Text, nullable=False),
    sa.Column("time", sa.BigInteger, nullable=False),
)
"""Each trial's design, and the schema and start time of its latest model.

The row with an empty id describes the serving outside any trial. The design and the schema are JSON.
"""

# The next five tables sum the lists up as they are written, so that results need not read them.
# A visitor, an item and a list are 63-bit hashes there, and the visitor 0 is anyone who has no id.

cells = sa.Table(
    f"{PREFIX}cells",
    metadata,
    _key("cell"),
    sa.Column("day", sa.BigInteger, nullable=False),
    sa.Column("placement", sa.Text, nullable=False),
    sa.Column("trial", sa.Text, nullable=False),
    sa.Column("arm", sa.Text, nullable=False),
    sa.Column("cohort", sa.BigInteger, nullable=False),
    sa.Column("offered", sa.BigInteger, nullable=False),
)
"""A cell is a day (since 1970, in UTC), a placement and a cohort. A cohort is one arm of one trial."""

visits = sa.Table(
    f"{PREFIX}visits",
    metadata,
    _key("cell"),
    _key("visitor"),
    sa.Column("lists", sa.BigInteger, nullable=False),
    sa.Column("fallbacks", sa.BigInteger, nullable=False),
    sqlite_with_rowid=False,
)
members = sa.Table(
    f"{PREFIX}members",
    metadata,
    _key("cohort"),
    _key("visitor"),
    sa.Column("day", sa.BigInteger, nullable=False),
    sqlite_with_rowid=False,
)
"""The visitors of each cohort, with the day of their latest list."""
shown = sa.Table(f"{PREFIX}shown", metadata, _key("cell"), _key("item"), sqlite_with_rowid=False)

credited = sa.Table(
    f"{PREFIX}credited",
    metadata,
    sa.Column("position", POSITION, primary_key=True, autoincrement=False),
    sa.Column("cell", sa.BigInteger, nullable=False, index=True),
    sa.Column("visitor", sa.BigInteger, nullable=False, index=True),
    sa.Column("list", sa.BigInteger, nullable=False),
    sa.Column("feedback", sa.Text, nullable=False),
)
"""The events that belong to a list, up to the head's `credited_to`.

`feedback` is a JSON array of the event's type, its rating, and the signs of its quantity and weight.
"""

MIGRATIONS: list[Callable[[sa.Connection], None]] = []
"""The step at index n takes the tables from version n + 1 to version n + 2."""


def prepare(connection: sa.Connection, name: str, create: bool) -> None:
    """Create the tables or bring them up to date. The caller holds a lock that keeps other processes out."""
    latest = len(MIGRATIONS) + 1
    present = set(sa.inspect(connection).get_table_names()) & set(metadata.tables)
    if head.name not in present:
        if present:
            raise NeuralCFError(
                f"{name} has a table {min(present)} and no table {head.name}, so it is damaged or is not a "
                "store of neuralcf. Restore it from a backup, or use another database."
            )
        if not create:
            raise NeuralCFError(f"{name} holds no store. A server or a live model makes one.")
        metadata.create_all(connection)
        ids = {"store_id": secrets.token_hex(8), "salt": secrets.token_hex(16)}
        connection.execute(head.insert().values(version=latest, position=0, sample_items=[], **ids))
        return
    version = connection.execute(sa.select(head.c.version)).scalar_one()
    if version > latest:
        raise NeuralCFError(
            f"The store {name} has schema version {version}, from a later release. This release reads up to "
            f"version {latest}. Upgrade neuralcf."
        )
    for step in MIGRATIONS[version - 1 :]:
        step(connection)
    if version < latest:
        connection.execute(head.update().values(version=latest))
