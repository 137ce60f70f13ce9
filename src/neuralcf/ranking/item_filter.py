"""Which items a list may hold: those that the request allows, less those that its user has or dislikes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from neuralcf.core.errors import unknown_name
from neuralcf.data.entries import entries, in_rows, places_in
from neuralcf.data.feedback import Kind
from neuralcf.data.histories import Histories
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.ranking.top_k import Cells

SEEN_MODES = ("exclude", "include", "only")
_MOST_OWN_EVENTS = 5000


@dataclass(frozen=True)
class ItemFilter:
    """Says which items a list may hold."""

    seen_items: sparse.csr_array
    """Users x items: what each user has seen."""
    seen: str = "exclude"
    """Whether to exclude those items, include them, or list only them."""
    candidates: np.ndarray | None = None
    """The sorted indices of the items that any list may hold, or None for the whole catalogue."""
    blocked: sparse.csr_array | None = None
    """Query rows x items: what each row rules out for itself."""
    disliked: sparse.csr_array | None = None
    """Users x items: what is never listed for each user."""
    log: Interactions | None = None
    """The log with which a query's new events are merged, to find what their rows have seen and dislike."""
    excluded: np.ndarray | None = None
    """The items that no list may hold."""

    @classmethod
    def of(
        cls,
        data: Interactions,
        seen: str = "exclude",
        candidates: np.ndarray | None = None,
        blocked: sparse.csr_array | None = None,
    ) -> Self:
        """Return the filter for a log's users. An item that was rated low is not listed as the user's own."""
        return cls(
            data.matrix if seen == "only" else data.seen, seen, candidates, blocked, data.disliked, data
        )

    def for_rows(self, rows: slice | np.ndarray) -> Self:
        """Return the filter for some rows of the query."""
        return self if self.blocked is None else replace(self, blocked=self.blocked[rows])

    @property
    def width(self) -> int:
        """The number of candidates, and so of columns in a block of scores."""
        return self.seen_items.shape[1] if self.candidates is None else len(self.candidates)

    def cells(self, matrix: sparse.csr_array, rows: np.ndarray) -> Cells:
        """Return where the entries of some rows of a matrix lie in a block of scores for the candidates."""
        return self._among_candidates(*entries(matrix, rows))

    def _among_candidates(self, owners: np.ndarray, items: np.ndarray) -> Cells:
        if self.candidates is None:
            return owners, items
        columns = places_in(self.candidates, items)
        return owners[columns >= 0], columns[columns >= 0]

    def seen_cells(self, query: Query) -> Cells | None:
        """Return the cells of the items that each row has seen, or None if they do not matter."""
        if self.seen == "include":
            return None
        if query.new_events is None or self.log is None:
            return self.cells(self.seen_items, query.users)
        history = query.whole_history(self.log)
        is_liked = history.events.kind >= history.least_liked
        return self._event_cells(
            history, is_liked if self.seen == "only" else is_liked | history.events.is_seen
        )

    def _disliked_cells(self, query: Query) -> Cells | None:
        if query.new_events is None or self.log is None:
            return None if self.disliked is None else self.cells(self.disliked, query.users)
        history = query.whole_history(self.log)
        return self._event_cells(history, history.events.kind == Kind.NEGATIVE)

    def _event_cells(self, history: Histories, mask: np.ndarray) -> Cells:
        rows, positions = history.latest()
        is_chosen = mask[positions]
        return self._among_candidates(rows[is_chosen], history.events.item[positions[is_chosen]])

    def _ruled_out(self, query: Query, rows: np.ndarray) -> list[Cells]:
        """Return the cells that each row rules out for itself. `rows` are the block's rows in `blocked`."""
        found = [self.seen_cells(query) if self.seen == "exclude" else None, self._disliked_cells(query)]
        if self.blocked is not None:
            found.append(self.cells(self.blocked, rows))
        if query.basket is not None:
            found.append(self._among_candidates(query.basket.rows, query.basket.items))
        if self.excluded is not None:
            owners = np.arange(len(query)).repeat(len(self.excluded))
            found.append(self._among_candidates(owners, np.tile(self.excluded, len(query))))
        return [cells for cells in found if cells is not None]

    def mask(self, scores: np.ndarray, query: Query, rows: np.ndarray) -> None:
        """Set to -inf each score that is not allowed. `rows` are the block's rows in `blocked`."""
        if self.seen == "only":
            seen = self.seen_cells(query)
            seen_scores = scores[seen]
            scores.fill(-np.inf)
            scores[seen] = seen_scores
        for cells in self._ruled_out(query, rows):
            scores[cells] = -np.inf

    def row_candidates(
        self, query: Query, rows: np.ndarray, retrieve: Callable[[np.ndarray], np.ndarray], width: int
    ) -> np.ndarray:
        """Return each row's retrieved items and those of its history, less those that it rules out.

        The items of a row are in order of index, and are padded with -1 to at least `width`. They may not be
        among `candidates`. `retrieve` is given the number of items that each row rules out.
        """
        size, count = self.seen_items.shape[1], len(query)
        whole = self if self.candidates is None else replace(self, candidates=None)
        ruled_out = [owners * size + items for owners, items in whole._ruled_out(query, rows)]  # noqa: SLF001
        out = np.sort(np.concatenate([np.empty(0, np.int64), *ruled_out]))
        if self.seen == "only":
            owners, items = whole.seen_cells(query) or ()
            cells = owners * size + items
        else:
            found = retrieve(np.bincount(out // size, minlength=count))
            cells = (found + size * np.arange(count)[:, None])[found >= 0]
            if self.log is not None and (self.seen == "include" or self.log.with_neutral is not self.log):
                owners, positions = (history := query.whole_history(self.log)).latest(_MOST_OWN_EVENTS)
                cells = np.append(cells, owners * size + history.events.item[positions])
        cells.sort()
        is_kept = places_in(out, cells) < 0
        is_kept[1:] &= cells[1:] != cells[:-1]
        owners, items = np.divmod(cells[is_kept], size)
        return in_rows(owners, items, count, width)

    def items_at(self, columns: np.ndarray) -> np.ndarray:
        """Return the item index of each column of a block of scores. -1 stays -1."""
        return columns if self.candidates is None else np.where(columns < 0, -1, self.candidates[columns])


def seen_mode(seen: str) -> str:
    """Return which of SEEN_MODES a user's text means."""
    if (mode := str(seen).lower()) not in SEEN_MODES:
        raise unknown_name("choice for seen", mode, SEEN_MODES)
    return mode
