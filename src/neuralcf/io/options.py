"""The reading options, declared once for the library and the command line."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, ValidationError, field_validator

from neuralcf.core.errors import NeuralCFError, unknown_name
from neuralcf.core.spelling import option
from neuralcf.data.schema import ORDER

ROLES = ("user", "item", "time", "rating", "weight", "title", "session", "event")
"""What a column of a log can be. Each has an option that names its column."""
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "comma": ",", "semicolon": ";", "space": " ", "spaces": " "}


def _field(help: str, **bounds: Any) -> Any:
    return Field(None, description=help, **bounds)


class ReadOptions(BaseModel):
    """The options for reading a log. One that is left at None is inferred from the data, or does nothing.

    `neuralcf.read` has a keyword argument for each field, and the command line has a flag.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    user_col: str | None = _field("The column of user ids.")
    item_col: str | None = _field("The column of item ids.")
    time_col: str | None = _field("The column of times, or 'none' to read no times.")
    rating_col: str | None = _field("The column of ratings, or 'none' to read no ratings.")
    weight_col: str | None = _field("A column of weights, such as a quantity. Repeats add up.")
    session_col: str | None = _field("The column of visits, orders or invoices, or 'none' to read none.")
    guest_id: tuple[str, ...] | None = _field("A user id that means nobody, such as 0 or guest. Repeatable.")
    keep_id: tuple[str, ...] | None = _field(
        "An id such as NA or NULL that is a real one, and not a placeholder. Repeatable."
    )
    event_col: str | None = _field("The column of event types, such as view and purchase, or 'none'.")
    quantity_col: str | None = _field("The column of quantities, in which a return is negative, or 'none'.")
    label_col: str | None = _field("The column of 1 and 0, or yes and no, that marks the likes, or 'none'.")
    status_col: str | None = _field("The column of order statuses, such as cancelled, or 'none'.")
    target: tuple[str, ...] | None = _field(
        "A type of event that is a like. The others are then neutral. Repeatable. Default: by their names."
    )
    dislike: tuple[str, ...] | None = _field("A type of event that counts against an item. Repeatable.")
    context_col: tuple[str, ...] | None = _field("A column of context, such as the device. Repeatable.")
    title_col: str | None = _field("A column of item titles, in the log or the item table.")
    text_col: tuple[str, ...] | None = _field(
        "A column of item text. Items known by it alone are added. Repeatable."
    )
    # In Python these may also be tables in memory.
    item_features: SkipValidation[Path | None] = _field("A table of item ids with genres, prices and so on.")
    user_features: SkipValidation[Path | None] = _field("A table of user ids with ages, regions and so on.")
    where: str | None = _field('Keep the rows that meet this SQL condition, such as "Quantity > 0".')
    min_rating: float | None = _field("Only ratings of at least this are likes; the rest count as seen.")
    all_likes: bool | None = _field("Take every row for a like, whatever its rating, type or quantity.")
    min_user_count: int | None = _field("Drop users with fewer distinct items than this.", ge=1)
    min_item_count: int | None = _field("Drop items with fewer distinct users than this.", ge=1)
    sep: str | None = _field("The separator of a text file, such as ';', '::', tab or space.", min_length=1)
    encoding: str | None = _field("The encoding of the text files, if it is not UTF-8, such as cp1252.")
    time_format: str | None = _field(
        "A pattern such as '%d/%m/%Y %H:%M', a Unix unit (s, ms, us, ns), or 'order' if there are no dates."
    )
    timezone: str | None = _field("The zone of times with no offset, such as Europe/London. Default: UTC.")
    format: Literal["csv", "parquet", "jsonl", "xlsx", "adjacency", "matrix"] | None = _field(
        "csv, parquet, jsonl, xlsx; adjacency for lines of 'user item item ...'; matrix for a column per "
        "item."
    )
    quotes: Literal["double", "backslash", "none"] | None = _field(
        "How a quote inside a cell is written: double, backslash, or none if no cell is quoted."
    )
    query: str | None = _field("The SQL that gives the rows, if they come from a database's URL.")
    item_query: str | None = _field("The same for the item table, where the log is in a database too.")
    user_query: str | None = _field("The same for the user table.")

    def __init__(self, /, **options: Any) -> None:
        for name in options:
            if name not in type(self).model_fields:
                raise unknown_name("reading option", name, type(self).model_fields)
        try:
            super().__init__(**options)
        except ValidationError as error:
            first = error.errors()[0]
            name, reason = str(first["loc"][0]), first["msg"]
            raise NeuralCFError(
                f"Bad {option(name)} {first['input']!r}: {reason[0].lower()}{reason[1:]}."
            ) from None

    @field_validator(*(f"{role}_col" for role in (*ROLES, "quantity", "label", "status")), mode="before")
    @classmethod
    def _number_as_name(cls, value: object) -> object:
        """Accept a number as a column's name, since a DataFrame's columns may be labelled with numbers."""
        return str(value) if type(value) is int else value

    @field_validator("context_col", "text_col", "guest_id", "keep_id", "target", "dislike", mode="before")
    @classmethod
    def _as_names(cls, value: object) -> object:
        """Accept one name or several."""
        if isinstance(value, Iterable) and not isinstance(value, str):
            return tuple(map(cls._number_as_name, value)) or None
        return None if value is None else (cls._number_as_name(value),)

    @field_validator("sep")
    @classmethod
    def _named_separator(cls, value: str | None) -> str | None:
        """Accept a word such as `tab` for a separator."""
        return value and _SEPARATOR_NAMES.get(value.lower(), value)

    @field_validator("time_format")
    @classmethod
    def _order_in_any_case(cls, value: str | None) -> str | None:
        return ORDER if value and value.lower() == ORDER else value

    @field_validator("format", "quotes", mode="before")
    @classmethod
    def _lower_case(cls, value: object) -> object:
        return value.lower() if isinstance(value, str) else value

    @property
    def given(self) -> dict[str, Any]:
        """The options that are set, by name."""
        return {name: value for name, value in self if value is not None}

    @property
    def has_features(self) -> bool:
        """Whether an item table or a user table is given."""
        return self.item_features is not None or self.user_features is not None

    def with_defaults(self, defaults: dict[str, Any]) -> Self:
        """Return these options, with those that are not set taken from `defaults`."""
        return type(self)(**defaults | self.given)


FOR_PAIRS = {
    "user_col",
    "item_col",
    "time_col",
    "where",
    "sep",
    "encoding",
    "format",
    "quotes",
    "query",
    "time_format",
    "timezone",
}
"""The options that apply to a table of pairs to be scored."""


def preset_reading(preset: str | None) -> dict[str, Any]:
    """Return the reading options that a preset brings. The papers count every row as a like."""
    return {"all_likes": True} if preset and preset.lower() == "paper" else {}
