"""The store: the events, items and deletions that live servers share, in SQLite or PostgreSQL."""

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
