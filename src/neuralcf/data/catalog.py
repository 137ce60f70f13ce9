"""The catalogue: every item's id, title and feature columns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from neuralcf.data.attributes import Attributes
from neuralcf.data.tensors import Tensors, pack, require, unpack, unpack_distinct
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary


@dataclass(frozen=True, eq=False, repr=False)
class Catalog:
    """The items that a log or a model knows, with one row for each item index.

    A catalogue never changes: its methods return a new one. An item in it need not have any events.

    Attributes:
        ids: The items' ids.
        titles: A string for each item, for display, which is empty where the item has no title.
            None if no titles were given.
        features: Typed columns, such as a genre or a price. None if no features were given.
    """

    ids: Vocabulary
    titles: np.ndarray | None = None
    features: Attributes | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        columns = [] if self.titles is None else ["titles"]
        columns += () if self.features is None else self.features.names
        return f"<Catalog: {len(self):,} items{' with ' if columns else ''}{', '.join(columns)}>"

    @property
    def has_features(self) -> np.ndarray:
        """A mask of the items that have a value in some feature column."""
        return np.zeros(len(self), dtype=bool) if self.features is None else self.features.known

    def take(self, rows: np.ndarray) -> Self:
        """Return the items that a mask or an array of distinct indices selects, indexed from 0."""
        return type(self)(
            Vocabulary(self.ids.ids[rows]),
            None if self.titles is None else self.titles[rows],
            None if self.features is None else self.features.take(rows),
        )

    def reindexed(self, ids: Vocabulary) -> Self:
        """Return a catalogue of exactly these ids. One that is new has no title and no feature values."""
        titles = None
        if self.titles is not None:
            rows = ids.indices(self.ids.ids)
            titles = np.full(len(ids), "", dtype=object)
            titles[rows[rows != UNKNOWN]] = self.titles[rows != UNKNOWN]
        features = None if self.features is None else self.features.reindexed(self.ids, ids)
        return type(self)(ids, titles, features)

    def extended(self, newer: "Catalog") -> Self:
        """Return this catalogue updated by a newer one. Known items keep their indices, and new ones follow.

        A title or a feature value in `newer` replaces the old one, but a missing one erases nothing.
        Feature columns that only `newer` has are ignored, because a fitted model has no use for them.
        """
        ids = self.ids.extended(newer.ids)
        rows = ids.indices(newer.ids.ids)
        titles = None
        if self.titles is not None or newer.titles is not None:
            titles = np.full(len(ids), "", dtype=object)
            if self.titles is not None:
                titles[: len(self)] = self.titles
            if newer.titles is not None:
                has_title = newer.titles != ""
                titles[rows[has_title]] = newer.titles[has_title]
        features = None if self.features is None else self.features.overlaid(newer.features, rows, len(ids))
        return type(self)(ids, titles, features)

    def with_fallback_titles(self, titles: np.ndarray) -> Self:
        """Return a catalogue in which each item that has no title takes its entry of `titles`."""
        own = titles if self.titles is None else self.titles
        return replace(self, titles=np.where(own == "", titles, own))

    def joined(self, item_table: "Catalog") -> Self:
        """Return this catalogue joined to an item table by id. This can change every item's index.

        The table's titles go to the items that have none. If the table has features, they replace all
        earlier ones, its other items are added, and the ids are sorted. Titles alone add no items.
        """
        catalog = self
        if item_table.features is not None:
            ids = Vocabulary(sorted({*self.ids.ids, *item_table.ids.ids}))
            catalog = replace(self, features=None).reindexed(ids)
        aligned = item_table.reindexed(catalog.ids)
        if aligned.features is not None:
            catalog = replace(catalog, features=aligned.features)
        return catalog if aligned.titles is None else catalog.with_fallback_titles(aligned.titles)

    def to_tensors(self) -> Tensors:
        """Return the catalogue as the arrays `items.*`, `titles.*` and `item_features.*` of a model file."""
        tensors = pack("items", self.ids.ids)
        if self.titles is not None:
            tensors |= pack("titles", self.titles)
        if self.features is not None:
            tensors |= self.features.to_tensors("item_features")
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        """Rebuild a catalogue from the output of `to_tensors`. Raise ValueError if the arrays are unsound."""
        ids = unpack_distinct("items", tensors)
        titles = unpack("titles", tensors) if "titles.offsets" in tensors else None
        require(titles is None or len(titles) == len(ids), "titles")
        return cls(ids, titles, Attributes.from_tensors_if_present("item_features", tensors, len(ids)))
