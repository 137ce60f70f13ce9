"""EASE (Steck, WWW 2019): each item is a ridge regression on all the others."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import spotrf, spotri

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.resources import require_memory
from neuralcf.core.run import Run
from neuralcf.core.settings import Settings, around, rounded, setting
from neuralcf.data.interactions import Interactions
from neuralcf.data.tensors import Tensors, matrix
from neuralcf.evaluation.validation import Validation
from neuralcf.kernels.sparse import times
from neuralcf.models.closed_form import FromHistory
from neuralcf.models.item_based.cooccurrence import co_occurrences

_SEARCH_UP_TO = 6000
_BAND = 512


class EASESettings(Settings):
    l2: float | None = setting(
        None, "The ridge penalty. By default it is chosen on validation rows.", gt=0, search=around(30)
    )

    presets: ClassVar[dict[str, dict[str, Any]]] = {"paper": {"l2": 1320.0}}


class EASE(FromHistory[EASESettings]):
    """A table of item-to-item weights, solved exactly. Memory grows as the square of the catalogue."""

    name = "ease"
    Settings = EASESettings

    def _resolve(self, settings: EASESettings, data: Interactions) -> EASESettings:
        copies = 3 if self._dials(data) else 2  # saving takes a second one
        remedy = "Use -m graph-filter or -m ials, or drop rare items with --min-item-count."
        require_memory(4 * copies * len(data.items) ** 2, f"ease on {len(data.items):,} items", remedy)
        return settings.filled(l2=rounded(4 * float(np.sum(data.matrix.data**2)) / len(data.items)))

    def _dials(self, data: Interactions) -> tuple[str, ...]:
        return ("l2",) if len(data.items) <= _SEARCH_UP_TO else ()

    def _solve(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        self.__dict__.pop("_weights", None)
        table = np.empty((len(data.items),) * 2, np.float32)
        for rows, counts in co_occurrences(data.matrix, run.threads):
            table[rows] = counts
        table[np.diag_indices_from(table)] += self.settings.l2 or 0
        # LAPACK works in place on the transpose, and leaves the inverse in our lower triangle.
        if spotrf(table.T, overwrite_a=True)[1] or spotri(table.T, overwrite_c=True)[1]:
            raise NeuralCFError(f"l2={self.settings.l2:g} is too low to solve for in 32 bits. Raise it.")
        for low in range(0, len(table), _BAND):
            table[low : low + _BAND, low:] += np.triu(table[low:, low : low + _BAND].T, 1)
        table /= -table.diagonal().copy()
        np.fill_diagonal(table, 0)
        self._weights = table

    def _spread(self, rows: sparse.csr_array) -> np.ndarray:
        return times(rows, self._weights)

    def _state(self) -> Tensors:
        return {"weights": self._weights}

    def _restore(self, state: Tensors) -> None:
        self._weights = matrix(state, "weights", len(self._data.items), len(self._data.items))
