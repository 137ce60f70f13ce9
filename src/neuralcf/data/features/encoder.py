"""Encode typed columns as weighted tokens, which a network looks up in one table of embeddings."""

from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from neuralcf.data.attributes import LIST_SEPARATOR, Attribute, Attributes, Kind, pack_kinds, unpack_kinds
from neuralcf.data.tensors import Tensors, pack, require, unpack_distinct, vector
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary, as_id

KNOTS = 8
"""The most knots, and so tokens, that a column of numbers gets."""
MIN_CATEGORY_ROWS = 2
"""A category in fewer rows gets no token, because it tells nothing about any other row."""


class Encoder:
    """Assigns token indices to the values of some columns. Make one with `fit`.

    A category is one token of weight 1. The n known members of a list have a weight of 1/sqrt(n) each. A
    number is interpolated linearly between the two knots around it, which are quantiles of its column. A
    missing or unknown value has no token.
    """

    def __init__(self, encoders: dict[str, "_NumberEncoder | _LabelEncoder"]) -> None:
        self._encoders = encoders
        ends = list(accumulate((len(encoder.tokens) for encoder in encoders.values()), initial=0))
        self.size = ends[-1]
        self.columns = {name: slice(*span) for name, span in zip(encoders, pairwise(ends), strict=True)}
        """Each column's range of tokens, which is empty for a column with nothing to learn from."""

    @classmethod
    def fit(cls, attributes: Attributes, counts: np.ndarray | None = None) -> Self:
        """Learn the tokens. `counts` is each row's number of training events; a row with none is skipped."""
        training_rows = attributes if counts is None else attributes.take(np.asarray(counts) > 0)
        return cls(
            {
                name: _NumberEncoder.fit(column) if column.kind == "number" else _LabelEncoder.fit(column)
                for name, column in training_rows.columns.items()
            }
        )

    def encode(self, attributes: Attributes) -> sparse.csr_array:
        """Return the rows x `size` float32 token weights. Columns are matched by name, in any letter case."""
        given = {name.lower(): column for name, column in attributes.columns.items()}
        blocks: list[sparse.csr_array] = [
            encoder.encode(given[name.lower()])
            if name.lower() in given and len(encoder.tokens)
            else _empty_csr(len(attributes), len(encoder.tokens))
            for name, encoder in self._encoders.items()
        ]
        if not blocks:
            return _empty_csr(len(attributes), 0)
        return sparse.hstack(blocks, format="csr")

    def pruned(self, attributes: Attributes) -> tuple[Self, np.ndarray]:
        """Return an encoder that stores no value which these rows lack, and each of its tokens' old index."""
        encoders: dict[str, _NumberEncoder | _LabelEncoder] = {}
        old_tokens = [np.zeros(0, np.int64)]
        for name, encoder in self._encoders.items():
            encoders[name], tokens = encoder.pruned(attributes.columns[name])
            old_tokens.append(self.columns[name].start + tokens)
        return type(self)(encoders), np.concatenate(old_tokens)

    def to_tensors(self, prefix: str) -> Tensors:
        """Return the encoder as arrays for a model file, with names that start with `prefix`."""
        tensors = pack_kinds(prefix, {name: encoder.kind for name, encoder in self._encoders.items()})
        for position, encoder in enumerate(self._encoders.values()):
            key = f"{prefix}.{position}"
            tensors |= (
                {key: encoder.tokens}
                if isinstance(encoder, _NumberEncoder)
                else pack(key, encoder.tokens.ids)
            )
        return tensors

    @classmethod
    def from_tensors(cls, prefix: str, tensors: Tensors) -> Self:
        """Invert `to_tensors`. Raise ValueError if the arrays are unsound."""
        encoders: dict[str, _NumberEncoder | _LabelEncoder] = {}
        for position, (name, kind) in enumerate(unpack_kinds(prefix, tensors).items()):
            key = f"{prefix}.{position}"
            if kind == "number":
                knots = vector(tensors, key, np.float32)
                require(np.isfinite(knots).all() and (knots[:-1] < knots[1:]).all(), key)
                encoders[name] = _NumberEncoder(knots)
            else:
                encoders[name] = _LabelEncoder(kind, unpack_distinct(key, tensors))
        return cls(encoders)


