"""The ranker: a weight for each named feature, which varies with the kind of request.

A request's weights are the sum of some weight sets, each times its share for that request. So a visitor with
one item is not answered as a regular customer is.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from neuralcf.data.tensors import Tensors, matrix, pack, require, unpack
from neuralcf.pipeline.constants import HISTORY_LENGTHS
from neuralcf.pipeline.weighted_histories import WeightedHistories

FRESH_COUNTS = "fresh counts"
"""The weight set for requests soon after the log's end, while its latest trends still hold."""
WEIGHT_SETS = (
    "every request",
    "idle",
    "cold user",
    *(f"{users} {length}" for users in ("known", "cold") for length in HISTORY_LENGTHS),
    "no history",
    FRESH_COUNTS,
)
SEEN = "seen items"
"""The weight set that only the items of a request's own history get."""

_LOG_LENGTHS = np.log(HISTORY_LENGTHS)
_BY_LENGTH = np.column_stack(
    [
        np.interp(np.log(np.arange(HISTORY_LENGTHS[-1] + 1).clip(1)), _LOG_LENGTHS, peak)
        for peak in np.eye(len(HISTORY_LENGTHS))
    ]
)


def set_shares(histories: WeightedHistories, is_cold: np.ndarray, freshness: np.ndarray) -> np.ndarray:
    """Return each request's share of each of WEIGHT_SETS.

    That of "idle" grows from -1 to 1 with the time since the last like. The sets for a history's length are
    interpolated, and known and cold users each have their own.
    """
    by_length, cold = _BY_LENGTH[np.minimum(histories.lengths, HISTORY_LENGTHS[-1])], is_cold[:, None]
    idle = np.tanh(histories.idle[:, None] / 3) * 2 - 1
    parts = [
        np.ones_like(idle),
        idle,
        cold,
        by_length * ~cold,
        by_length * cold,
        histories.lengths[:, None] == 0,
        freshness[:, None],
    ]
    return np.concatenate(parts, axis=1, dtype=np.float32)


@dataclass(frozen=True)
class Ranker:
    """The weights of some features."""

    features: tuple[str, ...]
    weights: np.ndarray
    """A row for each of WEIGHT_SETS, and a column for each feature."""
    seen_weights: np.ndarray

    @classmethod
    def of(cls, features: Sequence[str], weights: Sequence[float]) -> Self:
        """Return the ranker that gives every request these weights."""
        table = np.zeros((len(WEIGHT_SETS), len(features)), np.float32)
        table[0] = weights
        return cls(tuple(features), table, np.zeros(len(features), np.float32))

    def with_weights_of(self, other: "Ranker") -> Self:
        """Return this ranker with another's weights for the features that both have."""
        theirs = {name: column for column, name in enumerate(other.features)}
        own = [column for column, name in enumerate(self.features) if name in theirs]
        columns = [theirs[self.features[column]] for column in own]
        weights, seen_weights = self.weights.copy(), self.seen_weights.copy()
        weights[:, own], seen_weights[own] = other.weights[:, columns], other.seen_weights[columns]
        return replace(self, weights=weights, seen_weights=seen_weights)

    def for_features(self, features: Sequence[str]) -> "Ranker":
        """Return the ranker of these features. One that has no weights here gets 0."""
        return Ranker.of(features, [0.0] * len(features)).with_weights_of(self)

    def plus(self, weight_set: str, changes: Mapping[str, float]) -> Self:
        """Return this ranker with amounts added to some features' weights in one set."""
        weights = self.weights.copy()
        weights[WEIGHT_SETS.index(weight_set)] += [changes.get(name, 0.0) for name in self.features]
        return replace(self, weights=weights)

    def without(self, features: Collection[str]) -> "Ranker":
        """Return this ranker with 0 for some features."""
        return self.with_weights_of(Ranker.of(tuple(features), [0.0] * len(features)))

    def to_tensors(self, name: str) -> Tensors:
        """Return the weights, and the names of their rows and columns, as the arrays of a model file."""
        names = pack(f"{name}.features", self.features) | pack(f"{name}.sets", (*WEIGHT_SETS, SEEN))
        return names | {f"{name}.weights": np.vstack([self.weights, self.seen_weights])}

    @classmethod
    def from_tensors(cls, name: str, tensors: Tensors, features: Sequence[str] | None = None) -> "Ranker":
        """Return a file's ranker, for these features if they are given.

        What the file has no weights for gets 0.
        """
        stored, sets = (unpack(f"{name}.{part}", tensors).tolist() for part in ("features", "sets"))
        known_sets, features = (*WEIGHT_SETS, SEEN), stored if features is None else features
        require(set(stored) <= set(features) and set(sets) <= set(known_sets), name)
        require(len(set(stored)) == len(stored) and len(set(sets)) == len(sets), name)
        table = np.zeros((len(known_sets), len(stored)), np.float32)
        table[[known_sets.index(one) for one in sets]] = matrix(
            tensors, f"{name}.weights", len(sets), len(stored)
        )
        return cls(tuple(stored), table[:-1], table[-1]).for_features(features)
