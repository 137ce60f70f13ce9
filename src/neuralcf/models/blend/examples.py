"""The examples that a ranker is fitted to: held-out requests, each with its best candidates."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from neuralcf.core.run import generator
from neuralcf.core.threads import limit_threads, map_blocks
from neuralcf.data.entries import contains, entries, in_rows, places_in
from neuralcf.data.interactions import Interactions
from neuralcf.data.sorting import distinct
from neuralcf.evaluation.metrics import list_metrics
from neuralcf.evaluation.targets import Targets
from neuralcf.evaluation.validation import RankingValidation
from neuralcf.models.blend.regression import Examples
from neuralcf.pipeline.constants import MOST_TAIL_TARGETS, TAIL_SHARE
from neuralcf.pipeline.pipeline import Pipeline
from neuralcf.pipeline.signal import Block
from neuralcf.ranking.top_k import Cells, top_k

T = TypeVar("T")

CANDIDATES, _SEEN_CANDIDATES = 80, 200
_MISSED_TARGETS, _FROM_LISTS, _FROM_CATALOG = 4, 16, 10
_UNSEEN_DRAWS = 512
_STREAM = 112


class Collected(NamedTuple):
    """The results of one pass over some requests."""

    examples: Examples
    metrics: dict[str, dict[str, float]]
    """The validation metrics of each member alone: of its best measure, where it has several."""
    listed: np.ndarray | None
    """In a catalogue too large to score whole, all the items of each request's lists, padded with -1."""


def seen_cells(log: Interactions, block: Block) -> Cells:
    """Return the pairs of a request and an item that it has had, in a log or in its history, in order."""
    logged, own, size = entries(log.seen, block.query.users), block.histories, block.histories.catalog_size
    cells = np.append(logged[0] * size + logged[1], own.seen_rows * size + own.seen_items)
    return np.divmod(distinct(cells), size)