@dataclass(frozen=True)
class _NumberEncoder:
    """Encodes a column of numbers piecewise linearly. `tokens` holds the knots, in ascending order."""

    kind: ClassVar[Kind] = "number"
    tokens: np.ndarray

    @classmethod
    def fit(cls, column: Attribute) -> Self:
        """Place the knots at the column's distinct values if they are few, or else at its quantiles."""
        values = column.values[column.known]
        distinct = np.unique(values)
        if len(distinct) <= KNOTS:
            return cls(distinct)
        levels = np.linspace(0, 1, KNOTS)
        knots = np.unique(np.quantile(values, levels, method="nearest"))
        # Where one value fills most rows, its quantiles would leave no knots for the others.
        return cls(knots if 2 * len(knots) > KNOTS else np.quantile(distinct, levels, method="nearest"))

    def pruned(self, column: Attribute) -> tuple[Self, np.ndarray]:
        """Move each knot to the nearest remaining value, because a knot is some row's actual value."""
        values = np.unique(column.values[column.known])
        nearest = np.array([values[np.abs(values - knot).argmin()] for knot in self.tokens if len(values)])
        # Where several knots move to one value, the one that moves least keeps its token.
        order = np.argsort(np.abs(nearest - self.tokens[: len(nearest)]), kind="stable")
        knots, first_of_each = np.unique(nearest[order].astype(np.float32), return_index=True)
        return type(self)(knots), order[first_of_each]

    def encode(self, column: Attribute) -> sparse.csr_array:
        """Share each row's weight of 1 between the knots below and above its value."""
        values = column.values
        if column.kind != "number":  # the table was read without the model's schema
            import pandas as pd

            values = np.append(pd.to_numeric(column.labels.ids, errors="coerce"), np.nan)[values]
        known = ~np.isnan(values)
        last = len(self.tokens) - 1
        position = np.interp(values[known], self.tokens, np.arange(last + 1))
        below = position.astype(np.int32)
        upper = (position - below).astype(np.float32)
        tokens = np.stack([below, np.minimum(below + 1, last)], axis=1).ravel()
        weights = _csr(np.stack([1 - upper, upper], axis=1).ravel(), tokens, 2 * known, last + 1)
        weights.eliminate_zeros()
        return weights


@dataclass(frozen=True)
class _LabelEncoder:
    """Encodes a column of categories or of lists, with a token for each category or list member."""

    kind: Kind
    tokens: Vocabulary

    @classmethod
    def fit(cls, column: Attribute) -> Self:
        """Give a token to each category that is in at least MIN_CATEGORY_ROWS rows."""
        import pandas as pd

        codes, members, sizes = _split_members(column, column.kind)
        member_codes, distinct = pd.factorize(members, sort=True)
        rows = np.bincount(member_codes, np.repeat(np.bincount(codes), sizes))
        return cls(column.kind, Vocabulary(distinct[rows >= MIN_CATEGORY_ROWS]))

    def pruned(self, column: Attribute) -> tuple[Self, np.ndarray]:
        """Drop the tokens that the column does not use, and also return the old indices of the rest."""
        used = np.setdiff1d(self.tokens.indices(_split_members(column, self.kind)[1]), UNKNOWN)
        return type(self)(self.kind, Vocabulary(self.tokens.ids[used])), used

    def encode(self, column: Attribute) -> sparse.csr_array:
        """Encode each distinct value once, and then repeat the result for the rows that have it."""
        codes, members, sizes = _split_members(column, self.kind)
        tokens = self.tokens.indices(members)
        value_of_token = np.repeat(np.arange(len(sizes)), sizes)[tokens != UNKNOWN]
        sizes = np.bincount(value_of_token, minlength=len(sizes))
        weights = (sizes[value_of_token] ** -0.5).astype(np.float32)
        return _csr(weights, tokens[tokens != UNKNOWN], sizes, len(self.tokens))[codes]


def _split_members(column: Attribute, kind: Kind) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split a column's distinct values into their members. A category has one, and a missing value none.

    Return each row's index among the distinct values, all their members end to end, and how many each has.
    """
    if column.kind == "number":  # the table was read without the model's schema
        distinct, codes = np.unique(column.values, return_inverse=True)
        labels = [as_id(value) if abs(value) <= 2**24 else "" for value in distinct]
    else:
        is_used = np.bincount(column.values + 1, minlength=1) > 0  # UNKNOWN is counted first
        codes, distinct = (np.cumsum(is_used) - 1)[column.values + 1], np.flatnonzero(is_used) - 1
        labels = ["" if code == UNKNOWN else column.labels.ids[code] for code in distinct.tolist()]
    split = [label and (label.split(LIST_SEPARATOR) if kind == "list" else [label]) for label in labels]
    return codes, np.array([*chain(*split)], dtype=object), np.array([*map(len, split)], dtype=np.int64)


def _empty_csr(rows: int, width: int) -> sparse.csr_array:
    return _csr(np.zeros(0, dtype=np.float32), np.zeros(0, dtype=np.int32), np.zeros(rows, dtype=bool), width)


def _csr(weights: np.ndarray, tokens: np.ndarray, sizes: np.ndarray, width: int) -> sparse.csr_array:
    """Build a sparse matrix from its entries in row order, and the number of entries in each row."""
    starts = np.zeros(len(sizes) + 1, dtype=np.int32 if len(tokens) < 2**31 else np.int64)
    np.cumsum(sizes, out=starts[1:])
    return sparse.csr_array((weights, tokens, starts), shape=(len(sizes), width))
