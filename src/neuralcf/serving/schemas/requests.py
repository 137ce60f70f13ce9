"""The schemas of the request bodies, and the message for a body that does not fit one."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from neuralcf.core.errors import unknown_name
from neuralcf.serving import limits

Text = Annotated[str, Field(max_length=limits.TEXT)]
Id = Text | int
K = Annotated[int, Field(ge=1, le=limits.K)]
History = Annotated[list[Id], Field(max_length=limits.HISTORY, fail_fast=True)]
Ids = Annotated[list[Id], Field(max_length=limits.FILTER, fail_fast=True)]
At = Annotated[str, Field(max_length=100)] | int | float
_Labels = Annotated[list[Id], Field(max_length=100, fail_fast=True)]
_MAX_CONTEXT = 100
Context = Annotated[dict[Text, Text | int | float | bool | _Labels | None], Field(max_length=_MAX_CONTEXT)]

_HISTORY_HELP = "A cold user's items, or a known user's since the model was made. Oldest first."
_AT_HELP = "A date and time, a Unix time, or a weekday and a clock time such as 'Sat 20:00'."
_CONTEXT_HELP = "The situation, by the names of the model's context columns."


class RequestBody(BaseModel):
    """The base of every body. Types are strict, and an unknown field is an error."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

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


class RecommendRequest(RequestBody):
    """With neither a user nor a history, the list is of popular items."""

    user: Id | None = None
    history: History | None = Field(default=None, description=_HISTORY_HELP)
    k: K = Field(default=10, description="The most items in the list.")
    at: At | None = Field(default=None, description=_AT_HELP)
    context: Context | None = Field(default=None, description=_CONTEXT_HELP)
    seen: Literal["exclude", "include", "only"] = Field(
        default="exclude", description="What to do with items that the user already has."
    )
    only: Ids | None = Field(default=None, description="Choose among these items alone.")
    exclude: Ids | None = Field(default=None, description="Never list these items.")


class Pair(RequestBody):
    """A user and an item to score."""

    user: Id
    item: Id


class PredictRequest(RequestBody):
    """The time and the context hold for every pair."""

    pairs: list[Pair] = Field(max_length=limits.PAIRS, fail_fast=True)
    at: At | None = Field(default=None, description=_AT_HELP)
    context: Context | None = Field(default=None, description=_CONTEXT_HELP)


class SimilarRequest(RequestBody):
    """Give either an item or a user."""

    item: Id | None = None
    user: Id | None = None
    k: K = Field(default=10, description="The most in the list.")

    @model_validator(mode="after")
    def _check_item_or_user(self) -> Self:
        if (self.item is None) == (self.user is None):
            raise ValueError("Give exactly one of the fields item and user.")
        return self


class ExplainRequest(RequestBody):
    """Give a user, a history, or both."""

    item: Id
    user: Id | None = None
    history: History | None = Field(default=None, description=_HISTORY_HELP)
    k: K = Field(default=5, description="The most reasons and paths.")
    at: At | None = Field(default=None, description=_AT_HELP)
    context: Context | None = Field(default=None, description=_CONTEXT_HELP)


class SearchRequest(RequestBody):
    """The page's search for users or for items."""

    side: Literal["user", "item"]
    text: str = Field(max_length=200)


class HistoryRequest(RequestBody):
    """The page's request for a user's history."""

    user: Id


def describe_validation_error(errors: Sequence[Mapping[str, Any]]) -> str:
    """Return Pydantic's first error as one line that names the field and does not repeat its value."""
    first = errors[0]
    if first["type"] == "json_invalid":
        return f"The body is not valid JSON: {first['ctx']['error']}, at character {first['loc'][-1]}."
    path = _field_path(first["loc"][1:])
    if not path and first["type"] != "value_error":
        return 'The body must be a JSON object, such as {"user": "12347"}.'
    if first["type"] == "value_error":
        return (f"Bad {path}. " if path else "") + first["msg"].removeprefix("Value error, ")
    if first["type"] == "missing":
        return f"The field {path} is required."
    union_size = sum(_field_path(error["loc"][1:]) == path for error in errors)  # each type gives one error
    if first["type"] == "string_type" and union_size > 1:
        return f"Bad {path}: it should be a string or a {'whole number' if union_size == 2 else 'number'}."
    reason = first["msg"].replace(" after validation", "").replace("Input should", "it should")
    return f"Bad {path}: {reason[0].lower()}{reason[1:]}."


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
        elif step in Pair.model_fields:
            path += f".{step}"
    return path
