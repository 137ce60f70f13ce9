"""The model and stock lists from which requests are answered."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from neuralcf.recommender.executor import Executor
from neuralcf.recommender.fitted import FittedModel
from neuralcf.serving.search import SearchIndex

if TYPE_CHECKING:
    from neuralcf.recommender.live.follower import Follower
    from neuralcf.serving.metrics import Metrics
    from neuralcf.serving.store_link import StoreLink
    from neuralcf.trials.design import Trial


@dataclass(frozen=True)
class ServerState:
    """A snapshot of the files. A reload replaces it whole, so a request never sees parts of two."""

    executor: Executor
    """Answers from the model, the stock lists and the item table."""
    preset: str | None = None
    images: Mapping[str, str] = field(default_factory=dict)
    """The address of each item's picture, by id, if the server was told to show pictures."""
    search_indexes: Mapping[str, SearchIndex] = field(default_factory=dict)
    """The page's indexes, under `user` and `item`. It is empty if the page is off."""
    fields_asked: set[str] = field(default_factory=set)
    """The fields that requests for lists have had. It grows, and says what to prepare in the next model."""
    link: "StoreLink | None" = None
    follower: "Follower | None" = None
    """With a store, this holds the events and items that the model lacks. `current` answers with them."""
    trial: "Trial | None" = None
    opponent: "ServerState | None" = None
    """In a trial, the other arm's model and follower."""
    metrics: "Metrics | None" = None

    @property
    def followers(self) -> "list[Follower]":
        """The model's follower, and its opponent's."""
        return [one.follower for one in (self, self.opponent) if one is not None and one.follower is not None]

    @contextmanager
    def current(self) -> Iterator["ServerState"]:
        """Yield the state to answer from. With a store it has the latest events, and is locked."""
        if self.link is None or self.follower is None:
            yield self
            return
        for follower in self.followers:
            self.link.catch_up(follower)
        with self.follower.lock, self.followers[-1].lock:
            yield self._live()

    def _live(self) -> "ServerState":
        assert self.follower is not None
        executor = self.follower.memory.executor(self.executor.threads)
        return replace(self, executor=executor, opponent=self.opponent and ServerState._live(self.opponent))

    @property
    def model(self) -> FittedModel:
        """The model in use."""
        return self.executor.model
