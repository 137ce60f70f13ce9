"""The optional abilities of a scorer. It has one just by defining that ability's method."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from neuralcf.core.run import Run
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors
from neuralcf.live.state import LiveState
from neuralcf.ranking.formula import Formula
from neuralcf.ranking.index import VectorIndex
from neuralcf.ranking.scores import ScoreFunction, Search

Side = Literal["user", "item"]


@runtime_checkable
class FoldIn(Protocol):
    def fold_in(self, query: Query) -> Any:
        """Encode a query whose rows have fresh histories, and whose users may be cold, without training."""


@runtime_checkable
class Embeddings(Protocol):
    def embeddings(self, side: Side) -> np.ndarray:
        """Return a vector for each user or for each item. Both sides have the same width."""


@runtime_checkable
class InnerProduct(Protocol):
    """A scorer whose best items a vector index can find, as its score is about an inner product."""

    def item_vectors(self) -> np.ndarray | None:
        """Return each item's vector as of the log's end, or None if its settings rule an index out."""

    def query_vectors(self, encoded: Any) -> np.ndarray:
        """Return a vector for each row of an encoded query."""


@runtime_checkable
class Searches(Protocol):
    def search(self, query: Query, index: VectorIndex) -> Search:
        """Return its own search for a query's rows, given the index of its `item_vectors`."""


@runtime_checkable
class Similarity(Protocol):
    def similarity(self, side: Side) -> ScoreFunction:
        """Return a function that scores users against users, or items against items.

        The `users` of its query are indices on that side. A scorer with `Embeddings` needs none: it gets
        their cosine.
        """


class AttributionMethod(NamedTuple):
    exact: bool
    meaning: str


SHARES = AttributionMethod(
    True, "A lift is the item's share of the score: the lifts of the whole history add up to it."
)
REMOVAL = AttributionMethod(
    True, "A lift is how much lower the score is with that item taken out of the history."
)
SOLVED_SHARES = AttributionMethod(
    False, "A lift is the item's share of the score once the user is solved for exactly."
)
INFLUENCE = AttributionMethod(
    False, "A lift is about how much lower the score would be had the user not taken that item."
)


class Paths(NamedTuple):
    """Paths of three edges from a user to an item: through one of the user's items, and then another user."""

    items: np.ndarray
    users: np.ndarray
    weights: np.ndarray


Topic = Literal["history", "text", "model", "popularity", "trend", "approval", "age"]
"""What a feature of a blend is evidence of. An explanation joins the features that have one topic.

`history` is what other users took with the history's items, and `text` is how those items are described.
`approval` is how well an item's users liked it.
"""


@dataclass(frozen=True)
class Attribution:
    """The contributions to one item's score for one user."""

    items: np.ndarray
    """The items of the user's history."""
    lifts: np.ndarray
    """Each item's contribution to the score, in the sense of `method`."""
    method: AttributionMethod
    inputs: Mapping[str, float] = field(default_factory=dict)
    """The contribution of each other input, such as trend."""
    paths: Paths | None = None
    signals: Mapping[str, float] = field(default_factory=dict)
    """The contribution of each member of a blend."""
    topics: Mapping[Topic, float] = field(default_factory=dict)
    """The contribution of the features of each topic, beyond that of the average item."""
    above_average: frozenset[Topic] = frozenset()
    """The topics whose features are higher for this item than for the average one, whatever their weights."""
    text_lifts: np.ndarray | None = None
    """The part of each of `lifts` that comes from the items' text or vectors."""


@runtime_checkable
class Attributable(Protocol):
    def attribute(self, query: Query, item: int) -> Attribution:
        """Attribute an item's score, for a query of one row, to the user's history."""


@dataclass(frozen=True)
class UpdatePlan:
    """How the log after an update relates to the log that a scorer has learned."""

    learned: Interactions
    """The events learned already, indexed like the new log, which starts with them."""
    retained_users: np.ndarray
    """The old indices of the users who stay. They come first in the new log."""
    retained_items: np.ndarray
    """The same for the items."""
    training_seed: int
    """The seed of the original fit."""
    later: Interactions | None = None
    """New rows on which the scorer can be validated before it learns them, if there are any."""


@runtime_checkable
class PartialFit(Protocol):
    def partial_fit(self, data: Interactions, run: Run, plan: UpdatePlan) -> Self:
        """Return a new scorer that goes on from this one to learn `data`. This one must not change."""


class MemberScores(NamedTuple):
    """The validation metrics of a blend, and of each of its members alone."""

    whole: dict[str, float]
    """They are measured so that the fit of the weights to the same rows does not flatter them."""
    members: dict[str, dict[str, float]]
    live: dict[str, float] | None = None
    """The blend's metrics in a replay of the same rows, if they could be replayed."""
    requests: Any = None
    """The `Targets` of the replay's requests that were scored."""


@runtime_checkable
class FollowsEvents(Protocol):
    def live(self, state: LiveState, data: Interactions, index: VectorIndex | None = None) -> Any:
        """Return a scorer that reads a live state. `data` is this scorer's log with the state's catalogue."""


@runtime_checkable
class Composite(Protocol):
    """A scorer that is made of others, which a model file stores beside it."""

    member_scores: MemberScores | None

    def members(self) -> dict[str, Any]:
        """Return the scorers that it is made of, by their names."""

    def ablated(self) -> dict[str, ScoreFunction]:
        """Return, for each member with weights, the function that makes lists with those weights at 0."""

    def load_members(self, members: dict[str, Any], state: Tensors, data: Interactions) -> None:
        """Take back its members, already loaded, and its own state. It is called in place of `load_state`."""


@runtime_checkable
class HasFormula(Protocol):
    def formula(self) -> Formula:
        """Return a known user's scores for every item, in a form that can be exported within a blend."""


class Blended(NamedTuple):
    """A blend's score as its network's score times a weight, plus the sum of the other signals."""

    weights: np.ndarray
    """One for each user."""
    rest: Formula


class ExportedTables(NamedTuple):
    """A model as a table of user vectors, a table of item vectors and a way to score pairs of them."""

    users: np.ndarray
    items: np.ndarray
    network: Any = None
    """The `Network` whose `score_pairs` gives the score, or None for a dot product."""
    note: str | None = None
    """A caveat for whoever uses the exported scores."""
    blended: Blended | None = None


@runtime_checkable
class Exportable(Protocol):
    def exported_tables(self) -> ExportedTables:
        """Return the parts from which an ONNX file is made."""
