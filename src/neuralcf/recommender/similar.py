"""The items most like an item, and the users most like a user."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from neuralcf.core.errors import NeuralCFError, some
from neuralcf.core.run import whole_number
from neuralcf.data.query import Query
from neuralcf.data.vocabulary import as_ids
from neuralcf.ranking.lists import ItemFilter, ScoreFunction, best_items
from neuralcf.recommender.recommend import ROWS_PER_TABLE

if TYPE_CHECKING:
    from neuralcf.recommender.recommender import Recommender


def cosines(vectors: np.ndarray) -> ScoreFunction:
    """About the mean vector, since what all have in common says nothing of likeness."""
    units = vectors - vectors.mean(axis=0)
    units /= np.linalg.norm(units, axis=1, keepdims=True).clip(1e-20)
    return lambda query, others: units[query.users] @ (units if others is None else units[others]).T


def similar_tables(
    model: Recommender[Any], items: Any, users: Any, all_users: bool, k: int, threads: int | None
) -> Iterator[pd.DataFrame]:
    """The table of `similar` in one or more parts of bounded size."""
    if (items is not None) + (users is not None) + all_users > 1:
        raise NeuralCFError("Ask about items or about users, one at a time.")
    data, k, side = model.data, whole_number("k", k, 1), "user" if users is not None or all_users else "item"
    known, asked = (data.users, users) if side == "user" else (data.items, items)
    score, allowed, numbers = likeness(model, side, asked)
    step = max(ROWS_PER_TABLE // min(k, len(known)), 1)
    for start in range(0, max(len(numbers), 1), step):
        lists = best_items(score, Query(part := numbers[start : start + step]), k, allowed, threads=threads)
        row, place = np.nonzero(lists.items >= 0)
        found = lists.items[row, place]
        texts = {side: known.ids[part[row]], "similar": known.ids[found]}
        table = pd.DataFrame(texts, dtype="str").assign(rank=place + 1, score=lists.scores[row, place])
        titled = side == "item" and data.titles is not None
        yield table.assign(title=pd.array(np.asarray(data.titles)[found], dtype="str")) if titled else table


def likeness(model: Recommender[Any], side: str, asked: Any) -> tuple[ScoreFunction, ItemFilter, np.ndarray]:
    """How to rank users or items by likeness, and the numbers of those asked about (by default, all)."""
    known = model.data.users if side == "user" else model.data.items
    score, allowed = model._kept(f"similar {side}s", lambda: (model._alike(side), _others(model, side)))
    if asked is None:
        return score, allowed, np.arange(len(known)) if allowed.candidates is None else allowed.candidates
    ids = np.array(list(dict.fromkeys(as_ids(asked))), dtype=object)
    numbers = known.indices(ids)
    lacking = numbers < 0 if allowed.candidates is None else ~np.isin(numbers, allowed.candidates)
    if lacking.any():
        raise NeuralCFError(f"Unknown {side} {some(ids[lacking])}: the model has learned nothing of that.")
    return score, allowed, numbers


def _others(model: Recommender[Any], side: str) -> ItemFilter:
    """Nothing is listed as like itself, and nothing that the model has learned nothing of."""
    data = model.data
    learned = (data.activity if side == "user" else data.popularity) > 0
    if side == "item" and data.item_features is not None and model._uses_features(model.settings):
        learned |= data.item_features.known
    itself = sparse.eye_array(len(learned), dtype=bool, format="csr")
    return ItemFilter(itself, candidates=None if learned.all() else np.flatnonzero(learned))
