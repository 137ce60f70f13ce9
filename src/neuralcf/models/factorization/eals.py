"""eALS (He et al., SIGIR 2016): skipping a popular item is stronger evidence, and no matrix is inverted."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from neuralcf.core.settings import around, one_of, rounded, setting
from neuralcf.data.interactions import Interactions
from neuralcf.kernels.als import Problem, coordinates
from neuralcf.kernels.shards import in_shards, shard_count
from neuralcf.models.factorization.als import ALSSettings, Alternating, problem


class EALSSettings(ALSSettings):
    negative_weight: float | None = setting(
        None,
        "The mean weight of a pair that is not in the log: the paper's c0 over the number of items.",
        gt=0,
        search=around(10),
    )
    l2: float | None = setting(None, "The ridge penalty.", gt=0, search=around(10))
    popularity_power: float = setting(
        0.25, "That weight grows as this power of popularity.", ge=0, le=2, search=one_of(0, 0.25, 0.5, 0.75)
    )

    defaults: ClassVar[dict[str, Any]] = {"factors": 64, "epochs": 15}
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {"factors": 64, "epochs": 500, "l2": 0.01, "popularity_power": 0.4}
    }


class EALS(Alternating[EALSSettings]):
    """Matrix factorisation of all pairs, weighted by popularity and solved one number at a time."""

    name = "eals"
    Settings = EALSSettings
    spread = 0.01

    def _resolve(self, settings: EALSSettings, data: Interactions) -> EALSSettings:
        weight = rounded(min((data.matrix.nnz / len(data.users) / len(data.items)) ** 0.5, 0.5))
        return settings.filled(negative_weight=weight, l2=rounded(0.02 * (data.matrix.nnz * weight) ** 0.5))

    def _confidence(self) -> np.ndarray:
        """Each item's c."""
        shares = self._data.popularity**self.settings.popularity_power
        return (self.settings.negative_weight * shares / shares.mean()).astype(np.float32)

    def _problem(self, pairs: sparse.csr_array, side: int) -> Problem:
        c = self._confidence()
        own = np.repeat(c, np.diff(pairs.indptr)) if side else c[pairs.indices]
        return problem(pairs, pairs.data - own, c if side else 1, self.settings.l2)

    def _gram(self, side: int) -> np.ndarray:
        users, items = self._vectors
        return users.T @ users if side else (items.T * self._confidence()) @ items

    def _sweep(self, job: Problem, side: int, threads: int) -> float:
        tables, shards = (
            (self._vectors[side], self._vectors[1 - side]),
            shard_count(len(job.pull), 5000, threads),
        )
        return sum(in_shards(coordinates, shards, job, *tables, self._gram(side)))
