"""The catalogue: every item's id, text, vector and feature columns."""

import hashlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.attributes import Attributes
from neuralcf.data.tensors import Tensors, matrix, pack, require, unpack, unpack_distinct
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary


@dataclass(frozen=True, eq=False, repr=False)
class Catalog:
    """The items that a log or a model knows, with one row for each item index.

    A catalogue never changes: its methods return a new one. An item in it need not have any events.

    Attributes:
        ids: The items' ids.
        titles: A string for each item, which is shown beside its id, and is empty where the item has no
            title. None if no titles were given.
        features: Typed columns, such as a genre or a price. None if no features were given.
        descriptions: Each item's other text, likewise, with a line for each column that it came from.
        vectors: A float32 row for each item, from an embedding model, which is all zeros where the item has
            no vector. None if no vectors were given.
        latest_table: The typed columns of the item table that an update brought, which filters read in place
            of `features`. None if there has been no such update.
    """

    ids: Vocabulary
    titles: np.ndarray | None = None
    features: Attributes | None = None
    descriptions: np.ndarray | None = None
    vectors: np.ndarray | None = None
    latest_table: Attributes | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        columns = [name for name in ("titles", "descriptions", "vectors") if getattr(self, name) is not None]
        columns += () if self.features is None else self.features.names
        return f"<Catalog: {len(self):,} items{' with ' if columns else ''}{', '.join(columns)}>"

    @property
    def has_features(self) -> np.ndarray:
        """A mask of the items that have a value in some feature column."""
        return np.zeros(len(self), dtype=bool) if self.features is None else self.features.known

    @property
    def has_text(self) -> np.ndarray:
        """A mask of the items that have a title or a description."""
        return _filled(self.titles, len(self)) | _filled(self.descriptions, len(self))

    @property
    def has_vector(self) -> np.ndarray:
        """A mask of the items that have a vector."""
        return _filled(self.vectors, len(self))

    @property
    def has_content(self) -> np.ndarray:
        """A mask of the items that have text or a vector."""
        return self.has_text | self.has_vector

    @property
    def text_digest(self) -> str:
        """A SHA-256 hash of the titles and the descriptions, which a log's `digest` may leave out."""
        sha256 = hashlib.sha256()
        for name, array in Catalog(self.ids, self.titles, None, self.descriptions).to_tensors().items():
            sha256.update(f"{name} {len(array)}".encode() + array.tobytes())
        return sha256.hexdigest()

    def take(self, rows: np.ndarray) -> Self:
        """Return the items that a mask or an array of distinct indices selects, indexed from 0."""
        return type(self)(
            Vocabulary(self.ids.ids[rows]),
            None if self.titles is None else self.titles[rows],
            None if self.features is None else self.features.take(rows),
            None if self.descriptions is None else self.descriptions[rows],
            None if self.vectors is None else self.vectors[rows],
            None if self.latest_table is None else self.latest_table.take(rows),
        )

    def reindexed(self, ids: Vocabulary) -> Self:
        """Return a catalogue of exactly these ids. One that is new has no text, vector or feature values."""
        rows = ids.indices(self.ids.ids)
        return type(self)(
            ids,
            _overlaid(None, self.titles, rows, len(ids)),
            None if self.features is None else self.features.reindexed(self.ids, ids),
            _overlaid(None, self.descriptions, rows, len(ids)),
            _overlaid(None, self.vectors, rows, len(ids)),
            None if self.latest_table is None else self.latest_table.reindexed(self.ids, ids),
        )

    def extended(self, newer: "Catalog") -> Self:
        """Return this catalogue updated by a newer one. Known items keep their indices, and new ones follow.

        A text, a vector or a feature value in `newer` replaces the old one, but a missing one erases nothing.
        Vectors and feature columns that only `newer` has are ignored: a fitted model has no use for them.
        """
        ids = self.ids.extended(newer.ids)
        rows = ids.indices(newer.ids.ids)
        vectors = None
        if self.vectors is not None:
            if newer.vectors is not None and newer.vectors.shape[1] != self.vectors.shape[1]:
                raise NeuralCFError(
                    f"The new item vectors have {newer.vectors.shape[1]} numbers each, and the model's have "
                    f"{self.vectors.shape[1]}. Make them with the same embedding model, or train again."
                )
            vectors = _overlaid(self.vectors, newer.vectors, rows, len(ids))
        return type(self)(
            ids,
            _overlaid(self.titles, newer.titles, rows, len(ids)),
            None if self.features is None else self.features.overlaid(newer.features, rows, len(ids)),
            _overlaid(self.descriptions, newer.descriptions, rows, len(ids)),
            vectors,
            None if self.latest_table is None else self.latest_table.reindexed(self.ids, ids),
        )

    def with_latest_table(self, table: "Catalog") -> Self:
        """Return this catalogue with another's columns for filters to read. No input of a model changes."""
        features = Attributes({}, len(table)) if table.features is None else table.features
        return replace(self, latest_table=features.reindexed(table.ids, self.ids))

    def with_fallback_titles(self, titles: np.ndarray) -> Self:
        """Return a catalogue in which each item that has no title takes its entry of `titles`."""
        own = titles if self.titles is None else self.titles
        return replace(self, titles=np.where(own == "", titles, own))

    def joined(self, item_table: "Catalog", add_items: bool = False) -> Self:
        """Return this catalogue joined to an item table by id. This can change every item's index.

        The table's titles go to the items that have none, and its descriptions replace earlier ones. Its
        features and its vectors, if it has any, replace all earlier ones. If it has either, or with
        `add_items`, its other items are added and the ids are sorted. Otherwise text adds no items.
        """
        catalog = self
        if add_items or item_table.features is not None or item_table.vectors is not None:
            catalog = self.reindexed(Vocabulary(sorted({*self.ids.ids, *item_table.ids.ids})))
        aligned = item_table.reindexed(catalog.ids)
        rows = np.arange(len(catalog))
        catalog = replace(
            catalog,
            features=catalog.features if aligned.features is None else aligned.features,
            descriptions=_overlaid(catalog.descriptions, aligned.descriptions, rows, len(rows)),
            latest_table=catalog.latest_table if aligned.features is None else None,
            vectors=catalog.vectors if aligned.vectors is None else aligned.vectors,
        )
        return catalog if aligned.titles is None else catalog.with_fallback_titles(aligned.titles)

    def to_tensors(self) -> Tensors:
        """Return the catalogue as the arrays of a model file."""
        tensors = pack("items", self.ids.ids)
        for name, texts in (("titles", self.titles), ("descriptions", self.descriptions)):
            if texts is not None:
                tensors |= pack(name, texts)
        if self.features is not None:
            tensors |= self.features.to_tensors("item_features")
        if self.latest_table is not None:
            tensors |= self.latest_table.to_tensors("item_table")
        if self.vectors is not None:
            tensors["item_vectors"] = self.vectors
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        """Rebuild a catalogue from the output of `to_tensors`. Raise ValueError if the arrays are unsound."""
        ids = unpack_distinct("items", tensors)
        vectors = tensors.get("item_vectors")
        if vectors is not None:
            require(vectors.ndim == 2 and vectors.size and np.isfinite(vectors).all(), "item_vectors")
            vectors = matrix(tensors, "item_vectors", len(ids), vectors.shape[1])
        return cls(
            ids,
            _texts_if_present("titles", tensors, len(ids)),
            Attributes.from_tensors_if_present("item_features", tensors, len(ids)),
            _texts_if_present("descriptions", tensors, len(ids)),
            vectors,
            Attributes.from_tensors_if_present("item_table", tensors, len(ids)),
        )


def _filled(column: np.ndarray | None, size: int) -> np.ndarray:
    """Return a mask of the rows of texts or of vectors that are not empty."""
    if column is None:
        return np.zeros(size, dtype=bool)
    return np.asarray(column != "" if column.ndim == 1 else column.any(axis=1))


def _overlaid(
    old: np.ndarray | None, newer: np.ndarray | None, rows: np.ndarray, size: int
) -> np.ndarray | None:
    """Return texts or vectors padded to `size` rows, with those of `newer` written at `rows`.

    One that is empty, or whose row is UNKNOWN, is left out.
    """
    like = newer if old is None else old
    if like is None:
        return None
    column = np.full(size, "", object) if like.ndim == 1 else np.zeros((size, like.shape[1]), np.float32)
    if old is not None:
        column[: len(old)] = old
    if newer is not None:
        written = _filled(newer, len(newer)) & (rows != UNKNOWN)
        column[rows[written]] = newer[written]
    return column


def _texts_if_present(name: str, tensors: Tensors, size: int) -> np.ndarray | None:
    texts = unpack(name, tensors) if f"{name}.offsets" in tensors else None
    require(texts is None or len(texts) == size, name)
    return texts
