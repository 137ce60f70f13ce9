"""Graph filters: GF-CF (Shen et al., CIKM 2021) and ChebyCF (Kim et al., SIGIR 2025). Nothing is trained."""

from typing import Any, ClassVar, Literal

import numpy as np
from scipy import linalg, sparse

from neuralcf.core.resources import require_memory
from neuralcf.core.run import Run
from neuralcf.core.settings import Settings, around, log_range, one_of, setting
from neuralcf.data.interactions import Interactions
from neuralcf.data.tensors import Tensors, matrix, require
from neuralcf.evaluation.validation import Validation
from neuralcf.kernels.sparse import times
from neuralcf.models.closed_form import FromHistory

_ROUNDS = 10
_STREAM = 103
_OF_CHEBYSHEV = ("order", "flatness", "degree_power", "equations")


class GraphFilterSettings(Settings):
    form: Literal["chebycf", "gf-cf"] = setting("chebycf", "A fitted polynomial of the graph, or one step.")
    factors: int | None = setting(
        None, "The singular vectors of the ideal low-pass filter.", ge=1, search=around(4)
    )
    ideal_weight: float | None = setting(None, "That filter's weight.", ge=0, search=one_of(0, 0.1, 0.2, 0.4))
    order: int = setting(8, "The degree of the polynomial.", ge=1, le=64)
    flatness: float = setting(
        1.5, "Higher passes more of the middle frequencies.", gt=0, search=log_range(1, 20)
    )
    degree_power: float = setting(
        0.4, "Higher favours popular items.", ge=0, le=1, search=one_of(0, 0.1, 0.2, 0.3, 0.4, 0.5)
    )
    equations: Literal["paper", "code"] = setting(
        "code", "The paper's exact interpolation, or that of the code that produced its figures."
    )

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {"factors": 512, "ideal_weight": 0.2, "order": 8, "flatness": 1.5, "degree_power": 0.4}
    }

    def unused(self) -> dict[str, str]:
        unused = dict.fromkeys(_OF_CHEBYSHEV if self.form == "gf-cf" else (), "it belongs to form=chebycf")
        return unused | ({"factors": "ideal_weight is 0"} if self.ideal_weight == 0 else {})


def chebyshev_coefficients(order: int, flatness: float, exact: bool) -> np.ndarray:
    steps = np.arange(order + 1)
    angles = (steps + 0.5) * np.pi / (order + 1)
    points = np.cos(angles) if exact else np.cos(steps * np.pi / order).round(3)
    response = 0.5 - np.sign(points) * np.abs(points) ** flatness / 2
    sums = np.cos(steps[:, None] * angles) @ (response if exact else response.round(3))
    return sums * np.where(steps, 2, 1) / (order + 1)


class GraphFilter(FromHistory[GraphFilterSettings]):
    """A user's history, smoothed over the graph. With Rn the normalised log, the graph is F = Rn'Rn."""

    name = "graph-filter"
    Settings = GraphFilterSettings

    def _resolve(self, settings: GraphFilterSettings, data: Interactions) -> GraphFilterSettings:
        most, weight = (512, 0.2) if settings.form == "chebycf" else (256, 0.3)
        factors = min(settings.factors or min(max(min(data.shape) // 50, 2), most), *data.shape)
        require_memory(30 * factors * sum(data.shape), self.name, "Lower factors.")
        return settings.model_copy(update={"factors": factors}).filled(ideal_weight=weight)

    def _normalise(self, data: Interactions) -> None:
        of_users, self._degrees = (np.maximum(data.matrix.sum(axis=axis), 1e-9) for axis in (1, 0))
        scaled = sparse.diags_array(of_users**-0.5) @ data.matrix @ sparse.diags_array(self._degrees**-0.5)
        self._halves = scaled.tocsr().astype(np.float32), scaled.T.tocsr().astype(np.float32)

    def _smooth(self, columns: np.ndarray, threads: int = 1) -> np.ndarray:
        return times(self._halves[1], times(self._halves[0], columns, threads), threads)

    def _solve(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        """F's leading eigenvectors by subspace iteration, which unlike Lanczos works at any rank."""
        self._normalise(data)
        factors, items = self.settings.factors or 0, len(data.items)
        basis = run.generator(_STREAM).standard_normal((items, min(factors * 5 // 4 + 8, items)), np.float32)
        for _ in range(_ROUNDS):
            basis = self._smooth(self._smooth(basis, run.threads), run.threads)
            basis = linalg.lu(basis, permute_l=True, check_finite=False)[0]
        basis = linalg.qr(basis, mode="economic", check_finite=False)[0]
        turn = linalg.eigh(basis.T @ self._smooth(basis, run.threads))[1]
        self._vectors = basis @ turn[:, ::-1][:, :factors]

    def _widest(self) -> int:
        return max(self._data.shape)  # F goes by way of the users

    def _spread(self, rows: sparse.csr_array) -> np.ndarray:
        s = self.settings
        power = self._degrees ** np.float32(0.5 if s.form == "gf-cf" else s.degree_power)
        scaled = (rows @ sparse.diags_array(1 / power)).tocsr()
        ideal = self._vectors @ (s.ideal_weight * times(scaled, self._vectors)).T
        if s.form == "gf-cf":
            return (self._smooth(rows.T.toarray(order="C")) + ideal * power[:, None]).T
        first, *later = chebyshev_coefficients(s.order, s.flatness, s.equations == "paper").tolist()
        term, before = scaled.T.toarray(order="C"), None
        ideal += first * term
        for coefficient in later:  # T_1 = I - 2F, and then T_m = 2 T_1 T_(m-1) - T_(m-2)
            step = self._smooth(term)
            step *= -2
            step += term
            if before is not None:
                step *= 2
                step -= before
            term, before = step, term
            if abs(coefficient) > 1e-9:
                ideal += coefficient * term
        return (ideal * power[:, None]).T

    def _state(self) -> Tensors:
        return {"vectors": self._vectors}

    def _restore(self, state: Tensors) -> None:
        require(self.settings.ideal_weight is not None, "vectors")
        self._vectors = matrix(state, "vectors", len(self._data.items), self.settings.factors or 0)
        self._normalise(self._data)
