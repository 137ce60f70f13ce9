"""Who the recorded events belong to: users, and guests who may turn out to be users."""

from collections.abc import Sequence

import numpy as np

from neuralcf.data.new_events import NewEvents
from neuralcf.data.vocabulary import GUEST_PREFIX
from neuralcf.live.recorded import RecordedEvents

_MOST_SESSIONS = 20


class Visitors:
    """Numbers the owners of events.

    A guest's session is an owner, whose events count as a user's once it has one.
    """

    def __init__(self, sessions_are_users: bool) -> None:
        self._guest_prefix = "" if sessions_are_users else GUEST_PREFIX
        self._numbers: dict[str, int] = {}
        self._names: dict[int, str] = {}
        self._free: list[int] = []
        self._user_of: dict[str, str] = {}
        self._guests_of: dict[str, list[str]] = {}
        self.has_guests = False
        """Whether any event has come with a session and no user."""
        self.forgotten: set[str] = set()
        """The owners whose events in the model's own log are no longer read."""

    def __len__(self) -> int:
        return len(self._numbers) + len(self._user_of)

    @property
    def users(self) -> list[str]:
        """The users who have recorded events."""
        return [owner for owner in self._numbers if not owner.startswith(GUEST_PREFIX)]

    @property
    def owners(self) -> list[str]:
        """The users and guests who have recorded events, or a session."""
        return [*self._numbers, *self._user_of]

    def guest(self, session: str) -> str:
        """Return the owner of a session's events that have no user, named as a model's log names it."""
        return self._guest_prefix + session

    def user_of(self, session: str) -> str:
        """Return the user that a session has turned out to be, or else its guest."""
        return self._user_of.get(self.guest(session), self.guest(session))

    def numbered(self, users: Sequence[str | None], sessions: Sequence[str | None]) -> np.ndarray:
        """Return the owner of each event. A session belongs to the first user who comes with it."""
        owners = []
        for user, session in zip(users, sessions, strict=True):
            guest = None if session is None else self.guest(session)
            owner = user or guest or ""
            if guest is not None and guest != owner and guest not in self._user_of:
                self._user_of[guest] = owner
                self._guests_of.setdefault(owner, []).append(guest)
            if (number := self._numbers.get(owner)) is None:
                number = self._numbers[owner] = self._free.pop() if self._free else len(self._numbers)
                self._names[number] = owner
                self.has_guests |= not user
            owners.append(number)
        return np.array(owners, np.int32)

    def people(self, numbers: np.ndarray) -> list[str]:
        """Return who each numbered owner is: a user, the user that a guest turned out to be, or a guest."""
        return [self._user_of.get(name := self._names[number], name) for number in numbers.tolist()]

    def events_of(
        self, owners: Sequence[str | None], session: str | None, recorded: RecordedEvents
    ) -> NewEvents:
        """Return a row for each owner, with their own events and those of their sessions, oldest first."""
        rows = [self._owners_within(owner, session) for owner in owners]
        events = recorded.of_owners(np.array([number for row in rows for number in row], np.int64))
        joined = NewEvents(events.starts[np.cumsum([0, *map(len, rows)])], events.items, events.details)
        return joined.by_time() if any(len(row) > 1 for row in rows) else joined

    def guests_of(self, owner: str | None, session: str | None) -> list[str]:
        """Return the guests whose events count as an owner's, in a request that names this session."""
        guests = self._guests_of.get(owner or "", [])
        if session is not None and self.user_of(session) == self.guest(session):
            guests = [*guests, self.guest(session)]
        return [guest for guest in guests if guest != owner]

    def _owners_within(self, owner: str | None, session: str | None) -> list[int]:
        with_events = [self._numbers[one] for one in self.guests_of(owner, session) if one in self._numbers]
        return [self._numbers.get(owner or "", -1), *with_events[-_MOST_SESSIONS:]]

    def forget(self, user: str) -> np.ndarray:
        """Drop a user and their sessions, and return the numbers that they had."""
        owners = [user, *self._guests_of.pop(user, [])]
        self.forgotten.update(owners)
        if (owner := self._user_of.pop(user, None)) in self._guests_of:  # a guest, of a user who stays
            self._guests_of[owner].remove(user)
        for guest in owners[1:]:
            self._user_of.pop(guest, None)
        numbers = [self._numbers.pop(owner) for owner in owners if owner in self._numbers]
        self._free += numbers
        for number in numbers:
            del self._names[number]
        return np.array(numbers, np.int32)

    def keep(self, numbers: np.ndarray) -> None:
        """Drop every owner but these, and the sessions that have no events of their own."""
        kept = set(numbers.tolist())
        self._free += [number for number in self._numbers.values() if number not in kept]
        self._numbers = {owner: number for owner, number in self._numbers.items() if number in kept}
        self._names = {number: owner for owner, number in self._numbers.items()}
        self._user_of = {guest: user for guest, user in self._user_of.items() if guest in self._numbers}
        self._guests_of = {}
        for guest, user in self._user_of.items():
            self._guests_of.setdefault(user, []).append(guest)
