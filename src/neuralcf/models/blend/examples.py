"""The examples that a ranker is fitted to: held-out requests, each with its best candidates."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from neuralcf.core.threads import limit_threads, map_blocks
from neuralcf.data.entries import contains, entries
from neuralcf.evaluation.metrics import list_metrics
from neuralcf.evaluation.targets import Targets
from neuralcf.evaluation.validation import RankingValidation
from neuralcf.models.blend.regression import Examples
from neuralcf.pipeline.pipeline import Pipeline
from neuralcf.ranking.top_k import top_k

T = TypeVar("T")

CANDIDATES, _SEEN_CANDIDATES = 100, 200


class Collected(NamedTuple):
    """The results of one pass over some requests."""

    examples: Examples
    metrics: dict[str, dict[str, float]]
    """The validation metrics of each member alone: of its best measure, where it has several."""


def unseen_examples(pipeline: Pipeline, targets: Targets, validation: RankingValidation) -> Collected:
    """Return examples of choosing among a request's unseen items, and score each member alone."""
    k = int(validation.metric.partition("@")[2])

    def collect(part: Targets) -> tuple[Examples, dict[str, np.ndarray]]:
        block, rows = pipeline.block(part.query), np.arange(len(part))[:, None]
        logged, own = entries(validation.train.seen, part.query.users), block.histories
        seen = np.append(logged[0], own.seen_rows), np.append(logged[1], own.seen_items)
        candidates, lists = pipeline.candidates(block, max(CANDIDATES, k), seen)
        labels = contains(part.items, rows, candidates).astype(np.float32)
        examples = Examples(
            pipeline.features(block, candidates),
            np.where(candidates < 0, -np.inf, 0).astype(np.float32),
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


def repeat_examples(pipeline: Pipeline, targets: Targets, validation: RankingValidation) -> Examples:
    """Return examples of choosing among a request's best seen items, and all its unseen items as one.

    A candidate's offset is its score without the weights for seen items, which are the ones to be fitted.
    """
    seen_weights = pipeline.ranker.seen_weights
    plain = replace(pipeline, ranker=replace(pipeline.ranker, seen_weights=np.zeros_like(seen_weights)))

    def collect(part: Targets) -> Examples:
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
    job: Callable[[Targets], T], pipeline: Pipeline, targets: Targets, validation: RankingValidation
) -> list[T]:
    def run(rows: np.ndarray) -> T:
        validation.run.callback(None)
        return job(targets[rows])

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
