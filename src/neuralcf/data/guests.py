"""Guests: events that have a session and no user.

Inside the package each guest's session is one more user, whose id starts with `GUEST_PREFIX`, so that every
model learns from guests with no code of its own. A log that is handed to the caller has them set apart in
`Interactions.guests`, so that its users are people.
"""

from dataclasses import replace

from neuralcf.data.interactions import Interactions
from neuralcf.data.merging import concatenated, select_users
from neuralcf.data.vocabulary import GUEST_PREFIX, Vocabulary


def with_guests_apart(data: Interactions) -> Interactions:
    """Return a log as the caller sees it."""
    if not data.is_guest.any():
        return data
    guests = select_users(data, data.is_guest).compact(keep_items=False)
    sessions = Vocabulary([id_.removeprefix(GUEST_PREFIX) for id_ in guests.users.ids])
    return replace(select_users(data, ~data.is_guest), guests=replace(guests, users=sessions))


def with_guests_as_users(data: Interactions) -> Interactions:
    """Return a log as models learn from it."""
    if data.guests is None:
        return data
    guests = replace(data.guests, users=Vocabulary(GUEST_PREFIX + data.guests.users.ids))
    return concatenated(replace(data, guests=None), guests)
