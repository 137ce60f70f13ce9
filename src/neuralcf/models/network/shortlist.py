"""A linear surrogate of a pair-scoring network, by which a shortlist is retrieved from a large catalogue.

For each user, the network's true scores for a few anchor items are regressed, by least squares, on those
items' embeddings and their scores for the mean user. The fitted weights then score every item by one dot
product.

Item j is described by `x_j = [q_j ; s(mean user, j) ; 1]`, where `q_j` holds its embeddings. There are 1,024
fixed anchors, half of them drawn from the mean user's best 2%. With X the anchors' descriptions and y their
true scores, the weights are `w = pinv(X) y`, and an item's quick score is `x_j . w`. The pseudo-inverse is
computed once.

`mlp`, `neumf` and `lrml` use this surrogate, with a `shortlist` of 1,000 for a catalogue of over 50,000
items. `convncf` and `cmn` start from a trained `bpr`, so they take their shortlist of 100 by the dot product.
With `init=normal` and `pretrain=false` nothing ties that product to their score, so they score every item.

Filters apply before the shortlist is drawn up, and it grows to k if k is larger. `predict` and sampled
evaluation use the network for every pair.
"""

import numpy as np

from neuralcf.core.run import generator
from neuralcf.data.query import Query
from neuralcf.models.network.fitted import FittedNetwork

_ANCHORS = 1024
_BLOCK_ITEMS = 2**16


class LinearSurrogate:
    """The anchor items, and the pseudo-inverse that turns their scores into one user's weights."""

    def __init__(self, network: FittedNetwork) -> None:
        catalog_size, rng = len(network.items), generator(0)
        nobody, mean_user = Query(np.full(1, -1)), network.users.mean(axis=0, keepdims=True)
        blocks = np.array_split(np.arange(catalog_size), catalog_size // _BLOCK_ITEMS + 1)
        scores = np.hstack([network.score(nobody, mean_user, block)[0] for block in blocks])
        # Half of the anchors are among the mean user's best items, where the fit matters most.
        best = np.argsort(-scores, kind="stable")[: max(catalog_size // 50, 1)]
        anchors = np.append(rng.choice(best, _ANCHORS // 2), rng.integers(catalog_size, size=_ANCHORS // 2))
        design = np.column_stack([network.items[anchors], scores[anchors], np.ones(_ANCHORS)])
        self._network, self._anchors = network, anchors
        self._mean_user_and_intercept = np.stack([scores, np.ones_like(scores)])
        self._pseudo_inverse = np.linalg.pinv(design, rtol=1e-4).T.astype(np.float32)

    def item_vectors(self) -> np.ndarray:
        """Return what the weights multiply: each item's embedding, its score for the mean user, and a 1."""
        return np.hstack([self._network.items, self._mean_user_and_intercept.T])

    def weights(self, query: Query, embeddings: np.ndarray) -> np.ndarray:
        """Return the fitted weights of rows with these embeddings."""
        return self._network.score(query, embeddings, self._anchors) @ self._pseudo_inverse

    def score(self, query: Query, embeddings: np.ndarray, items: np.ndarray | None) -> np.ndarray:
        """Return approximate scores of rows with these embeddings, for all items or for shared items [K]."""
        weights = self.weights(query, embeddings)
        scores = self._network.dot_products(weights[:, :-2], items)
        scores += weights[:, -2:] @ self._mean_user_and_intercept[:, slice(None) if items is None else items]
        return scores
