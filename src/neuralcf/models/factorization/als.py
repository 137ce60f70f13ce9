"""The base of iALS and eALS: a dot product, fitted to every pair by alternating least squares."""

import math
import time
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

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
from neuralcf.data.tensors import Tensors, require
from neuralcf.kernels.constants import Problem
from neuralcf.models.closed_form import ClosedFormScorer
from neuralcf.models.factorization.dot_product import DotProductScorer
from neuralcf.ranking.protocols import SHARES, SOLVED_SHARES, Attribution, UpdatePlan
from neuralcf.ranking.validation import Validation
from neuralcf.training.progress import Bar

USERS, ITEMS = 0, 1
"""The two sides of the factorisation, as positions in `factors`."""
_INIT_STD = 0.01
_STREAM = 104
_MOST_WORK_TO_TUNE = 3e9  # pairs x factors x epochs


class ALSSettings(Settings):
    factors: int = setting(128, "The width of the embeddings.", ge=1, search=one_of(32, 64, 128, 256))
    epochs: int = setting(
        10, "The number of sweeps, each of which solves for all items and then for all users.", ge=1
    )
    negative_weight: float | None = setting(
        None, "The weight in the loss of each user-item pair that is not in the log.", gt=0, search=around(10)
    )
    l2: float | None = setting(None, "The weight of the L2 penalty on the embeddings.", gt=0)


A = TypeVar("A", bound=ALSSettings)


def least_squares(pairs: sparse.csr_array, square: np.ndarray, scale: Any, ridge: Any) -> Problem:
    """Return one side's least-squares problem for the kernels. `scale` and `ridge` may vary by row."""
    per_row = (np.broadcast_to(part, pairs.shape[0]).astype(np.float32) for part in (scale, ridge))
    return Problem(pairs.indptr, pairs.indices, square.astype(np.float32), pairs.data, *per_row)


class _NormalEquations(NamedTuple):
    """One user's embedding p solves `matrix` p = the sum of the rows of `terms`."""

    items: np.ndarray
    matrix: np.ndarray
    terms: np.ndarray
    """A row for each of the user's items."""


class ALSScorer(ClosedFormScorer[A], DotProductScorer[A]):
    """Holds one side fixed and solves a weighted ridge regression for each row of the other, in turn."""

    @abstractmethod
    def problem(self, pairs: sparse.csr_array, side: int) -> Problem:
        """Return the objective for the rows of `pairs`, which are users or items as `side` says."""

    @abstractmethod
    def gram(self, side: int) -> np.ndarray:
        """Return the Gram matrix of the other side's embeddings, weighted as this side's problem needs."""

    @abstractmethod
    def sweep(self, problem: Problem, side: int, threads: int) -> float:
        """Improve one side's embeddings, and return its objective."""

    # Fitting

    def tuned_settings(self, data: Interactions) -> tuple[str, ...]:
        work = data.matrix.nnz * self.settings.factors * self.settings.epochs
        return ("l2", "negative_weight") if work <= _MOST_WORK_TO_TUNE else ()

    def solve(
        self, data: Interactions, run: Run, validation: Validation | None, stage: str = "train"
    ) -> None:
        width, epochs, rng = self.settings.factors, self.settings.epochs, run.generator(_STREAM)
        require_memory(12 * width * (sum(data.shape) + width), f"Training {self.name}", "Lower factors.")
        users, items = (_INIT_STD * rng.standard_normal((rows, width), np.float32) for rows in data.shape)
        self.data, self.factors = data, (users, items)
        problems = self.problem(data.matrix, USERS), self.problem(data.by_item, ITEMS)
        with Bar(stage, epochs, self.validation_metric, run.progress) as bar:
            for epoch in range(1, epochs + 1):
                started = time.perf_counter()
                loss = self._train_epoch(problems, run.threads)
                record = Epoch(stage=stage, epoch=epoch, loss=loss, seconds=time.perf_counter() - started)
                if validation is not None:
                    record.validation = validation.score(self)[0]
                run.epochs.append(record)
                bar.advance(epoch / epochs)
                bar.finished(record)

    def refit(self, data: Interactions, run: Run, validation: Validation) -> None:
        """Fit again on all rows. After Ctrl-C, keep the validated embeddings, which are better trained."""
        refitted = type(self)(self.settings)
        refitted.solve(data, run, None, "finish")
        self.load_state(refitted.state(), data)

    def partial_fit(self, data: Interactions, run: Run, plan: UpdatePlan) -> Self:
        updated = type(self)(self.settings)
        updated.solve(data, run, None, "update")
        return updated

    def _train_epoch(self, problems: tuple[Problem, Problem], threads: int) -> float:
        """Sweep the items and then the users, and return the objective per observed pair."""
        with limit_blas(1):  # its idle threads would spin against the kernels'
            self._check_finite(self.sweep(problems[ITEMS], ITEMS, threads))
            loss = self._check_finite(self.sweep(problems[USERS], USERS, threads))
            items = self.factors[ITEMS]
            item_penalty = float(problems[ITEMS].ridge @ np.einsum("ij,ij->i", items, items))
        return (loss + float(self.data.matrix.data.sum()) + item_penalty) / self.data.matrix.nnz

    def _check_finite(self, loss: float) -> float:
        if not math.isfinite(loss):
            raise NeuralCFError(
                f"The loss stopped being finite. The likely cause is too low an l2 ({self.settings.l2:g}), "
                f"or too high a negative_weight ({self.settings.negative_weight:g})."
            )
        return loss

    # Scoring

    def fold_in(self, query: Query) -> np.ndarray:
        """Solve exactly for each row's embedding, with the items' held fixed."""
        solved = [np.linalg.solve(one.matrix, one.terms.sum(axis=0)) for one in self._normal_equations(query)]
        return np.array(solved, np.float32)

    def attribute(self, query: Query, item: int) -> Attribution:
        equations = next(self._normal_equations(query))
        lifts = equations.terms @ np.linalg.solve(equations.matrix, self.factors[ITEMS][item])
        return Attribution(equations.items, lifts, SOLVED_SHARES if query.new_events is None else SHARES)

    @cached_property
    def _user_gram(self) -> np.ndarray:
        return self.gram(USERS)

    def _normal_equations(self, query: Query) -> Iterator[_NormalEquations]:
        problem, gram = self.problem(query.interactions(self.data.matrix), USERS), self._user_gram
        for row, entries in enumerate(map(slice, problem.starts[:-1], problem.starts[1:])):
            q = self.factors[ITEMS][problem.columns[entries]]
            observed = (q.T * problem.square[entries]) @ q
            matrix = observed + problem.scale[row] * gram + problem.ridge[row] * np.eye(len(gram))
            yield _NormalEquations(problem.columns[entries], matrix, problem.pull[entries, None] * q)

    def load_state(self, state: Tensors, data: Interactions) -> None:
        super().load_state(state, data)
        require(self.factors[USERS].shape[1] == self.settings.factors, "users")
