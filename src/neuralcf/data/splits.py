"""Which events of a log are held out for testing or validation."""

import math
from numbers import Real

import numpy as np

from neuralcf.core.errors import NeuralCFError, counted, log, unknown_name, warn
from neuralcf.core.run import generator
from neuralcf.data.interactions import Interactions
from neuralcf.data.schema import TEST_SIZE

METHODS = ("time", "last", "random", "row")
_RANDOM_STREAM = 0x5711


def split(
    data: Interactions, by: str | None = None, test_size: float = TEST_SIZE, *, seed: int = 0
) -> tuple[Interactions, Interactions]:
    """Split a log into a training part and a test part, each with only its own users and items.

    `by` is "time" (the latest `test_size` of the events), "last" (each user's last instant), "random"
    (`test_size` of each user's items) or "row" (of the events, so that a pair's repeats may fall on both
    sides). The default is "time" when the log has times, else "random".
    The training part also keeps every item that has features.
    """
    test = checked_mask(data, by, test_size, seed)
    return data.take(~test).compact(), data.take(test).compact(keep_items=False)


def checked_mask(
    data: Interactions, by: str | None = None, test_size: float = TEST_SIZE, seed: int = 0
) -> np.ndarray:
    """The test events of `split`, as a mask: `held_out`, with an error if either side would be empty."""
    by = split_method(data, by)
    test = held_out(data, by, test_size, seed)
    if by == "last" and test_size != TEST_SIZE:
        warn("--test-size has no effect with --by last.")
    if not test.any():
        raise NeuralCFError(f"The split leaves no test rows: {_why_empty(data, by, test_size)}")
    if by in ("last", "random") and (untested := np.count_nonzero(_present(data) & ~_present(data, test))):
        log.info(f"Too few rows to split for {counted(int(untested), 'user')}: all kept for training.")
    return test


def split_method(data: Interactions, by: str | None) -> str:
    """The one of METHODS that `by` means for this log."""
    if not isinstance(data, Interactions):
        raise NeuralCFError(f"Cannot split a {type(data).__name__}. Pass it to neuralcf.read first.")
    if by is None:
        return "random" if data.time is None else "time"
    if (method := str(by).lower()) not in METHODS:
        raise unknown_name("way to split", str(by), METHODS)
    return method


def held_out(data: Interactions, by: str, size: float = TEST_SIZE, seed: int = 0) -> np.ndarray:
    """A mask of the events to hold out. It never takes them all, and is empty where no cut exists."""
    by = split_method(data, by)
    if not isinstance(size, Real) or not 0 < float(size) < 1:
        raise NeuralCFError(f"--test-size must be a fraction above 0 and below 1, such as 0.1, not {size!r}.")
    random = generator(seed, _RANDOM_STREAM)
    if len(data) == 0:
        return np.zeros(0, dtype=bool)
    if by == "random":
        return _random_pairs(data, float(size), random)
    if by == "row":
        return _unless_whole_user(data, random.permutation(len(data)) < round(float(size) * len(data)))
    if data.time is not None:
        return _latest(data.time, float(size)) if by == "time" else _last_instants(data, data.time)
    if by == "time" and data.clock is not None:
        raise NeuralCFError(
            "Cannot split by time: the log's times have no dates, so they have no order. "
            "Give times with dates, or split by 'random' or 'last' instead."
        )
    if by == "time":
        raise NeuralCFError(
            "Cannot split by time: the log has no times. Name their column with --time-col, "
            "or split by 'random' or 'last' instead."
        )
    lacking = "times" if data.clock is None else "dates"
    log.info(f"The log has no {lacking}, so each user's last row in the file counts as their last.")
    return _last_pairs(data)


def _latest(time: np.ndarray, size: float) -> np.ndarray:
    wanted = size * len(time)
    position = len(time) - math.ceil(wanted)
    instant = np.partition(time, position)[position]
    cuts = [(mask, np.count_nonzero(mask)) for mask in (time > instant, time >= instant)]
    possible = [(mask, count) for mask, count in cuts if 0 < count < len(time)]
    return min(possible or cuts[:1], key=lambda cut: abs(cut[1] - wanted))[0]


def _last_instants(data: Interactions, time: np.ndarray) -> np.ndarray:
    latest = np.full(len(data.users), time.min())
    np.maximum.at(latest, data.user, time)
    return _unless_whole_user(data, time == latest[data.user])


def _last_pairs(data: Interactions) -> np.ndarray:
    last_row = np.zeros(len(data.users), dtype=np.int64)
    np.maximum.at(last_row, data.user, np.arange(len(data)))
    return _unless_whole_user(data, data.item == data.item[last_row][data.user])


def _unless_whole_user(data: Interactions, mask: np.ndarray) -> np.ndarray:
    return mask & _present(data, ~mask)[data.user]


def _present(data: Interactions, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """For each user, whether they have an event among `rows`."""
    present = np.zeros(len(data.users), dtype=bool)
    present[data.user[rows]] = True
    return present


def _random_pairs(data: Interactions, size: float, random: np.random.Generator) -> np.ndarray:
    """Give each pair a lottery ticket and hold out each user's lowest.

    A ticket depends on the pair alone, so repeats stay together and the order of rows does not matter.
    Only each user's cut-off is needed from the sort, which can therefore be in place, with no argsort.
    """
    users = len(data.users)
    ticket = random.integers(2**32, size=users, dtype=np.uint32)[data.user]
    np.add(ticket, data.item, out=ticket, dtype=np.uint32, casting="unsafe")
    _scramble(ticket)

    keys = data.user.astype(np.int64)
    keys <<= 32
    keys |= ticket
    keys.sort()
    keys = keys[np.concatenate(([True], keys[1:] != keys[:-1]))]

    starts = np.searchsorted(keys, np.arange(users + 1, dtype=np.int64) << 32)
    pairs = np.diff(starts)
    taken = np.minimum((pairs * size + random.random(users)).astype(np.int64), pairs - 1)
    first_kept = keys[starts[:-1] + taken].astype(np.uint32)  # the low half of a key is its ticket
    return ticket < first_kept[data.user]


def _scramble(values: np.ndarray) -> None:
    """MurmurHash3's finaliser, in place. It permutes uint32, so one user's tickets never tie."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        values ^= values >> shift
        values *= np.uint32(factor)
    values ^= values >> 16


def _why_empty(data: Interactions, by: str, size: float) -> str:
    if len(data) == 0:
        return "the log has no rows."
    if by == "time":
        return "every row has the same time. Use --by random."
    if by == "row":
        return (
            f"{size:g} of the rows came to none that a user can spare. Raise --test-size, or add more data."
        )
    if by == "last" and data.time is not None:
        return "no user has rows at two different times. Use --by random or --by time."
    if not _last_pairs(data).any():
        return "no user has two different items. Check --user-col and --item-col, or add more data."
    return f"{size:g} of each user's items came to none. Raise --test-size, or use --by last."
