"""The layout of a log, which a model remembers so that later tables are read in the same way."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

TEST_SIZE = 0.1
"""The share of a log that a split holds out by default."""
ORDER = "order"
"""The `time_format` of a log whose times are only positions in a sequence."""
ColumnFormat = Literal["category", "number", "date", "list", "comma list", "semicolon list"]
"""How a column of context or features is written in its table. A date becomes a number of years."""


class Schema(BaseModel):
    """The column names and conventions of a log, reused when later tables are read for the same model.

    A `where` condition is left out on purpose: nothing in a model file is ever run.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    user_col: str = "user"
    item_col: str = "item"
    time_col: str | None = None
    rating_col: str | None = None
    weight_col: str | None = None
    title_col: str | None = None
    time_format: str | None = None
    timezone: str = "UTC"
    min_rating: float | None = None
    context: dict[str, ColumnFormat] = {}
    item_features: dict[str, ColumnFormat] = {}
    user_features: dict[str, ColumnFormat] = {}
    text_cols: tuple[str, ...] = ()
    """The columns that `text_col` named. With any, an item that has text is kept though it has no events."""

    @property
    def is_order(self) -> bool:
        """Whether the log's times are positions with no dates. With no `time_col`, they are row numbers."""
        return self.time_format == ORDER