def is_among(cells: Cells, items: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """Return whether each of some items is among its request's cells. By default they are [B, K]."""
    rows = np.arange(len(items))[:, None] if rows is None else rows
    return places_in(np.sort((cells[0] << 32) + cells[1]), (rows << 32) + items) >= 0


def cells_of(items: np.ndarray) -> Cells:
    """Return each request's items [B, K] as cells, without their padding."""
    return np.nonzero(items >= 0)[0], items[items >= 0]


def distinct_items(items: np.ndarray) -> np.ndarray:
    """Return each request's items [B, K] once, in order, and padded with -1."""
    items = np.sort(items, axis=1)
    items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
    rows, kept = cells_of(items)
    return in_rows(rows, kept, len(items), 1)


def unseen_examples(pipeline: Pipeline, targets: Targets, validation: RankingValidation) -> Collected:
    """Return examples of choosing among a request's unseen items, and score each member alone."""
    k, log = int(validation.metric.partition("@")[2]), pipeline.weigher.data
    exists = (log.popularity > 0) | log.catalog.has_features | log.catalog.has_content

    def collect(part: Targets, rng: np.random.Generator) -> tuple[Examples, dict[str, np.ndarray], Any]:
        block, rows = pipeline.block(part.query), np.arange(len(part))[:, None]
        seen = seen_cells(validation.train, block)
        candidates, lists = found = pipeline.candidates(block, max(CANDIDATES, k), seen)
        known = tuple(map(np.append, seen, cells_of(candidates)))
        tail, tail_offsets, tail_labels = _tail_sample(exists, known, found.listed, part, rng)
        labels = np.hstack([contains(part.items, rows, candidates), tail_labels], dtype=np.float32)
        examples = Examples(
            pipeline.features(block, np.hstack([candidates, tail])),
            np.hstack([np.where(candidates < 0, -np.inf, 0), tail_offsets], dtype=np.float32),
            labels / np.maximum(labels.sum(axis=1, keepdims=True), 1),
            pipeline.set_shares(block),
            part.query.users if part.query.basket is not None else validation.train.users.indices(part.ids),
        )
        hits = {one.name: contains(part.items, rows[..., None], best[..., :k]) for one, best in lists.items()}
        return examples.where(labels.any(axis=1)), hits, None if pipeline.scores_every_item else found.listed

    parts, hits, listed = zip(*_in_blocks(collect, pipeline, targets, validation), strict=True)
    by_member = {name: np.concatenate([part[name] for part in hits]) for name in hits[0]}
    metrics = {
        name: _best_metrics(own, targets, validation.metric) for name, own in by_member.items() if own.size
    }
    examples = _with_light_tail(Examples.joined(parts), max(CANDIDATES, k))
    return Collected(examples, metrics, None if listed[0] is None else np.concatenate(listed))


def _with_light_tail(examples: Examples, candidates: int) -> Examples:
    """Lower the tail's weight until its targets count for at most MOST_TAIL_TARGETS of the candidates'.

    In a large, sparse catalogue most targets are no candidate. Weights that suit those would order the
    thousands of unlikely items well, at the cost of the ten that are listed.
    """
    in_head, in_tail = examples.targets[:, :candidates].sum(), examples.targets[:, candidates:].sum()
    if (share := MOST_TAIL_TARGETS * (in_head + 1) / (in_tail + 1)) < 1:
        examples.targets[:, candidates:] *= share
        examples.offsets[:, candidates:] += np.log(share)
    return examples


def _tail_sample(
    exists: np.ndarray, known: Cells, listed: np.ndarray, targets: Targets, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return items that stand for all that are not candidates, with their offsets and their labels.

    Weights that are fitted to the candidates alone may favour items that no example held, such as those that
    one user took last. So each request also gets items that are drawn from the signals' lists and from the
    catalogue, each weighted by the inverse of its chance. The tail counts as TAIL_SHARE of itself, and so
    do its targets, which keeps the estimate consistent and the top of the list foremost.

    Args:
        exists: A mask of the catalogue's items that could be listed at all.
        known: The cells that are not in the tail: the seen items and the candidates.
        listed: The items [B, L] of all of each request's lists, padded with -1.
        targets: The requests.
        rng: The source of the draws.
    """
    count, rows = len(listed), np.arange(len(listed))[:, None]
    owners, items = wanted = entries(targets.items, rows[:, 0])
    in_tail = exists[items] & ~is_among(known, items, owners)
    drawn = rng.permutation(np.flatnonzero(in_tail & (rng.random(len(items)) < TAIL_SHARE)))
    drawn = drawn[np.argsort(owners[drawn], kind="stable")]
    owners, items = owners[drawn], items[drawn]
    places = np.arange(len(owners)) - np.searchsorted(owners, owners)
    missed, fits = np.full((count, _MISSED_TARGETS), -1), places < _MISSED_TARGETS
    missed[owners[fits], places[fits]] = items[fits]
    labels = (missed >= 0) * np.maximum(np.bincount(owners, minlength=count) / _MISSED_TARGETS, 1)[:, None]

    from_lists = listed[rows, rng.integers(listed.shape[1], size=(count, _FROM_LISTS))]
    others = np.hstack([from_lists, rng.integers(len(exists), size=(count, _FROM_CATALOG))], dtype=np.int32)
    in_tail = (others >= 0) & exists[others] & ~is_among(tuple(map(np.append, known, wanted)), others)
    cells, sought = ((rows << 32) + np.sort(listed, axis=1)).ravel(), (rows << 32) + others
    listings = np.searchsorted(cells, sought, "right") - np.searchsorted(cells, sought)
    chances = listings * _FROM_LISTS / listed.shape[1] + _FROM_CATALOG / len(exists)
    offsets = np.where(in_tail, -np.log(chances), -np.inf)
    return (
        np.hstack([missed, np.where(in_tail, others, -1)], dtype=np.int32),
        np.hstack([np.where(missed < 0, -np.inf, 0), offsets]) + np.log(TAIL_SHARE),
        np.pad(labels, [(0, 0), (0, others.shape[1])]),
    )


def repeat_examples(pipeline: Pipeline, targets: Targets, validation: RankingValidation) -> Examples:
    """Return examples of choosing among a request's best seen items, and all its unseen items as one.

    A candidate's offset is its score without the weights for seen items, which are the ones to be fitted.
    """
    seen_weights = pipeline.ranker.seen_weights
    plain = replace(pipeline, ranker=replace(pipeline.ranker, seen_weights=np.zeros_like(seen_weights)))

    log = pipeline.weigher.data
    chances = (log.popularity + 1) / (log.popularity + 1).sum()
    cumulative = np.cumsum(chances)

    def of_all_items(block: Block, seen: Cells, _: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return the best seen items, their plain scores, and the plain scores of all unseen items."""
        for model in pipeline.models.values():
            model.all_scores(block)
        scores = plain.block_scores(block)
        expected = np.full_like(scores, -np.inf)
        expected[seen] = pipeline.block_scores(block)[seen]
        candidates = top_k(expected, _SEEN_CANDIDATES)
        offsets = np.take_along_axis(scores, candidates, axis=1)
        scores[seen] = -np.inf
        return candidates, offsets, scores

    def of_a_sample(block: Block, seen: Cells, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Do the same with the listed items, and with others, drawn by popularity, that stand for all."""
        own = in_rows(seen[0], seen[1], len(block), 1)
        expected = np.where(own < 0, np.float32("-inf"), pipeline.scores_at(block, np.maximum(own, 0)))
        best = top_k(expected, _SEEN_CANDIDATES)
        candidates = np.where(best < 0, -1, np.take_along_axis(own, best, axis=1))
        listed = distinct_items(plain.candidates(block, CANDIDATES, seen).listed)
        drawn = np.tile(np.searchsorted(cumulative[:-1], rng.random(_UNSEEN_DRAWS)), (len(block), 1))
        is_counted = is_among(tuple(map(np.append, seen, cells_of(listed))), drawn)
        factors = np.hstack([listed >= 0, ~is_counted / (_UNSEEN_DRAWS * chances[drawn])])
        scores = plain.scores_at(block, np.maximum(np.hstack([candidates, listed, drawn]), 0))
        with np.errstate(divide="ignore"):
            return candidates, scores[:, :_SEEN_CANDIDATES], scores[:, _SEEN_CANDIDATES:] + np.log(factors)

    def collect(part: Targets, rng: np.random.Generator) -> Examples:
        block, rows = pipeline.block(part.query), np.arange(len(part))[:, None]
        seen = block.histories.seen_rows, block.histories.seen_items
        candidates, offsets, scores = (of_all_items if pipeline.scores_every_item else of_a_sample)(
            block, seen, rng
        )
        features = pipeline.features(block, candidates)
        features[..., : len(pipeline.models)] = 0  # a model's weight is the same for every item
        offsets = np.where(candidates < 0, -np.inf, offsets)

        owners, items = entries(part.items, rows[:, 0])
        unseen_targets = np.bincount(owners, ~is_among(seen, items, owners), len(part))
        labels = np.column_stack([unseen_targets, contains(part.items, rows, candidates)])
        examples = Examples(
            np.pad(features, [(0, 0), (1, 0), (0, 0)]),
            np.column_stack([_log_sum_exp(scores), offsets]).astype(np.float32),
            (labels / np.maximum(labels.sum(axis=1, keepdims=True), 1)).astype(np.float32),
            np.ones((len(part), 1), np.float32),
            part.query.users,
        )
        return examples.where(labels.any(axis=1))

    return Examples.joined(_in_blocks(collect, pipeline, targets, validation))


def _log_sum_exp(scores: np.ndarray) -> np.ndarray:
    highest = np.nan_to_num(scores.max(axis=1), neginf=0)
    with np.errstate(divide="ignore"):
        return highest + np.log(np.exp(scores - highest[:, None]).sum(axis=1))


def _in_blocks(
    job: Callable[[Targets, np.random.Generator], T],
    pipeline: Pipeline,
    targets: Targets,
    validation: RankingValidation,
) -> list[T]:
    def run(rows: np.ndarray) -> T:
        validation.run.callback(None)
        return job(targets[rows], generator(validation.run.seed, _STREAM, int(rows[0])))

    blocks = np.array_split(np.arange(len(targets)), -(-len(targets) // pipeline.candidate_rows))
    with limit_threads(1):
        return list(map_blocks(run, blocks, validation.run.threads))


def _best_metrics(hits: np.ndarray, targets: Targets, metric: str) -> dict[str, float]:
    """Return the metrics of the best of some lists, given their hits [requests, lists, k]."""
    per_user = (
        targets.by_user(list_metrics(own, targets.counts, hits.shape[2])) for own in hits.swapaxes(0, 1)
    )
    means = ({name: float(values.mean()) for name, values in own.items()} for own in per_user)
    return max(means, key=lambda own: own[metric])
