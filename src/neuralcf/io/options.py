"""The reading options, declared once for the library and the command line."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, ValidationError, field_validator

from neuralcf.core.errors import NeuralCFError, unknown_name
from neuralcf.core.spelling import option
from neuralcf.data.schema import ORDER

ROLES = ("user", "item", "time", "rating", "weight", "title", "session", "event")
"""The roles that a column of a log can have. Each has an option that names its column."""
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "comma": ",", "semicolon": ";", "space": " ", "spaces": " "}


def _field(help: str, **bounds: Any) -> Any:
    return Field(None, description=help, **bounds)


class ReadOptions(BaseModel):
    """The options for reading a log. An option left at None is inferred from the data, or has no effect.

    `neuralcf.read` has a keyword argument for each field, and the command line has a flag.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    user_col: str | None = _field(
        "The column of user ids. Give a column's flag only if the column is not found by its name."
    )
    item_col: str | None = _field("The column of item ids.")
    time_col: str | None = _field("The column of event times, or 'none' to ignore times.")
    rating_col: str | None = _field("The column of ratings, or 'none' to ignore ratings.")
    weight_col: str | None = _field(
        "A column that weights each event, such as a quantity. The weights of a repeated user-item pair are "
        "added up."
    )
    session_col: str | None = _field(
        "The column of session ids, such as visits, orders or invoices, or 'none' to ignore sessions."
    )
    guest_id: tuple[str, ...] | None = _field(
        "A user id that marks anonymous visitors, such as 0 or guest. Repeatable."
    )
    keep_id: tuple[str, ...] | None = _field(
        "An id such as NA or NULL that should be read as a real id, not as a missing value. Repeatable."
    )
    event_col: str | None = _field(
        "The column of event types, such as view and purchase, or 'none' to ignore them."
    )
    quantity_col: str | None = _field(
        "The column of quantities, in which a negative number marks a return, or 'none' to ignore them."
    )
    label_col: str | None = _field(
        "The column that marks each row as a like or not, with 1 and 0 or yes and no, or 'none' to ignore it."
    )
    status_col: str | None = _field(
        "The column of order statuses, such as cancelled, or 'none' to ignore them."
    )
    target: tuple[str, ...] | None = _field(
        "An event type that counts as a like, which is what the model learns to predict. Other types are "
        "then neutral. Repeatable. Default: each type is judged by its name."
    )
    dislike: tuple[str, ...] | None = _field(
        "An event type that counts as a dislike of the item. Repeatable."
    )
    context_col: tuple[str, ...] | None = _field(
        "A column that describes each event's context, such as the device or the country. Repeatable."
    )
    title_col: str | None = _field("The column of item titles, in the log or the item table.")
    text_col: tuple[str, ...] | None = _field(
        "A column of text about each item, such as a description. Items that have text and no events can "
        "then be recommended too. Repeatable."
    )
    # In Python these may also be tables in memory.
    item_features: SkipValidation[Path | None] = _field(
        "The item table: a row for each item, with its id and features such as genre or price."
    )
    user_features: SkipValidation[Path | None] = _field(
        "The user table: a row for each user, with their id and features such as age or region."
    )
    where: str | None = _field('Keep only the rows that meet this SQL condition, such as "Quantity > 0".')
    min_rating: float | None = _field(
        "The lowest rating that counts as a like. Items with a lower rating still count as seen."
    )
    all_likes: bool | None = _field("Count every row as a like, whatever its rating, event type or quantity.")
    min_user_count: int | None = _field("Drop the users who have fewer than this many distinct items.", ge=1)
    min_item_count: int | None = _field("Drop the items that have fewer than this many distinct users.", ge=1)
    sep: str | None = _field(
        "The column separator of a text file, such as ';', '::', tab or space. Default: it is detected.",
        min_length=1,
    )
    encoding: str | None = _field("The encoding of the text files, if it is not UTF-8, such as cp1252.")
    time_format: str | None = _field(
        "How times are written: a pattern such as '%d/%m/%Y %H:%M', a Unix unit (s, ms, us, ns), or 'order' "
        "if the log has only an order and no dates. Default: it is detected."
    )
    timezone: str | None = _field(
        "The time zone of times that have no UTC offset, such as Europe/London. Default: UTC."
    )
    format: Literal["csv", "parquet", "jsonl", "xlsx", "adjacency", "matrix"] | None = _field(
        "The file format: csv, parquet, jsonl, xlsx, adjacency (lines of 'user item item ...') or matrix (a "
        "row for each user and a column for each item)."
    )
    quotes: Literal["double", "backslash", "none"] | None = _field(
        "How a quotation mark inside a cell is escaped: double, backslash, or none if no cell is quoted."
    )
    query: str | None = _field("The SQL query that selects the rows, when they are read from a database URL.")
    item_query: str | None = _field(
        "The SQL query that selects the item table, when it is read from a database URL."
    )
    user_query: str | None = _field(
        "The SQL query that selects the user table, when it is read from a database URL."
    )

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
