"""Typed columns that describe events (their context), or users and items (their features)."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

import numpy as np

from neuralcf.data.tensors import Tensors, pack, require, unpack, unpack_distinct, vector
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary, as_id

if TYPE_CHECKING:
    import pandas as pd

Kind = Literal["category", "number", "list"]
LIST_SEPARATOR = "|"


@dataclass(frozen=True, eq=False)
class Attribute:
    """One column of numbers, categories, or lists of categories."""

    kind: Kind
    values: np.ndarray
    """A row's float32 number or NaN. For categories and lists, an int32 index in `labels` or UNKNOWN."""
    labels: Vocabulary = field(default_factory=lambda: Vocabulary([]))
    """The distinct values, in lower case. A list's label is its sorted distinct members: `comedy|drama`."""
    exact: np.ndarray | None = None
    """The float64 numbers that filters compare, in which a date is microseconds since 1970.

    Only the columns of an item or user table have them, and a file of release 1 or 2 has none.
    """
    spellings: Mapping[str, str] = field(default_factory=dict)
    """How the table wrote each category or member of a list, where that differs from its label: `USA`."""

    @classmethod
    def of_labels(cls, kind: Kind, labels: list[str]) -> Self:
        """Build a column from a label for each row. An empty label is a missing value."""
        distinct = Vocabulary(sorted(set(labels) - {""}))
        return cls(kind, distinct.indices(labels), distinct)

    def spelt(self, label: str) -> str:
        """Return a category, or a member of a list, as the table wrote it."""
        return self.spellings.get(label, label)

    @property
    def known(self) -> np.ndarray:
        """A mask of the rows that have a value."""
        return ~np.isnan(self.values) if self.kind == "number" else self.values != UNKNOWN

    def take(self, rows: np.ndarray | slice) -> Self:
        """Return the rows that a mask, an index array or a slice selects."""
        return replace(self, values=self.values[rows], exact=None if self.exact is None else self.exact[rows])

    def placed(self, rows: np.ndarray, size: int) -> Self:
        """Return a column of `size` rows, with these values at `rows` and missing values elsewhere."""
        values = np.full(size, np.nan if self.kind == "number" else UNKNOWN, dtype=self.values.dtype)
        values[rows] = self.values
        if self.exact is None:
            return replace(self, values=values)
        exact = np.full(size, np.nan)
        exact[rows] = self.exact
        return replace(self, values=values, exact=exact)

    def cells(self) -> Any:
        """Return the column in a form that a DataFrame takes: a float array or a `Categorical`."""
        import pandas as pd

        if self.kind == "number":
            return self.values
        return pd.Categorical.from_codes(self.values, pd.Index(self.labels.ids))

    def overlaid(self, newer: "Attribute", rows: np.ndarray) -> Self:
        """Return this column with the known values of `newer` written at `rows`.

        `newer` may be of another kind, if its table was read without the model's schema. It is converted.
        """
        import pandas as pd

        values = self.values.copy()
        if self.kind == "number":
            cells = pd.Series(newer.cells(), dtype=object)
            numbers = np.asarray(pd.to_numeric(cells, errors="coerce"), np.float64)
            known = ~np.isnan(numbers)
            values[rows[known]] = numbers[known]
            newer_exact = newer.exact if newer.kind == "number" else numbers
            if self.exact is None or newer_exact is None:
                return replace(self, values=values, exact=None if known.any() else self.exact)
            exact = self.exact.copy()
            exact[rows[known]] = newer_exact[known]
            return replace(self, values=values, exact=exact)
        if newer.kind == "number":
            newer = Attribute.of_labels(self.kind, ["" if np.isnan(v) else as_id(v) for v in newer.values])
        labels = self.labels.extended(newer.labels)
        values[rows[newer.known]] = labels.indices(newer.labels.ids)[newer.values[newer.known]]
        return replace(self, values=values, labels=labels, spellings={**newer.spellings, **self.spellings})

    def without_unused_labels(self) -> Self:
        """Return the same values, without the labels that no row has."""
        if self.kind == "number":
            return self
        # With UNKNOWN appended, it is always the first of the distinct values.
        used, inverse = np.unique(np.append(self.values, UNKNOWN), return_inverse=True)
        labels = Vocabulary(self.labels.ids[used[1:]])
        kept = {part for label in labels.ids for part in (label, *label.split(LIST_SEPARATOR))}
        spellings = {label: text for label, text in self.spellings.items() if label in kept}
        return replace(self, values=inverse[:-1].astype(np.int32) - 1, labels=labels, spellings=spellings)


