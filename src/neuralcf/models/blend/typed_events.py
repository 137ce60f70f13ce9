"""A request's events of each type apart, so that the blend can fit what each type is worth."""

from functools import cached_property

import numpy as np
from scipy import sparse

from neuralcf.data.entries import concatenated_ranges
from neuralcf.data.features.history import History
from neuralcf.data.feedback import Kind, default_grade, grade_kinds, grade_names
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import NO_TIME, Query

_MOST_TYPES = 6
_MOST_EVENTS = 200


def weighed_grades(data: Interactions) -> tuple[str, ...]:
    """Return the grades that get weights: of many, the likes and the dislikes, and then the commonest."""
    names, kinds = grade_names(data.schema), grade_kinds(data.schema)
    present = np.flatnonzero(np.bincount(data.feedback.grade + 1, minlength=len(names) + 1)[1:])
    by_priority = sorted(present, key=lambda grade: kinds[grade] == Kind.NEUTRAL)
    return tuple(names[grade] for grade in by_priority[:_MOST_TYPES]) if len(present) > 1 else ()


class TypedEvents:
    """Indexes a log by the grade of its events."""

    def __init__(self, data: Interactions, grades: tuple[str, ...]) -> None:
        self._data, names = data, grade_names(data.schema)
        self._types = [names.index(name) for name in grades]
        roles = {Kind.POSITIVE: "target", Kind.NEGATIVE: "dislike"}
        self.ways = tuple(roles.get(kind, "other") for kind in grade_kinds(data.schema)[self._types])
        """For each grade, its role: the name under which its default weights are found."""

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
            default = np.full(len(fresh.items), default_grade(self._data.schema))
            fresh = fresh.where((default if fresh.feedback is None else fresh.feedback.grade) == index)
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
        plain = Interactions(data.users, data.catalog, data.user, data.item, time)
        return {index: History(plain.take(data.feedback.grade == index)) for index in self._types}
