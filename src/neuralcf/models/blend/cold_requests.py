"""Requests of cold users, cut from validation rows, so that newcomers and short histories count too."""

import numpy as np
from scipy import sparse

from neuralcf.data.entries import concatenated_ranges
from neuralcf.data.feedback import Kind
from neuralcf.data.new_events import NewEvents
from neuralcf.data.query import Query
from neuralcf.evaluation.targets import Targets
from neuralcf.evaluation.validation import RankingValidation

_SHORT_LENGTHS = (1, 1, 2, 3, 5, 8)
_LONGEST = 300
_NEXT_EVENTS = 10
_LIKES_PER_CUT, _MOST_USER_CUTS = 3, 20
_STREAM = 108


def cold_requests(validation: RankingValidation, count: int) -> Targets | None:
    """Return up to `count` requests that have a history and no user, or None if none can be made.

    A user's events are cut just before a held-out like, whether or not the model knows the user, and the
    likes among the next few events are the targets. Half of the requests have the few events before the cut
    as their history. The others have all of the user's earlier instants.
    """
    rng, data = validation.run.generator(_STREAM), validation.data
    assert data.time is not None
    is_target = np.zeros(len(data), bool)
    is_target[np.flatnonzero(validation.held_out)[validation.test.liked]] = True
    events = _in_order(validation, np.unique(data.user[is_target]), rng)
    users, items, is_target = data.user[events], data.item[events], is_target[events]
    firsts, stops = (np.searchsorted(users, users, side) for side in ("left", "right"))
    starts_instant = (np.diff(users, prepend=-1) != 0) | (np.diff(data.time[events], prepend=0) != 0)
    instant_firsts = np.maximum.accumulate(np.arange(len(events)) * starts_instant)

    cuts = np.flatnonzero(is_target & (np.arange(len(events)) > firsts))
    cuts = cuts[_spread_over_users(users[cuts], count, rng)]
    is_long = (np.arange(len(cuts)) % 2 == 1) & (instant_firsts[cuts] > firsts[cuts])
    cuts = np.where(is_long, instant_firsts[cuts], cuts)
    lengths = np.where(is_long, _LONGEST, rng.choice(_SHORT_LENGTHS, len(cuts)))
    lengths = np.minimum(lengths, cuts - firsts[cuts])
    earlier, starts = concatenated_ranges(cuts - lengths, lengths), np.append(0, np.cumsum(lengths))
    history = NewEvents.of_log(data, events[earlier], starts, data).without_times()

    lengths = np.minimum(stops[cuts] - cuts, _NEXT_EVENTS)
    later, starts = concatenated_ranges(cuts, lengths), np.append(0, np.cumsum(lengths))
    following = NewEvents(starts, items[later]).where(is_target[later])
    wanted = sparse.csr_array(following.matrix(len(data.items)) > history.matrix(len(data.items)))
    query = Query(np.full(len(cuts), -1), new_events=history)
    targets = Targets(query, data.users.ids[users[cuts]], wanted, np.diff(wanted.indptr))
    return targets[np.flatnonzero(targets.counts)] or None


def _in_order(validation: RankingValidation, users: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return some users' events by user and time, the held-out ones last. Ties are shuffled by item."""
    data = validation.data
    assert data.time is not None
    events = np.flatnonzero((data.feedback.kind > Kind.VOID) & np.isin(data.user, users))
    tie_breaks = rng.permutation(len(data.items))[data.item[events]]
    return events[np.lexsort((tie_breaks, data.time[events], validation.held_out[events], data.user[events]))]


def _spread_over_users(users: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Choose up to `count` of some cuts, given their users. A user with n cuts gets a share of sqrt(n)."""
    sizes = np.bincount(users)
    distinct = np.minimum(-(-sizes // _LIKES_PER_CUT), _MOST_USER_CUTS).sum()
    return np.argsort(rng.exponential(np.sqrt(sizes[users])))[: min(count, distinct)]
