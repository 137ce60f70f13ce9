"""Forget users: find their rows, pass over those rows when they come again, and delete the side files.

The saved model then lacks the user's id, events, context, features, bias and vectors, their guest rows from
before they logged in, and any item, category or number that only they had. An item stays if the model can
score it from the item table. An id that the model lacks is an error, and nobody is then forgotten.

The file keeps a salted hash of the id, and the time. Later updates learn only the user's events after that
time or, if the log has no dates, none of them.

The side files are the `.checkpoint`, `.partial`, `.rejected` and `.new` files beside the model, and any
unfinished copy that a killed job left. Each that may hold the user is deleted.
"""

import secrets
import time
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from neuralcf.core.errors import NeuralCFError, counted, file_error, log, some
from neuralcf.core.files import remove_leftovers
from neuralcf.core.report import Forgotten
from neuralcf.data.interactions import Interactions
from neuralcf.data.merging import select_items, select_users
from neuralcf.data.vocabulary import GUEST_PREFIX, UNKNOWN, Vocabulary
from neuralcf.recommender.storage import file
from neuralcf.store.rows import digest

SIDE_SUFFIXES = (".checkpoint", ".partial", ".rejected", ".new")
"""The suffixes of the side files, which neuralcf keeps beside a model file."""
_NEVER = np.iinfo(np.int64).min


def with_forgotten(
    record: Forgotten | None, ids: list[str], logs: list[Interactions], paths: Iterable[Path]
) -> Forgotten:
    """Return the record of forgotten users with `ids` added, and the guest ids of their sessions too.

    An id is refused unless it is in the record, in one of the logs, or in a side file of one of `paths`.
    """
    record, users = record or Forgotten(salt=secrets.token_hex(16)), Vocabulary(ids)
    is_known = _times_forgotten(record, users) != _NEVER
    for data in logs:
        is_known |= data.users.indices(ids) != UNKNOWN
    if not is_known.all():
        logs = [*logs, *filter(None, (_stored_log(side) for path in paths for side in _side_files(path)))]
    now, names = time.time_ns() // 1000, set(ids)
    for data in logs:
        is_known |= data.users.indices(ids) != UNKNOWN
        rows = (users.indices(data.users.ids) != UNKNOWN)[data.user]
        if data.sessions is not None and data.session is not None and not data.schema.sessions_are_users:
            names.update(GUEST_PREFIX + data.sessions.ids[np.setdiff1d(data.session[rows], UNKNOWN)])
    if not is_known.all():
        unknown = users.ids[~is_known]
        raise NeuralCFError(
            f"Cannot forget {counted(len(unknown), 'user')} whom the model does not have: {some(unknown)}. "
            "Check the spelling. Nobody was forgotten."
        )
    # A row that is dated ahead of the clock is an old row too.
    for data in logs:
        if data.time is not None and data.has_dates:
            now = int(data.time[(users.indices(data.users.ids) != UNKNOWN)[data.user]].max(initial=now))
    times = record.times | dict.fromkeys(sorted(_hashes(record, names)), now)
    return Forgotten(salt=record.salt, times=times)


def forgotten_rows(record: Forgotten | None, data: Interactions) -> np.ndarray:
    """Return a mask of the events from before their user was forgotten. Undated events all count."""
    if record is None:
        return np.zeros(len(data), bool)
    times = _times_forgotten(record, data.users)[data.user]
    return data.time <= times if data.time is not None and data.has_dates else times != _NEVER


def forgotten_users(record: Forgotten | None, data: Interactions) -> np.ndarray:
    """Return a mask of the users who have an event from before they were forgotten."""
    return np.bincount(data.user[forgotten_rows(record, data)], minlength=len(data.users)) > 0


def without_forgotten(record: Forgotten | None, new: Interactions) -> Interactions:
    """Return an update's rows without those of forgotten users, or the items that only those rows had."""
    if not (rows := forgotten_rows(record, new)).any():
        return new
    log.info(f"Skipped {counted(int(rows.sum()), 'row')} of users who were forgotten.")
    rest = select_items(new.take(~rows), ~own_items(new, rows, keeps_listed=True))
    return select_users(rest, np.bincount(rest.user, minlength=len(rest.users)) > 0)


def own_items(data: Interactions, rows: np.ndarray, keeps_listed: bool) -> np.ndarray:
    """Return a mask of the items that occur only in `rows`. `keeps_listed` spares the item table's."""
    inside, outside = (np.bincount(data.item[mask], minlength=len(data.items)) > 0 for mask in (rows, ~rows))
    is_listed = data.catalog.has_features | data.catalog.has_vector
    return inside & ~outside & ~(is_listed & keeps_listed)


def delete_side_files(paths: Iterable[Path], record: Forgotten, spared: Collection[Path]) -> None:
    """Delete the side files of some models, except those that are known to hold no forgotten user."""
    for path in paths:
        for suffix in ("", *SIDE_SUFFIXES):
            remove_leftovers(f"{path}{suffix}")
        for side in _side_files(path):
            data = _stored_log(side)
            if side.resolve() not in spared and (data is None or forgotten_rows(record, data).any()):
                try:
                    side.unlink(missing_ok=True)
                except OSError as error:
                    raise file_error("delete", side, error) from None
                log.info(f"Deleted {side}, which was made before the users were forgotten.")


def _side_files(path: Path) -> list[Path]:
    return [side for suffix in SIDE_SUFFIXES if (side := Path(f"{path}{suffix}")).is_file()]


def _stored_log(path: Path) -> Interactions | None:
    """Return the log in a model file, or None for any other file, such as a checkpoint."""
    try:
        return file.read(path).data
    except NeuralCFError:
        return None


def _times_forgotten(record: Forgotten, users: Vocabulary) -> np.ndarray:
    return np.array([record.times.get(one, _NEVER) for one in _hashes(record, users.ids)], np.int64)


def _hashes(record: Forgotten, ids: Iterable[str]) -> list[str]:
    return [digest(record.salt, id_) for id_ in ids]
