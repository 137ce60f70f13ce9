"""Named columns that describe events (their context), users or items (their features)."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd

from neuralcf.data.tensors import Tensors, pack, require, unpack, unpack_distinct, vector
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary

Kind = Literal["category", "number", "list"]
BETWEEN_MEMBERS = "|"


@dataclass(frozen=True, eq=False)
class Attribute:
    """One column."""

    kind: Kind
    values: np.ndarray
    """Per row, a float32 number or NaN; for the other kinds, an int32 number in `labels` or UNKNOWN."""
    labels: Vocabulary = field(default_factory=lambda: Vocabulary([]))
    """In lower case. A list's label is its distinct members in sorted order: `comedy|drama`."""

    @classmethod
    def of_labels(cls, kind: Kind, labels: list[str]) -> Self:
        """From a label for each row, which is empty where the value is missing."""
        distinct = Vocabulary(sorted(set(labels) - {""}))
        return cls(kind, distinct.indices(labels), distinct)

    @property
    def known(self) -> np.ndarray:
        """A mask of the rows that have a value."""
        return ~np.isnan(self.values) if self.kind == "number" else self.values != UNKNOWN

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, values=self.values[rows])

    def placed(self, rows: np.ndarray, size: int) -> Self:
        values = np.full(size, np.nan if self.kind == "number" else UNKNOWN, dtype=self.values.dtype)
        values[rows] = self.values
        return replace(self, values=values)

    def cells(self) -> Any:
        """The column for a DataFrame."""
        if self.kind == "number":
            return self.values
        return pd.Categorical.from_codes(self.values, pd.Index(self.labels.ids))


@dataclass(frozen=True, eq=False, repr=False)
class Attributes:
    """Columns of `size` rows each. There may be none."""

    columns: dict[str, Attribute]
    size: int

    def __len__(self) -> int:
        return self.size

    def __repr__(self) -> str:
        return f"<Attributes: {self.size:,} rows of {', '.join(self.names) or 'nothing'}>"

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)

    @property
    def known(self) -> np.ndarray:
        """A mask of the rows that have any value."""
        known = np.zeros(self.size, dtype=bool)
        for column in self.columns.values():
            known |= column.known
        return known

    def take(self, rows: np.ndarray | slice) -> Self:
        """The rows that a mask, an index array or a slice selects."""
        size = len(np.broadcast_to(False, self.size)[rows])
        return type(self)({name: column.take(rows) for name, column in self.columns.items()}, size)

    __getitem__ = take

    def placed(self, rows: np.ndarray, size: int) -> Self:
        """`size` rows, with these at the positions `rows` and missing values elsewhere."""
        return type(self)({name: column.placed(rows, size) for name, column in self.columns.items()}, size)

    def to_frame(self) -> pd.DataFrame:
        cells = {name: column.cells() for name, column in self.columns.items()}
        return pd.DataFrame(cells, index=pd.RangeIndex(self.size))

    def to_tensors(self, prefix: str) -> Tensors:
        tensors = pack_kinds(prefix, {name: column.kind for name, column in self.columns.items()})
        for number, column in enumerate(self.columns.values()):
            tensors[f"{prefix}.{number}.values"] = column.values
            if column.kind != "number":
                tensors |= pack(f"{prefix}.{number}.labels", column.labels.ids)
        return tensors

    @classmethod
    def from_tensors(cls, prefix: str, tensors: Tensors, size: int) -> Self:
        """Raises ValueError unless the tensors are sound and have `size` rows."""
        columns = {}
        for number, (name, kind) in enumerate(unpack_kinds(prefix, tensors).items()):
            key = f"{prefix}.{number}"
            if kind == "number":
                values, labels = vector(tensors, f"{key}.values", np.float32), Vocabulary([])
                require(not np.isinf(values).any(), key)
            else:
                values = vector(tensors, f"{key}.values", np.int32)
                labels = unpack_distinct(f"{key}.labels", tensors)
                require(((values >= UNKNOWN) & (values < len(labels))).all(), key)
            require(len(values) == size, key)
            columns[name] = Attribute(kind, values, labels)
        return cls(columns, size)


def pack_kinds(prefix: str, kinds: dict[str, Kind]) -> Tensors:
    return pack(f"{prefix}.names", list(kinds)) | pack(f"{prefix}.kinds", list(kinds.values()))


def unpack_kinds(prefix: str, tensors: Tensors) -> dict[str, Kind]:
    names, kinds = unpack_distinct(f"{prefix}.names", tensors).ids, unpack(f"{prefix}.kinds", tensors)
    require(len(names) == len(kinds) and set(kinds) <= set(get_args(Kind)), f"{prefix}.kinds")
    return dict(zip(names, kinds, strict=True))
