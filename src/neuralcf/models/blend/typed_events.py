"""A request's events of each type apart, so that the blend can fit what each type is worth."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from neuralcf.data.entries import concatenated_ranges
from neuralcf.data.features.history import History
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import NO_TIME, Query

_MOST_TYPES = 6
_MOST_EVENTS = 200


class TypedEvents:
    """Indexes a log by type of event. Of many it takes the targets and dislikes, and then the commonest."""

    def __init__(self, data: Interactions) -> None:
        self._data, schema = data, data.schema
        names = schema.event_types if len(schema.event_types) > 1 else ()
        by_priority = sorted(names, key=lambda name: name not in (*schema.targets, *schema.dislikes))
        self._types = [schema.event_types.index(name) for name in by_priority[:_MOST_TYPES]]
        roles = dict.fromkeys(schema.targets, "target") | dict.fromkeys(schema.dislikes, "dislike")
        self.ways = tuple(roles.get(name, "other") for name in by_priority[:_MOST_TYPES])
        """For each type, its role: the name under which its default weights are found."""

    def counts(self, query: Query) -> list[sparse.csr_array]:
        """Return, for each type, a rows x items matrix that counts the latest events before a row's time."""
        time = np.full(len(query), np.iinfo(np.int64).max)
        if query.time is not None and self._data.time is not None:
            time = np.where(query.time == NO_TIME, time, query.time)
        return [self._count(index, history, query, time) for index, history in self._histories.items()]

    def _count(self, index: int, history: History, query: Query, time: np.ndarray) -> sparse.csr_array:
        first, stop, _ = history.before(query.users, time)
        lengths = np.minimum(stop - first, _MOST_EVENTS)
        items = history.item[concatenated_ranges(stop - lengths, lengths)]
        rows = np.repeat(np.arange(len(query)), lengths)
        if (fresh := query.history) is not None:
            default = np.full(len(fresh.items), self._data.schema.default_event)
            fresh = fresh.where((default if fresh.events is None else fresh.events) == index)
            rows, items = (
                np.append(rows, np.repeat(np.arange(len(query)), fresh.lengths)),
                np.append(items, fresh.items),
            )
        cells = rows.astype(np.int32), items.astype(np.int32)
        return sparse.csr_array((np.ones(len(rows), np.float32), cells), (len(query), len(self._data.items)))

    @cached_property
    def _histories(self) -> dict[int, History]:
        data = self._data
        time = np.zeros(len(data), np.int64) if data.time is None else data.time
        events = np.zeros(len(data)) if data.event is None else data.event
        untyped = replace(data, time=time, event=None, rating=None, weight=None, context=None)
        return {index: History(untyped.take(np.equal(events, index))) for index in self._types}
