"""The schemas of the responses. They serve the OpenAPI description, and the tests hold responses to them.

The classes' names are published in /openapi.json, from which clients are generated, so they do not change.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class _Schema(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Response(_Schema):
    model_id: str = Field(description="The id of the model that gave this answer.")
    notices: list[str] = Field([], description="Where the answer is not quite as asked. Left out if empty.")


class Problem(_Schema):
    """An error."""

    detail: str = Field(description="The cause and the remedy.")


class Listed(_Schema):
    """An item of a ranked list."""

    item: str
    rank: int
    score: float
    title: str | None


class ListedUser(_Schema):
    """A user of a ranked list."""

    user: str
    rank: int
    score: float


class Recommended(Listed):
    """An item of a visitor's list."""

    arm: Literal["model", "against"] | None = Field(
        None, description="In an interleaved list, the arm that picked it. Null for a pin."
    )


class _Served(_Schema):
    list_id: str | None = Field(
        None, description="With a store: send it with the events that the list leads to."
    )
    arm: Literal["model", "against"] | None = Field(
        None, description="In a trial: the arm that made the list, or in an interleaving picked first."
    )


class Recommendations(_Response, _Served):
    """A ranked list of items, and what it was made from."""

    items: list[Recommended]
    source: Literal["model", "history", "popular"]


class UserList(_Served):
    """One user's ranked list."""

    user: str
    items: list[Recommended]
    source: Literal["model", "history", "popular"]


class BatchRecommendations(_Response):
    """A list for each distinct one of `users`, in order."""

    lists: list[UserList]


class Scored(_Schema):
    """A pair with a ranking model's score."""

    user: str
    item: str
    score: float | None = Field(description="It only orders one user's items. Null for an unknown id.")


class Rated(_Schema):
    """A pair with a ratings model's prediction."""

    user: str
    item: str
    predicted_rating: float


class Predictions(_Response):
    """The scored pairs, in the order of the request."""

    pairs: list[Scored | Rated]


class SimilarItems(_Response):
    """The items most similar to an item."""

    items: list[Listed]


class SimilarUsers(_Response):
    """The users most similar to a user."""

    users: list[ListedUser]


class Audience(_Response):
    """The users who are most likely to take an item."""

    users: list[ListedUser]


class Reason(_Schema):
    """An item of the history, and how much it adds to the score."""

    item: str
    title: str | None
    lift: float


class Cause(_Schema):
    """Something that counts for an item, or with a negative lift against it."""

    cause: str
    item: str | None
    lift: float
    fact: str | None = Field(description="What the log says about it, in a sentence. It names no user.")


class GraphPath(_Schema):
    """A path from an item of the history, through another user, to the explained item."""

    item: str
    title: str | None
    user: str | None = Field(description="Null unless the server shows people.")
    weight: float


class Explanation(_Response):
    """The reasons for one score."""

    user: str | None
    item: str
    title: str | None
    score: float
    exact: bool = Field(description="Whether the lifts in `reasons` are exact, and not estimates.")
    method: str
    reasons: list[Reason]
    inputs: dict[str, float]
    paths: list[GraphPath]
    signals: dict[str, float] = Field(
        description="For a blend, what each member gives this item beyond the average item."
    )
    summary: str = Field(description="The main causes, in plain words.")
    causes: list[Cause]


class _Written(_Schema):
    notices: list[str] = Field([], description="Where the outcome is not quite as asked. Left out if empty.")


class RecordedEvents(_Written):
    """The events are committed."""

    accepted: int
    duplicates: int = Field(description="How many had come before, and so were passed over.")


class PutItems(_Written):
    """The items are committed."""

    accepted: int


class DeletedItem(_Written):
    """The item is in no list from now on."""

    item: str


class DeletedUser(_Written):
    """The user's events are gone from the store."""

    user: str
    events: int = Field(description="How many events were deleted.")


class Health(_Schema):
    """Whether the files in use are the latest, and whether the store works."""

    status: Literal["ok", "stale", "degraded"] = Field(
        description="stale: a file was refused, and its last good one holds. degraded: the store is down."
    )
    store: Literal["ok", "down"] | None = Field(None, description="Left out if the server has no store.")


class Serving(_Schema):
    """The state of the server."""

    swaps: int = Field(description="How often a replaced file has been taken into use.")
    since: str = Field(description="When the model and the stock lists now in use were taken up.")
    offered: int = Field(description="How many items the stock lists allow.")
    trial: dict[str, Any] | None = Field(None, description="A trial's design, and its opponent's model_id.")
    problems: dict[str, str] = Field(description="For each file that is refused, why.")
    limits: dict[str, Any]
    store: dict[str, int] | None = Field(None, description="With a store, how much of it is in memory.")


class Info(BaseModel):
    """All that `neuralcf info MODEL --json` gives, with the state of the server."""

    model_config = ConfigDict(extra="allow")

    model: str
    model_id: str
    users: int
    items: int
    serving: Serving
