"""Requests of cold users, made from validation rows, so that short histories get weights of their own."""

import numpy as np
from scipy import sparse

from neuralcf.data.interactions import Interactions
from neuralcf.data.new_events import NewEvents
from neuralcf.data.query import Query
from neuralcf.evaluation.targets import Targets
from neuralcf.evaluation.validation import RankingValidation

_SHORT_LENGTHS = (1, 1, 2, 3, 5, 8)
_LONGEST = 500
_NEXT_EVENTS = 10
_STREAM = 108


def cold_requests(validation: RankingValidation, count: int) -> Targets | None:
    """Return up to `count` requests that have a history and no user, or None if none can be made.

    Two in three are of a visitor who has just taken a few items: a validation user's events are cut at a
    random held-out one, the few before it are the history, and the next few are the targets. The others have
    a user's whole training history, and all their held-out items as targets.
    """
    rng, users = validation.run.generator(_STREAM), np.unique(validation.targets.query.users)
    users = np.resize(rng.permutation(users), min(count, 3 * len(users)))
    data, held_out = validation.data, validation.held_out
    earlier, later = (_sequences(data, part, users, rng) for part in (~held_out, held_out))
    is_target = np.zeros(len(data), bool)
    is_target[np.flatnonzero(held_out)[validation.test.liked]] = True
    histories, targets, owners = [], [], []
    for number, user in enumerate(users.tolist()):
        if number < len(users) // 3:
            history, following = earlier[user][-_LONGEST:], later[user]
        else:
            cut = rng.integers(len(later[user]))
            history = np.append(earlier[user], later[user][:cut])[-rng.choice(_SHORT_LENGTHS) :]
            following = later[user][cut : cut + _NEXT_EVENTS]
        if len(wanted := np.setdiff1d(data.item[following[is_target[following]]], data.item[history])):
            histories.append(history)
            targets.append(wanted)
            owners.append(user)
    if not owners:
        return None
    items, counts = len(validation.train.items), np.array([len(wanted) for wanted in targets])
    entries = np.ones(counts.sum(), bool), np.concatenate(targets), np.append(0, np.cumsum(counts))
    starts = np.cumsum([0, *map(len, histories)])
    events = NewEvents.of_log(data, np.concatenate(histories), starts, data).without_times()
    query = Query(np.full(len(owners), -1), new_events=events)
    return Targets(
        query, validation.train.users.ids[owners], sparse.csr_array(entries, (len(owners), items)), counts
    )


def _sequences(
    data: Interactions, part: np.ndarray, users: np.ndarray, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    """Return some users' positive events within a mask, in order of time. Ties are shuffled by item."""
    assert data.time is not None
    events = np.arange(len(data))[data.with_neutral.liked]
    events = events[part[events] & np.isin(data.user[events], users)]
    tie_breaks = rng.permutation(len(data.items))[data.item[events]]
    events = events[np.lexsort((tie_breaks, data.time[events], data.user[events]))]
    owners, starts = np.unique(data.user[events], return_index=True)
    return dict(zip(owners.tolist(), np.split(events, starts[1:]), strict=True))
