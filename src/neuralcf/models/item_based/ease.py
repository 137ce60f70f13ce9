"""EASE: each item is a ridge regression on all the others, solved in closed form."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from neuralcf import kernels
from neuralcf.core.errors import NeuralCFError
from neuralcf.core.resources import require_memory
from neuralcf.core.run import Run
from neuralcf.core.settings import Settings, around, rounded, setting
from neuralcf.core.spelling import option
from neuralcf.core.threads import map_blocks
from neuralcf.data.interactions import Interactions
from neuralcf.data.tensors import Tensors, matrix
from neuralcf.models.item_based.linear import LinearItemScorer
from neuralcf.ranking.formula import Formula, history_product
from neuralcf.ranking.products import dense_product
from neuralcf.ranking.validation import Validation

_MOST_ITEMS_TO_TUNE = 6000
_BAND_ROWS = 512


class EASESettings(Settings):
    l2: float | None = setting(
        None, "The ridge penalty. By default it is chosen on validation rows.", gt=0, search=around(30)
    )

    presets: ClassVar[dict[str, dict[str, Any]]] = {"paper": {"l2": 1320.0}}


class EASEScorer(LinearItemScorer[EASESettings]):
    """A ridge regression that predicts each item from the user's other items.

    With X the users x items matrix and P = (X'X + l2 I)^-1, the weights are B_ij = -P_ij / P_jj, with a zero
    diagonal. A user's scores are x B. Memory grows as the square of the catalogue.

    Steck, "Embarrassingly Shallow Autoencoders for Sparse Data", WWW 2019.

    It is solved in 32 bits. The preset has the values that Ferrari Dacrema et al. (TOIS 2021) tuned for
    MovieLens 1M.
    """

    name = "ease"
    Settings = EASESettings

    @classmethod
    def resolve_settings(cls, settings: EASESettings, data: Interactions) -> EASESettings:
        items = len(data.items)
        copies = 3 if items <= _MOST_ITEMS_TO_TUNE else 2  # saving takes a second one, and tuning a third
        remedy = (
            f"Use {option('model', 'graph-filter')} or {option('model', 'ials')}, "
            f"or drop rare items with {option('min_item_count')}."
        )
        require_memory(4 * copies * items**2, f"ease on {items:,} items", remedy)
        mean_diagonal = float(np.sum(data.matrix.data**2)) / items
        return settings.filled(l2=rounded(4 * mean_diagonal))

    def tuned_settings(self, data: Interactions) -> tuple[str, ...]:
        return ("l2",) if len(data.items) <= _MOST_ITEMS_TO_TUNE else ()

    def solve(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        # One items x items array holds in turn X'X, P and B.
        self.weights = weights = np.empty((len(data.items),) * 2, np.float32)
        by_item, bands = data.matrix.T.tocsr(), range(0, len(weights), _BAND_ROWS)
        grams = map_blocks(
            lambda top: kernels.sparse.sparse_sparse_product(by_item[top : top + _BAND_ROWS], data.matrix),
            bands,
            run.threads,
        )
        for top, gram in zip(bands, grams, strict=True):
            weights[top : top + _BAND_ROWS] = gram
        weights[np.diag_indices_from(weights)] += self.settings.l2 or 0
        if not invert_in_place(weights):
            raise NeuralCFError(f"l2={self.settings.l2:g} is too low to solve for in 32 bits. Raise it.")
        weights /= -weights.diagonal().copy()
        np.fill_diagonal(weights, 0)

    def score_histories(self, histories: sparse.csr_array) -> np.ndarray:
        return dense_product(histories, self.weights)

    def formula(self) -> Formula:
        return history_product(self.data.matrix, self.weights)

    def state(self) -> Tensors:
        return {"weights": self.weights}

    def load_state(self, state: Tensors, data: Interactions) -> None:
        self.data, self.weights = data, matrix(state, "weights", len(data.items), len(data.items))


def invert_in_place(symmetric: np.ndarray) -> bool:
    """Invert a float32 matrix by Cholesky decomposition. Returns False if it is not positive definite."""
    # LAPACK works in place on the transpose, and leaves the inverse in our lower triangle.
    from scipy.linalg.lapack import spotrf, spotri  # slow to import, and needless for answering

    if spotrf(symmetric.T, overwrite_a=True)[1] or spotri(symmetric.T, overwrite_c=True)[1]:
        return False
    for top in range(0, len(symmetric), _BAND_ROWS):
        band = slice(top, top + _BAND_ROWS)
        symmetric[band, top:] += np.triu(symmetric[top:, band].T, 1)
    return True
