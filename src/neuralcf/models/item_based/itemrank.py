"""ItemRank: personalised PageRank on the graph of items that share users."""

import math
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from neuralcf.core.run import Run
from neuralcf.core.settings import Settings, one_of, setting
from neuralcf.core.spelling import option
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.kernels.sparse import sparse_dense_product
from neuralcf.models.item_based.cooccurrence import nearest_items, require_neighbour_memory
from neuralcf.models.item_based.linear import NeighbourhoodScorer
from neuralcf.ranking.protocols import Attribution
from neuralcf.ranking.validation import Validation

_MOST_ITEMS_TO_TUNE = 10_000


class ItemRankSettings(Settings):
    damping: float | None = setting(
        None,
        "The damping factor: the share of an item's score that it passes to its neighbours at each step. By "
        "default it is 0.85, or less if that does better on validation rows.",
        gt=0,
        le=0.99,
        search=one_of(0.2, 0.5, 0.85),
    )
    neighbours: int = setting(
        30,
        "The number of items, the most similar by cosine, to which each item passes its score. 0 means all.",
        ge=0,
        search=one_of(10, 30, 100, 300),
    )
    tolerance: float = setting(
        1e-3,
        "The iteration stops when less than this share of the score is still being passed on.",
        ge=1e-12,
        lt=1,
    )

    presets: ClassVar[dict[str, dict[str, Any]]] = {"paper": {"damping": 0.85, "neighbours": 0}}


class ItemRankScorer(NeighbourhoodScorer[ItemRankSettings]):
    """Label propagation among items that share users.

    The scores are the fixed point of s = d C s + (1 - d) x, where C is the column-normalised co-occurrence
    matrix and x is the user's history, scaled to sum to 1.

    Gori and Pucci, "ItemRank: A Random-Walk Based Scoring Algorithm for Recommender Engines", IJCAI 2007.

    Unlike the paper's, each column of C keeps only its `neighbours` closest items by cosine. `neighbours=0`
    keeps all, as the preset does.
    """

    name = "itemrank"
    Settings = ItemRankSettings

    @classmethod
    def resolve_settings(cls, settings: ItemRankSettings, data: Interactions) -> ItemRankSettings:
        return settings.filled(damping=0.85)

    def tuned_settings(self, data: Interactions) -> tuple[str, ...]:
        return ("damping",) if len(data.items) <= _MOST_ITEMS_TO_TUNE else ()

    def solve(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        neighbours = self.settings.neighbours or len(data.items)
        remedy = f"Give each item fewer neighbours, or use {option('model', 'ials')}."
        require_neighbour_memory(data.matrix, neighbours, self.name, remedy)
        counts = nearest_items(data.matrix, neighbours, run.threads, keeps_counts=True)
        transitions = sparse.diags_array(1 / np.maximum(counts.sum(axis=1), 1e-30)) @ counts
        self.weights = transitions.T.tocsr().astype(np.float32)

    def score_histories(self, histories: sparse.csr_array) -> np.ndarray:
        damping, start = self.settings.damping or 0, histories.T.toarray(order="C")
        scores = start = start / start.sum(axis=0)
        damped, restart = self.weights * damping, (1 - damping) * start
        for _ in range(math.ceil(math.log(self.settings.tolerance, damping))):
            scores = sparse_dense_product(damped, scores)
            scores += restart
        return scores.T

    def attribute(self, query: Query, item: int) -> Attribution:
        unscaled = super().attribute(query, item)
        return replace(unscaled, lifts=unscaled.lifts / query.interactions(self.data.matrix).data.sum())
