"""A short vector for each item, whose dot products say how alike two items are to a shopper.

They come from the log and the catalogue, and not from a model, so that the variety of any two models' lists
is measured, and raised, alike.

Three quarters of two items' cosine comes from their words and categories, where they have any. The rest comes
from who takes them, by the log's 48 leading singular vectors. For lists that were made elsewhere, the test
rows stand in for the log.
"""

from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from neuralcf.core.run import generator
from neuralcf.data.features.text import item_tfidf
from neuralcf.data.interactions import Interactions

_TEXT_WIDTH, _AUDIENCE_WIDTH = 192, 48
_TEXT_SHARE = 0.75
_POWER_ITERATIONS = 2
_profiles: WeakKeyDictionary[Interactions, np.ndarray] = WeakKeyDictionary()


def item_profiles(data: Interactions) -> np.ndarray:
    """Return a unit vector for each item, made from its words, its categories and its users.

    An item of which nothing is known has zeros. They are computed once, and kept for as long as the log is.
    """
    if data not in _profiles:
        parts = [_unit_rows(_audience_factors(data)) * (1 - _TEXT_SHARE) ** 0.5]
        if (words := item_tfidf(data.catalog)).nnz:
            parts.append(_unit_rows(words @ _random_matrix(words.shape[1], _TEXT_WIDTH)) * _TEXT_SHARE**0.5)
        _profiles[data] = _unit_rows(np.hstack(parts))
    return _profiles[data]


def _audience_factors(data: Interactions) -> np.ndarray:
    """Return the items' leading singular vectors of the normalised matrix, by subspace iteration."""
    by_user, by_item = (
        sparse.diags_array(np.maximum(counts, 1).astype(np.float32) ** -0.5)
        for counts in (data.activity, data.popularity)
    )
    matrix = (by_user @ data.matrix.sign() @ by_item).tocsr()
    factors = _random_matrix(len(data.items), min(_AUDIENCE_WIDTH, len(data.items)))
    for _ in range(_POWER_ITERATIONS):
        factors = np.linalg.qr(matrix.T @ (matrix @ factors))[0]
    return matrix.T @ (matrix @ factors)


def _random_matrix(rows: int, columns: int) -> np.ndarray:
    return generator(0).standard_normal((rows, columns), np.float32)


def _unit_rows(vectors: np.ndarray) -> np.ndarray:
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-20)).astype(np.float32)
