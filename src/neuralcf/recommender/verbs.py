"""The verbs with which a reason says what people did, such as "bought" for a log of purchases."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from neuralcf.data.feedback import FIXED_GRADES, Kind
from neuralcf.data.interactions import Interactions

ANY_VERB = "interacted with"
"""The verb for events that no one or two other verbs describe."""

_OF_MEANING = {"purchase": "bought", "view": "viewed", "like": "liked"}
_OF_NAME = {
    "purchase": {"book": "booked", "rent": "rented", "conversion": ANY_VERB},
    "view": {
        **{"click": "clicked", "read": "read", "play": "played", "watch": "watched", "open": "opened"},
        **{"listen": "listened to", "stream": "streamed", "visit": "visited", "check.?in": "visited"},
    },
    "like": {
        **{"bookmark": "bookmarked", "save": "saved", "follow": "followed", "subscribe": "subscribed to"},
        **{"share": "shared", "comment": "commented on", "rat[ei]": "rated", "review": "reviewed"},
        **{"collect": "collected", "appl": "applied for", "enrol": "enrolled in"},
        **{"install": "installed", "download": "downloaded"},
    },
}
"""For each meaning, the types of event that its usual verb would misdescribe, by a pattern in their names."""


class Verbs(NamedTuple):
    """The verbs, in the past tense, that describe a log's events."""

    of_likes: frozenset[str]
    of_all: frozenset[str]
    """Those of the likes, the neutral events and the dislikes."""


def verbs_of(data: Interactions) -> Verbs:
    """Return the verbs of the grades of event that a log has."""
    schema, (kind, grade, _) = data.schema, data.feedback
    if schema.rating_scale is not None and schema.all_likes:
        untyped = "rated" if schema.min_rating is None else "liked"
    else:
        untyped = "bought" if data.quantity is not None and not schema.all_likes else "took"
    fixed = {"untyped": ANY_VERB if schema.event_types else untyped, "high rating": "liked"}
    by_grade = [fixed.get(name, ANY_VERB) for name in FIXED_GRADES]
    by_grade += [verb_of(name, schema.event_meanings.get(name, "unknown")) for name in schema.event_types]

    def present(mask: np.ndarray) -> frozenset[str]:
        return frozenset(by_grade[one] for one in np.flatnonzero(np.bincount(grade[mask])))

    is_rated = schema.rating_scale is not None and data.rating is not None and not np.isnan(data.rating).any()
    return Verbs(
        present(kind == Kind.POSITIVE), frozenset(["rated"]) if is_rated else present(kind > Kind.VOID)
    )


def verb_of(name: str, meaning: str) -> str:
    """Return the verb for one type of event, given its name in lower case and its meaning."""
    special = (verb for pattern, verb in _OF_NAME.get(meaning, {}).items() if re.search(pattern, name))
    return next(special, _OF_MEANING.get(meaning, ANY_VERB))


def joined(verbs: Iterable[str]) -> str:
    """Return one phrase that is true of an event with any of some verbs, such as "bought or viewed"."""
    distinct = sorted(set(verbs))
    return " or ".join(distinct) if 0 < len(distinct) <= 2 and ANY_VERB not in distinct else ANY_VERB


def participle(verb: str) -> str:
    """Return the form of a verb that follows "has"."""
    return verb.replace("took", "taken")
