"""A linear surrogate of a pair-scoring network, by which a shortlist is retrieved from a large catalogue.

For each user, the network's true scores for a few anchor items are regressed, by least squares, on those
items' embeddings and their scores for the mean user. The fitted weights then score every item by one dot
product. docs/models.md has the formula.
"""

import numpy as np
import torch
from torch import Tensor

from neuralcf.core.run import generator

_ANCHORS = 1024


def rows_of(table: Tensor, rows: np.ndarray | None) -> Tensor:
    """Return some rows of a table, or all of them for None."""
    return table if rows is None else table[torch.as_tensor(rows, device=table.device).long()]


class LinearSurrogate:
    """The anchor items, and the pseudo-inverse that turns their scores into one user's weights."""

    def __init__(self, item_embeddings: Tensor, mean_user_scores: Tensor) -> None:
        self.item_embeddings, self.mean_user_scores = item_embeddings, mean_user_scores
        # Half of the anchors are among the mean user's best items, where the fit matters most.
        catalog_size, rng = len(mean_user_scores), generator(0)
        best = mean_user_scores.topk(max(catalog_size // 50, 1)).indices.cpu().numpy()
        self.anchors = np.append(
            rng.choice(best, _ANCHORS // 2), rng.integers(catalog_size, size=_ANCHORS // 2)
        )
        intercept = mean_user_scores.new_ones(_ANCHORS)
        design = torch.column_stack(
            [rows_of(item_embeddings, self.anchors), mean_user_scores[self.anchors], intercept]
        )
        # On the CPU: several threads may get here at once, and CUDA's solvers do not load safely then.
        self.pseudo_inverse = torch.linalg.pinv(design.cpu().double(), rtol=1e-4).T.to(design)

    def score(self, anchor_scores: Tensor, items: np.ndarray | None) -> Tensor:
        """Return approximate scores for items (all, or [K]), from each user's true scores for the anchors."""
        weights = anchor_scores @ self.pseudo_inverse
        scores = weights[:, :-2] @ rows_of(self.item_embeddings, items).T
        return scores.addr_(weights[:, -2], rows_of(self.mean_user_scores, items)).add_(weights[:, -1:])
