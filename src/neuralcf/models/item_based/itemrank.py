"""ItemRank (Gori and Pucci, IJCAI 2007): label propagation, s = d C s + (1 - d) x, on the items' graph."""

import math
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from neuralcf.core.run import Run
from neuralcf.core.settings import Settings, one_of, setting
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.evaluation.validation import Validation
from neuralcf.kernels.sparse import times
from neuralcf.models.closed_form import FromNeighbours
from neuralcf.models.item_based.cooccurrence import closest, require_room
from neuralcf.recommender.explain import Lifts

_SEARCH_UP_TO = 10_000


class ItemRankSettings(Settings):
    damping: float | None = setting(
        None,
        "The share passed on at each step: 0.85, or less if validation rows favour that.",
        gt=0,
        le=0.99,
        search=one_of(0.2, 0.5, 0.85),
    )
    neighbours: int = setting(
        30,
        "An item passes its score to so many others, the closest by cosine. 0 means to all.",
        ge=0,
        search=one_of(10, 30, 100, 300),
    )
    tolerance: float = setting(1e-3, "Stop once less than this share is still moving.", ge=1e-12, lt=1)

    presets: ClassVar[dict[str, dict[str, Any]]] = {"paper": {"damping": 0.85, "neighbours": 0}}


class ItemRank(FromNeighbours[ItemRankSettings]):
    """A user's history, spread over the graph of items that share users."""

    name = "itemrank"
    Settings = ItemRankSettings

    def _resolve(self, settings: ItemRankSettings, data: Interactions) -> ItemRankSettings:
        return settings.filled(damping=0.85)

    def _dials(self, data: Interactions) -> tuple[str, ...]:
        return ("damping",) if len(data.items) <= _SEARCH_UP_TO else ()

    def _solve(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        count = self.settings.neighbours or len(data.items)
        require_room(data.matrix, count, self.name, "Give each item fewer neighbours, or use -m ials.")
        counts = closest(data.matrix, count, 0, run.threads, lambda counts, cosines: counts)
        shares = sparse.diags_array(1 / np.maximum(counts.sum(axis=1), 1e-30)) @ counts
        self._weights = shares.T.tocsr().astype(np.float32)

    def _spread(self, rows: sparse.csr_array) -> np.ndarray:
        damping, start = self.settings.damping or 0, rows.T.toarray(order="C")
        scores = start = start / start.sum(axis=0)
        passing, kept = self._weights * damping, (1 - damping) * start
        for _ in range(math.ceil(math.log(self.settings.tolerance, damping))):
            scores = times(passing, scores)
            scores += kept
        return scores.T

    def _lifts(self, query: Query, item: int) -> Lifts:
        alone, weights = super()._lifts(query, item), self._rows(query).data
        return alone._replace(values=alone.values / weights.sum())
