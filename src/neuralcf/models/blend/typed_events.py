"""A request's events of each type apart, so that the blend can fit what each type is worth."""

import numpy as np
from scipy import sparse

from neuralcf.data.feedback import Kind, grade_kinds, grade_names
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query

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
        history = query.history(self._data)
        events, (rows, positions) = history.events, history.latest()
        counts = []
        for grade in self._types:
            is_own = events.grade[positions] == grade
            row, item, instant = (
                rows[is_own],
                events.item[positions[is_own]],
                events.instant[positions[is_own]],
            )
            is_first = (np.diff(row, prepend=-1) != 0) | (np.diff(instant, prepend=-1) != 0)
            is_first |= np.diff(item, prepend=-1) != 0
            row, item = row[is_first], item[is_first]
            is_read = np.searchsorted(row, row, "right") - np.arange(len(row)) <= _MOST_EVENTS
            entries = np.ones(is_read.sum(), np.float32), (row[is_read].astype(np.int32), item[is_read])
            counts.append(sparse.csr_array(entries, (len(query), events.catalog_size)))
        return counts
