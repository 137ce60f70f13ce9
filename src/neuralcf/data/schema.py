"""The layout of a log, which a model remembers so that later tables are read in the same way."""

from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel, ConfigDict

TEST_SIZE = 0.1
"""The share of a log that a split holds out by default."""
ORDER = "order"
"""The `time_format` of a log whose times are only positions in a sequence."""
OTHER_EVENT = -1
"""The type of an event whose cell is empty, or holds a type that the model does not know."""
ColumnFormat = Literal["category", "number", "date", "list", "comma list", "semicolon list", "space list"]
"""How a column of context or features is written in its table. A date becomes a number of years."""


class Schema(BaseModel):
    """The column names and conventions of a log, reused when later tables are read for the same model.

    A `where` condition is left out on purpose. The lineage keeps its text, which is never run.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    user_col: str = "user"
    item_col: str = "item"
    time_col: str | None = None
    rating_col: str | None = None
    weight_col: str | None = None
    title_col: str | None = None
    session_col: str | None = None
    event_col: str | None = None
    time_format: str | None = None
    timezone: str = "UTC"
    min_rating: float | None = None
    context: dict[str, ColumnFormat] = {}
    item_features: dict[str, ColumnFormat] = {}
    user_features: dict[str, ColumnFormat] = {}
    item_table: dict[str, ColumnFormat] = {}
    """The columns of `Catalog.latest_table`."""
    text_cols: tuple[str, ...] = ()
    """The columns that `text_col` named. With any, an item that has text is kept though it has no events."""
    guest_ids: tuple[str, ...] = ()
    kept_ids: tuple[str, ...] = ()
    """The ids that look like placeholders, such as `NA`, and that `keep_id` named as real ones."""
    event_types: tuple[str, ...] = ()
    """The values of `event_col` in lower case, the commonest first. An event's type is an index into them."""
    targets: tuple[str, ...] = ()
    """The types of event to predict. With none, every type is a target unless it is a dislike."""
    dislikes: tuple[str, ...] = ()
    learns_from_all: bool = False
    """Whether the events that only inform, such as views, count as positives too. The model decides that."""

    @property
    def sessions_are_users(self) -> bool:
        """Whether the log has sessions and no column of users."""
        return self.session_col == self.user_col

    @property
    def default_event(self) -> int:
        """The type of an event that is given with none: the commonest of the targets."""
        return next(
            (index for index, name in enumerate(self.event_types) if self.is_target(name)), OTHER_EVENT
        )

    def types_where(self, test: Callable[[str], bool]) -> list[bool]:
        """Return whether each type of event passes a test of its name. OTHER_EVENT indexes the last entry."""
        return [test(name) for name in (*self.event_types, "")]

    def is_target(self, event_type: str) -> bool:
        """Return whether events of a type are to be predicted, and count as owned."""
        return event_type in self.targets if self.targets else event_type not in self.dislikes

    @property
    def is_order(self) -> bool:
        """Whether the log's times are positions with no dates. With no `time_col`, they are row numbers."""
        return self.time_format == ORDER
