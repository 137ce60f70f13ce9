"""Attributes -> weighted tokens, which a network looks up in one table of embeddings."""

from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from neuralcf.data.attributes import BETWEEN_MEMBERS, Attribute, Attributes, Kind, pack_kinds, unpack_kinds
from neuralcf.data.tensors import Tensors, pack, require, unpack_distinct, vector
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary, as_id

KNOTS = 8
LEAST_ROWS = 2
"""A category in fewer rows tells nothing about any other row."""


class Encoder:
    """Numbers the tokens of some columns. Make one with `fit`.

    A category is one token of weight 1. The n known members of a list have 1/sqrt(n) each. A number is
    shared between the two knots around it. Whatever is missing or unknown has no token.
    """

    def __init__(self, parts: dict[str, "_Knots | _Labels"]) -> None:
        self._parts = parts
        ends = list(accumulate((len(part.tokens) for part in parts.values()), initial=0))
        self.size = ends[-1]
        self.columns = {name: slice(*span) for name, span in zip(parts, pairwise(ends), strict=True)}
        """Each column's tokens. There are none for a column with nothing to learn from."""

    @classmethod
    def fit(cls, attributes: Attributes, counts: np.ndarray | None = None) -> Self:
        """`counts` is each row's number of training events. A row with none is passed over."""
        seen = attributes if counts is None else attributes.take(np.asarray(counts) > 0)
        return cls(
            {name: (_Knots if c.kind == "number" else _Labels).fit(c) for name, c in seen.columns.items()}
        )

    def encode(self, attributes: Attributes) -> sparse.csr_array:
        """Rows x `size` float32 weights. Columns are matched by name, in any letter case."""
        given = {name.lower(): column for name, column in attributes.columns.items()}
        blocks: list[sparse.csr_array] = [
            part.encode(given[name.lower()])
            if name.lower() in given and len(part.tokens)
            else _nothing(len(attributes), len(part.tokens))
            for name, part in self._parts.items()
        ]
        if not blocks:
            return _nothing(len(attributes), 0)
        return sparse.hstack(blocks, format="csr")

    def narrowed(self, attributes: Attributes) -> tuple[Self, np.ndarray]:
        """An encoder that holds no value that these rows lack, and the old number of each of its tokens."""
        parts: dict[str, _Knots | _Labels] = {}
        kept = [np.zeros(0, np.int64)]
        for name, part in self._parts.items():
            parts[name], tokens = part.narrowed(attributes.columns[name])
            kept.append(self.columns[name].start + tokens)
        return type(self)(parts), np.concatenate(kept)

    def to_tensors(self, prefix: str) -> Tensors:
        tensors = pack_kinds(prefix, {name: part.kind for name, part in self._parts.items()})
        for number, part in enumerate(self._parts.values()):
            key = f"{prefix}.{number}"
            tensors |= {key: part.tokens} if isinstance(part, _Knots) else pack(key, part.tokens.ids)
        return tensors

    @classmethod
    def from_tensors(cls, prefix: str, tensors: Tensors) -> Self:
        """Raises ValueError unless the tensors are sound."""
        parts: dict[str, _Knots | _Labels] = {}
        for number, (name, kind) in enumerate(unpack_kinds(prefix, tensors).items()):
            key = f"{prefix}.{number}"
            if kind == "number":
                knots = vector(tensors, key, np.float32)
                require(np.isfinite(knots).all() and (knots[:-1] < knots[1:]).all(), key)
                parts[name] = _Knots(knots)
            else:
                parts[name] = _Labels(kind, unpack_distinct(key, tensors))
        return cls(parts)


