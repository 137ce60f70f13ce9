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
