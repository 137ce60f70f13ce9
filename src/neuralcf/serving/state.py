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
    from neuralcf.serving.store_link import StoreLink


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

    @contextmanager
    def current(self) -> Iterator["ServerState"]:
        """Yield the state to answer from. With a store it has the latest events, and is locked."""
        if self.link is None or self.follower is None:
            yield self
            return
        self.link.catch_up(self.follower)
        with self.follower.lock:
            yield replace(self, executor=self.follower.memory.executor(self.executor.threads))

    @property
    def model(self) -> FittedModel:
        """The model in use."""
        return self.executor.model
