"""From scores to lists: apply the filters and take the top k, in blocks of bounded size."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeVar

import numpy as np
from scipy import sparse

from neuralcf.core.errors import unknown_name
from neuralcf.core.threads import is_pinned, limit_threads, map_blocks, thread_count
from neuralcf.data.entries import contains, entries
from neuralcf.data.feedback import Kind
from neuralcf.data.histories import Histories
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.ranking.scores import OnDevice, Reranked, ScoreFunction
from neuralcf.ranking.top_k import Cells, top_k

SEEN_MODES = ("exclude", "include", "only")
_BLOCK_SCORES = 2**22
_DEVICE_BLOCKS = 16  # the number of blocks that a GPU takes at once
_SHORTLISTED_COST = 16  # each shortlisted pair holds its item's vector, and not one score
_FEW_ROWS = 64
_T = TypeVar("_T")


class Lists(NamedTuple):
    """A list for each row of a query, best first. A short list is padded with items of -1."""

    items: np.ndarray
    scores: np.ndarray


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
        columns = np.minimum(np.searchsorted(self.candidates, items), self.width - 1)
        present = self.candidates[columns] == items
        return owners[present], columns[present]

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

    def mask(self, scores: np.ndarray, query: Query, rows: np.ndarray) -> None:
        """Set to -inf each score that is not allowed. `rows` are the block's rows in `blocked`."""
        seen = self.seen_cells(query)
        if self.seen == "exclude":
            scores[seen] = -np.inf
        elif self.seen == "only":
            seen_scores = scores[seen]
            scores.fill(-np.inf)
            scores[seen] = seen_scores
        if self.blocked is not None:
            scores[self.cells(self.blocked, rows)] = -np.inf
        if (disliked := self._disliked_cells(query)) is not None:
            scores[disliked] = -np.inf
        if query.basket is not None:
            scores[self._among_candidates(query.basket.rows, query.basket.items)] = -np.inf

    def items_at(self, columns: np.ndarray) -> np.ndarray:
        """Return the item index of each column of a block of scores. -1 stays -1."""
        return columns if self.candidates is None else np.where(columns < 0, -1, self.candidates[columns])


def seen_mode(seen: str) -> str:
    """Return which of SEEN_MODES a user's text means."""
    if (mode := str(seen).lower()) not in SEEN_MODES:
        raise unknown_name("choice for seen", mode, SEEN_MODES)
    return mode


def in_blocks(job: Callable[[slice], _T], rows: int, width: int, threads: int | None) -> list[_T]:
    """Run `job` on slices of `rows` that each hold a bounded number of scores, one slice to a thread."""
    workers = thread_count(threads)
    step = max(_BLOCK_SCORES // max(width, 1), 8)
    if rows * width > _BLOCK_SCORES // 16:
        step = min(step, -(-rows // workers))
    if is_pinned() and rows <= step:
        return [job(slice(0, rows))]
    blocks = [slice(start, min(start + step, rows)) for start in range(0, max(rows, 1), step)]
    with limit_threads(1):
        return list(map_blocks(job, blocks, workers))


def best_items(
    score: ScoreFunction,
    query: Query,
    k: int,
    allowed: ItemFilter,
    *,
    tie_losers: sparse.csr_array | None = None,
    threads: int | None = None,
) -> Lists:
    """Return the k best allowed items for each row. The items in its row of `tie_losers` lose every tie."""
    k = min(k, allowed.width)
    if not k or not len(query):
        return Lists(np.empty((len(query), k), np.int32), np.empty((len(query), k), np.float32))

    def rank_block(block: slice) -> Lists:
        ranking = _Block(query[block], np.arange(block.start, block.stop), allowed, tie_losers)
        if isinstance(score, Reranked) and score.shortlist < allowed.width:
            return ranking.rerank(score, k)
        if isinstance(score, OnDevice) and all(
            one is None for one in (allowed.blocked, allowed.disliked, query.basket, query.new_events)
        ):
            return ranking.rank_on_device(score, k)
        return ranking.rank(score, k)

    row_cost = allowed.width
    if isinstance(score, Reranked) and score.shortlist < allowed.width:
        row_cost = max(row_cost, _SHORTLISTED_COST * max(score.shortlist, k))
    elif isinstance(score, OnDevice):
        row_cost, threads = row_cost // _DEVICE_BLOCKS, 1
    parts = in_blocks(rank_block, len(query), row_cost, threads)
    return parts[0] if len(parts) == 1 else Lists(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class _Block:
    """Some rows of a query, which are scored and ranked together."""

    query: Query
    rows: np.ndarray
    """Their positions in the whole query."""
    allowed: ItemFilter
    tie_losers: sparse.csr_array | None

    def rank(self, score: ScoreFunction, k: int) -> Lists:
        scores = np.ascontiguousarray(self._candidate_scores(score), np.float32)
        self.allowed.mask(scores, self.query, self.rows)
        best = top_k(scores, k, self._tie_loser_cells())
        return Lists(self.allowed.items_at(best), scores[np.arange(len(best))[:, None], best])

    def rerank(self, score: Reranked, k: int) -> Lists:
        """Retrieve a shortlist by the approximate scores, and rank that by the exact ones."""
        items = np.sort(self.rank(score.approximate, max(score.shortlist, k)).items, axis=1)
        scores = np.where(items < 0, -np.inf, score(self.query, np.maximum(items, 0))).astype(np.float32)
        losers = None
        if self.tie_losers is not None:
            losers = np.nonzero(contains(self.tie_losers, self.rows[:, None], items))
        best = top_k(scores, k, losers)
        items = np.where(best < 0, -1, np.take_along_axis(items, best, axis=1))
        return Lists(items, np.take_along_axis(scores, best, axis=1))

    def rank_on_device(self, score: OnDevice, k: int) -> Lists:
        from neuralcf.ranking.on_device import device_top_k  # it loads PyTorch

        best, scores = device_top_k(
            score.as_tensor(self.query, self.allowed.candidates),
            k,
            self.allowed.seen_cells(self.query),
            self.allowed.seen == "only",
            self._tie_loser_cells(),
        )
        return Lists(self.allowed.items_at(best), scores)

    def _candidate_scores(self, score: ScoreFunction) -> np.ndarray:
        """Score the candidates. For a few rows, scoring every item beats copying out the vectors of most."""
        candidates, catalog_size = self.allowed.candidates, self.allowed.seen_items.shape[1]
        if candidates is not None and len(self.query) <= _FEW_ROWS and 2 * len(candidates) > catalog_size:
            return score(self.query, None).take(candidates, axis=1)
        return score(self.query, candidates)

    def _tie_loser_cells(self) -> Cells | None:
        return None if self.tie_losers is None else self.allowed.cells(self.tie_losers, self.rows)
