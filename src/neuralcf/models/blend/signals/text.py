"""Text: how much an item's words, or its vector, are like those of the history's items."""

from typing import Self

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.run import Run
from neuralcf.core.spelling import option
from neuralcf.data.interactions import Interactions
from neuralcf.models.blend.signals import tables
from neuralcf.models.blend.signals.affinity import Tables, TableSignal
from neuralcf.models.blend.signals.base import BlendLog, LogSignal


class Text(TableSignal):
    """The cosines of the items' TF-IDF vectors, and of the vectors that were given for them."""

    name = "text"
    table_names = ("words", "vectors")
    favours_new_items = True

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
        names = ["words"] * bool(catalog.has_text.any()) + ["vectors"]
        if isinstance(before, Text):
            if before.log.data.catalog is catalog:
                return before.tables
            names = list(before.tables)
        found = {"words": tables.text_cosines(item_tfidf(catalog), run.threads)} if "words" in names else {}
        if "vectors" in names and catalog.vectors is not None:
            found["vectors"] = tables.vector_cosines(catalog.vectors, run.threads)
        return found

    def for_baskets(self) -> Self:
        return self.over_baskets()
