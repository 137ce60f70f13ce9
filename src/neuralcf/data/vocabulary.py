"""Where users' own ids meet our row numbers."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Integral, Real

import numpy as np
import pandas as pd

from neuralcf.core.errors import NeuralCFError

UNKNOWN = -1
_FEW = 64


def as_id(value: object) -> str:
    """The id that a Python value stands for: 7 and 7.0 mean `7`, and text loses surrounding spaces."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, Real) and not isinstance(value, Integral):
        number = float(value)
        if not abs(number) < 2**53:
            raise NeuralCFError(f"The float id {number!r} may have lost digits. Give ids as text.")
        return str(int(number)) if number.is_integer() else str(number)
    return str(value)


def as_ids(values: object) -> list[str]:
    """One id or many, as a list of ids."""
    many = isinstance(values, Iterable) and not isinstance(values, str)
    return [as_id(value) for value in (values if many else [values])]  # type: ignore[attr-defined]


class Vocabulary:
    """Distinct ids, numbered from 0. A log's ids are numbered in sorted order, whatever its rows' order."""

    def __init__(self, ids: Sequence[str] | np.ndarray) -> None:
        self.ids = np.asarray(ids, dtype=object)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.ids, dtype=object)

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, one: str) -> bool:
        return one in self._index

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and np.array_equal(self.ids, other.ids)

    @property
    def distinct(self) -> bool:
        return self._index.is_unique

    def plus(self, more: "Vocabulary") -> "Vocabulary":
        """These ids under their numbers, and then those of `more` that are new."""
        return Vocabulary(np.concatenate([self.ids, more.ids[self.indices(more.ids) == UNKNOWN]]))

    def indices(self, ids: Sequence[str] | np.ndarray) -> np.ndarray:
        """The number of each id, or UNKNOWN."""
        if len(ids) <= _FEW:  # making an Index of them would take longer than looking each up
            index = self._index
            return np.array([index.get_loc(one) if one in index else UNKNOWN for one in ids], np.int32)
        return self._index.get_indexer(pd.Index(ids, dtype=object)).astype(np.int32)
