"""The examples that the blend's weights are fitted to: held-out requests, each with its best candidates."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from neuralcf.core.threads import limit_threads, map_blocks
from neuralcf.data.entries import contains, entries
from neuralcf.data.query import Query
from neuralcf.evaluation.metrics import list_metrics
from neuralcf.evaluation.targets import Targets
from neuralcf.evaluation.validation import RankingValidation
from neuralcf.models.blend.fusion import Fusion
from neuralcf.models.blend.signals import SignalBlock
from neuralcf.models.blend.weights import BlendWeights, Examples
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.scores import Reranked
from neuralcf.ranking.top_k import top_k

T = TypeVar("T")
CANDIDATES, _SEEN_CANDIDATES = 100, 200
_NETWORK_VOTES, _RANK_OFFSET = 4.0, 10.0


class Collected(NamedTuple):
    """What one pass over some requests finds."""

    examples: Examples
    metrics: dict[str, dict[str, float]]
    """The validation metrics of each member alone: of its best signal, where it has several."""


class _Scored(NamedTuple):
    """A block of requests, with all that the blend knows of every item."""

    query: Query
    logits: np.ndarray
    """[B, networks, I]"""
    signals: SignalBlock

    def features(self, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.concatenate([self.logits[rows, :, items], self.signals.features(rows, items)], axis=-1)


def unseen_examples(fusion: Fusion, targets: Targets, validation: RankingValidation) -> Collected:
    """Return examples of choosing among a request's unseen items, and score each member alone."""
    k = int(validation.metric.partition("@")[2])

    def collect(rows: np.ndarray) -> tuple[Examples, np.ndarray]:
        validation.run.callback(None)
        part = targets[rows]
        scored = _score(fusion, part.query)
        lists = _best_by_signal(scored, validation.train.seen, max(CANDIDATES, k))
        candidates, own_rows = _fused_candidates(lists, scored), np.arange(len(rows))[:, None]
        labels = contains(part.items, own_rows, candidates).astype(np.float32)
        examples = Examples(
            scored.features(own_rows, candidates),
            np.where(candidates < 0, -np.inf, 0).astype(np.float32),
            labels / np.maximum(labels.sum(axis=1, keepdims=True), 1),
            fusion.gates(part.query, scored.signals),
            part.query.users if part.query.basket is not None else validation.train.users.indices(part.ids),
        )
        return examples.of_users(labels.any(axis=1)), contains(
            part.items, own_rows[..., None], lists[..., :k]
        )

    parts, hits = zip(*_in_blocks(collect, fusion, len(targets), validation), strict=True)
    return Collected(joined(parts), _member_metrics(fusion, np.concatenate(hits), targets, validation.metric))


def repeat_examples(
    fusion: Fusion, weights: BlendWeights, targets: Targets, validation: RankingValidation
) -> Examples:
    """Return examples of choosing among a request's best seen items, and all its unseen items as one."""
    networks = len(fusion.networks)

    def collect(rows: np.ndarray) -> Examples:
        validation.run.callback(None)
        part = targets[rows]
        scored = _score(fusion, part.query)
        block, own_rows = scored.signals, np.arange(len(rows))[:, None]
        by_row = fusion.gates(part.query, block) @ weights.by_gate
        logits = block.weighted_sum(by_row[:, networks:]) + (by_row[:, None, :networks] @ scored.logits)[:, 0]
        seen = block.histories.seen_rows, block.histories.seen_items
        of_seen, cells = np.full_like(logits, -np.inf), np.zeros(logits.shape, np.int32)
        of_seen[seen], cells[seen] = logits[seen], np.arange(1, len(seen[0]) + 1)
        logits[seen] = -np.inf
        expected = of_seen.copy()
        expected[seen] += fusion.repeat_terms(weights, block)
        candidates = top_k(expected, _SEEN_CANDIDATES)

        statistics = np.pad(block.histories.repeats, [(1, 0), (0, 0)]).astype(np.float32)
        features = np.concatenate(
            [scored.features(own_rows, candidates), statistics[cells[own_rows, candidates]]], 2
        )
        features[..., :networks] = 0  # a network's weight is the same for every item
        offsets = np.where(candidates < 0, -np.inf, of_seen[own_rows, candidates])
        owners, items = entries(part.items, own_rows[:, 0])
        unseen_targets = np.bincount(owners, cells[owners, items] == 0, len(rows)) * np.isfinite(logits).any(
            axis=1
        )
        labels = np.column_stack([unseen_targets, contains(part.items, own_rows, candidates)])
        examples = Examples(
            np.pad(features, [(0, 0), (1, 0), (0, 0)]),
            np.column_stack([np.logaddexp.reduce(logits, axis=1), offsets]).astype(np.float32),
            (labels / np.maximum(labels.sum(axis=1, keepdims=True), 1)).astype(np.float32),
            np.ones((len(rows), 1), np.float32),
            part.query.users,
        )
        return examples.of_users(labels.any(axis=1))

    return joined(_in_blocks(collect, fusion, len(targets), validation))


