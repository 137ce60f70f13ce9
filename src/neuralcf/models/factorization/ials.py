"""iALS (Hu et al., ICDM 2008), with the penalty scaled by frequency as in Rendle et al., RecSys 2022."""

from typing import Any, ClassVar

import numpy as np
from scipy import linalg, sparse

from neuralcf.core.settings import around, rounded, setting
from neuralcf.data.interactions import Interactions
from neuralcf.kernels.als import Problem, conjugate_gradients
from neuralcf.kernels.shards import in_shards, shard_count
from neuralcf.models.factorization.als import ALSSettings, Alternating, problem


class IALSSettings(ALSSettings):
    l2: float | None = setting(
        None, "The ridge penalty, for each unit of a row's weight.", gt=0, search=around(10)
    )
    steps: int = setting(3, "Conjugate-gradient steps for each row in a sweep.", ge=1, le=10_000)

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {"factors": 192, "epochs": 12, "l2": 0.007, "negative_weight": 0.3}
    }


class IALS(Alternating[IALSSettings]):
    """Weighted matrix factorisation of all pairs, by alternating least squares."""

    name = "ials"
    Settings = IALSSettings
    spread = 0.01

    def _resolve(self, settings: IALSSettings, data: Interactions) -> IALSSettings:
        weight = rounded(min(1.4 * (data.matrix.nnz / len(data.users) / len(data.items)) ** 0.5, 1))
        return settings.filled(negative_weight=weight, l2=rounded(0.5 / (data.matrix.nnz * weight) ** 0.35))

    def _problem(self, pairs: sparse.csr_array, side: int) -> Problem:
        s = self.settings
        assert s.l2 and s.negative_weight
        ridge = s.l2 * (np.diff(pairs.indptr) + s.negative_weight * pairs.shape[1])
        return problem(pairs, pairs.data, s.negative_weight, ridge)

    def _gram(self, side: int) -> np.ndarray:
        return self._vectors[1 - side].T @ self._vectors[1 - side]

    def _sweep(self, job: Problem, side: int, threads: int) -> float:
        """Turning both tables changes no score and no penalty, and makes G diagonal."""
        gram, turn = linalg.eigh(self._gram(side), driver="evd")
        self._vectors = self._vectors[0] @ turn, self._vectors[1] @ turn
        tables, shards = (
            (self._vectors[side], self._vectors[1 - side]),
            shard_count(len(job.pull), 5000, threads),
        )
        return sum(in_shards(conjugate_gradients, shards, job, *tables, gram.clip(0), self.settings.steps))
