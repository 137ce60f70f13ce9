"""What the models with no gradient loop share: choosing open settings, and scoring from a history."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from neuralcf.core.errors import log
from neuralcf.core.report import Epoch
from neuralcf.core.run import Run
from neuralcf.core.settings import rounded
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, pack_square, unpack_square
from neuralcf.evaluation.validation import Validation
from neuralcf.kernels.sparse import row_products
from neuralcf.ranking.lists import ScoreFunction
from neuralcf.recommender.explain import SHARES, Lifts
from neuralcf.recommender.recommender import Recommender, S
from neuralcf.recommender.update import Before

_FACTOR, _MOST_MOVES = 3.0, 4
_BLOCK_SCORES = 2**21


class _Attempt(NamedTuple):
    score: float
    settings: Any
    state: Tensors
    epochs: list[Epoch]


class Solved(Recommender[S]):
    """A subclass says how to solve for given settings, and which of them are cheap enough to search."""

    @abstractmethod
    def _solve(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        """`validation` is only for a record of progress."""

    def _dials(self, data: Interactions) -> tuple[str, ...]:
        """Settings to choose on validation rows if they were left open. None, where solving is slow."""
        return ()

    def _validation_scores(self, data: Interactions) -> float:
        return 2e7

    def _learn(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        dials = [name for name in self._dials(data) if getattr(self._asked, name) is None]
        if validation is not None and dials:
            self._search(dials, data, run, validation)
            log.info(
                f"{self.name} chose {', '.join(f'{n}={getattr(self.settings, n):g}' for n in dials)} "
                "on validation rows."
            )
        else:
            self._solve(data, run, validation)

    def _learn_more(self, data: Interactions, run: Run, before: Before) -> None:
        self._resolve(self.settings, data)  # for its refusal of a log that has outgrown the memory
        self._solve(data, run, None)

    def _search(self, dials: list[str], data: Interactions, run: Run, validation: Validation) -> None:
        """Triple each dial in turn while that helps, or else cut it to a third while that does."""

        def attempt(settings: Any) -> _Attempt:
            self.settings, self._report.epochs = settings, []
            self._solve(data, run, validation)
            score = validation.score(self._scorer, self._validation_metric())[0]
            return _Attempt(score, settings, self._state(), self._report.epochs)

        best = attempt(self.settings)

        def helps(name: str, value: float) -> bool:
            nonlocal best
            try:
                found = attempt(self.Settings.model_validate(dict(best.settings) | {name: value}))
            except ValueError:  # a value out of bounds, too large to fit or too small to solve for
                return False
            best = max(best, found, key=lambda one: one.score)
            return best is found

        try:
            for name in dials:
                start = getattr(best.settings, name)
                for factor in (_FACTOR, 1 / _FACTOR):
                    for move in range(1, _MOST_MOVES + 1):
                        if not helps(name, type(start)(rounded(start * factor**move)) or start):
                            break
                    if getattr(best.settings, name) != start:
                        break
        finally:  # Ctrl-C, too, leaves the best in place
            self.settings, self._report.epochs = best.settings, best.epochs
            self._restore(best.state)


class FromHistory(Solved[S]):
    """The scores are a linear function of the user's row, so a newcomer is scored like anyone else."""

    @abstractmethod
    def _spread(self, rows: sparse.csr_array) -> np.ndarray:
        """float32 scores of all items, for each row."""

    def _widest(self) -> int:
        """The longest vector that `_spread` holds for a row."""
        return len(self._data.items)

    def _lifts(self, query: Query, item: int) -> Lifts:
        own = self._rows(query)
        return Lifts(
            own.indices, own.data * self._score(self._alone(own.indices), np.array([item]))[:, 0], SHARES
        )

    def _alone(self, items: np.ndarray) -> Query:
        """For each item, a stranger who has only that."""
        ones = np.ones(len(items), np.int64), items, np.arange(len(items) + 1)
        return Query(
            np.full(len(items), -1), history=sparse.csr_array(ones, (len(items), len(self._data.items)))
        )

    def _alike(self, side: str) -> ScoreFunction:
        """An item's like are what a history of it alone would get. Users are compared by their histories."""
        if side == "item":
            return lambda query, items: self._score(self._alone(query.users), items)
        pairs = self._data.matrix
        lengths = np.sqrt((pairs * pairs).sum(axis=1)).clip(1e-9)
        return lambda query, users: (
            row_products(pairs[query.users], self._data.by_item) / lengths / lengths[query.users, None]
        )[:, slice(None) if users is None else users]

    def _encode(self, query: Query) -> Query:
        return query

    def _score(self, state: Query, items: np.ndarray | None) -> np.ndarray:
        rows, catalogue = len(state), len(self._data.items)
        scores = np.empty((rows, catalogue if items is None else items.shape[-1]), np.float32)
        for start in range(0, rows, step := max(_BLOCK_SCORES // self._widest(), 32)):
            block = slice(start, start + step)
            every = self._spread(self._rows(state[block]))
            if items is None or items.ndim == 1:
                scores[block] = every if items is None else every[:, items]
            else:
                scores[block] = np.take_along_axis(every, items[block], axis=1)
        return scores


class FromNeighbours(FromHistory[S]):
    """All that it learns is a sparse table of weights between items."""

    _weights: sparse.csr_array

    def _state(self) -> Tensors:
        return pack_square("weights", self._weights)

    def _restore(self, state: Tensors) -> None:
        self._weights = unpack_square("weights", state, len(self._data.items))

    def _parameter_count(self) -> int:
        return self._weights.nnz
