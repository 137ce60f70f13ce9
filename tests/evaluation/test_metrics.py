import numpy as np
import pytest
from scipy import sparse

from neuralcf.data.entries import contains
from neuralcf.evaluation.metrics import coverage, intra_list_diversity, is_better, list_metrics, novelty


def metrics_of(listed, relevant, k):
    hits = np.array([[item in relevant for item in listed]], dtype=bool)
    found = list_metrics(hits, np.array([len(relevant)]), k)
    return [found[f"{name}@{k}"][0] for name in ("hr", "precision", "recall", "ndcg", "mrr", "map")]


@pytest.mark.parametrize(
    ("listed", "relevant", "k", "expected"),
    [
        ("abcde", "bdz", 5, [1, 0.4, 0.666667, 0.498189, 0.5, 0.333333]),
        ("abcde", "bdz", 3, [1, 0.333333, 0.333333, 0.296082, 0.5, 0.166667]),
        ("abc", "ayz", 3, [1, 0.333333, 0.333333, 0.469279, 1, 0.333333]),
        ("ab", "abcd", 2, [1, 1, 0.5, 1, 1, 1]),
        ("ab", "b", 5, [1, 0.2, 1, 0.630930, 0.5, 0.5]),
        ("abcde", "acz", 5, [1, 0.4, 2 / 3, 0.703918, 1, 5 / 9]),
        ("abc", "c", 10, [1, 0.1, 1, 0.5, 1 / 3, 1 / 3]),
        ("abc", "c", 10**12, [1, 0, 1, 0.5, 1 / 3, 1 / 3]),
        ("", "a", 3, [0] * 6),
    ],
)
def test_worked_values(listed, relevant, k, expected):
    assert metrics_of(listed, relevant, k) == pytest.approx(expected, abs=1e-6)


def test_users_count_equally_and_an_empty_list_scores_zero():
    hits = np.array([[1, 0, 0], [0, 0, 1], [0, 0, 0]], dtype=bool)
    found = list_metrics(hits, np.ones(3, dtype=int), 3)
    means = [found[name].mean() for name in ("hr@3", "ndcg@3", "mrr@3")]
    assert means == pytest.approx([0.666667, 0.5, 0.444444], abs=1e-6)


def test_coverage_counts_the_items_within_k():
    assert coverage(np.array([[0, 1, 5], [0, 1, 6], [1, -1, -1]]), catalogue=10, k=2) == 0.2


def test_minus_one_is_in_no_entry():
    full = sparse.csr_array(np.ones((2, 2)))
    assert contains(full, np.array([[0], [-1]]), np.array([[1, -1]])).tolist() == [
        [True, False],
        [False, False],
    ]


def test_errors_are_better_lower():
    assert is_better("ndcg@10", 0.2, 0.1)
    assert is_better("rmse", 0.1, 0.2)
    assert not is_better("ndcg@10", 0.1, 0.1)


def test_novelty_and_diversity_by_hand():
    lists, profiles = np.array([[0, 1, 2], [0, -1, -1]]), np.array([[1, 0], [1, 0], [0, 1.0]])
    assert novelty(lists, np.array([7, 3, 1]), 7, 3) == pytest.approx((0 + 1 + 2 + 0) / 4)
    assert intra_list_diversity(lists, profiles, 3) == pytest.approx(1 - 1 / 3)
