"""The fields of a request, each declared once.

The command line makes its flags from this declaration, and the server its schemas. To add a field, declare
it here, use it in `resolve.py`, and give it to the method of `Recommender`, whose signature a test compares.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from enum import Enum, auto
from typing import Any, NamedTuple


class Form(Enum):
    """The form of a field's value. The command line and the server each have one way to take each form."""

    EVENTS = auto()
    FEW_ITEMS = auto()
    MANY_ITEMS = auto()
    PAIRS = auto()
    MOMENT = auto()
    CONTEXT = auto()
    SEEN_MODE = auto()
    CONDITIONS = auto()
    CAPS = auto()
    FRACTION = auto()
    BOOSTS = auto()
    COUNT = auto()
    SWITCH = auto()


class Declaration(NamedTuple):
    """A field's form, default and help text, from which its flag and its HTTP schema are made."""

    form: Form
    default: Any
    help: str
    questions: tuple[str, ...]
    """The methods, commands and routes that take the field."""


def _declare(form: Form, help: str, *questions: str, default: Any = None) -> Any:
    return field(default=default, metadata={Declaration: Declaration(form, default, help, questions)})


@dataclass(frozen=True, kw_only=True)
class Request:
    """A request as the caller gave it, with ids rather than indices. See `Recommender.recommend`.

    The meanings of `user` and `k` differ among `recommend`, `similar`, `audience` and `explain`, so each
    command and route describes those two fields itself.
    """

    user: Any = None
    """One id or several. With no user, no history and no basket, it means every user."""
    session: Any = None
    """A guest's session. Only a live model has events for one."""
    k: int = 10
    history: Any = _declare(
        Form.EVENTS,
        "The items of a visitor whom the model does not know, oldest first. With a known user, these are "
        "added to that user's history.",
        "recommend",
        "explain",
    )
    """An empty tuple, with no user, stands for a visitor of whom nothing is known."""
    basket: Any = _declare(
        Form.FEW_ITEMS,
        "The items in the visitor's cart. The list then holds items that go with them.",
        "recommend",
        "explain",
    )
    at: Any = _declare(
        Form.MOMENT,
        "The time to recommend for: a date and time, a Unix time, 'now', a weekday and time such as 'Sat "
        "20:00', or a position if the log has only an order. Default: the end of the log, or the present "
        "time with a store.",
        "recommend",
        "explain",
        "audience",
        "predict",
    )
    context: Mapping[str, Any] | None = _declare(
        Form.CONTEXT,
        "The values of the context columns that the model was trained with, such as the device or the "
        "country.",
        "recommend",
        "explain",
        "audience",
        "predict",
    )
    seen: str = _declare(
        Form.SEEN_MODE,
        "What to do when the item is already in the user's history: 'exclude' leaves such pairs out, "
        "'include' ranks them with the rest, and 'only' lists nothing else.",
        "recommend",
        "audience",
        default="exclude",
    )
    only: Any = _declare(Form.MANY_ITEMS, "List only these items.", "recommend", "similar")
    exclude: Any = _declare(Form.MANY_ITEMS, "Never list these items.", "recommend", "similar")
    filter: str | Iterable[str] | None = _declare(
        Form.CONDITIONS,
        "Conditions on columns of the item table, such as 'price<5' or 'colour=red|blue'. An item is listed "
        "only if it meets them all.",
        "recommend",
        "similar",
    )
    max_per: Mapping[str, int] | str | Iterable[str] | None = _declare(
        Form.CAPS,
        "The maximum number of items in a list that may share a value in a column of the item table, such "
        "as 2 for each brand.",
        "recommend",
        "similar",
    )
    diversity: float = _declare(
        Form.FRACTION,
        "How strongly to prefer items that differ from those higher in the list, from 0 (not at all) to 1. "
        "Try 0.3.",
        "recommend",
        default=0.0,
    )
    exclude_pairs: Any = _declare(
        Form.PAIRS,
        "User-item pairs to leave out, such as the recommendations that were sent last week.",
        "recommend",
    )
    pin: Any = _declare(
        Form.FEW_ITEMS,
        "Items to put at the top of the list, in this order. An item that another rule excludes is skipped.",
        "recommend",
    )
    boost: Mapping[str, float] | str | Iterable[str] | None = _declare(
        Form.BOOSTS,
        "Move the items that meet a condition up or down, by multiplying their odds by a factor. "
        "'category=news:2' doubles the odds of news, and a factor below 1 lowers them.",
        "recommend",
    )
    offset: int = _declare(
        Form.COUNT,
        "The number of top items to skip, to get a later page of the list.",
        "recommend",
        default=0,
    )
    avoid_shown: bool = _declare(
        Form.SWITCH,
        "Move down the items that this visitor was recently shown and ignored. It needs a store.",
        "recommend",
        default=False,
    )


def fields_of(question: str) -> dict[str, Declaration]:
    """Return the declared fields that a question, such as "similar", takes."""
    declared = {one.name: one.metadata[Declaration] for one in fields(Request) if one.metadata}
    return {name: one for name, one in declared.items() if question in one.questions}
