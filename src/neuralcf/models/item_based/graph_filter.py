"""Graph filters: a user's history, smoothed over the item graph. Nothing is trained."""

from typing import Any, ClassVar, Literal

import numpy as np
from scipy import linalg, sparse

from neuralcf.core.resources import require_memory
from neuralcf.core.run import Run
from neuralcf.core.settings import Settings, around, log_range, one_of, setting
from neuralcf.data.interactions import Interactions
from neuralcf.data.tensors import Tensors, matrix, require
from neuralcf.kernels.sparse import sparse_dense_product
from neuralcf.models.item_based.linear import LinearItemScorer
from neuralcf.ranking.formula import Formula, history_product, user_row
from neuralcf.ranking.validation import Validation

_SUBSPACE_ITERATIONS = 10
_STREAM = 103
_OF_CHEBYSHEV = ("order", "flatness", "degree_power", "equations")


class GraphFilterSettings(Settings):
    form: Literal["chebycf", "gf-cf"] = setting(
        "chebycf",
        "The kind of filter. chebycf applies a Chebyshev polynomial of the item graph, and gf-cf one step "
        "of propagation.",
    )
    factors: int | None = setting(
        None, "The number of singular vectors in the ideal low-pass filter.", ge=1, search=around(4)
    )
    ideal_weight: float | None = setting(
        None, "The weight of the ideal low-pass filter in the score.", ge=0, search=one_of(0, 0.1, 0.2, 0.4)
    )
    order: int = setting(8, "The degree of the Chebyshev polynomial.", ge=1, le=64)
    flatness: float = setting(
        1.5,
        "The flatness of the filter's response. A higher value passes more of the middle frequencies.",
        gt=0,
        search=log_range(1, 20),
    )
    degree_power: float = setting(
        0.4,
        "The power of the item degrees in the normalisation. A higher value favours popular items.",
        ge=0,
        le=1,
        search=one_of(0, 0.1, 0.2, 0.3, 0.4, 0.5),
    )
    equations: Literal["paper", "code"] = setting(
        "code",
        "Which interpolation to use: the exact one in the paper, or that of the authors' code, which "
        "produced the paper's results.",
    )

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {"factors": 512, "ideal_weight": 0.2, "order": 8, "flatness": 1.5, "degree_power": 0.4}
    }

    def unused(self) -> dict[str, str]:
        unused = dict.fromkeys(
            _OF_CHEBYSHEV if self.form == "gf-cf" else (), "it applies only to form=chebycf"
        )
        return unused | ({"factors": "ideal_weight is 0"} if self.ideal_weight == 0 else {})


def chebyshev_coefficients(order: int, flatness: float, exact: bool) -> np.ndarray:
    """Return the coefficients that interpolate ChebyCF's plateau response, exactly or as its code does."""
    steps = np.arange(order + 1)
    angles = (steps + 0.5) * np.pi / (order + 1)
    points = np.cos(angles) if exact else np.cos(steps * np.pi / order).round(3)
    response = 0.5 - np.sign(points) * np.abs(points) ** flatness / 2
    sums = np.cos(steps[:, None] * angles) @ (response if exact else response.round(3))
    return sums * np.where(steps, 2, 1) / (order + 1)