@dataclass(frozen=True)
class _Knots:
    kind: ClassVar[Kind] = "number"
    tokens: np.ndarray

    @classmethod
    def fit(cls, column: Attribute) -> Self:
        values = column.values[column.known]
        if len(distinct := np.unique(values)) <= KNOTS:
            return cls(distinct)
        levels = np.linspace(0, 1, KNOTS)
        knots = np.unique(np.quantile(values, levels, method="nearest"))
        # Where one value fills most rows, its quantiles would leave no knots for the others.
        return cls(knots if 2 * len(knots) > KNOTS else np.quantile(distinct, levels, method="nearest"))

    def narrowed(self, column: Attribute) -> tuple[Self, np.ndarray]:
        """A knot is some row's very value, so it moves to the nearest that is left."""
        values = np.unique(column.values[column.known])
        nearest = np.array([values[np.abs(values - knot).argmin()] for knot in self.tokens if len(values)])
        order = np.argsort(np.abs(nearest - self.tokens[: len(nearest)]), kind="stable")
        knots, firsts = np.unique(nearest[order].astype(np.float32), return_index=True)
        return type(self)(knots), order[firsts]

    def encode(self, column: Attribute) -> sparse.csr_array:
        values = column.values
        if column.kind != "number":  # a table that was read apart from the training log
            values = np.append(pd.to_numeric(column.labels.ids, errors="coerce"), np.nan)[values]
        known, last = ~np.isnan(values), len(self.tokens) - 1
        position = np.interp(values[known], self.tokens, np.arange(last + 1))
        below = position.astype(np.int32)
        upper = (position - below).astype(np.float32)
        tokens = np.stack([below, np.minimum(below + 1, last)], axis=1).ravel()
        weights = _rows(np.stack([1 - upper, upper], axis=1).ravel(), tokens, 2 * known, last + 1)
        weights.eliminate_zeros()
        return weights


@dataclass(frozen=True)
class _Labels:
    kind: Kind
    tokens: Vocabulary

    @classmethod
    def fit(cls, column: Attribute) -> Self:
        codes, members, sizes = _members(column, column.kind)
        numbers, distinct = pd.factorize(members, sort=True)
        rows = np.bincount(numbers, np.repeat(np.bincount(codes), sizes))
        return cls(column.kind, Vocabulary(distinct[rows >= LEAST_ROWS]))

    def narrowed(self, column: Attribute) -> tuple[Self, np.ndarray]:
        used = np.setdiff1d(self.tokens.indices(_members(column, self.kind)[1]), UNKNOWN)
        return type(self)(self.kind, Vocabulary(self.tokens.ids[used])), used

    def encode(self, column: Attribute) -> sparse.csr_array:
        codes, members, sizes = _members(column, self.kind)
        tokens = self.tokens.indices(members)
        owners = np.repeat(np.arange(len(sizes)), sizes)[tokens != UNKNOWN]
        sizes = np.bincount(owners, minlength=len(sizes))
        weights = (sizes[owners] ** -0.5).astype(np.float32)
        return _rows(weights, tokens[tokens != UNKNOWN], sizes, len(self.tokens))[codes]


def _members(column: Attribute, kind: Kind) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's number among the distinct values, all their members in a row, and how many each has."""
    codes, distinct = pd.factorize(column.values, use_na_sentinel=False)
    if column.kind == "number":  # a table that was read apart from the training log
        labels = [as_id(value) if abs(value) <= 2**24 else "" for value in distinct]
    else:
        labels = ["" if code == UNKNOWN else column.labels.ids[code] for code in distinct.tolist()]
    split = [label and (label.split(BETWEEN_MEMBERS) if kind == "list" else [label]) for label in labels]
    return codes, np.array([*chain(*split)], dtype=object), np.array([*map(len, split)], dtype=np.int64)


def _nothing(rows: int, width: int) -> sparse.csr_array:
    return _rows(
        np.zeros(0, dtype=np.float32), np.zeros(0, dtype=np.int32), np.zeros(rows, dtype=bool), width
    )


def _rows(weights: np.ndarray, tokens: np.ndarray, sizes: np.ndarray, width: int) -> sparse.csr_array:
    starts = np.zeros(len(sizes) + 1, dtype=np.int32 if len(tokens) < 2**31 else np.int64)
    np.cumsum(sizes, out=starts[1:])
    return sparse.csr_array((weights, tokens, starts), shape=(len(sizes), width))
