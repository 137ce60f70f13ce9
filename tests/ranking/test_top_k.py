"""Sorting with NumPy is held equal to the kernel."""

import numba  # noqa: F401  # once it is loaded, top_k always uses the kernel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuralcf import NeuralCFError
from neuralcf.ranking.top_k import mean_of_largest, top_k, top_k_by_sorting

both = pytest.mark.parametrize("choose", [top_k, top_k_by_sorting])


@given(seed=st.integers(0, 999), width=st.integers(1, 1500), k=st.integers(1, 200))
def test_sorting_equals_the_kernel(seed, width, k):
    values = np.float32([-np.inf, -1, -0.0, 0, 1, np.inf])
    scores = np.random.default_rng(seed).choice(values, (4, width))
    scores[0] = np.random.default_rng(seed).normal(size=width)
    np.testing.assert_array_equal(top_k_by_sorting(scores, k), top_k(scores, k), strict=True)


@both
def test_the_lower_column_wins_a_tie_and_a_short_list_is_padded(choose):
    scores = np.float32([[1, 2, 1], [-np.inf, 0, -np.inf], [-np.inf] * 3])
    assert choose(scores, 4).tolist() == [[1, 0, 2, -1], [1, -1, -1, -1], [-1] * 4]


@both
def test_a_nan_outside_the_best_is_still_an_error(choose):
    with pytest.raises(NeuralCFError, match="not a number"):
        choose(np.float32([[2, 1, np.nan]]), 1)


@pytest.mark.parametrize("width", [10, 33, 500])
def test_the_mean_of_the_largest_is_that_of_a_sorted_row(width):
    scores = np.random.default_rng(0).integers(-5, 40, (6, width)).astype(np.float32)
    np.testing.assert_allclose(mean_of_largest(scores, 10), np.sort(scores)[:, -10:].mean(axis=1), rtol=1e-6)
