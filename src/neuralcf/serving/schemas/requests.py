"""The schemas of the request bodies, and the message for a body that does not fit one."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Required, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model, model_validator, with_config
from typing_extensions import TypedDict

from neuralcf.core.errors import unknown_name
from neuralcf.recommender.request import Form, fields_of
from neuralcf.serving import limits
from neuralcf.store.rows import LONGEST_PLACEMENT, check_placement

Text = Annotated[str, Field(max_length=limits.TEXT)]
Id = Text | int
K = Annotated[int, Field(ge=1, le=limits.K)]
Basket = Annotated[list[Id], Field(max_length=limits.HISTORY, fail_fast=True)]
Conditions = Text | Annotated[list[Text], Field(max_length=limits.RULES, fail_fast=True)]
Caps = Annotated[dict[Text, int], Field(max_length=limits.RULES)] | Conditions
Seen = Literal["exclude", "include", "only"]
Ids = Annotated[list[Id], Field(max_length=limits.FILTER, fail_fast=True)]
At = Annotated[str, Field(max_length=100)] | int | float
_Labels = Annotated[list[Id], Field(max_length=100, fail_fast=True)]
_MAX_CONTEXT = 100
Context = Annotated[dict[Text, Text | int | float | bool | _Labels | None], Field(max_length=_MAX_CONTEXT)]

_EXAMPLES = {"filter": '["price<5"]', "max_per": '{"brand": 2}', "boost": '["category=news:2"]'}


class RequestBody(BaseModel):
    """The base of every body. Types are strict, and an unknown field is an error."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
    EXAMPLE: ClassVar[str] = '{"user": "12347"}'

    @model_validator(mode="before")
    @classmethod
    def _check_field_names(cls, given: Any) -> Any:
        """Stop at the first unknown field, where Pydantic would write an error for each of thousands."""
        if isinstance(given, dict):
            fields = cls.model_fields
            for name in given:
                if name not in fields:
                    raise unknown_name("field", name[:60], fields)
            context = given.get("context")
            if isinstance(context, dict) and len(context) > _MAX_CONTEXT:
                raise ValueError(f"Bad context: it should have at most {_MAX_CONTEXT} names.")
        return given


class Pair(RequestBody):
    """A user and an item."""

    user: Id
    item: Id


class Event(RequestBody):
    """An item of a history, with what was done to it, and when."""

    item: Id
    event: Id | None = None
    rating: float | None = Field(default=None, allow_inf_nan=False)
    time: At | None = None


History = Annotated[list[Id | Event], Field(max_length=limits.HISTORY, fail_fast=True)]
_TYPES: dict[Form, Any] = {
    Form.EVENTS: History | None,
    Form.FEW_ITEMS: Basket | None,
    Form.MANY_ITEMS: Ids | None,
    Form.PAIRS: Annotated[list[Pair], Field(max_length=limits.FILTER, fail_fast=True)] | None,
    Form.MOMENT: At | None,
    Form.CONTEXT: Context | None,
    Form.SEEN_MODE: Seen,
    Form.CONDITIONS: Conditions | None,
    Form.CAPS: Caps | None,
    Form.FRACTION: Annotated[float, Field(ge=0, le=1)],
    Form.BOOSTS: Annotated[dict[Text, float], Field(max_length=limits.RULES)] | Conditions | None,
    Form.COUNT: Annotated[int, Field(ge=0, le=limits.K)],
    Form.SWITCH: bool,
}
"""The JSON type of each form of a request's field."""


def _body_with_fields_of(question: str) -> Any:
    """Return a base class that has the fields which `Request` declares for a question."""
    declared: dict[str, Any] = {
        name: (_TYPES[one.form], Field(default=one.default, description=one.help))
        for name, one in fields_of(question).items()
    }
    return create_model(f"_{question}", __base__=RequestBody, **declared)


class RecommendRequest(_body_with_fields_of("recommend")):  # type: ignore[misc]
    """With no user, history or basket, the list is of popular items."""

    user: Id | None = None
    session: Id | None = Field(default=None, description="A guest's session, whose events a store has.")
    users: list[Id] | None = Field(
        default=None,
        max_length=limits.USERS,
        fail_fast=True,
        description="Several users, in place of `user`.",
    )
    k: K = Field(default=10, description="The most items in the list.")
    placement: Annotated[str, Field(max_length=LONGEST_PLACEMENT), AfterValidator(check_placement)] | None = (
        Field(default=None, description="Where the list is shown, such as home. A store records it.")
    )

    @model_validator(mode="after")
    def _check_users(self) -> Self:
        if self.users is not None and (self.user is not None or self.history or self.basket):
            raise ValueError("The field users cannot go with user, history or basket.")
        if self.users is not None and self.session is not None:
            raise ValueError("The field users cannot go with session.")
        if self.users is not None and len(self.users) * (self.k + self.offset) > limits.LISTED:
            raise ValueError(f"The number of users times k may be at most {limits.LISTED:,}.")
        return self


class PredictRequest(_body_with_fields_of("predict")):  # type: ignore[misc]
    """The time and the context hold for every pair."""

    pairs: list[Pair] = Field(max_length=limits.PAIRS, fail_fast=True)


