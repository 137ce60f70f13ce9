"""From lists to metrics, keeping each user's value."""

import numpy as np


def list_metrics(hits: np.ndarray, relevant: np.ndarray, k: int) -> dict[str, np.ndarray]:
    """Return each row's metrics at k, given which ranks hold a target and how many targets it has."""
    hits = hits[:, :k]
    ranks = np.arange(1, hits.shape[1] + 1)
    reachable = np.minimum(relevant, min(k, 2**31))
    ideal = np.cumsum(1 / np.log2(np.arange(2, reachable.max(initial=1) + 2)))[reachable - 1]
    found = hits.sum(axis=1)
    return {
        f"hr@{k}": (found > 0).astype(float),
        f"ndcg@{k}": hits @ (1 / np.log2(ranks + 1)) / ideal,
        f"recall@{k}": found / relevant,
        f"precision@{k}": found / float(k),
        f"map@{k}": (hits * hits.cumsum(axis=1)) @ (1 / ranks) / reachable,
        f"mrr@{k}": (hits / ranks).max(axis=1, initial=0),
    }


def coverage(lists: np.ndarray, catalogue: int, k: int) -> float:
    """Return the share of the catalogue that is in somebody's top k."""
    shown = lists[:, :k]
    return len(np.unique(shown[shown >= 0])) / catalogue


def is_better(metric: str, one: float, other: float) -> bool:
    """Return whether `one` beats `other`. Ranking metrics (named with @k) rise, and errors fall."""
    return one > other if "@" in metric else one < other


def novelty(lists: np.ndarray, popularity: np.ndarray, users: int, k: int) -> float:
    """Return the listed items' mean self-information in bits: -log2 of the share of users with each."""
    shown = lists[:, :k][lists[:, :k] >= 0]
    return float(-np.log2((popularity[shown] + 1) / (users + 1)).mean()) if len(shown) else 0.0


def intra_list_diversity(lists: np.ndarray, profiles: np.ndarray, k: int) -> float:
    """Return 1 less the mean cosine of two items of a list, given a unit vector for each item."""
    sums, squares = np.zeros((len(lists), profiles.shape[1])), np.zeros(len(lists))
    for column in lists[:, :k].T:
        vectors = profiles[column] * (column >= 0)[:, None]
        sums += vectors
        squares += (vectors**2).sum(axis=1)
    lengths = (lists[:, :k] >= 0).sum(axis=1)
    pairs = lengths * (lengths - 1)
    cosines = ((sums**2).sum(axis=1) - squares)[pairs > 0] / pairs[pairs > 0]
    return float(1 - cosines.mean()) if len(cosines) else 0.0