@dataclass(frozen=True, eq=False, repr=False)
class Attributes:
    """A table of named, typed columns that each have `size` rows. It may have no columns."""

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
        """Return the rows that a mask, an index array or a slice selects."""
        size = len(np.broadcast_to(False, self.size)[rows])
        return type(self)({name: column.take(rows) for name, column in self.columns.items()}, size)

    __getitem__ = take

    def placed(self, rows: np.ndarray, size: int) -> Self:
        """Return a table of `size` rows, with these at the positions `rows` and missing values elsewhere."""
        return type(self)({name: column.placed(rows, size) for name, column in self.columns.items()}, size)

    def reindexed(self, own_ids: Vocabulary, ids: Vocabulary) -> Self:
        """Return a row for each of `ids`, given the id of each present row. A new id has missing values."""
        rows = ids.indices(own_ids.ids)
        return self.take(rows != UNKNOWN).placed(rows[rows != UNKNOWN], len(ids))

    def overlaid(self, newer: "Attributes | None", rows: np.ndarray, size: int) -> Self:
        """Return these columns padded to `size` rows, with the known values of `newer` written at `rows`.

        Columns are matched by name, in any letter case. Those that only `newer` has are ignored.
        """
        updates = {} if newer is None else {name.lower(): column for name, column in newer.columns.items()}
        columns = {}
        for name, column in self.placed(np.arange(self.size), size).columns.items():
            update = updates.get(name.lower())
            columns[name] = column if update is None else column.overlaid(update, rows)
        return type(self)(columns, size)

    def without_unused_labels(self) -> Self:
        """Return the same values, without the labels that no row has."""
        columns = {name: column.without_unused_labels() for name, column in self.columns.items()}
        return type(self)(columns, self.size)

    def to_frame(self) -> "pd.DataFrame":
        """Return the columns as a DataFrame, in which categories and lists are categorical."""
        import pandas as pd

        cells = {name: column.cells() for name, column in self.columns.items()}
        return pd.DataFrame(cells, index=pd.RangeIndex(self.size))

    def to_tensors(self, prefix: str) -> Tensors:
        """Return the columns as arrays for a model file, with names that start with `prefix`."""
        tensors = pack_kinds(prefix, {name: column.kind for name, column in self.columns.items()})
        for position, column in enumerate(self.columns.values()):
            tensors[f"{prefix}.{position}.values"] = column.values
            if column.exact is not None:
                tensors[f"{prefix}.{position}.exact"] = column.exact
            if column.kind != "number":
                tensors |= pack(f"{prefix}.{position}.labels", column.labels.ids)
            if column.spellings:  # each label is followed by its spelling
                pairs = sorted(column.spellings.items())
                tensors |= pack(f"{prefix}.{position}.spellings", [text for pair in pairs for text in pair])
        return tensors

    @classmethod
    def from_tensors(cls, prefix: str, tensors: Tensors, size: int) -> Self:
        """Invert `to_tensors`. Raise ValueError unless the arrays are sound and have `size` rows."""
        columns = {}
        for position, (name, kind) in enumerate(unpack_kinds(prefix, tensors).items()):
            key, exact = f"{prefix}.{position}", None
            if kind == "number":
                values, labels = vector(tensors, f"{key}.values", np.float32), Vocabulary([])
                require(not np.isinf(values).any(), key)
                if f"{key}.exact" in tensors:
                    exact = vector(tensors, f"{key}.exact", np.float64)
                    require(np.array_equal(np.isfinite(exact), np.isfinite(values)), f"{key}.exact")
            else:
                values = vector(tensors, f"{key}.values", np.int32)
                labels = unpack_distinct(f"{key}.labels", tensors)
                require(((values >= UNKNOWN) & (values < len(labels))).all(), key)
            require(len(values) == size, key)
            has_spellings = f"{key}.spellings.offsets" in tensors
            pairs = unpack(f"{key}.spellings", tensors) if has_spellings else np.zeros(0, object)
            require(len(pairs) % 2 == 0, f"{key}.spellings")
            spellings = dict(zip(pairs[::2], pairs[1::2], strict=True))
            columns[name] = Attribute(kind, values, labels, exact, spellings)
        return cls(columns, size)

    @classmethod
    def from_tensors_if_present(cls, prefix: str, tensors: Tensors, size: int) -> Self | None:
        """Return the table that is stored under this prefix, or None if there is none."""
        return cls.from_tensors(prefix, tensors, size) if f"{prefix}.names.offsets" in tensors else None


def pack_kinds(prefix: str, kinds: dict[str, Kind]) -> Tensors:
    """Return the names and kinds of some columns as arrays for a model file."""
    return pack(f"{prefix}.names", list(kinds)) | pack(f"{prefix}.kinds", list(kinds.values()))


def unpack_kinds(prefix: str, tensors: Tensors) -> dict[str, Kind]:
    """Invert `pack_kinds`. Raise ValueError if the arrays are unsound."""
    names = unpack_distinct(f"{prefix}.names", tensors).ids
    kinds = unpack(f"{prefix}.kinds", tensors)
    require(len(names) == len(kinds) and set(kinds) <= set(get_args(Kind)), f"{prefix}.kinds")
    return dict(zip(names, kinds, strict=True))
