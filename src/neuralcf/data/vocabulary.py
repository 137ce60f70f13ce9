"""The mapping between ids, which are text, and the indices that arrays and models use."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Integral, Real
from typing import TYPE_CHECKING

import numpy as np

from neuralcf.core.errors import NeuralCFError

if TYPE_CHECKING:
    import pandas as pd

UNKNOWN = -1
"""The index of an id that a vocabulary does not have."""
GUEST_PREFIX = " guest "
"""Starts the id of the user who stands for a guest's session. No id that is read starts with a space."""
_MAX_SINGLE_LOOKUPS = 64
"""Up to this many ids, looking each up is quicker than making a pandas Index of them."""


def as_id(value: object) -> str:
    """Return the id that a Python value stands for: 7 and 7.0 mean `7`, and text loses outer spaces."""
    if isinstance(value, str):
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
    many = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    return [as_id(value) for value in (values if many else [values])]  # type: ignore[attr-defined]


def _as_index(ids: Sequence[str] | np.ndarray) -> "pd.Index":
    import pandas as pd

    return pd.Index(ids, dtype=object)


class Vocabulary:
    """Distinct ids, indexed from 0. Reading a log sorts its ids, whatever the order of its rows."""

    def __init__(self, ids: Sequence[str] | np.ndarray) -> None:
        self.ids = np.asarray(ids, dtype=object)

    @cached_property
    def _index(self) -> "pd.Index":
        return _as_index(self.ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, id_: str) -> bool:
        return id_ in self._index

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and np.array_equal(self.ids, other.ids)

    @property
    def distinct(self) -> bool:
        """Whether no id is repeated. The constructor does not check that."""
        return self._index.is_unique

    def extended(self, more: "Vocabulary") -> "Vocabulary":
        """Return these ids, with their indices unchanged, followed by those of `more` that are new."""
        return Vocabulary(np.concatenate([self.ids, more.ids[self.indices(more.ids) == UNKNOWN]]))

    def indices(self, ids: Sequence[str] | np.ndarray) -> np.ndarray:
        """Return the int32 index of each id, or UNKNOWN."""
        if len(ids) <= _MAX_SINGLE_LOOKUPS:
            index = self._index
            return np.array([index.get_loc(id_) if id_ in index else UNKNOWN for id_ in ids], np.int32)
        return self._index.get_indexer(_as_index(ids)).astype(np.int32)
