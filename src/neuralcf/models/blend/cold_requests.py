"""Requests of cold users, made from validation rows, so that short histories get weights of their own."""

import numpy as np
from scipy import sparse

from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Histories, Query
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
    earlier, later = (_sequences(part, users, rng) for part in (validation.train, validation.test))
    histories, targets, owners = [], [], []
    for number, user in enumerate(users.tolist()):
        if number < len(users) // 3:
            history, wanted = earlier[user][-_LONGEST:], later[user]
        else:
            cut = rng.integers(len(later[user]))
            history = np.append(earlier[user], later[user][:cut])[-rng.choice(_SHORT_LENGTHS) :]
            wanted = later[user][cut : cut + _NEXT_EVENTS]
        if len(wanted := np.setdiff1d(wanted, history)):
            histories.append(history)
            targets.append(wanted)
            owners.append(user)
    if not owners:
        return None
    items, counts = len(validation.train.items), np.array([len(wanted) for wanted in targets])
    entries = np.ones(counts.sum(), bool), np.concatenate(targets), np.append(0, np.cumsum(counts))
    query = Query(np.full(len(owners), -1), history=Histories.of(histories, items))
    return Targets(
        query, validation.train.users.ids[owners], sparse.csr_array(entries, (len(owners), items)), counts
    )


def _sequences(data: Interactions, users: np.ndarray, rng: np.random.Generator) -> dict[int, np.ndarray]:
    """Return some users' liked items in order of time. Ties are shuffled, whatever the order of the rows."""
    assert data.time is not None
    events = np.arange(len(data))[data.liked]
    events = events[np.isin(data.user[events], users)]
    tie_breaks = rng.permutation(len(data.items))[data.item[events]]
    events = events[np.lexsort((tie_breaks, data.time[events], data.user[events]))]
    owners, starts = np.unique(data.user[events], return_index=True)
    return dict(zip(owners.tolist(), np.split(data.item[events], starts[1:]), strict=True))
