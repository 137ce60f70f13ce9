"""The rows that go into the store and come out of it. This module needs no database library."""

import hashlib
from typing import Any, NamedTuple

from neuralcf.data.vocabulary import GUEST_PREFIX

EARLIEST = -(2**63)
"""A time before every event."""
LONGEST_ID = 512
"""The most characters in a stored id. PostgreSQL cannot index much more."""


class StoredEvent(NamedTuple):
    """An event in the caller's own values, so that any model can read it."""

    item: str
    user: str | None
    session: str | None
    id: str | None
    time: int
    """Microseconds since 1970."""
    event: str | None = None
    rating: float | None = None
    quantity: float | None = None
    weight: float | None = None
    context: str | None = None
    """A JSON object."""
    list_id: str | None = None

    @property
    def owner(self) -> str:
        """The user, or else the guest, as a model's log names them."""
        return self.user or f"{GUEST_PREFIX}{self.session}"


class StoredItem(NamedTuple):
    """An item's latest values."""

    item: str
    cells: dict[str, Any]
    is_removed: bool
    time: int
    """When the item was first put."""


def digest(salt: str, id_: str) -> str:
    """Return the hash that stands for a deleted id, in a store and in a model's file alike."""
    return hashlib.sha256(f"{salt}{id_}".encode()).hexdigest()[:32]
