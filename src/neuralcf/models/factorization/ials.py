"""iALS: weighted matrix factorisation of all pairs, by alternating least squares."""

from typing import Any, ClassVar

import numpy as np
import scipy
from scipy import sparse

from neuralcf import kernels
from neuralcf.core.settings import around, rounded, setting
from neuralcf.data.interactions import Interactions
from neuralcf.kernels.constants import Problem
from neuralcf.kernels.shards import in_shards, shard_count
from neuralcf.models.factorization.als import ALSScorer, ALSSettings, least_squares


class IALSSettings(ALSSettings):
    l2: float | None = setting(
        None,
        "The weight of the L2 penalty. It is scaled for each user and item by the total weight of its pairs.",
        gt=0,
        search=around(10),
    )
    steps: int = setting(
        3, "The number of conjugate-gradient steps for each embedding in a sweep.", ge=1, le=10_000
    )

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {"factors": 192, "epochs": 12, "l2": 0.007, "negative_weight": 0.3}
    }


class IALSScorer(ALSScorer[IALSSettings]):
    """Factorisation of all pairs by alternating least squares.

    Each row is improved by a few conjugate-gradient steps, and its penalty is scaled by its frequency.

    Hu et al., "Collaborative Filtering for Implicit Feedback Datasets", ICDM 2008. Rendle et al., "Revisiting
    the Performance of iALS on Item Recommendation Benchmarks", RecSys 2022.

    The preset has the values of Rendle et al. for MovieLens 1M.
    """

    name = "ials"
    Settings = IALSSettings

    @classmethod
    def resolve_settings(cls, settings: IALSSettings, data: Interactions) -> IALSSettings:
        density = data.matrix.nnz / len(data.users) / len(data.items)
        weight = rounded(min(1.4 * density**0.5, 1))
        return settings.filled(negative_weight=weight, l2=rounded(0.5 / (data.matrix.nnz * weight) ** 0.35))

    def problem(self, pairs: sparse.csr_array, side: int) -> Problem:
        l2, negative_weight = self.settings.l2, self.settings.negative_weight
        assert l2 and negative_weight
        ridge = l2 * (np.diff(pairs.indptr) + negative_weight * pairs.shape[1])
        return least_squares(pairs, pairs.data, negative_weight, ridge)

    def gram(self, side: int) -> np.ndarray:
        return self.factors[1 - side].T @ self.factors[1 - side]

    def sweep(self, problem: Problem, side: int, threads: int) -> float:
        # Rotating both tables changes no score and no penalty, and makes the Gram matrix diagonal.
        diagonal, rotation = scipy.linalg.eigh(self.gram(side), driver="evd")
        self.factors = self.factors[0] @ rotation, self.factors[1] @ rotation
        arguments = problem, self.factors[side], self.factors[1 - side], diagonal.clip(0), self.settings.steps
        return sum(
            in_shards(
                kernels.als.conjugate_gradients, shard_count(len(problem.pull), 5000, threads), *arguments
            )
        )
