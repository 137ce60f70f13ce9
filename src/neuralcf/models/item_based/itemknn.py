"""ItemKNN: an item's score is the sum of its similarities to those of its neighbours that the user has."""

from typing import Any, ClassVar, Literal

import numpy as np
from scipy import sparse

from neuralcf.core.run import Run
from neuralcf.core.settings import Settings, log_range, one_of, setting
from neuralcf.data.interactions import Interactions
from neuralcf.evaluation.validation import Validation
from neuralcf.kernels.sparse import row_products
from neuralcf.models.closed_form import FromNeighbours
from neuralcf.models.item_based.cooccurrence import closest, require_room

_K1, _B = 1.2, 0.75
_LEAST_IDF = 0.01  # it would be negative for a user who has everything
_SEARCH_UP_TO = 10_000


class ItemKNNSettings(Settings):
    neighbours: int | None = setting(
        None, "How many similar items each keeps.", ge=1, search=one_of(25, 50, 100, 200, 500, 1000)
    )
    shrink: float | None = setting(
        None, "Added to the cosine's divisor, to distrust rare items.", ge=0, search=log_range(1, 1000)
    )
    weighting: Literal["bm25", "none"] = setting(
        "bm25", "bm25 counts busy users and popular items for less.", search=one_of("bm25", "none")
    )

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {"neighbours": 111, "shrink": 298.0, "weighting": "bm25"}
    }


class ItemKNN(FromNeighbours[ItemKNNSettings]):
    """Each item's nearest items by cosine."""

    name = "itemknn"
    Settings = ItemKNNSettings

    def _resolve(self, settings: ItemKNNSettings, data: Interactions) -> ItemKNNSettings:
        return settings.filled(neighbours=100, shrink=100.0 if settings.weighting == "bm25" else 10.0)

    def _dials(self, data: Interactions) -> tuple[str, ...]:
        return ("neighbours", "shrink") if len(data.items) <= _SEARCH_UP_TO else ()

    def _solve(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        s, pairs, of_items = self.settings, data.matrix, np.ones(len(data.items))
        require_room(pairs, s.neighbours or 0, self.name, "Lower neighbours, or use -m ials.")
        if s.weighting == "bm25":  # an item is a document, and its users are its words
            of_users = np.log(len(data.items) / (1 + data.activity)).clip(_LEAST_IDF)
            of_items = (_K1 + 1) / (1 + _K1 * (1 - _B + _B * data.popularity / data.popularity.mean()))
            pairs = (sparse.diags_array(of_users) @ pairs @ sparse.diags_array(of_items)).tocsr()
        near = closest(pairs, s.neighbours or 0, s.shrink or 0, run.threads, lambda counts, cosines: cosines)
        self._weights = (near @ sparse.diags_array(of_items)).T.tocsr().astype(np.float32)

    def _spread(self, rows: sparse.csr_array) -> np.ndarray:
        return row_products(rows, self._weights)