class SimilarRequest(_body_with_fields_of("similar")):  # type: ignore[misc]
    """Give either an item or a user."""

    item: Id | None = None
    user: Id | None = None
    k: K = Field(default=10, description="The most in the list.")

    @model_validator(mode="after")
    def _check_item_or_user(self) -> Self:
        if (self.item is None) == (self.user is None):
            raise ValueError("Give exactly one of the fields item and user.")
        return self


class AudienceRequest(_body_with_fields_of("audience")):  # type: ignore[misc]
    """The item to tell users about."""

    item: Id
    k: K = Field(default=10, description="The most users.")


class ExplainRequest(_body_with_fields_of("explain")):  # type: ignore[misc]
    """Give a user, a history or a basket, or several of them."""

    user: Id | None = None
    session: Id | None = Field(default=None, description="A guest's session, whose events a store has.")
    item: Id
    k: K = Field(default=5, description="The most reasons and paths.")


@with_config(ConfigDict(extra="forbid", strict=True, allow_inf_nan=False))
class NewEvent(TypedDict, total=False):
    """Something that a user, or a guest's session, has done with an item."""

    item: Required[Id]
    user: Id | None
    session: Id | None
    time: Annotated[At | None, Field(description="ISO 8601 or Unix seconds. Default: now.")]
    event: Annotated[Id | None, Field(description="Its type, such as view or purchase.")]
    rating: float | None
    quantity: float | None
    weight: float | None
    context: Context | None
    id: Annotated[Id | None, Field(description="An event that is sent again with the same id counts once.")]
    list_id: Annotated[Text | None, Field(description="The list in which the visitor found the item.")]


class EventsRequest(RequestBody):
    """The events are taken whole, or not at all."""

    EXAMPLE = '{"events": [{"user": "12347", "item": "22423"}]}'

    events: list[NewEvent] = Field(max_length=limits.EVENTS, fail_fast=True)


class NewItem(BaseModel):
    """An item's id, with its title and any columns of the item table. An empty value erases nothing."""

    model_config = ConfigDict(extra="allow", strict=True)

    item: Id


class PutItemsRequest(RequestBody):
    """The items are taken whole, or not at all."""

    EXAMPLE = '{"items": [{"item": "22423", "title": "Cake stand"}]}'

    items: list[NewItem] = Field(max_length=limits.EVENTS, fail_fast=True)


class SearchRequest(RequestBody):
    """The page's search for users, for items, or for the values of a `column` of the context."""

    side: Literal["user", "item", "context"]
    column: Text = ""
    text: str = Field(max_length=200)


class ItemsRequest(RequestBody):
    """The page's request for what is known of some items."""

    items: list[Id] = Field(max_length=limits.HISTORY, fail_fast=True)


class ResultsRequest(RequestBody):
    """The page's request for the results of the served lists."""

    event: Text | None = None


class HistoryRequest(RequestBody):
    """The page's request for a user's history, without its latest `offset` events."""

    user: Id
    offset: int = Field(0, ge=0, le=2**31)


_EVENT_FIELDS = list(NewEvent.__annotations__)


def describe_validation_error(errors: Sequence[Mapping[str, Any]], schema: type[RequestBody]) -> str:
    """Return Pydantic's first error as one line that names the field and does not repeat its value."""
    # Each type of a union gives an error. An object in a history was meant as an event.
    first = next((error for error in errors if _is_within_event(error)), errors[0])
    path = _field_path(first["loc"])
    if not path and first["type"] != "value_error":
        return f"The body must be a JSON object, such as {schema.EXAMPLE}."
    if first["type"] == "value_error":
        return (f"Bad {path}. " if path else "") + first["msg"].removeprefix("Value error, ")
    if first["type"] == "extra_forbidden":
        unknown = unknown_name("field", first["loc"][-1][:60], _EVENT_FIELDS)
        return f"Bad {_field_path(first['loc'][:2])}. {unknown}"
    if first["type"] == "missing":
        return f"The field {path} is required."
    if path in _EXAMPLES:
        return f"Bad {path}: it should be like {_EXAMPLES[path]}, with at most {limits.RULES} entries."
    union_size = sum(
        _field_path(error["loc"]) == path and not error["type"].startswith("model") for error in errors
    )
    if first["type"] == "string_type" and union_size > 1:
        return f"Bad {path}: it should be a string or a {'whole number' if union_size == 2 else 'number'}."
    reason = first["msg"].replace(" after validation", "").replace("Input should", "it should")
    return f"Bad {path}: {reason[0].lower()}{reason[1:]}."


def _is_within_event(error: Mapping[str, Any]) -> bool:
    return error["type"] != "model_type" and any("Event" in str(step) for step in error["loc"][2:3])


def _field_path(location: Sequence[str | int]) -> str:
    """Return a path such as `pairs[2].user`, without the names of union types that Pydantic puts in it."""
    if not location:
        return ""
    if location[0] == "context":
        return "context" + "".join(f"[{str(name)[:60]!r}]" for name in location[1:2])
    path = str(location[0])
    for step in location[1:]:
        if isinstance(step, int):
            path += f"[{step}]"
        elif step in _EVENT_FIELDS:
            path += f".{step}"
    return path
