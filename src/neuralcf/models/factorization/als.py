"""What iALS and eALS share: a dot product, fitted to every pair by sweeping users and items in turn."""

import math
import time
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, TypeVar

import numpy as np
from scipy import sparse

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.report import Epoch
from neuralcf.core.resources import require_memory
from neuralcf.core.run import Run
from neuralcf.core.settings import Settings, around, one_of, setting
from neuralcf.core.threads import limit_blas
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, matrix
from neuralcf.evaluation.validation import Validation
from neuralcf.kernels.als import Problem
from neuralcf.models.closed_form import Solved
from neuralcf.recommender.explain import SHARES, SOLVED_SHARES, Lifts
from neuralcf.training.progress import Bar

_STREAM = 104
_SEARCH_UP_TO = 3e9  # pairs x factors x sweeps


class ALSSettings(Settings):
    factors: int = setting(128, "The width of the embeddings.", ge=1, search=one_of(32, 64, 128, 256))
    epochs: int = setting(10, "Sweeps over the users and the items.", ge=1)
    negative_weight: float | None = setting(
        None, "The weight of a pair that is not in the log.", gt=0, search=around(10)
    )
    l2: float | None = setting(None, "The ridge penalty.", gt=0)


A = TypeVar("A", bound=ALSSettings)


def problem(pairs: sparse.csr_array, square: np.ndarray, scale: Any, ridge: Any) -> Problem:
    of_rows = (np.broadcast_to(part, pairs.shape[0]).astype(np.float32) for part in (scale, ridge))
    return Problem(pairs.indptr, pairs.indices, square.astype(np.float32), pairs.data, *of_rows)


class Alternating(Solved[A]):
    spread: ClassVar[float]
    """The standard deviation of the starting embeddings."""

    _vectors: tuple[np.ndarray, np.ndarray]

    @abstractmethod
    def _problem(self, pairs: sparse.csr_array, side: int) -> Problem:
        """What the rows of `pairs` minimise. They are users on side 0, and items on side 1."""

    @abstractmethod
    def _gram(self, side: int) -> np.ndarray:
        """The G of that side's problem."""

    @abstractmethod
    def _sweep(self, job: Problem, side: int, threads: int) -> float:
        """Improve one side's vectors, and return its objective."""

    def _dials(self, data: Interactions) -> tuple[str, ...]:
        cheap = data.matrix.nnz * self.settings.factors * self.settings.epochs <= _SEARCH_UP_TO
        return ("l2", "negative_weight") if cheap else ()

    @property
    def _stage(self) -> str:
        return "update" if self._report.update else "finish" if self._report.validation else "train"

    def _solve(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        s, rng = self.settings, run.generator(_STREAM)
        require_memory(
            12 * s.factors * (sum(data.shape) + s.factors), f"Training {self.name}", "Lower factors."
        )
        users, items = (self.spread * rng.standard_normal((n, s.factors), np.float32) for n in data.shape)
        self._vectors, stage = (users, items), self._stage
        jobs, metric = (self._problem(data.matrix, 0), self._problem(data.by_item, 1)), "ndcg@10"
        with Bar(stage, s.epochs, metric, run.progress) as bar:
            for epoch in range(1, s.epochs + 1):
                started = time.perf_counter()
                with limit_blas(1):  # its idle threads would spin against the kernels'
                    self._finite(self._sweep(jobs[1], 1, run.threads))
                    loss = self._finite(self._sweep(jobs[0], 0, run.threads)) + float(data.matrix.data.sum())
                    loss += float(jobs[1].ridge @ np.einsum("ij,ij->i", self._vectors[1], self._vectors[1]))
                seconds = time.perf_counter() - started
                record = Epoch(stage=stage, epoch=epoch, loss=loss / data.matrix.nnz, seconds=seconds)
                if validation is not None:
                    record.validation = validation.score(self._scores, metric)[0]
                self._report.epochs.append(record)
                bar.advance(epoch / s.epochs)
                bar.finished(record)

    def _finite(self, loss: float) -> float:
        if not math.isfinite(loss):
            raise NeuralCFError(
                f"The loss stopped being finite. The likely cause is too low an l2 ({self.settings.l2:g}), "
                f"or too high a negative_weight ({self.settings.negative_weight:g})."
            )
        return loss

    def _learn_rest(self, data: Interactions, run: Run, validation: Validation) -> None:
        validated = self._vectors
        try:
            super()._learn_rest(data, run, validation)
        except KeyboardInterrupt:  # the sweeps started afresh, so what they have reached is worse
            self._vectors = validated
            raise

    def _encode(self, query: Query) -> np.ndarray:
        return self._vectors[0][query.users]

    def _systems(self, query: Query) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each request: its items, the matrix of its least-squares problem, and each item's pull."""
        job, gram = self._problem(self._rows(query), 0), self._kept("gram", lambda: self._gram(0))
        for row, entries in enumerate(map(slice, job.starts[:-1], job.starts[1:])):
            q = self._vectors[1][job.columns[entries]]
            system = (
                (q.T * job.square[entries]) @ q + job.scale[row] * gram + job.ridge[row] * np.eye(len(gram))
            )
            yield job.columns[entries], system, job.pull[entries, None] * q

    def _fold_in(self, query: Query) -> np.ndarray:
        solved = [np.linalg.solve(system, pulls.sum(axis=0)) for _, system, pulls in self._systems(query)]
        return np.array(solved, np.float32)

    def _lifts(self, query: Query, item: int) -> Lifts:
        items, system, pulls = next(self._systems(query))
        method = SHARES if query.history is not None and query.history.nnz else SOLVED_SHARES
        return Lifts(items, pulls @ np.linalg.solve(system, self._vectors[1][item]), method)

    def _embeddings(self, side: str) -> np.ndarray:
        return self._vectors[side == "item"]

    def _score(self, state: np.ndarray, items: np.ndarray | None) -> np.ndarray:
        vectors = self._vectors[1] if items is None else self._vectors[1][items]
        return state @ vectors.T if vectors.ndim == 2 else (vectors @ state[..., None])[..., 0]

    def _state(self) -> Tensors:
        return {"users": self._vectors[0], "items": self._vectors[1]}

    def _restore(self, state: Tensors) -> None:
        (users, items), width = self._data.shape, self.settings.factors
        self._vectors = matrix(state, "users", users, width), matrix(state, "items", items, width)
