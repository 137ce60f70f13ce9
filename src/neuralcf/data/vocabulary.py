"""The mapping between ids, which are text, and the indices that arrays and models use."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import repeat
from numbers import Integral, Real

import numpy as np

from neuralcf.core.errors import NeuralCFError

UNKNOWN = -1
"""The index of an id that a vocabulary does not have."""
GUEST_PREFIX = " guest "
"""Starts the id of the user who stands for a guest's session. No id that is read starts with a space."""
_SURROGATE = re.compile("[\ud800-\udfff]")
"""Python keeps the bytes of an argument that is not UTF-8 as these code points."""


def as_id(value: object) -> str:
    """Return the id that a Python value stands for: 7 and 7.0 mean `7`, and text loses outer spaces."""
    if isinstance(value, str):
        if not value.isascii() and _SURROGATE.search(value):
            raise NeuralCFError(f"The id {value[:40]!r} is not valid text. Give ids in UTF-8.")
        return value.strip()
    if isinstance(value, bytes):
        try:
            return value.decode().strip()
        except UnicodeDecodeError:
            raise NeuralCFError(f"The id {value[:40]!r} is not UTF-8 text. Give ids as text.") from None
    if isinstance(value, Real) and not isinstance(value, Integral):
        number = float(value)
        if not abs(number) < 2**53:
            raise NeuralCFError(f"The float id {number!r} may have lost digits. Give ids as text.")
        return str(int(number)) if number.is_integer() else str(number)
    return str(value)


def as_ids(values: object) -> list[str]:
    """Return one id, or an iterable of them, as a list of ids."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [as_id(values)]
    return [as_id(value) for value in values]


class Vocabulary:
    """Distinct ids, indexed from 0. Reading a log sorts its ids, whatever the order of its rows."""

    def __init__(self, ids: Sequence[str] | np.ndarray, start: "Vocabulary | None" = None) -> None:
        """`start` is a vocabulary of the first ids. Its table is shared, so only the rest need a new one."""
        self.ids, self._start = np.asarray(ids, dtype=object), start

    @cached_property
    def _index(self) -> dict[str, int]:
        """The index of each id that `start` lacks."""
        first = len(self._start or ())
        return dict(zip(self.ids[first:].tolist(), range(first, len(self.ids)), strict=True))

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, id_: str) -> bool:
        return id_ in self._index or id_ in (self._start or ())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and np.array_equal(self.ids, other.ids)

    @property
    def distinct(self) -> bool:
        """Whether no id is repeated. The constructor does not check that."""
        return len(self._index) + len(self._start or ()) == len(self.ids)

    def extended(self, more: "Vocabulary") -> "Vocabulary":
        """Return these ids, with their indices unchanged, followed by those of `more` that are new."""
        ids = np.concatenate([self.ids, more.ids[self.indices(more.ids) == UNKNOWN]])
        return Vocabulary(ids, self._start or self)

    def indices(self, ids: Sequence[str] | np.ndarray) -> np.ndarray:
        """Return the int32 index of each id, or UNKNOWN."""
        listed = ids.tolist() if isinstance(ids, np.ndarray) else ids
        indices = np.fromiter(map(self._index.get, listed, repeat(UNKNOWN)), np.int32, len(ids))
        return indices if self._start is None else np.maximum(indices, self._start.indices(listed))
