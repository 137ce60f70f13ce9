"""What a model is asked."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

NO_TIME = np.iinfo(np.int64).min
"""Stands for an unknown time."""


@dataclass(frozen=True)
class Query:
    """A batch of requests for scores, one per row. A part left out is unknown in every row."""

    users: np.ndarray
    """Row numbers in the model's user vocabulary; -1 for a user it does not know."""
    time: np.ndarray | None = None
    """Microseconds since 1970 UTC. An unknown time, NO_TIME, means the end of the log."""
    week_hour: np.ndarray | None = None
    """Hours since Monday 00:00 in the model's time zone, or -1."""
    context: Any = None
    """`Attributes` with a row for each request."""
    target: np.ndarray | None = None
    """An item to leave out of each request's history: in training the answer, or one to be explained."""
    history: Any = None
    """Requests x items, sparse: events that the model has not learned, numbered from 1, oldest first."""

    def __len__(self) -> int:
        return len(self.users)

    def with_users(self, users: np.ndarray) -> Self:
        """The same requests, with their users numbered otherwise."""
        return replace(self, users=users)

    def without_history(self) -> Self:
        return replace(self, target=None, history=None)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return type(self)(**{name: part[rows] for name, part in parts.items() if part is not None})
