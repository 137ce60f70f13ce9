"""From scores to lists: filters, then the top k, in blocks of bounded size."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from neuralcf.core.errors import NeuralCFError, unknown_name
from neuralcf.core.threads import limit_threads, thread_count
from neuralcf.data.query import Query
from neuralcf.kernels.top_k import top_k
from neuralcf.ranking.entries import contains, entries

ScoreFunction = Callable[[Query, np.ndarray | None], np.ndarray]
"""Returns a fresh float32 matrix: each query row against all items, or against the given ones."""

SEEN_MODES = ("exclude", "include", "only")
_BLOCK_SCORES = 2**22
_DEVICE_BLOCKS = 16  # a GPU takes so many blocks at once
_SHORTLISTED_COST = 16  # each such pair holds its item's vector, and not one score
_T = TypeVar("_T")
_FEW_ROWS = 64


@dataclass(frozen=True)
class Reranked:
    """A scorer too slow for a whole catalogue. For a list it scores only the best few by a rough score."""

    exact: ScoreFunction
    rough: ScoreFunction
    shortlist: int

    def __call__(self, query: Query, items: np.ndarray | None) -> np.ndarray:
        return self.exact(query, items)


@dataclass(frozen=True)
class OnDevice:
    """A scorer that can also leave its scores on a GPU, as a tensor, to be ranked there."""

    here: ScoreFunction
    there: Callable[[Query, np.ndarray | None], Any]

    def __call__(self, query: Query, items: np.ndarray | None) -> np.ndarray:
        return self.here(query, items)


class Lists(NamedTuple):
    """One row per query, best first. A short list ends in items of -1."""

    items: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True)
class ItemFilter:
    """Which items a list may hold."""

    history: sparse.csr_array
    seen: str = "exclude"
    candidates: np.ndarray | None = None
    """Sorted item numbers; None for the whole catalogue."""
    blocked: sparse.csr_array | None = None
    """Requests x items: what each request rules out for itself."""


def seen_mode(seen: str) -> str:
    if (mode := str(seen).lower()) not in SEEN_MODES:
        raise unknown_name("choice for seen", mode, SEEN_MODES)
    return mode


def not_finite() -> NeuralCFError:
    return NeuralCFError("The model gave a score that is not a number. Train it with a lower learning_rate.")


def in_blocks(job: Callable[[slice], _T], rows: int, width: int, threads: int | None) -> list[_T]:
    """Run `job` on slices of `rows` that hold a bounded number of scores, one slice to a thread."""
    workers = thread_count(threads)
    step = max(_BLOCK_SCORES // max(width, 1), 8)
    if rows * width > _BLOCK_SCORES // 16:
        step = min(step, -(-rows // workers))
    blocks = [slice(start, min(start + step, rows)) for start in range(0, max(rows, 1), step)]
    with limit_threads(1):
        if workers == 1 or len(blocks) == 1:
            return [job(block) for block in blocks]
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(job, blocks))


def _top(scores: np.ndarray, k: int, losers: tuple[np.ndarray, ...] | None) -> np.ndarray:
    owner, columns = losers or (np.empty(0, np.int64),) * 2
    best = np.empty((len(scores), k), np.int32)
    if not top_k(scores, columns.astype(np.int64), np.searchsorted(owner, np.arange(len(best) + 1)), best):
        raise not_finite()
    return best


def _among(score: ScoreFunction, query: Query, candidates: np.ndarray | None, catalogue: int) -> np.ndarray:
    """For a few requests, scoring every item is quicker than copying out the vectors of most."""
    if candidates is not None and len(query) <= _FEW_ROWS and 2 * len(candidates) > catalogue:
        return score(query, None).take(candidates, axis=1)
    return score(query, candidates)


def best_items(
    score: ScoreFunction,
    query: Query,
    k: int,
    allowed: ItemFilter,
    *,
    losers: sparse.csr_array | None = None,
    threads: int | None = None,
) -> Lists:
    """The k best allowed items for each query. The items in a query's row of `losers` lose every tie."""
    candidates = allowed.candidates
    width = allowed.history.shape[1] if candidates is None else len(candidates)
    k = min(k, width)
    if not k or not len(query):
        return Lists(np.empty((len(query), k), np.int32), np.empty((len(query), k), np.float32))

    first, kept, cost = score, k, width
    if isinstance(score, Reranked) and score.shortlist < width:
        first, kept = score.rough, max(score.shortlist, k)
        cost = max(width, _SHORTLISTED_COST * kept)

    if isinstance(score, OnDevice):
        cost, threads = width // _DEVICE_BLOCKS, 1

    def cells(matrix: sparse.csr_array, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        owner, items = entries(matrix, rows)
        if candidates is None:
            return owner, items
        columns = np.minimum(np.searchsorted(candidates, items), width - 1)
        present = candidates[columns] == items
        return owner[present], columns[present]

    def rank(block: slice) -> Lists:
        asked, rows, taken = query[block], np.arange(block.start, block.stop), None
        if allowed.seen != "include":
            taken = cells(allowed.history, asked.users)
            if asked.history is not None:
                fresh = cells(asked.history, np.arange(len(asked)))
                taken = np.append(taken[0], fresh[0]), np.append(taken[1], fresh[1])
        behind = None if losers is None else cells(losers, rows)
        if isinstance(score, OnDevice) and allowed.blocked is None:
            from neuralcf.ranking.on_device import top

            best, scores = top(score.there(asked, candidates), k, taken, allowed.seen == "only", behind)
            return Lists(best if candidates is None else np.where(best < 0, -1, candidates[best]), scores)
        scores = np.ascontiguousarray(_among(first, asked, candidates, allowed.history.shape[1]), np.float32)
        if allowed.seen == "exclude":
            scores[taken] = -np.inf
        elif allowed.seen == "only":
            own = scores[taken]
            scores.fill(-np.inf)
            scores[taken] = own
        if allowed.blocked is not None:
            scores[cells(allowed.blocked, rows)] = -np.inf
        best = _top(scores, kept, behind)
        items = best if candidates is None else np.where(best < 0, -1, candidates[best])
        if first is not score:
            items = np.sort(items, axis=1)
            scores = np.where(items < 0, -np.inf, score(asked, np.maximum(items, 0))).astype(np.float32)
            best = _top(
                scores, k, None if losers is None else np.nonzero(contains(losers, rows[:, None], items))
            )
            items = np.where(best < 0, -1, np.take_along_axis(items, best, axis=1))
        return Lists(items, np.take_along_axis(scores, best, axis=1))

    items, scores = zip(*in_blocks(rank, len(query), cost, threads), strict=True)
    return Lists(np.concatenate(items), np.concatenate(scores))