class GraphFilterScorer(LinearItemScorer[GraphFilterSettings]):
    """A user's history, smoothed by a filter on the item graph (ChebyCF, GF-CF).

    With R the degree-normalised users x items matrix, the item graph is F = R'R. A history is passed through
    a polynomial of F, plus an ideal low-pass filter: the projection onto F's leading eigenvectors.

    Shen et al., "How Powerful is Graph Convolution for Recommendation?", CIKM 2021 (GF-CF). Kim et al.,
    "Graph Spectral Filtering with Chebyshev Interpolation for Recommendation", SIGIR 2025 (ChebyCF).

    The eigenvectors come from subspace iteration, and `factors` is cut to the smaller side of R. `form=gf-cf`
    uses F itself for the polynomial. `equations=code` follows the ChebyCF authors' code, and `paper`
    interpolates exactly. The preset has ChebyCF's values for Gowalla.
    """

    name = "graph-filter"
    Settings = GraphFilterSettings

    @classmethod
    def resolve_settings(cls, settings: GraphFilterSettings, data: Interactions) -> GraphFilterSettings:
        most, weight = (512, 0.2) if settings.form == "chebycf" else (256, 0.3)
        factors = min(settings.factors or min(max(min(data.shape) // 50, 2), most), *data.shape)
        require_memory(30 * factors * sum(data.shape), cls.name, "Lower factors.")
        return settings.model_copy(update={"factors": factors}).filled(ideal_weight=weight)

    def solve(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        """Find F's leading eigenvectors by subspace iteration, which unlike Lanczos works at any rank."""
        self._set_graph(data)
        factors, items = self.settings.factors or 0, len(data.items)
        basis = run.generator(_STREAM).standard_normal((items, min(factors * 5 // 4 + 8, items)), np.float32)
        for _ in range(_SUBSPACE_ITERATIONS):
            basis = self._propagate(self._propagate(basis, run.threads), run.threads)
            basis = linalg.lu(basis, permute_l=True, check_finite=False)[0]
        basis = linalg.qr(basis, mode="economic", check_finite=False)[0]
        rotation = linalg.eigh(basis.T @ self._propagate(basis, run.threads))[1]
        self.eigenvectors = basis @ rotation[:, ::-1][:, :factors]

    def score_histories(self, histories: sparse.csr_array) -> np.ndarray:
        settings, degrees = self.settings, self._powered_degrees
        signals = (histories @ sparse.diags_array(1 / degrees)).tocsr()
        filtered = (
            self.eigenvectors @ (settings.ideal_weight * sparse_dense_product(signals, self.eigenvectors)).T
        )
        if settings.form == "gf-cf":
            return (self._propagate(histories.T.toarray(order="C")) + filtered * degrees[:, None]).T
        self._add_chebyshev_filter(signals.T.toarray(order="C"), filtered)
        return (filtered * degrees[:, None]).T

    def formula(self) -> Formula:
        settings, degrees = self.settings, self._powered_degrees
        signals = (self.data.matrix @ sparse.diags_array(1 / degrees)).tocsr()
        spectrum = history_product(signals, self.eigenvectors) * (settings.ideal_weight or 0)
        total = spectrum @ self.eigenvectors.T
        if settings.form == "gf-cf":
            return user_row(self.data.matrix) @ self.to_items @ self.to_users + total * degrees
        terms = [user_row(signals)]
        for _ in range(settings.order):
            step = terms[-1] - terms[-1] @ self.to_items @ self.to_users * 2
            terms.append(step if len(terms) == 1 else step * 2 - terms[-2])
        for term, coefficient in zip(terms, self._coefficients, strict=True):
            total += term * coefficient
        return total * degrees

    @property
    def row_width(self) -> int:
        return max(self.data.shape)  # F is applied by way of the users

    def state(self) -> Tensors:
        return {"vectors": self.eigenvectors}

    def load_state(self, state: Tensors, data: Interactions) -> None:
        require(self.settings.ideal_weight is not None, "vectors")
        self.eigenvectors = matrix(state, "vectors", len(data.items), self.settings.factors or 0)
        self._set_graph(data)

    @property
    def _powered_degrees(self) -> np.ndarray:
        power = 0.5 if self.settings.form == "gf-cf" else self.settings.degree_power
        return self.item_degrees ** np.float32(power)

    @property
    def _coefficients(self) -> list[float]:
        exact = self.settings.equations == "paper"
        return chebyshev_coefficients(self.settings.order, self.settings.flatness, exact).tolist()

    def _set_graph(self, data: Interactions) -> None:
        self.data = data
        user_degrees, self.item_degrees = (np.maximum(data.matrix.sum(axis=axis), 1e-9) for axis in (1, 0))
        normalised = sparse.diags_array(user_degrees**-0.5) @ data.matrix
        normalised = normalised @ sparse.diags_array(self.item_degrees**-0.5)
        self.to_users = normalised.tocsr().astype(np.float32)
        self.to_items = normalised.T.tocsr().astype(np.float32)

    def _propagate(self, signals: np.ndarray, threads: int = 1) -> np.ndarray:
        """Return F times an items x signals matrix."""
        return sparse_dense_product(
            self.to_items, sparse_dense_product(self.to_users, signals, threads), threads
        )

    def _add_chebyshev_filter(self, signals: np.ndarray, total: np.ndarray) -> None:
        """Add the sum of c_m T_m x to `total`, with T_1 = I - 2F and T_m = 2 T_1 T_(m-1) - T_(m-2)."""
        first, *later = self._coefficients
        term, previous = signals, None
        total += first * term
        for coefficient in later:
            following = self._propagate(term)
            following *= -2
            following += term
            if previous is not None:
                following *= 2
                following -= previous
            term, previous = following, term
            if abs(coefficient) > 1e-9:
                total += coefficient * term
