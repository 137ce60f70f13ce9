"""The layout of a log, which a model remembers so that later tables are read in the same way."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from neuralcf.data.event_meanings import Meaning

TEST_SIZE = 0.1
"""The share of a log that a split holds out by default."""
ORDER = "order"
"""The `time_format` of a log whose times are only positions in a sequence."""
OTHER_EVENT = -1
"""The type of an event whose cell is empty, or holds a type that the model does not know."""
MOST_EVENT_TYPES = 50
ColumnFormat = Literal["category", "number", "date", "list", "comma list", "semicolon list", "space list"]
"""How a column of context or features is written in its table. A date becomes a number of years."""
ScaleName = Literal["0 or 1", "0 to 1", "below or above 0", "1 to 5", "0 to 10", "0 to 100"]


class RatingScale(NamedTuple):
    """The ends of a scale of ratings, and where on it dislikes end and likes begin."""

    lowest: float
    highest_dislike: float
    least_like: float
    highest: float


RATING_SCALES: dict[ScaleName, RatingScale] = {
    "0 or 1": RatingScale(0, 0, 1, 1),
    "0 to 1": RatingScale(0, 0.4, 0.7, 1),
    "below or above 0": RatingScale(-float("inf"), -1e-6, 1e-6, float("inf")),
    "1 to 5": RatingScale(0, 2, 4, 5),
    "0 to 10": RatingScale(0, 4, 7, 10),
    "0 to 100": RatingScale(0, 40, 70, 100),
}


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
    quantity_col: str | None = None
    label_col: str | None = None
    status_col: str | None = None
    ignored_roles: tuple[str, ...] = ()
    """The roles, such as `rating`, whose option was `none`, and for which later tables get no column."""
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
    event_meanings: dict[str, Meaning] = {}
    """The meaning of each type of event, as it was decided when the type was first read."""
    views_are_likes: bool = True
    """False for a log with purchases, in which views and carts are neutral."""
    targets: tuple[str, ...] = ()
    """The types of event that `target` named as the only likes."""
    dislikes: tuple[str, ...] = ()
    """The types of event that `dislike` named."""
    rating_scale: ScaleName | None = None
    ratings_are_counts: bool = False
    """Whether the ratings fit no scale, as counts of plays do not."""
    unrated_code: float | None = None
    """The value, such as -1, that is read as no rating."""
    all_likes: bool = False
    """Whether every row is a like, unless `min_rating`, `targets` or `dislikes` says otherwise."""

    @property
    def sessions_are_users(self) -> bool:
        """Whether the log has sessions and no column of users."""
        return self.session_col == self.user_col

    @property
    def is_order(self) -> bool:
        """Whether the log's times are positions with no dates. With no `time_col`, they are row numbers."""
        return self.time_format == ORDER
