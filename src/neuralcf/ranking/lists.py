"""From scores to lists: apply the filters and take the top k, in blocks of bounded size."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from neuralcf.core.threads import is_pinned, limit_threads, map_blocks, thread_count
from neuralcf.data.entries import contains, places_in
from neuralcf.data.query import Query
from neuralcf.ranking.item_filter import ItemFilter
from neuralcf.ranking.scores import OnDevice, Reranked, ScoreFunction, Search, TwoStage
from neuralcf.ranking.top_k import Cells, top_k

_BLOCK_SCORES = 2**22
_DEVICE_BLOCKS = 16  # the number of blocks that a GPU takes at once
_SHORTLISTED_COST = 16  # each shortlisted pair holds its item's vector, and not one score
_FEW_ROWS = 64
LEAST_SEARCH = 10
"""A search for a shorter list is made as for one of this length."""
_SEARCHED_PLACES = 2048  # in all the rows that are searched together
_DEEPER = 6
_SEARCH_COST = 32  # one more place of depth costs as much as scoring this many items
_T = TypeVar("_T")


class Lists(NamedTuple):
    """A list for each row of a query, best first. A short list is padded with items of -1."""

    items: np.ndarray
    scores: np.ndarray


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
        if isinstance(score, TwoStage):
            return ranking.retrieve(score, k)
        if isinstance(score, Reranked) and score.shortlist < allowed.width:
            return ranking.rerank(score, k)
        if isinstance(score, OnDevice) and all(
            one is None
            for one in (allowed.blocked, allowed.disliked, allowed.excluded, query.basket, query.new_events)
        ):
            return ranking.rank_on_device(score, k)
        return ranking.rank(score, k)

    row_cost = allowed.width
    if isinstance(score, TwoStage):
        row_cost = min(row_cost, _BLOCK_SCORES * _depth(k, allowed) // _SEARCHED_PLACES)
    elif isinstance(score, Reranked) and score.shortlist < allowed.width:
        row_cost = max(row_cost, _SHORTLISTED_COST * max(score.shortlist, k))
    elif isinstance(score, OnDevice):
        row_cost, threads = row_cost // _DEVICE_BLOCKS, 1
    parts = in_blocks(rank_block, len(query), row_cost, threads)
    return parts[0] if len(parts) == 1 else Lists(*map(np.concatenate, zip(*parts, strict=True)))


def _depth(k: int, allowed: ItemFilter) -> int:
    """Return the depth of a first search, at which twice the items of a list should pass its filter."""
    return 2 * max(k, LEAST_SEARCH) * allowed.seen_items.shape[1] // allowed.width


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
        return self._best_of(items, scores, k)

    def retrieve(self, score: TwoStage, k: int) -> Lists:
        """Rank each row's candidates, and search deeper until its list is sure. Rank the other rows whole."""
        count, allowed = len(self.query), self.allowed
        lists = Lists(np.full((count, k), -1, np.int32), np.full((count, k), -np.inf, np.float32))
        is_done, rows = np.zeros(count, bool), np.arange(count)
        depth = _depth(k, allowed)
        while len(rows) and depth * _SEARCH_COST < allowed.width:
            unsure = [rows[:0]]
            for start in range(0, len(rows), step := max(_SEARCHED_PLACES // depth, 1)):
                for group, search in score.searches(self._part(rows[start : start + step]).query):
                    own = rows[start + group]
                    found, is_done[own] = self._part(own).rank_candidates(search, score, k, depth)
                    lists.items[own], lists.scores[own] = found
                    unsure.append(own[~is_done[own]])
            rows, depth = np.sort(np.concatenate(unsure)), depth * _DEEPER
        if len(rows := np.flatnonzero(~is_done)):
            places = self.rows[rows]
            losers = None if self.tie_losers is None else self.tie_losers[places]
            lists.items[rows], lists.scores[rows] = best_items(
                score.whole, self._part(rows).query, k, allowed.for_rows(places), tie_losers=losers, threads=1
            )
        return lists

    def rank_candidates(
        self, search: Search, score: TwoStage, k: int, depth: int
    ) -> tuple[Lists, np.ndarray]:
        """Return each row's best candidates, and a mask of the rows whose lists are sure.

        A search vouches for its `depth` best items, so no other item scores above the last of those. A list
        is sure if it ends above all that such an item could reach, with a boost too.
        """
        items = self.allowed.row_candidates(self.query, self.rows, partial(search.candidates, depth), depth)
        known, candidates = np.maximum(items, 0), self.allowed.candidates
        scores = np.where(items < 0, np.float32("-inf"), search.scores(known))
        bounds = np.partition(scores, -depth, axis=1)[:, -depth]
        bounds[bounds == -np.inf] = np.inf
        if self.allowed.seen == "only":  # no other item may be listed
            bounds[:] = -np.inf
        if score.boost is not None:
            scores, bounds = (
                score.boost.applied(self.query, known, scores),
                score.boost.highest(self.query, bounds),
            )
        if candidates is not None:
            scores[places_in(candidates, items) < 0] = -np.inf
        lists = self._best_of(items, scores, k)
        return lists, lists.scores[:, -1] >= bounds

    def _part(self, rows: np.ndarray) -> "_Block":
        return (
            self
            if len(rows) == len(self.query)
            else replace(self, query=self.query[rows], rows=self.rows[rows])
        )

    def _best_of(self, items: np.ndarray, scores: np.ndarray, k: int) -> Lists:
        """Return the best of each row's own items, which are in order of index."""
        losers = None
        if self.tie_losers is not None:
            losers = np.nonzero(contains(self.tie_losers, self.rows[:, None], items))
        best, rows = top_k(scores, k, losers), np.arange(len(items))[:, None]
        return Lists(
            np.where(best < 0, -1, items[rows, best]), np.where(best < 0, -np.inf, scores[rows, best])
        )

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
