"""The examples that a ranker is fitted to: held-out requests, each with its best candidates."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from neuralcf.core.run import generator
from neuralcf.core.threads import limit_threads, map_blocks
from neuralcf.data.entries import contains, entries
from neuralcf.evaluation.metrics import list_metrics
from neuralcf.evaluation.targets import Targets
from neuralcf.evaluation.validation import RankingValidation
from neuralcf.models.blend.regression import Examples
from neuralcf.pipeline.constants import TAIL_SHARE
from neuralcf.pipeline.pipeline import Pipeline
from neuralcf.ranking.top_k import top_k

T = TypeVar("T")

CANDIDATES, _SEEN_CANDIDATES = 80, 200
_MISSED_TARGETS, _FROM_LISTS, _FROM_CATALOG = 4, 16, 10
_STREAM = 112


class Collected(NamedTuple):
    """The results of one pass over some requests."""

    examples: Examples
    metrics: dict[str, dict[str, float]]
    """The validation metrics of each member alone: of its best measure, where it has several."""


def unseen_examples(pipeline: Pipeline, targets: Targets, validation: RankingValidation) -> Collected:
    """Return examples of choosing among a request's unseen items, and score each member alone."""
    k, log = int(validation.metric.partition("@")[2]), pipeline.weigher.data
    exists = (log.popularity > 0) | log.catalog.has_features | log.catalog.has_content

    def collect(part: Targets, rng: np.random.Generator) -> tuple[Examples, dict[str, np.ndarray]]:
        block, rows = pipeline.block(part.query), np.arange(len(part))[:, None]
        logged, own = entries(validation.train.seen, part.query.users), block.histories
        seen = np.append(logged[0], own.seen_rows), np.append(logged[1], own.seen_items)
        candidates, lists = pipeline.candidates(block, max(CANDIDATES, k), seen)
        in_tail = np.tile(np.append(exists, False), (len(part), 1))  # the last column is for padding
        in_tail[seen] = in_tail[rows, candidates] = False
        listed = np.concatenate(list(lists.values()), axis=1).reshape(len(part), -1)
        tail, tail_offsets, tail_labels = _tail_sample(in_tail, listed, part, rng)
        labels = np.hstack([contains(part.items, rows, candidates), tail_labels], dtype=np.float32)
        examples = Examples(
            pipeline.features(block, np.hstack([candidates, tail])),
            np.hstack([np.where(candidates < 0, -np.inf, 0), tail_offsets], dtype=np.float32),
            labels / np.maximum(labels.sum(axis=1, keepdims=True), 1),
            pipeline.set_shares(block),
            part.query.users if part.query.basket is not None else validation.train.users.indices(part.ids),
        )
        hits = {one.name: contains(part.items, rows[..., None], best[..., :k]) for one, best in lists.items()}
        return examples.where(labels.any(axis=1)), hits

    parts, hits = zip(*_in_blocks(collect, pipeline, targets, validation), strict=True)
    by_member = {name: np.concatenate([part[name] for part in hits]) for name in hits[0]}
    metrics = {
        name: _best_metrics(own, targets, validation.metric) for name, own in by_member.items() if own.size
    }
    return Collected(Examples.joined(parts), metrics)


def _tail_sample(
    in_tail: np.ndarray, listed: np.ndarray, targets: Targets, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return items that stand for all that are not candidates, with their offsets and their labels.

    Weights that are fitted to the candidates alone may favour items that no example held, such as those that
    one user took last. So each request also gets items that are drawn from the signals' lists and from the
    catalogue, each weighted by the inverse of its chance. The tail counts as TAIL_SHARE of itself, and so
    do its targets, which keeps the estimate consistent and the top of the list foremost.

    Args:
        in_tail: A mask [B, I + 1] of the items to stand for, which is overwritten.
        listed: The items [B, L] of all of each request's lists, padded with -1.
        targets: The requests.
        rng: The source of the draws.
    """
    (count, width), rows = in_tail.shape, np.arange(len(in_tail))[:, None]
    owners, items = entries(targets.items, rows[:, 0])
    drawn = rng.permutation(np.flatnonzero(in_tail[owners, items] & (rng.random(len(items)) < TAIL_SHARE)))
    in_tail[owners, items] = False
    drawn = drawn[np.argsort(owners[drawn], kind="stable")]
    owners, items = owners[drawn], items[drawn]
    places = np.arange(len(owners)) - np.searchsorted(owners, owners)
    missed, fits = np.full((count, _MISSED_TARGETS), -1), places < _MISSED_TARGETS
    missed[owners[fits], places[fits]] = items[fits]
    labels = (missed >= 0) * np.maximum(np.bincount(owners, minlength=count) / _MISSED_TARGETS, 1)[:, None]

    from_lists = listed[rows, rng.integers(listed.shape[1], size=(count, _FROM_LISTS))]
    others = np.hstack([from_lists, rng.integers(width, size=(count, _FROM_CATALOG))])
    listings = np.bincount((rows * width + listed % width).ravel(), minlength=in_tail.size)
    chances = listings.reshape(count, width)[rows, others] * _FROM_LISTS / listed.shape[1]
    offsets = np.where(in_tail[rows, others], -np.log(chances + _FROM_CATALOG / width), -np.inf)
    return (
        np.hstack([missed, np.where(in_tail[rows, others], others, -1)], dtype=np.int32),
        np.hstack([np.where(missed < 0, -np.inf, 0), offsets]) + np.log(TAIL_SHARE),
        np.pad(labels, [(0, 0), (0, others.shape[1])]),
    )


def repeat_examples(pipeline: Pipeline, targets: Targets, validation: RankingValidation) -> Examples:
    """Return examples of choosing among a request's best seen items, and all its unseen items as one.

    A candidate's offset is its score without the weights for seen items, which are the ones to be fitted.
    """
    seen_weights = pipeline.ranker.seen_weights
    plain = replace(pipeline, ranker=replace(pipeline.ranker, seen_weights=np.zeros_like(seen_weights)))

    def collect(part: Targets, _: np.random.Generator) -> Examples:
        block, rows = pipeline.block(part.query), np.arange(len(part))[:, None]
        for model in pipeline.models.values():
            model.all_scores(block)
        seen, scores = (block.histories.seen_rows, block.histories.seen_items), plain.block_scores(block)
        expected = np.full_like(scores, -np.inf)
        expected[seen] = pipeline.block_scores(block)[seen]
        candidates = top_k(expected, _SEEN_CANDIDATES)
        features = pipeline.features(block, candidates)
        features[..., : len(pipeline.models)] = 0  # a model's weight is the same for every item
        offsets = np.where(candidates < 0, -np.inf, scores[rows, candidates])
        scores[seen] = -np.inf

        owners, items = entries(part.items, rows[:, 0])
        unseen_targets = np.bincount(owners, np.isfinite(scores[owners, items]), len(part))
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

    blocks = np.array_split(np.arange(len(targets)), -(-len(targets) // pipeline.block_rows))
    with limit_threads(1):
        return list(map_blocks(run, blocks, validation.run.threads))


def _best_metrics(hits: np.ndarray, targets: Targets, metric: str) -> dict[str, float]:
    """Return the metrics of the best of some lists, given their hits [requests, lists, k]."""
    per_user = (
        targets.by_user(list_metrics(own, targets.counts, hits.shape[2])) for own in hits.swapaxes(0, 1)
    )
    means = ({name: float(values.mean()) for name, values in own.items()} for own in per_user)
    return max(means, key=lambda own: own[metric])
