"""Held-out sessions as requests: to complete a basket, and to predict each next event.

To evaluate baskets, two seeded items of each session are given, or one if it has only two, and the rest are
the targets. A basket of over 200 items is skipped. To evaluate next events, each of a session's first 200
events after its first instant is a target, and up to 100 earlier events are its history. Guests' sessions
count too, and each request counts as one user in the means.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.data.entries import concatenated_ranges, contains
from neuralcf.data.interactions import Interactions
from neuralcf.data.new_events import NewEvents
from neuralcf.data.query import Query
from neuralcf.data.sessions import basket_numbers
from neuralcf.evaluation.targets import Targets, query_of
from neuralcf.ranking.item_filter import ItemFilter

_MOST_BASKET_ITEMS = 200
"""A larger basket is a wholesaler's or a robot's, and is not asked about."""
_MOST_NEXT_EVENTS, _LONGEST_HISTORY = 200, 100


def basket_targets(
    train: Interactions,
    test: Interactions,
    sizes: Sequence[int],
    rng: np.random.Generator,
    share_with_user: float = 0.0,
) -> Targets:
    """Return a request for each basket of two items or more: some items are given, and the rest wanted.

    The number given is drawn from `sizes`, and leaves at least one. A share of the requests name their user,
    whose own items are then no targets.
    """
    if (baskets := basket_numbers(test)) is None:
        raise NeuralCFError(
            f"The test rows have no baskets. Give {option('session_col')} or {option('time_col')}."
        )
    rows = np.arange(len(test))[test.liked]
    rows = rows[
        np.unique(baskets[rows].astype(np.int64) * len(test.items) + test.item[rows], return_index=True)[1]
    ]
    lengths = np.bincount(baskets[rows])[baskets[rows]]
    rows = rows[(lengths > 1) & (lengths <= _MOST_BASKET_ITEMS)]
    items = _in_model(train, test)[test.item[rows]]
    order = np.lexsort((rng.random(len(rows)), items < 0, baskets[rows]))  # only a known item can be given
    rows, items = rows[order], items[order]
    _, firsts, owners, lengths = np.unique(
        baskets[rows], return_index=True, return_inverse=True, return_counts=True
    )
    is_given = (
        np.arange(len(rows)) - firsts[owners]
        < np.minimum(rng.choice(sizes, len(firsts)), lengths - 1)[owners]
    )
    is_given &= items >= 0

    query = query_of(test, rows[firsts], train)
    users = np.where(rng.random(len(firsts)) < share_with_user, query.users, -1)
    given = NewEvents(np.append(firsts, len(rows)), items).where(is_given)
    is_wanted = ~is_given & ~contains(train.seen, users[owners], items)
    targets = _targets(
        replace(query, users=users, basket=given), owners[is_wanted], items[is_wanted], len(train.items)
    )
    return targets[np.flatnonzero((targets.counts > 0) & (given.lengths > 0))]


def next_event_targets(train: Interactions, test: Interactions, seen: str) -> Targets:
    """Return a request for each event of a target type that is not the first of its session.

    Its history is the session's earlier events. Without sessions, a user's test rows are one.
    """
    sessions = test.user if test.session is None else basket_numbers(test)
    assert sessions is not None
    time = np.arange(len(test)) if test.time is None else test.time
    order = np.lexsort((test.item, time, sessions))
    sessions, time, items = sessions[order], time[order], _in_model(train, test)[test.item[order]]
    starts = np.searchsorted(sessions, sessions)
    is_new_instant = (np.diff(sessions, prepend=-1) != 0) | (np.diff(time, prepend=0) != 0)
    stops = np.maximum.accumulate(np.where(is_new_instant, np.arange(len(order)), 0))
    is_target = np.zeros(len(test), bool)
    is_target[test.liked] = True
    asked = np.flatnonzero(is_target[order] & (stops > starts) & (stops - starts <= _MOST_NEXT_EVENTS))

    lengths = np.minimum(stops - starts, _LONGEST_HISTORY)[asked]
    earlier = concatenated_ranges(stops[asked] - lengths, lengths)
    history = NewEvents.of_log(test, order[earlier], np.append(0, np.cumsum(lengths)), train).without_times()
    query = replace(query_of(test, order[starts[asked]], train), new_events=history)
    is_wanted = np.ones(len(asked), bool)
    if (cells := ItemFilter.of(train, seen).seen_cells(query)) is not None:
        is_repeat = np.zeros(len(asked), bool)
        is_repeat[cells[0][cells[1] == items[asked][cells[0]]]] = True
        is_wanted = is_repeat == (seen == "only")
    return _targets(query, np.arange(len(asked)), items[asked], len(train.items))[np.flatnonzero(is_wanted)]


def _in_model(train: Interactions, test: Interactions) -> np.ndarray:
    """Return the index in `train` of each item of `test`, or -1."""
    return np.arange(len(test.items)) if test.items is train.items else train.items.indices(test.items.ids)


def _targets(query: Query, owners: np.ndarray, items: np.ndarray, catalog_size: int) -> Targets:
    """Return `Targets` that score each request as one user, given each target's request and item."""
    known = items >= 0
    matrix = sparse.csr_array(
        (np.ones(known.sum(), bool), (owners[known], items[known])), (len(query), catalog_size)
    )
    return Targets(query, np.arange(len(query)), matrix, np.bincount(owners, minlength=len(query)))
