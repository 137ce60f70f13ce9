"""Read a log's sessions, and tell its guests from its users.

- A row with a session and no user is a guest's. Guests are not counted among the users.
- In a log with no sessions, the rows of a `guest_id` that share a timestamp are one guest.
- A row with an empty user or time takes that of its session's other rows, since some exports fill in only an
  order's first line.
- A session with two users is a basket for each of them.
- Of a very long session, a network learns 500 rows, and the tables of baskets take a sample of the items.
- In a log with no column of users, the sessions are the users. Validation then holds out the last events of
  some sessions.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import counted, log
from neuralcf.data.interactions import Interactions
from neuralcf.data.vocabulary import GUEST_PREFIX, UNKNOWN, Vocabulary
from neuralcf.io.tables.cells import TEXT


def codes_without(coded: pa.DictionaryArray, absent: Collection[str]) -> np.ndarray:
    """Return each row's index in a coded column's dictionary, or UNKNOWN if its text is one of `absent`."""
    is_absent = pc.is_in(coded.dictionary, pa.array(list(absent), TEXT)).to_numpy(zero_copy_only=False)
    codes = coded.indices.to_numpy()
    return np.where(is_absent[codes], np.int32(UNKNOWN), codes) if is_absent.any() else codes


def users_of_sessions(user: np.ndarray, session: np.ndarray) -> np.ndarray:
    """Return each row's user. A row with no user takes its session's, if the session has exactly one.

    Some exports name the customer on an order's first line alone, and a visitor may log in halfway.
    """
    named = user != UNKNOWN
    if named.all():
        return user
    lowest, highest = (np.full(session.max() + 2, start) for start in (user.max() + 1, UNKNOWN))
    np.minimum.at(lowest, session[named], user[named])
    np.maximum.at(highest, session[named], user[named])
    only = np.where(lowest == highest, highest, UNKNOWN).astype(np.int32)
    only[UNKNOWN] = UNKNOWN
    return np.where(named, user, only[session])


def filled_within_sessions(cells: pa.ChunkedArray, session: np.ndarray) -> pa.ChunkedArray:
    """Return a column in which an empty cell takes the first value that its session has."""
    is_empty = cells.is_null(nan_is_null=True).to_numpy()
    if not is_empty.any():
        return cells
    rows = np.arange(len(cells))
    first = np.full(session.max() + 2, len(cells))
    np.minimum.at(first, session[~is_empty], rows[~is_empty])
    first[UNKNOWN] = len(cells)
    return cells.take(np.where(is_empty & (first[session] < len(cells)), first[session], rows))


def with_guest_users(data: Interactions) -> Interactions:
    """Return the log with a guest user for each session that has no user, numbered after the real users.

    A guest's event with no session is grouped by its time or, with no times, stands alone.
    """
    rows = np.flatnonzero(data.user == UNKNOWN)
    if not len(rows):
        return data
    names = np.char.add("at ", (rows if data.time is None else data.time[rows]).astype(str)).astype(object)
    if data.sessions is not None and data.session is not None:
        names = np.where(data.session[rows] == UNKNOWN, names, data.sessions.ids[data.session[rows]])
    guests = Vocabulary(sorted(set(names)))
    user = data.user.copy()
    user[rows] = len(data.users) + guests.indices(names)
    log.info(
        f"Guests: {counted(len(rows), 'row')} in {counted(len(guests), 'session')} with no user. The model "
        "learns from these rows, but makes no lists for guests."
    )
    return replace(data, users=Vocabulary(np.append(data.users.ids, GUEST_PREFIX + guests.ids)), user=user)
