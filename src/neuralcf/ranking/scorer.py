"""`Scorer`: an algorithm and nothing else. Ids, list rules and files are the `Recommender`'s."""

from abc import ABC, abstractmethod
from copy import copy
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from neuralcf.core import settings as base
from neuralcf.core.run import Run
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors
from neuralcf.ranking.protocols import FoldIn
from neuralcf.ranking.scores import Scale, ScoreFunction
from neuralcf.ranking.validation import Validation

S = TypeVar("S", bound=base.Settings)
_BLOCK_SCORES = 2**21


class Scorer(ABC, Generic[S]):
    """An algorithm that learns from a log and scores items for users, both given as indices.

    Subclass it and pass the class to `neuralcf.register` to add a model. Give it a `name`, and define `fit`,
    `score_all`, `state` and `load_state`. A scorer changes only while it is fitted or loaded, never when it
    is asked, so many threads may ask it at once.

    Args:
        settings: An instance of the class's `Settings`, with the values that follow the data filled in.
        automatic: The names of the settings that the user left open.

    Example:
        >>> @neuralcf.register
        ... class Newest(neuralcf.Scorer):
        ...     name = "newest"
        ...
        ...     def fit(self, data, run, validation):
        ...         self.data = data
        ...
        ...     def score_all(self, query):
        ...         return np.tile(np.arange(len(self.data.items)), (len(query), 1))
    """

    name: ClassVar[str]
    """The model's name, as `-m` takes it and the model file records it."""
    Settings: ClassVar[type[base.Settings]] = base.Settings

    personalised: ClassVar[bool] = True
    uses_time: ClassVar[bool] = False
    uses_context: ClassVar[bool] = False
    uses_content: ClassVar[bool] = False
    """Whether it can score an item that is known by its text or its vector alone."""
    distributes: ClassVar[bool] = False
    """Whether it is trained in steps, which workers can share and a checkpoint can resume."""
    blend_weight: ClassVar[float | None] = None
    """As a member of a blend, the fixed weight of its score. With None, the weight is fitted."""

    data: Interactions
    """The log that it answers from. `fit` and `load_state` set it."""

    def __init__(self, settings: S, automatic: frozenset[str] = frozenset()) -> None:
        self.settings = settings
        self.automatic = automatic

    # Settings

    @classmethod
    def variant(cls, settings: S) -> "type[Scorer[S]]":
        """Return the class that implements these settings, where one model name covers several algorithms."""
        return cls

    @classmethod
    def resolve_settings(cls, settings: S, data: Interactions) -> S:
        """Return the settings with those left open derived from the log, or refuse a log that is unfit."""
        return settings

    @classmethod
    def uses_item_features(cls, settings: S) -> bool:
        """Return whether it can score an item that has features and no events."""
        return False

    @classmethod
    def unused_inputs_warning(cls, inputs: str) -> str | None:
        """Return the warning for a log that has these inputs (context or features), if it ignores them."""
        return f"{cls.name} learns nothing from {inputs}. context-ncf does."

    # Fitting

    @abstractmethod
    def fit(self, data: Interactions, run: Run, validation: Validation | None) -> int | None:
        """Learn from `data`, from scratch.

        Args:
            data: The training rows.
            run: The seed, the number of threads and the device.
            validation: Held-out rows that may be used to stop early or to choose settings, or None.

        Returns:
            The epoch that early stopping chose, or None.
        """

    def refit(self, data: Interactions, run: Run, validation: Validation) -> None:
        """Learn from all of `data`, after a fit to `validation.train`. By default, fit again from scratch."""
        self.fit(data, run, None)

    def finalize(self, data: Interactions) -> None:
        """Take `data` as the log to answer from, and release the memory that only training needed.

        It is called once, after the last fit. After Ctrl-C, `data` may hold rows that were never learned.
        """
        self.data = data

    @property
    def validation_metric(self) -> str:
        """The metric by which it is scored on validation rows."""
        return "ndcg@10"

    def validation_budget(self, data: Interactions) -> float:
        """Return how many scores one evaluation on the validation rows may take."""
        return 2e8

    # Scoring

    def encode_query(self, query: Query) -> Any:
        """Encode a query about known users as the input of `score`. By default, return the query."""
        return query

    def score_all(self, encoded: Any) -> np.ndarray:
        """Return a matrix with a score for every item, for each row of an encoded query."""
        raise NotImplementedError(f"{type(self).__name__} must define score_all, or else score.")

    def score(self, encoded: Any, items: np.ndarray | None) -> np.ndarray:
        """Score an encoded query against items, as a `ScoreFunction` does.

        By default the scores are picked from `score_all`, a bounded block of rows at a time.
        """
        scores = np.empty(
            (len(encoded), len(self.data.items) if items is None else items.shape[-1]), np.float32
        )
        step = max(_BLOCK_SCORES // self.row_width, 32)
        for start in range(0, len(scores), step):
            block = slice(start, start + step)
            every_item = self.score_all(encoded[block])
            if items is None or items.ndim == 1:
                scores[block] = every_item if items is None else every_item[:, items]
            else:
                scores[block] = np.take_along_axis(every_item, items[block], axis=1)
        return scores

    @property
    def row_width(self) -> int:
        """The length of the longest vector that `score_all` holds for one row."""
        return len(self.data.items)

    def __call__(self, query: Query, items: np.ndarray | None = None) -> np.ndarray:
        """Encode a query and score it, which makes a scorer a `ScoreFunction`."""
        return self.score(encode(self, query), items)

    def for_lists(self) -> ScoreFunction:
        """Return the score function that lists are made from. It may use a shortlist or a GPU."""
        return self

    def on_device(self, device: str, rows: int) -> "Scorer[S]":
        """Return a scorer that ranks this many rows on a device. One with no use for a GPU returns itself."""
        return self

    @property
    def query_fields(self) -> set[str]:
        """Which of a query's `time`, `week_hour` and `context` can change its scores."""
        return {"time"} if self.uses_time else set()

    @property
    def score_scale(self) -> Scale:
        """Whether its scores are logits, counts or neither."""
        return Scale.OTHER

    def for_baskets(self) -> ScoreFunction | None:
        """Return the function that scores a query's `basket`. With None, a basket is read as a history."""
        return None

    # State

    def state(self) -> Tensors:
        """Return its learned parameters as named NumPy arrays, for the model file."""
        return {}

    def load_state(self, state: Tensors, data: Interactions) -> None:
        """Restore the arrays of `state`, and the log. The arrays come from a file, so check their shapes."""
        self.data = data

    @property
    def parameter_count(self) -> int:
        """The number of learned parameters."""
        return sum(array.size for array in self.state().values())

    def clear_caches(self) -> None:
        """Drop every `cached_property`, after the attributes that they derive from have been replaced."""
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)

    def clone(self) -> Self:
        """Return a shallow copy with no caches, whose attributes can be replaced freely."""
        other = copy(self)
        other.clear_caches()
        return other


def encode(scorer: Scorer[Any], query: Query) -> Any:
    """Encode a query for a scorer, by fold-in if the query has new events."""
    if query.new_events is None:
        return scorer.encode_query(query)
    query = query.on(scorer.data)
    return scorer.fold_in(query) if isinstance(scorer, FoldIn) else scorer.encode_query(query)
