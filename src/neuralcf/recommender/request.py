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
    """What the command line and the server need to know of a field."""

    form: Form
    default: Any
    help: str
    questions: tuple[str, ...]
    """The methods, commands and routes that take the field."""


def _declare(form: Form, help: str, *questions: str, default: Any = None) -> Any:
    return field(default=default, metadata={Declaration: Declaration(form, default, help, questions)})


@dataclass(frozen=True, kw_only=True)
class Request:
    """Whom to recommend to, when, and from which items, in the caller's ids. See `Recommender.recommend`.

    `user` and `k` mean something else in each question, so each command and route describes them itself.
    """

    user: Any = None
    """One id or several. With no user, no history and no basket, it means every user."""
    session: Any = None
    """A guest's session. Only a live model has events for one."""
    k: int = 10
    history: Any = _declare(
        Form.EVENTS,
        "A cold user's items, or a known user's since training, oldest first.",
        "recommend",
        "explain",
    )
    """An empty tuple, with no user, stands for a visitor of whom nothing is known."""
    basket: Any = _declare(
        Form.FEW_ITEMS, "The items that the list should go with now, as in a cart.", "recommend", "explain"
    )
    at: Any = _declare(
        Form.MOMENT,
        "A date and time, a Unix time, 'now', 'Sat 20:00' or a position. "
        "Default: the end of the log, or with a store now.",
        "recommend",
        "explain",
        "audience",
        "predict",
    )
    context: Mapping[str, Any] | None = _declare(
        Form.CONTEXT,
        "The situation, by the names of the model's context columns.",
        "recommend",
        "explain",
        "audience",
        "predict",
    )
    seen: str = _declare(
        Form.SEEN_MODE,
        "What to do with the items that a user already has.",
        "recommend",
        "audience",
        default="exclude",
    )
    only: Any = _declare(Form.MANY_ITEMS, "Choose among these items alone.", "recommend", "similar")
    exclude: Any = _declare(Form.MANY_ITEMS, "Never list these items.", "recommend", "similar")
    filter: str | Iterable[str] | None = _declare(
        Form.CONDITIONS,
        "Conditions on the item table that must all hold, such as 'price<5' or 'colour=red|blue'.",
        "recommend",
        "similar",
    )
    max_per: Mapping[str, int] | str | Iterable[str] | None = _declare(
        Form.CAPS,
        "For a column of the item table, the most items of a list that may share a value.",
        "recommend",
        "similar",
    )
    diversity: float = _declare(
        Form.FRACTION, "From 0 to 1: how much to prefer unlike items. Try 0.3.", "recommend", default=0.0
    )
    exclude_pairs: Any = _declare(
        Form.PAIRS, "Pairs of a user and an item not to list, such as last week's.", "recommend"
    )
    pin: Any = _declare(
        Form.FEW_ITEMS, "Items that come first, in order, if the other rules allow them.", "recommend"
    )
    boost: Mapping[str, float] | str | Iterable[str] | None = _declare(
        Form.BOOSTS,
        "A condition as in a filter, and a factor on the odds of its items, such as 'category=news:2'.",
        "recommend",
    )
    offset: int = _declare(Form.COUNT, "Skip this many items, for a later page.", "recommend", default=0)
    avoid_shown: bool = _declare(
        Form.SWITCH,
        "With a store: move down the items that this visitor was lately shown and did not take.",
        "recommend",
        default=False,
    )


def fields_of(question: str) -> dict[str, Declaration]:
    """Return the declared fields that a question, such as "similar", takes."""
    declared = {one.name: one.metadata[Declaration] for one in fields(Request) if one.metadata}
    return {name: one for name, one in declared.items() if question in one.questions}
