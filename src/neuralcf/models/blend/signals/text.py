"""Text: how much an item's words, or its vector, are like those of the history's items."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.run import Run
from neuralcf.core.spelling import option
from neuralcf.data.catalog import Catalog
from neuralcf.data.interactions import Interactions
from neuralcf.data.tensors import Tensors
from neuralcf.models.blend.signals import tables
from neuralcf.models.blend.signals.affinity import Tables, TableSignal
from neuralcf.models.blend.signals.base import BlendLog, LogSignal

SQUARED_WORDS = "squared words"
_WORD_POWERS = {"words": 1, SQUARED_WORDS: 2}


class Text(TableSignal):
    """The squared cosines of the items' TF-IDF vectors, and the cosines of the vectors given for them.

    Squaring lets one close match outweigh many that share a common word. A model of release 2 has the plain
    cosines, as the table "words".
    """

    name = "text"
    topic = "text"
    table_names = ("words", SQUARED_WORDS, "vectors")
    favours_new_items = True

    _later: tuple[Tensors, dict[str, sparse.coo_array]] | None = None
    """The items that a live blend last added, and their links, which are slow to find."""

    @classmethod
    def suits(cls, data: Interactions) -> bool:
        return bool(data.catalog.has_content.any())

    @classmethod
    def check(cls, data: Interactions) -> None:
        if not cls.suits(data):
            raise NeuralCFError(f"The member text needs titles or vectors. Give {option('item_features')}.")

    @classmethod
    def count(cls, log: BlendLog, run: Run, earlier: dict[str, LogSignal]) -> Tables:
        """Reuse the earlier tables if the catalogue is the same. An update adds no new kind of table."""
        from neuralcf.data.features.text import item_tfidf

        catalog, before = log.data.catalog, earlier.get(cls.name)
        names = [SQUARED_WORDS] * bool(catalog.has_text.any()) + ["vectors"]
        if isinstance(before, Text):
            if before.log.data.catalog is catalog:
                return before.tables
            names = list(before.tables)
        found = {
            name: tables.text_cosines(item_tfidf(catalog), run.threads, power)
            for name, power in _WORD_POWERS.items()
            if name in names
        }
        if "vectors" in names and catalog.vectors is not None:
            found["vectors"] = tables.vector_cosines(catalog.vectors, run.threads)
        return found

    def following(self, log: BlendLog) -> Self:
        """Return the signal in which the items that were described after training have links too."""
        other, catalog, known = super().following(log), log.data.catalog, len(self.log.data.items)
        if len(added := known + np.flatnonzero(catalog.has_content[known:])):
            described = catalog.take(np.append(np.arange(known), added))
            key = described.take(np.arange(known, len(described))).to_tensors()
            if self._later is None or not _are_equal(self._later[0], key):
                self._later = key, self._links_of_later_items(described)
            places, size = np.append(np.arange(known), added).astype(np.int32), len(catalog)
            for name, links in self._later[1].items():
                entries = links.data, (places[links.row], places[links.col])
                other.tables[name] = other.tables[name] + sparse.csr_array(entries, (size, size))
        return other

    def _links_of_later_items(self, described: Catalog) -> dict[str, sparse.coo_array]:
        from neuralcf.data.features.text import item_tfidf

        vectors: dict[str, Any] = {
            name: item_tfidf(described) for name in _WORD_POWERS if name in self.tables
        }
        if "vectors" in self.tables and described.vectors is not None:
            vectors["vectors"] = tables.centred_units(described.vectors)
        return {
            name: tables.links_of_later_items(self.tables[name], units, _WORD_POWERS.get(name, 1))
            for name, units in vectors.items()
        }

    def for_baskets(self) -> Self:
        return self.over_baskets()


def _are_equal(one: Tensors, other: Tensors) -> bool:
    return one.keys() == other.keys() and all(one[name].tobytes() == other[name].tobytes() for name in one)
