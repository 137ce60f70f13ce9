"""Group a log's events into sessions or baskets."""

from dataclasses import replace

import numpy as np

from neuralcf.core.run import generator
from neuralcf.data.interactions import Interactions
from neuralcf.data.sorting import group_numbers, sort_order
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary

MOST_SESSION_EVENTS = 500
"""The most events of one session that a network learns. A longer one, such as a robot's, is sampled."""


def basket_numbers(data: Interactions) -> np.ndarray | None:
    """Number each event's basket from 0, in order of user. None if the log has no sessions and no times.

    A basket is one user's part of a session, so a session with two users is two baskets. An event with no
    session is in the basket of its user's instant or, with no times, in one of its own.
    """
    if data.session is None and data.time is None:
        return None
    if data.session is None:
        assert data.time is not None
        return group_numbers(data.user, data.time)
    if not (is_loose := data.session == UNKNOWN).any():
        return group_numbers(data.user, data.session)
    instants = np.arange(len(data)) if data.time is None else data.time - data.time.min()
    return group_numbers(data.user, is_loose, data.session, instants * is_loose)


def baskets_as_users(data: Interactions, baskets: np.ndarray) -> Interactions:
    """Return the same events with a user for each basket, and with no weights."""
    users = Vocabulary(np.arange(baskets.max(initial=-1) + 1))
    other = replace(data, users=users, user=baskets, user_features=None, sessions=None, session=None)
    return other if data.weight is None else replace(other.take(data.weight > 0), weight=None)


def last_times(groups: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Return, for each event, the time of the last event of its group."""
    latest = np.full(groups.max(initial=-1) + 1, np.iinfo(np.int64).min)
    np.maximum.at(latest, groups, time)
    return latest[groups]


def without_long_sessions(data: Interactions, events: np.ndarray) -> np.ndarray:
    """Return these events in the same order, less all but MOST_SESSION_EVENTS of any one session."""
    if data.session is None or np.bincount(data.session + 1)[1:].max(initial=0) <= MOST_SESSION_EVENTS:
        return events
    baskets = basket_numbers(data)
    assert baskets is not None
    shuffled = generator(0).permutation(len(events))
    order = shuffled[sort_order(baskets[events[shuffled]])]
    in_order = baskets[events[order]]
    places = np.arange(len(order)) - np.searchsorted(in_order, in_order)
    return events[np.sort(order[places < MOST_SESSION_EVENTS])]
