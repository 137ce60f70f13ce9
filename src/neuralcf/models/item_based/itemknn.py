"""Item-based nearest neighbours."""

from typing import Any, ClassVar, Literal

import numpy as np
from scipy import sparse

from neuralcf.core.run import Run
from neuralcf.core.settings import Settings, log_range, one_of, setting
from neuralcf.core.spelling import option
from neuralcf.data.interactions import Interactions
from neuralcf.models.item_based.cooccurrence import nearest_items, require_neighbour_memory
from neuralcf.models.item_based.linear import NeighbourhoodScorer
from neuralcf.ranking.products import dense_product
from neuralcf.ranking.validation import Validation

_K1, _B = 1.2, 0.75  # BM25's usual constants
_LEAST_IDF = 0.01  # it would be negative for a user who has everything
_MOST_ITEMS_TO_TUNE = 10_000


class ItemKNNSettings(Settings):
    neighbours: int | None = setting(
        None,
        "The number of similar items that are kept for each item.",
        ge=1,
        search=one_of(25, 50, 100, 200, 500, 1000),
    )
    shrink: float | None = setting(
        None,
        "A constant added to the denominator of the cosine, which lowers the similarities of rare items.",
        ge=0,
        search=log_range(1, 1000),
    )
    weighting: Literal["bm25", "none"] = setting(
        "bm25",
        "How the user-item matrix is weighted. bm25 gives less weight to very active users and popular "
        "items.",
        search=one_of("bm25", "none"),
    )

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {"neighbours": 111, "shrink": 298.0, "weighting": "bm25"}
    }


class ItemKNNScorer(NeighbourhoodScorer[ItemKNNSettings]):
    """Item-based nearest neighbours, by cosine similarity.

    An item's score is the sum of its similarities to those of its neighbours that the user has.

    Deshpande and Karypis, "Item-Based Top-N Recommendation Algorithms", ACM TOIS 2004.

    The cosines are shrunk, and the preset has the values that Ferrari Dacrema et al. (TOIS 2021) tuned for
    MovieLens 1M. `weighting=bm25` weighs a user with n items by `ln(1 + items / (1 + n))`, which is never
    negative.
    """

    name = "itemknn"
    Settings = ItemKNNSettings

    @classmethod
    def resolve_settings(cls, settings: ItemKNNSettings, data: Interactions) -> ItemKNNSettings:
        return settings.filled(neighbours=100, shrink=100.0 if settings.weighting == "bm25" else 10.0)

    def tuned_settings(self, data: Interactions) -> tuple[str, ...]:
        return ("neighbours", "shrink") if len(data.items) <= _MOST_ITEMS_TO_TUNE else ()

    def solve(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        neighbours, matrix, item_weights = (
            self.settings.neighbours or 0,
            data.matrix,
            np.ones(len(data.items)),
        )
        remedy = f"Lower neighbours, or use {option('model', 'ials')}."
        require_neighbour_memory(matrix, neighbours, self.name, remedy)
        if self.settings.weighting == "bm25":  # an item is a document, and its users are its words
            idf = np.log(len(data.items) / (1 + data.activity)).clip(_LEAST_IDF)
            item_weights = (_K1 + 1) / (1 + _K1 * (1 - _B + _B * data.popularity / data.popularity.mean()))
            matrix = (sparse.diags_array(idf) @ matrix @ sparse.diags_array(item_weights)).tocsr()
        similarities = nearest_items(matrix, neighbours, run.threads, shrink=self.settings.shrink or 0)
        self.weights = (similarities @ sparse.diags_array(item_weights)).T.tocsr().astype(np.float32)

    def score_histories(self, histories: sparse.csr_array) -> np.ndarray:
        return dense_product(histories, self.weights)
