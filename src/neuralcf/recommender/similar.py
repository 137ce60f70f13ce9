"""The items most similar to an item, and the users most similar to a user.

- `itemknn`, `itemrank`, `ease` and `graph-filter` give an item's neighbours the scores that a history of that
  one item would give them, which is not symmetric. They compare users by the cosine of their histories.
- The blend compares items by a weighted mean of: co-occurrence in baskets and among users (4 parts each), the
  cosines of the network's embeddings and of the items' given vectors (1 part each), and the squared cosine of
  their words (7.5 parts), which is small unless two titles are nearly the same. It compares users by the
  network's cosine.
- The other personalised models use the cosine of their embeddings, centred on the mean.

The similarity of an item with n users is multiplied by n / (n + 20), so that a rare item cannot pass for a
close neighbour by chance. Where most items have few users, half the median takes the place of 20.

Nothing is listed as similar to itself. A user with no liked item is left out, and so is an item that nobody
liked, unless the model reads its features. A list is filled to k even where the scores have fallen to 0 or
below.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from neuralcf.core.errors import NeuralCFError, some, warn
from neuralcf.core.spelling import option
from neuralcf.data.entries import places_in
from neuralcf.data.query import Query
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary, as_ids
from neuralcf.ranking.index import VectorIndex
from neuralcf.ranking.item_filter import ItemFilter
from neuralcf.ranking.protocols import Embeddings, Side, Similarity
from neuralcf.ranking.scores import CentredCosines, ScoreFunction, Search, TwoStage
from neuralcf.ranking.search import nearest_counts
from neuralcf.recommender.fitted import SIMILAR_INDEX, FittedModel

_HALF_TRUSTED_USERS = 20
_NEW_ITEM_TRUST = 0.5
_FILLER_SCORE = np.float32(1e-6)
"""The highest score of an item that is listed only because a new item has too few neighbours."""


@dataclass(frozen=True)
class NeighbourSearch:
    """Ranks one side of a model, its users or its items, by similarity to one of them."""

    side: Side
    vocabulary: Vocabulary
    score: ScoreFunction
    allowed: ItemFilter
    """Leaves out the queried user or item itself, and those that the model has no data for."""
    is_new: np.ndarray
    """A mask of the items that nobody in the model's log has taken. It holds no user."""

    def warn_of_fillers(self, indices: np.ndarray, scores: np.ndarray) -> None:
        """Name those of some new items whose lists, with these scores, hold no real neighbour."""
        if len(alone := indices[self.is_new[indices] & (scores.max(axis=1, initial=0) <= _FILLER_SCORE)]):
            warn(
                f"No item shares visitors or words with {some(self.vocabulary.ids[alone])} yet, "
                "so popular items are listed."
            )

    def indices(self, ids: Any) -> np.ndarray:
        """Return the indices of some ids. None means every id that the model has data for."""
        learned = self.allowed.candidates
        if ids is None:
            return np.arange(len(self.vocabulary)) if learned is None else learned
        distinct = np.array(list(dict.fromkeys(as_ids(ids))), dtype=object)
        indices = self.vocabulary.indices(distinct)
        unknown = indices < 0 if learned is None else places_in(learned, indices) < 0
        if unknown.any():
            raise NeuralCFError(
                f"Unknown {self.side} {some(distinct[unknown])}: the model has no data for it."
            )
        return indices

    def among(self, wanted: np.ndarray | None) -> ItemFilter:
        """Return `allowed`, narrowed to some sorted indices. None narrows nothing."""
        learned = self.allowed.candidates
        if wanted is None:
            return self.allowed
        return replace(
            self.allowed, candidates=wanted if learned is None else np.intersect1d(wanted, learned)
        )


def neighbour_search(model: FittedModel, side: Side) -> NeighbourSearch:
    """Return a model's search for similar users or items, which is built once."""
    return model.cached(f"similar {side}s", lambda: _build_search(model, side))


