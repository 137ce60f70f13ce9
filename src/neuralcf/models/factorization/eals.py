"""eALS: matrix factorisation of all pairs, by element-wise alternating least squares."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from neuralcf import kernels
from neuralcf.core.settings import around, one_of, rounded, setting
from neuralcf.data.interactions import Interactions
from neuralcf.kernels.constants import Problem
from neuralcf.kernels.shards import in_shards, shard_count
from neuralcf.models.factorization.als import ITEMS, ALSScorer, ALSSettings, least_squares


class EALSSettings(ALSSettings):
    negative_weight: float | None = setting(
        None,
        "The mean weight in the loss of a user-item pair that is not in the log. It is the paper's c0 "
        "divided by the number of items.",
        gt=0,
        search=around(10),
    )
    l2: float | None = setting(
        None, "The weight of the L2 penalty on the embeddings.", gt=0, search=around(10)
    )
    popularity_power: float = setting(
        0.25,
        "The power of an item's popularity to which its weight as a negative is proportional.",
        ge=0,
        le=2,
        search=one_of(0, 0.25, 0.5, 0.75),
    )

    defaults: ClassVar[dict[str, Any]] = {"factors": 64, "epochs": 15}
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {"factors": 64, "epochs": 500, "l2": 0.01, "popularity_power": 0.4}
    }


class EALSScorer(ALSScorer[EALSSettings]):
    """Factorisation of all pairs, with popular items as stronger negatives.

    It is solved by coordinate descent, one number at a time, so no matrix is inverted.

    He et al., "Fast Matrix Factorization for Online Recommendation with Implicit Feedback", SIGIR 2016.

    `negative_weight` is the mean weight of an absent pair, so the paper's c0 is that times the number of
    items. There are no online updates. The preset follows the authors' demo code, with the paper's power of
    popularity for Yelp. It leaves `negative_weight` open, since c0 does not carry over between catalogues.
    """

    name = "eals"
    Settings = EALSSettings

    @classmethod
    def resolve_settings(cls, settings: EALSSettings, data: Interactions) -> EALSSettings:
        density = data.matrix.nnz / len(data.users) / len(data.items)
        weight = rounded(min(density**0.5, 0.5))
        return settings.filled(negative_weight=weight, l2=rounded(0.02 * (data.matrix.nnz * weight) ** 0.5))

    def confidence(self) -> np.ndarray:
        """Return the paper's c_i: the weight of each item as a negative."""
        shares = self.data.popularity**self.settings.popularity_power
        return (self.settings.negative_weight * shares / shares.mean()).astype(np.float32)

    def problem(self, pairs: sparse.csr_array, side: int) -> Problem:
        confidence = self.confidence()
        if side == ITEMS:
            square = pairs.data - np.repeat(confidence, np.diff(pairs.indptr))
            return least_squares(pairs, square, confidence, self.settings.l2)
        return least_squares(pairs, pairs.data - confidence[pairs.indices], 1, self.settings.l2)

    def gram(self, side: int) -> np.ndarray:
        users, items = self.factors
        return users.T @ users if side == ITEMS else (items.T * self.confidence()) @ items

    def sweep(self, problem: Problem, side: int, threads: int) -> float:
        arguments = problem, self.factors[side], self.factors[1 - side], self.gram(side)
        return sum(
            in_shards(
                kernels.als.coordinate_descent, shard_count(len(problem.pull), 5000, threads), *arguments
            )
        )
