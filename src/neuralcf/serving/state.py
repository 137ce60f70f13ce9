"""The model and stock lists from which requests are answered."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from neuralcf.recommender.executor import Executor
from neuralcf.recommender.fitted import FittedModel
from neuralcf.serving.search import SearchIndex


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

    @property
    def model(self) -> FittedModel:
        """The model in use."""
        return self.executor.model
