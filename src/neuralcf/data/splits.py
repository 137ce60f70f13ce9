"""Choose the events of a log that are held out for testing or validation."""

import math
from dataclasses import replace
from numbers import Real

import numpy as np

from neuralcf.core.errors import NeuralCFError, counted, log, unknown_name, warn
from neuralcf.core.report import Origin
from neuralcf.core.run import generator
from neuralcf.core.spelling import option
from neuralcf.data.guests import with_guests_apart, with_guests_as_users
from neuralcf.data.interactions import Interactions
from neuralcf.data.schema import TEST_SIZE
from neuralcf.data.sessions import basket_numbers, last_times

METHODS = ("time", "last", "random", "row")
_RANDOM_STREAM = 0x5711


def split(
    data: Interactions, by: str | None = None, test_size: float = TEST_SIZE, *, seed: int = 0
) -> tuple[Interactions, Interactions]:
    """Split a log into a training part and a test part.

    Args:
        data: A log from `neuralcf.read`.
        by: What is held out. The default is "time" if the log has dates, "last" if it has only an order,
            and otherwise "random".
            "time" takes the latest `test_size` of the events, and never parts events of the same time.
            "last" takes the events at each user's last timestamp or, with no times, their last item.
            "random" takes `test_size` of each user's distinct items, with all their repeats.
            "row" takes `test_size` of the events at random, so a pair's repeats may fall on both sides.
            A session is never cut. It goes by the time of its last event, and "random" and "row" take
            whole sessions.
        test_size: The share to hold out, above 0 and below 1. "last" does not use it.
        seed: The seed for "random" and "row".

    Returns:
        The training log and the test log, each with only its own users and items. The training log also
        keeps every item that has features. Except by "time", every user keeps an event for training.

    Raises:
        NeuralCFError: An argument is not valid, or the test part would be empty.

    Example:
        >>> data = neuralcf.read("demo")
        >>> train, test = neuralcf.split(data, by="time", test_size=0.2)
        >>> len(train) + len(test) == len(data)
        True
    """
    whole = with_guests_as_users(data) if isinstance(data, Interactions) else data
    train, test = split_log(whole, by, test_size, seed)
    return with_guests_apart(train), with_guests_apart(test)


def split_log(
    data: Interactions, by: str | None, test_size: float, seed: int
) -> tuple[Interactions, Interactions]:
    """Do the work of `split` on a log whose guests are users."""
    test = split_mask(data, by, test_size, seed)
    data = replace(data, origin=Origin(options=data.origin.options))  # neither part is what the source holds
    return data.take(~test).compact(), data.take(test).compact(keep_items=False)


def split_mask(
    data: Interactions, by: str | None = None, test_size: float = TEST_SIZE, seed: int = 0
) -> np.ndarray:
    """Return a mask of the test events of `split`. Unlike `held_out`, refuse a split that has none."""
    by = split_method(data, by)
    test = held_out(data, by, test_size, seed)
    if by == "last" and test_size != TEST_SIZE:
        warn(f"{option('test_size')} has no effect with {option('by', 'last')}.")
    if not test.any():
        raise NeuralCFError(f"The split leaves no test rows: {_explain_empty_split(data, by, test_size)}")
    if by in ("last", "random") and not data.schema.sessions_are_users:
        untested = int(
            np.count_nonzero(_users_with_events(data) & ~_users_with_events(data, test) & ~data.is_guest)
        )
        if untested:
            log.info(f"Too few rows to split for {counted(untested, 'user')}: all kept for training.")
    return test


def split_method(data: Interactions, by: str | None) -> str:
    """Return the one of METHODS that `by` means for this log, which may be the default."""
    if not isinstance(data, Interactions):
        raise NeuralCFError(f"Cannot split a {type(data).__name__}. Pass it to neuralcf.read first.")
    if by is None and data.schema.sessions_are_users:
        is_timed = data.has_dates or (data.time is not None and not _is_order_within_users(data))
        return "time" if is_timed else "random"
    if by is None:
        return "time" if data.has_dates else "last" if data.schema.is_order else "random"
    if (method := str(by).lower()) not in METHODS:
        raise unknown_name("way to split", str(by), METHODS)
    return method


def held_out(data: Interactions, by: str, size: float = TEST_SIZE, seed: int = 0) -> np.ndarray:
    """Return a mask of the events to hold out. It never selects all, and selects none if no cut exists."""
    by = split_method(data, by)
    if not isinstance(size, Real) or not 0 < float(size) < 1:
        raise NeuralCFError(
            f"{option('test_size')} must be a fraction above 0 and below 1, such as 0.1, not {size!r}."
        )
    rng = generator(seed, _RANDOM_STREAM)
    if len(data) == 0:
        return np.zeros(0, dtype=bool)
    sessions = None if data.session is None else basket_numbers(data)
    if sessions is not None and by in ("random", "row"):
        return _random_sessions(data, sessions, float(size), rng)
    if by == "random":
        return _random_pairs(data, float(size), rng)
    if by == "row":
        return _spare_emptied_users(data, rng.permutation(len(data)) < round(float(size) * len(data)))
    if by == "time" and data.schema.is_order and _is_order_within_users(data):
        raise NeuralCFError(
            "Cannot split by time: the log's order says nothing of which user came before another. "
            "Give times with dates, or split by 'last' instead."
        )
    if data.time is not None:
        time = data.time if sessions is None else last_times(sessions, data.time)
        return _latest_events(time, float(size)) if by == "time" else _last_instants(data, time)
    if by == "time" and data.clock is not None:
        raise NeuralCFError(
            "Cannot split by time: the log's times have no dates, so they have no order. "
            "Give times with dates, or split by 'random' or 'last' instead."
        )
    if by == "time":
        raise NeuralCFError(
            f"Cannot split by time: the log has no times. Name their column with {option('time_col')}, "
            "or split by 'random' or 'last' instead."
        )
    lacking = "times" if data.clock is None else "dates"
    log.info(f"The log has no {lacking}, so each user's last row in the file counts as their last.")
    if sessions is not None:
        return _last_instants(data, last_times(sessions, np.arange(len(data))))
    return _last_pairs(data)