def _build_search(model: FittedModel, side: Side) -> NeighbourSearch:
    data, scorer = model.learned, model.algorithm
    if (score := _similarity(model, side)) is None:
        raise NeuralCFError(
            f"{model.name} cannot find similar {side}s. Train another model, such as "
            f"{option('model', 'itemknn')}."
        )
    learned = (data.activity if side == "user" else model.popularity) > 0
    is_new = np.zeros_like(learned) if side == "user" else data.popularity == 0
    if side == "user":
        learned &= ~data.is_guest
    else:
        measure, score = score, _filled(_shrunk(score, model.popularity), model, is_new)
        if isinstance(measure, CentredCosines) and (index := model.index(SIMILAR_INDEX)) is not None:
            score = TwoStage(score, partial(_searches, score, measure, index, is_new))
    if side == "item" and data.item_features is not None and scorer.uses_item_features(scorer.settings):
        learned |= data.item_features.known
    if side == "item" and scorer.uses_content:
        learned |= data.catalog.has_content
    if side == "item":
        learned[model.trained_items :] = True
    itself = sparse.eye_array(len(learned), dtype=bool, format="csr")
    allowed = ItemFilter(itself, candidates=None if learned.all() else np.flatnonzero(learned))
    return NeighbourSearch(side, data.users if side == "user" else data.items, score, allowed, is_new)


def _similarity(model: FittedModel, side: Side) -> ScoreFunction | None:
    scorer = model.algorithm
    if isinstance(scorer, Similarity):
        return scorer.similarity(side)
    return CentredCosines(scorer.embeddings(side)) if isinstance(scorer, Embeddings) else None


def vectors_for_index(model: FittedModel, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the vectors by which an index finds similar items, and those of some items as queries."""
    if not isinstance(measure := _similarity(model, "item"), CentredCosines):
        return None
    vectors = measure.units(slice(None))
    vectors *= _trust(model.popularity)[:, None]
    return vectors, measure.units(sample)


def _searches(
    score: ScoreFunction, measure: CentredCosines, index: VectorIndex, is_new: np.ndarray, query: Query
) -> list[tuple[np.ndarray, Search]]:
    """Return the search for the items that someone has taken. A new item's list may need fillers."""
    if not len(rows := np.flatnonzero(~is_new[query.users])):
        return []
    query = query[rows]

    def candidates(depth: int, ruled_out: np.ndarray) -> np.ndarray:
        nearest = index.search(measure.units(query.users), nearest_counts(depth, ruled_out))
        return np.hstack([nearest, measure.linked(query)])

    return [(rows, Search(candidates, partial(score, query)))]


def _trust(popularity: np.ndarray) -> np.ndarray:
    """Return the factor that shrinks each item's similarities towards 0, as with few users they are noise.

    It is n / (n + 20) for n users. Where most items have few, half their median stands for the 20. An item
    with none is known by its description alone, which has no such noise.
    """
    typical = np.median(popularity[popularity > 0])
    trust = popularity / (popularity + min(_HALF_TRUSTED_USERS, typical / 2))
    return np.where(popularity > 0, trust, _NEW_ITEM_TRUST).astype(np.float32)


def _shrunk(score: ScoreFunction, popularity: np.ndarray) -> ScoreFunction:
    trust = _trust(popularity)

    def shrunk(query: Query, others: np.ndarray | None) -> np.ndarray:
        scores = score(query, others)
        return np.minimum(scores, scores * (trust if others is None else trust[others]))

    return shrunk


def _filled(score: ScoreFunction, model: FittedModel, is_new: np.ndarray) -> ScoreFunction:
    """Order the items that have nothing in common with a new item as the best of the baselines does."""

    def filled(query: Query, others: np.ndarray | None) -> np.ndarray:
        scores = score(query, others)
        if (rows := is_new[query.users]).any() and model.biases is None:
            counts = list(model.baselines.values())[-1](Query(np.array([UNKNOWN], np.int32)), None)[0]
            shares = (counts - counts.min()) / max(np.ptp(counts), 1e-30)
            fillers = _FILLER_SCORE * (shares if others is None else shares[others])
            scores[rows] = np.where(scores[rows] == 0, fillers, scores[rows])
        return scores

    return filled
