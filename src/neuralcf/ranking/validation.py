"""A scorer's interface to the held-out rows while it is fitted. `evaluation.validation` implements it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from neuralcf.core.run import Run
from neuralcf.data.interactions import Interactions
from neuralcf.ranking.scores import ScoreFunction


class MakesLists(Protocol):
    """Anything that validation can score, such as a `Scorer`."""

    def for_lists(self) -> ScoreFunction: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Validation(ABC):
    """One split of a log into training rows and held-out rows, with the metric to score the latter by."""

    by: str
    """How the rows were held out: time, last, random or row."""
    data: Interactions
    """The whole log."""
    train: Interactions
    """The rows to learn from, indexed like the whole log."""
    held_out: np.ndarray
    """A mask of the whole log's events that are not in `train`."""
    metric: str
    run: Run
    candidates: np.ndarray | None = None
    """The sample of items that is ranked, or None for the whole catalogue."""
    wrapper: Callable[[Any], MakesLists] | None = None
    """Turns a scorer into the whole model of which it is a part, before it is scored."""

    @property
    @abstractmethod
    def users(self) -> int:
        """How many users are scored."""

    @abstractmethod
    def metrics(self, scorer: MakesLists) -> dict[str, float]:
        """Return the metric, and those that are computed with it."""

    @abstractmethod
    def per_user_scores(self, scorer: MakesLists) -> np.ndarray:
        """Return a value for each user (for ratings, each row) for paired tests. Higher is better."""

    @abstractmethod
    def score(self, scorer: MakesLists) -> tuple[float, float]:
        """Return the metric and its standard error."""

    def sampled(self, budget: float) -> Self:
        """Return a seeded sample of this split whose evaluation takes about `budget` scores."""
        return self

    def first_instants(self) -> Self:
        """Return this split with only each user's first held-out instant, the one that is asked about."""
        return self

    def wrapping(self, wrapper: Callable[[Any], MakesLists]) -> Self:
        """Return this split for a scorer that is a part of a model, which `wrapper` builds around it."""
        return replace(self, wrapper=wrapper)

    def score_function(self, scorer: MakesLists) -> ScoreFunction:
        """Return the function by which a scorer's lists or ratings are made."""
        return (scorer if self.wrapper is None else self.wrapper(scorer)).for_lists()


def whole_log(data: Interactions, validation: Validation | None) -> Interactions:
    """Return the log that a scorer will finally answer from, given the arguments of its `fit`."""
    return data if validation is None else validation.data