def _is_order_within_users(data: Interactions) -> bool:
    """Return whether most users start at one position, or the rows are listed one user after another."""
    assert data.time is not None
    present = _users_with_events(data)
    first = np.full(len(data.users), data.time.max())
    np.minimum.at(first, data.user, data.time)
    first = first[present]
    restarts = np.count_nonzero(first == first.min()) > max(len(first) / 2, 1)
    changes_of_user = np.count_nonzero(np.diff(data.user[np.argsort(data.time, kind="stable")]))
    return bool(restarts or 0 < changes_of_user < len(first))


def _latest_events(time: np.ndarray, size: float) -> np.ndarray:
    """Select the events after a cut between two timestamps, as near to a share of `size` as ties allow."""
    target_count = size * len(time)
    position = len(time) - math.ceil(target_count)
    instant = np.partition(time, position)[position]
    cuts = [(mask, np.count_nonzero(mask)) for mask in (time > instant, time >= instant)]
    possible = [(mask, count) for mask, count in cuts if 0 < count < len(time)]
    return min(possible or cuts[:1], key=lambda cut: abs(cut[1] - target_count))[0]


def _last_instants(data: Interactions, time: np.ndarray) -> np.ndarray:
    """Select the events at each user's last timestamp."""
    latest = np.full(len(data.users), time.min())
    np.maximum.at(latest, data.user, time)
    return _spare_emptied_users(data, time == latest[data.user])


def _last_pairs(data: Interactions) -> np.ndarray:
    """Select every event of the item in each user's last row."""
    last_row = np.zeros(len(data.users), dtype=np.int64)
    np.maximum.at(last_row, data.user, np.arange(len(data)))
    return _spare_emptied_users(data, data.item == data.item[last_row][data.user])


def _spare_emptied_users(data: Interactions, mask: np.ndarray) -> np.ndarray:
    """Deselect the events of each user who would otherwise have none left for training."""
    return mask & _users_with_events(data, ~mask)[data.user]


def _users_with_events(data: Interactions, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Return a mask of the users who have an event among `rows`."""
    present = np.zeros(len(data.users), dtype=bool)
    present[data.user[rows]] = True
    return present


def _random_sessions(
    data: Interactions, sessions: np.ndarray, size: float, rng: np.random.Generator
) -> np.ndarray:
    """Select whole sessions at random. A guest's may go, but a user keeps one for training."""
    count = sessions.max() + 1
    mask = (rng.permutation(count) < min(round(size * count), count - 1))[sessions]
    if data.schema.sessions_are_users:
        return mask
    return _spare_emptied_users(data, mask) | (mask & data.is_guest[data.user])


def _random_pairs(data: Interactions, size: float, rng: np.random.Generator) -> np.ndarray:
    """Give each (user, item) pair a seeded hash, and select each user's pairs with the lowest hashes.

    A hash depends on the pair alone, so repeats stay together and the order of rows does not matter. Only
    each user's cut-off is needed from the sort, which can therefore be in place, with no argsort.
    """
    users = len(data.users)
    hashes = rng.integers(2**32, size=users, dtype=np.uint32)[data.user]
    np.add(hashes, data.item, out=hashes, dtype=np.uint32, casting="unsafe")
    _murmur_finalize(hashes)

    keys = data.user.astype(np.int64)
    keys <<= 32
    keys |= hashes
    keys.sort()
    keys = keys[np.concatenate(([True], keys[1:] != keys[:-1]))]

    starts = np.searchsorted(keys, np.arange(users + 1, dtype=np.int64) << 32)
    pair_counts = np.diff(starts)
    # Rounding is random, so the expected share is `size`. Every user keeps a pair for training.
    held_out_counts = np.minimum((pair_counts * size + rng.random(users)).astype(np.int64), pair_counts - 1)
    first_training_hash = keys[starts[:-1] + held_out_counts].astype(np.uint32)  # a key's low half
    return hashes < first_training_hash[data.user]


def _murmur_finalize(values: np.ndarray) -> None:
    """Apply MurmurHash3's finaliser in place. It permutes uint32, so one user's hashes never tie."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        values ^= values >> shift
        values *= np.uint32(factor)
    values ^= values >> 16


def _explain_empty_split(data: Interactions, by: str, size: float) -> str:
    """Return the end of a sentence that says why a split held out nothing, and what to do."""
    if len(data) == 0:
        return "the log has no rows."
    if data.session is not None:
        return (
            "a session is never cut, and there is none to spare. "
            f"Give another {option('by')}, or {option('session_col', 'none')}."
        )
    if by == "time":
        return f"every row has the same time. Use {option('by', 'random')}."
    if by == "row":
        return (
            f"{size:g} of the rows came to none that a user can spare. "
            f"Raise {option('test_size')}, or add more data."
        )
    if by == "last" and data.time is not None:
        return (
            "no user has rows at two different times. "
            f"Use {option('by', 'random')} or {option('by', 'time')}."
        )
    if not _last_pairs(data).any():
        return (
            "no user has two different items. "
            f"Check {option('user_col')} and {option('item_col')}, or add more data."
        )
    return (
        f"{size:g} of each user's items came to none. "
        f"Raise {option('test_size')}, or use {option('by', 'last')}."
    )