def joined(parts: Sequence[Examples]) -> Examples:
    """Return several sets of examples as one."""
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def _in_blocks(
    job: Callable[[np.ndarray], T], fusion: Fusion, rows: int, validation: RankingValidation
) -> list[T]:
    blocks = np.array_split(np.arange(rows), -(-rows // fusion.block_rows))
    with limit_threads(1):
        return list(map_blocks(job, blocks, validation.run.threads))


def _score(fusion: Fusion, query: Query) -> _Scored:
    logits = np.stack([_logits(network, query) for network in fusion.networks.values()], axis=1)
    return _Scored(query, logits, fusion.signals(query))


def _logits(network: Scorer[Any], query: Query) -> np.ndarray:
    """Return a network's logits for every item. Beyond its shortlist, if it has one, they are approximate."""
    score = network.for_lists()
    if not isinstance(score, Reranked):
        return network(query)
    logits = score.approximate(query, None)
    shortlist = top_k(logits, score.shortlist)
    np.put_along_axis(logits, shortlist, score.exact(query, shortlist), axis=1)
    return logits


def _best_by_signal(scored: _Scored, seen_items: sparse.csr_array, count: int) -> np.ndarray:
    """Return [B, signals, count]: the best unseen items by each network, each prior and each affinity."""
    block = scored.signals
    values = np.concatenate([scored.logits, block.priors[block.prior_rows], block.affinities], axis=1)
    for rows, items in (
        entries(seen_items, scored.query.users),
        (block.histories.seen_rows, block.histories.seen_items),
    ):
        values[rows, :, items] = -np.inf
    others = values[:, scored.logits.shape[1] :]
    others[others <= 0] = -np.inf  # a signal has nothing to say of an item that it gives 0
    return top_k(values.reshape(-1, values.shape[2]), count).reshape(*values.shape[:2], count)


def _fused_candidates(lists: np.ndarray, scored: _Scored) -> np.ndarray:
    """Return each request's best items by reciprocal rank fusion, padded with -1."""
    rows, catalog_size = len(lists), scored.logits.shape[2]
    votes = np.ones(lists.shape[1])
    votes[: scored.logits.shape[1]] = _NETWORK_VOTES
    shares = (lists >= 0) * votes[:, None] / (_RANK_OFFSET + np.arange(lists.shape[2]))
    cells = np.arange(rows)[:, None, None] * catalog_size + np.maximum(lists, 0)
    totals = (
        np.bincount(cells.ravel(), shares.ravel(), rows * catalog_size).reshape(rows, -1).astype(np.float32)
    )
    totals[totals == 0] = -np.inf
    return top_k(totals, CANDIDATES)


def _member_metrics(
    fusion: Fusion, hits: np.ndarray, targets: Targets, metric: str
) -> dict[str, dict[str, float]]:
    columns = fusion.columns[: hits.shape[1]]  # the logs of the affinities would give the same lists again
    best: dict[str, dict[str, float]] = {}
    for position, column in enumerate(columns):
        if column.name == "new item":  # it gives no order
            continue
        per_user = targets.by_user(list_metrics(hits[:, position], targets.counts, hits.shape[2]))
        means = {name: float(values.mean()) for name, values in per_user.items()}
        if means[metric] > best.get(column.member, {metric: -1})[metric]:
            best[column.member] = means
    return best
