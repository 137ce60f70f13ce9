"""The rows that go into the store and come out of it. This module needs no database library."""

import hashlib
import secrets
from typing import Any, NamedTuple

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.vocabulary import GUEST_PREFIX

EARLIEST = -(2**63)
"""A time before every event."""
ARMS = MODEL, AGAINST = "model", "against"
LONGEST_PLACEMENT = 64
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


class ServedList(NamedTuple):
    """A list that a visitor was given."""

    id: str
    time: int
    """Microseconds since 1970."""
    user: str | None
    session: str | None
    placement: str
    """Where it was shown, or an empty text."""
    trial: str
    """The trial's id, or an empty text."""
    arm: str
    model_id: str
    source: str
    """In an interleaved list, this and `model_id` hold the two arms' values with a space between."""
    items: list[str]
    picked_by: str | None = None
    """In an interleaved list, a character for each item: its arm's index in ARMS, or - for a pin."""

    @property
    def owner(self) -> str | None:
        """The user, or else the guest, or None for a visitor with no id."""
        return self.user or (self.session and f"{GUEST_PREFIX}{self.session}")


def storable(id_: str | None) -> str | None:
    """Return an id if both databases can keep it and index it, or else None."""
    return id_ if id_ and len(id_) <= LONGEST_ID and "\0" not in id_ else None


def check_placement(name: Any) -> Any:
    """Return the name of a placement, or None, unless it is not fit to be one."""
    if name is not None and not (
        isinstance(name, str) and len(name) <= LONGEST_PLACEMENT and name.isprintable()
    ):
        raise NeuralCFError(
            f"A placement is a name such as 'home', of at most {LONGEST_PLACEMENT} printable characters."
        )
    return name


def new_list_id(time: int) -> str:
    """Return an id that sorts by its time, and that nobody can guess."""
    return f"{time:014x}{secrets.token_hex(5)}"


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
