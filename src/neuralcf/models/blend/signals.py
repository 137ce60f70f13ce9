"""The blend's signals, other than its networks: what each says of every item, for a block of requests."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, pack, pack_square
from neuralcf.models.blend.histories import BasketReader, HistoryReader, WeightedHistories
from neuralcf.models.blend.priors import Column, Priors
from neuralcf.ranking.products import dense_product
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.top_k import mean_of_largest

TABLE_MEMBERS = {
    "cooccurrence": "cooccurrence",
    "after": "next",
    "before": "next",
    "ease": "ease",
    "words": "text",
    "vectors": "text",
    "basket cooccurrence": "baskets",
    "basket ease": "baskets",
}
"""Each item-to-item table, with the member that it belongs to."""
TEXT_TABLES = ("words", "vectors")
LOG_FLOOR = np.float32(0.001)
BEST_COUNT = 10


NEW_ITEM_TEXT = Column("text", "new item's text")


class NewItems(NamedTuple):
    """The items that nobody has liked yet. Their text counts once more, in place of the signals they lack."""

    mask: np.ndarray
    text_affinities: list[int]
    """The positions of the affinities of text."""


@dataclass(frozen=True)
class SignalBlock:
    """The signals of B requests for all I items."""

    histories: WeightedHistories
    priors: np.ndarray
    """[distinct times, P, I]: what is known of an item whoever asks, such as the log of its trend."""
    prior_rows: np.ndarray
    """Each request's position on the first axis of `priors`."""
    affinities: np.ndarray
    """[B, A, I]: how well each item goes with the request's history, by each measure."""
    scales: np.ndarray
    """[B, A]: one over the mean of the ten best affinities among the items that the request has not seen."""
    new_items: NewItems | None

    def features(self, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return some cells' columns: priors, scaled affinities, their logs, and a new item's text."""
        affinities = self.affinities[rows, :, items]
        scaled = affinities * self.scales[rows]
        parts = [self.priors[self.prior_rows[rows], :, items], scaled, _log(affinities)]
        if new := self.new_items:
            parts.append((scaled[..., new.text_affinities].mean(axis=-1) * new.mask[items])[..., None])
        return np.concatenate(parts, axis=-1, dtype=np.float32)

    def weighted_sum(self, weights: np.ndarray) -> np.ndarray:
        """Return the [B, I] sums of all items' columns under each request's own weights."""
        priors, affinities = self.priors.shape[1], self.affinities.shape[1]
        of_priors, of_scaled = weights[:, :priors], weights[:, priors : priors + affinities]
        of_logs = weights[:, priors + affinities : priors + 2 * affinities]
        if len(self.priors) == 1:
            scores = of_priors @ self.priors[0]
        else:
            scores = (of_priors[:, None] @ self.priors[self.prior_rows])[:, 0]
        of_scaled = of_scaled * self.scales
        for row, values in enumerate(self.affinities):  # one row's values stay in the cache
            scores[row] += of_scaled[row] @ values + of_logs[row] @ _log(values)
        if (new := self.new_items) and len(items := np.flatnonzero(new.mask)):
            for place in new.text_affinities:
                factors = weights[:, -1:] * self.scales[:, place, None] / len(new.text_affinities)
                scores[:, items] += factors * self.affinities[:, place, items]
        return scores


def _log(affinities: np.ndarray) -> np.ndarray:
    """Return ln(1 + max(x, 0) / LOG_FLOOR), which is 0 where there is no affinity."""
    values = np.maximum(affinities, 0)
    values *= 1 / LOG_FLOOR
    values += 1
    return np.log(values, out=values)


class Signals:
    """Computes the signals of one log's fitted members. It never changes."""

    def __init__(
        self,
        data: Interactions,
        members: tuple[str, ...],
        tables: dict[str, sparse.csr_array],
        scorers: dict[str, Scorer[Any]],
        grades: tuple[str, ...] = (),
        priors: Priors | None = None,
        reader: HistoryReader | BasketReader | None = None,
    ) -> None:
        """`tables` are named as in TABLE_MEMBERS, and `scorers` are members that give one affinity each.

        `reader` gives the items over which the tables are summed: by default, a request's history.
        """
        self.data, self.members, self.tables, self.scorers = data.with_neutral, members, tables, scorers
        self.grades = grades
        self.priors = priors or Priors(data, members, grades)
        self.read_histories = reader or HistoryReader(self.data, grades)
        self.affinity_columns = [
            Column(TABLE_MEMBERS[table], f"{table} {way}")
            for way in self.read_histories.ways
            for table in tables
        ] + [Column(name, f"{name} all") for name in scorers]

    @property
    def columns(self) -> list[Column]:
        """What each of `SignalBlock.features` is."""
        logs = [column._replace(name=f"{column.name} log") for column in self.affinity_columns]
        of_new_items = [NEW_ITEM_TEXT] if self.new_items else []
        return [*self.priors.columns, *self.affinity_columns, *logs, *of_new_items]

    @cached_property
    def new_items(self) -> NewItems | None:
        """What the last of the columns is computed from, or None if there is no text."""
        of_text = [place for place, column in enumerate(self.affinity_columns) if column.member == "text"]
        return NewItems(self.priors.is_new, of_text) if of_text else None

    def to_tensors(self) -> Tensors:
        """Return the tables as the arrays of a model file. The priors are counted anew from the log."""
        return pack("grades", list(self.grades)) | {
            key: array
            for name, table in self.tables.items()
            for key, array in pack_square(name, table).items()
        }

    def __call__(self, query: Query) -> SignalBlock:
        histories = self.read_histories(query)
        affinities = self._affinities(query, histories)
        # The request's own items are set aside, as they would otherwise be most of its best.
        seen = histories.seen_rows, slice(None), histories.seen_items
        of_seen = affinities[seen]
        affinities[seen] = 0
        flat = affinities.reshape(-1, affinities.shape[2])
        best = mean_of_largest(flat, min(BEST_COUNT, flat.shape[1]))
        affinities[seen] = of_seen
        scales = 1 / np.maximum(best, LOG_FLOOR).reshape(affinities.shape[:2])
        return SignalBlock(histories, *self.priors(query), affinities, scales, self.new_items)

    def _affinities(self, query: Query, histories: WeightedHistories) -> np.ndarray:
        items = len(self.data.items)
        parts = [scorer(query)[:, None] for scorer in self.scorers.values()]
        if self.tables:
            parts.insert(
                0, dense_product(histories.weights, self.joined_tables).reshape(len(query), -1, items)
            )
        if len(parts) == 1:
            return parts[0]
        return np.concatenate([np.empty((len(query), 0, items), np.float32), *parts], axis=1)

    @cached_property
    def joined_tables(self) -> sparse.csr_array:
        """The tables side by side, so that one product gives all their affinities."""
        return sparse.hstack(list(self.tables.values()), format="csr")
