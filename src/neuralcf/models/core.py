"""What a model has to define, and how that becomes scores for any request."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from scipy import sparse

from neuralcf.core import settings as base
from neuralcf.core.device import check_device
from neuralcf.core.errors import NeuralCFError
from neuralcf.core.report import TrainingReport
from neuralcf.core.run import Run
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.evaluation.ratings import Biases
from neuralcf.evaluation.validation import Validation
from neuralcf.ranking.baselines import baselines, for_everyone
from neuralcf.ranking.entries import rows_for
from neuralcf.ranking.lists import Reranked, ScoreFunction
from neuralcf.recommender import file
from neuralcf.recommender.explain import Lifts
from neuralcf.recommender.similar import cosines
from neuralcf.recommender.update import Before

S = TypeVar("S", bound=base.Settings)
T = TypeVar("T")

_VALIDATION_SCORES = 2e8


class Core(ABC, Generic[S]):
    """A subclass says how to learn, how to encode a query, and how to score that state against items."""

    name: ClassVar[str]
    Settings: ClassVar[type[base.Settings]] = base.Settings
    distributes: ClassVar[bool] = False
    """Whether it is trained in steps, which workers can share and a checkpoint can keep."""
    personalised: ClassVar[bool] = True
    has_paths: ClassVar[bool] = False
    """Whether its scores come along the edges of the user-item graph."""
    uses_time: ClassVar[bool] = False
    uses_context: ClassVar[bool] = False

    settings: S
    """As given; after `fit`, with the values derived from the data filled in."""
    _asked: S
    _data: Interactions
    _report: TrainingReport
    _biases: Biases
    """For ratings alone."""
    _baselines: dict[str, ScoreFunction]
    _derived: dict[str, Any]

    # What a model defines

    def _resolve(self, settings: S, data: Interactions) -> S:
        """Fill in the settings that follow the data."""
        return settings

    @abstractmethod
    def _learn(self, data: Interactions, run: Run, validation: Validation | None) -> int | None:
        """Learn from `data`, afresh. Returns the epoch that validation chose, if it chose one."""

    def _learn_rest(self, data: Interactions, run: Run, validation: Validation) -> None:
        """Having learned from `validation.train`, learn from all of `data`."""
        self._learn(data, run, None)

    def _uses_features(self, settings: S) -> bool:
        """Whether it can score an item that has features and no events."""
        return False

    def _heeded(self) -> set[str]:
        """The parts of a query, beside its users, that can change the trained model's scores."""
        return {"time"} if self.uses_time else set()

    def _rating_scale(self, query: Query, items: np.ndarray | None) -> tuple[np.ndarray | float, float]:
        """A predicted rating is the first of these, plus the second times the score."""
        return self._biases(query, items), self._biases.spread

    def _tidy(self) -> None:
        """Let go of what only training needed."""

    @abstractmethod
    def _encode(self, query: Query) -> Any:
        """The state of each row of a query about users that the model has learned."""

    def _fold_in(self, query: Query) -> Any:
        """The same for requests with a fresh history, whose users may be unknown. It changes nothing."""
        return self._encode(query)

    @abstractmethod
    def _score(self, state: Any, items: np.ndarray | None) -> np.ndarray:
        """Fresh float32 scores against all items, a vector of them, or a row of them for each state."""

    @property
    def _shortlist(self) -> int | None:
        """How many items `_score` is given for a list, where it is too slow for all of them."""
        return None

    def _rough(self, state: Any, items: np.ndarray | None) -> np.ndarray:
        """Quick scores, by which the shortlist is drawn up."""
        return self._score(state, items)

    def _ranking_on(self, device: str, requests: int) -> AbstractContextManager[None]:
        """Within this, `_scorer` uses that device if the model can."""
        check_device(device)
        return nullcontext()

    def _lifts(self, query: Query, item: int) -> Lifts:
        """What each item of one request's history adds to an item's score."""
        raise NeuralCFError(f"{self.name} gives everyone the same list, so no history explains it.")

    def _input_lifts(self, query: Query, item: int) -> dict[str, float]:
        """What each other input, such as trend, adds."""
        return {}

    def _embeddings(self, side: str) -> np.ndarray | None:
        """A vector for each `user` or each `item`, all of one width, if the model has any."""
        return None

    def _alike(self, side: str) -> ScoreFunction:
        """How like each other two users or two items are. A query's `users` are then of that side."""
        if (vectors := self._embeddings(side)) is None:
            raise NeuralCFError(
                f"{self.name} has no notion of similar {side}s. Train another, such as -m itemknn."
            )
        return cosines(vectors)

    def _learn_more(self, data: Interactions, run: Run, before: Before) -> None:
        """Having learned an earlier log, learn from `data`."""
        self._learn(data, run, None)

    def _state(self) -> file.Tensors:
        """What has been learned, for the model file."""
        return {}

    def _restore(self, state: file.Tensors) -> None:
        """Take back what `_state` gave. It comes from a file, so its shapes must be checked."""

    def _validation_scores(self, data: Interactions) -> float:
        """How many scores one look at the validation rows may take."""
        return _VALIDATION_SCORES

    def _validation_metric(self) -> str:
        return "ndcg@10"

    # What follows from that

    @property
    def _rates(self) -> bool:
        return getattr(self.settings, "task", None) == "ratings"

    def _stand_on(self, data: Interactions, biases: Biases | None) -> None:
        """Take `data` as the rows that are known."""
        self._data, self._derived = data, {}
        if biases is None:
            self._baselines = baselines(data, self._report.half_life)
        else:
            self._biases = biases
            self._baselines = {"mean": for_everyone(np.full(len(data.items), biases.mean)), "biases": biases}

    def _kept(self, name: str, make: Callable[[], T]) -> T:
        """Something derived from what has been learned, worked out once."""
        if name not in self._derived:
            self._derived[name] = make()
        return self._derived[name]

    def _sources(self, query: Query) -> np.ndarray:
        """Who answers each row: an index into SOURCES. The model knows users with a positive in training."""
        known = (query.users >= 0) & (self._data.activity[query.users] > 0)
        if query.history is None or not self.personalised:
            return known.astype(int)
        return np.where(np.diff(query.history.indptr) > 0, 2, known)

    def _knows(self, query: Query) -> np.ndarray:
        return self._sources(query) > 0

    def _rows(self, query: Query) -> sparse.csr_array:
        """Each request's positives."""
        return rows_for(self._data.matrix, query)

    @property
    def _scorer(self) -> ScoreFunction:
        """What lists are made from."""
        if self._shortlist is None:
            return self._scores
        return Reranked(self._scores, partial(self._scores, rough=True), self._shortlist)

    @property
    def _fallback(self) -> ScoreFunction:
        return list(self._baselines.values())[-1]

    def _scores(self, query: Query, items: np.ndarray | None, rough: bool = False) -> np.ndarray:
        """Scores from the model, and from the fallback for the rows that it cannot answer."""
        sources = self._sources(query)
        if len(kinds := np.unique(sources)) > 1:
            parts = [
                self._scores(
                    query[rows], items[rows] if items is not None and items.ndim == 2 else items, rough
                )
                for rows in (sources == kind for kind in kinds)
            ]
            return np.concatenate(parts)[np.argsort(np.argsort(sources, kind="stable"))]
        if not kinds.any():
            return self._fallback(query, items)
        state = self._encode(query.without_history()) if kinds[0] == 1 else self._fold_in(query)
        scores = (self._rough if rough else self._score)(state, items)
        if self._rates:
            offset, scale = self._rating_scale(query, items)
            scores = offset + scale * scores
        return scores
