"""The store: the events, items and deletions that live servers share, in SQLite or PostgreSQL.

Every change has a position, and positions are committed in order. A model records the position that it has
learned to, and a server replays only what comes after that. So a restart, a swap or a rollback neither loses
an event nor counts it twice.

A model that was trained from an export with dates is taken to hold every event up to the export's last time.
An event from before that time is still stored, with a notice, and changes no list. A model from an export
with no dates is taken to hold none of the store's events.

The tables' names start with `neuralcf_`, and no other table is touched. A SQLite file is switched to
write-ahead logging. A later release upgrades the tables when it opens them. A store from a later release is
refused. So is a store of another log, which is recognised because the model is new to it and knows under a
tenth of its recent items and of its last model's items.

For a deleted user, the store keeps salted hashes of their id, their sessions and their events' ids. So a late
retry, or an event dated before the deletion, counts as a duplicate, while a later event starts a new history.
"""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from neuralcf.core.errors import NeuralCFError, missing_extra
from neuralcf.core.spelling import option

if TYPE_CHECKING:
    from neuralcf.store.store import Store


def open_store(location: str | Path, create: bool = True) -> "Store":
    """Open a SQLite file or a postgresql:// URL. The database libraries are imported only now."""
    if not isinstance(location, str | Path) or not str(location).strip():
        raise NeuralCFError(f"Give {option('store')} the path of a SQLite file, or a postgresql:// URL.")
    if not find_spec("sqlalchemy"):
        raise missing_extra("store", "A store")
    from neuralcf.store.store import Store

    return Store(location, create)
