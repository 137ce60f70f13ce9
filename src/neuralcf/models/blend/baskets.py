"""The part of a blend that says what goes with a basket, from tables and weights of its own."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from neuralcf.core.run import Run
from neuralcf.core.settings import Settings
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.sessions import basket_numbers, baskets_as_users
from neuralcf.data.tensors import Tensors, pack_square, unpack_square
from neuralcf.evaluation.sessions import basket_targets
from neuralcf.evaluation.validation import RankingValidation
from neuralcf.models.blend import tables
from neuralcf.models.blend.examples import joined, unseen_examples
from neuralcf.models.blend.fusion import Fusion
from neuralcf.models.blend.histories import BasketReader
from neuralcf.models.blend.nearest_baskets import NearestBaskets
from neuralcf.models.blend.signals import TEXT_TABLES, Signals
from neuralcf.models.blend.weights import BlendWeights
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.scores import Reranked, ScoreFunction, item_rows

Tables = dict[str, sparse.csr_array]
_PREFIX = "basket_"
_LEAST_SHARE = 0.1
_GIVEN_SIZES = (1, 1, 2, 2, 3, 5, 8)
_REQUESTS, _MOST_DRAWS, _SHARE_WITH_USER = 2000, 3, 0.3
_STREAM = 110


def has_baskets(data: Interactions) -> bool:
    """Return whether a tenth of a log's events share their session, or their user's instant, with another."""
    baskets = basket_numbers(data)
    return baskets is not None and (np.bincount(baskets)[baskets] > 1).mean() >= _LEAST_SHARE


def basket_tables(data: Interactions, with_ease: bool, run: Run) -> Tables:
    """Return the item-to-item tables of the log's baskets."""
    baskets = basket_numbers(data)
    by_basket = data if baskets is None else baskets_as_users(data, baskets)
    found = {"basket cooccurrence": tables.cooccurrence(by_basket, run.threads)}
    if with_ease:
        found["basket ease"] = tables.pruned_ease(by_basket, replace(run, epochs=[], progress=False))
    return found


class _Personal(Scorer[Settings]):
    """What the rest of the blend gives a request's user or history, and 0 if it has neither."""

    def __init__(self, fusion: Fusion, weights: BlendWeights) -> None:
        super().__init__(Settings())
        score = fusion.for_lists(weights)
        self.data = fusion.signals.data
        self._score: ScoreFunction = score.approximate if isinstance(score, Reranked) else score

    def fit(self, data: Interactions, run: Run, validation: object) -> None:
        """Do nothing, as the blend has been fitted."""

    def score(self, encoded: Query, items: np.ndarray | None) -> np.ndarray:
        is_known = (encoded.users >= 0) & (self.data.activity[encoded.users] > 0)
        rows = np.flatnonzero(is_known | (encoded.history(self.data).likes.lengths > 0))
        scores = np.zeros(
            (len(encoded), len(self.data.items) if items is None else items.shape[-1]), np.float32
        )
        if len(rows):
            scores[rows] = self._score(replace(encoded[rows], basket=None), item_rows(items, rows))
        return scores


@dataclass(frozen=True)
class Baskets:
    """Scores the items that go with a query's baskets."""

    own_tables: Tables
    fusion: Fusion
    weights: BlendWeights

    @classmethod
    def beside(
        cls,
        fusion: Fusion,
        weights: BlendWeights,
        own_tables: Tables,
        own_weights: BlendWeights | None = None,
    ) -> Self:
        """Return the scorer that adds these tables to a blend's priors, its text and its personal score."""
        main = fusion.signals
        shared = {
            name: table for name, table in main.tables.items() if name in ("cooccurrence", *TEXT_TABLES)
        }
        members = tuple(name for name in main.members if name != "repeats")
        nearest = NearestBaskets(Settings())
        nearest.fit(main.data, Run(), None)
        signals = Signals(
            main.data,
            members,
            own_tables | shared,
            {"baskets": nearest},
            (),
            main.priors,
            BasketReader(len(main.data.items)),
        )
        own = Fusion({"personal": _Personal(fusion, weights)}, signals)
        return cls(own_tables, own, own_weights or own.default_weights)

    def fitted(self, validation: RankingValidation) -> Self:
        """Return this scorer with its weights fitted to held-out baskets. With few, each is asked again."""
        rng, parts, asked = validation.run.generator(_STREAM), [], 0
        for _ in range(_MOST_DRAWS):
            targets = basket_targets(validation.train, validation.test, _GIVEN_SIZES, rng, _SHARE_WITH_USER)
            targets = targets[np.sort(rng.permutation(len(targets))[: _REQUESTS - asked])]
            if len(targets):
                parts.append(unseen_examples(self.fusion, targets, validation).examples)
                asked += len(targets)
        if not parts:
            return self
        return replace(
            self, weights=self.weights.fitted_to_unseen(joined(parts), self.weights, self.fusion.columns)
        )

    def __call__(self, query: Query, items: np.ndarray | None) -> np.ndarray:
        return self.fusion.score(self.weights, query, items)

    def to_tensors(self) -> Tensors:
        tensors = self.weights.to_tensors(_PREFIX)
        for name, table in self.own_tables.items():
            tensors |= pack_square(name, table)
        return tensors

    @classmethod
    def from_tensors(cls, fusion: Fusion, weights: BlendWeights, state: Tensors) -> Self:
        names = ["basket cooccurrence", *["basket ease"] * ("basket ease.values" in state)]
        own_tables = {name: unpack_square(name, state, len(fusion.signals.data.items)) for name in names}
        baskets = cls.beside(fusion, weights, own_tables)
        return replace(baskets, weights=baskets.weights.loaded_from(state, _PREFIX))
