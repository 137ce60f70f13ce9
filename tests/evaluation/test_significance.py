import numpy as np
import pytest
from scipy import stats

from neuralcf.evaluation.significance import (
    holm_correction,
    linearised_errors,
    mean_interval,
    paired_test,
    t_test,
)

DIFFERENCES = np.array([0.1, 0, 0.2, -0.1, 0.3])


def test_five_differences():
    assert t_test(DIFFERENCES) == pytest.approx(0.230200, abs=1e-6)
    assert stats.t.isf(t_test(DIFFERENCES) / 2, 4) == pytest.approx(1.414214, abs=1e-6)
    found = paired_test(DIFFERENCES, np.zeros(5))
    assert (found.mean, found.p, found.test) == (pytest.approx(0.1), pytest.approx(0.375), "sign-flip")
    assert mean_interval(DIFFERENCES + 1) == pytest.approx((1.1 - 0.196324, 1.1 + 0.196324), abs=1e-6)


def test_hits_get_the_exact_binomial_test():
    one, other = np.repeat([[1.0, 0, 1, 0], [0, 1, 1, 0]], [15, 5, 40, 40], axis=1)
    assert paired_test(one, other)[2:] == (pytest.approx(0.041389, abs=1e-6), "binomial")


def test_identical_models_are_equal():
    assert paired_test(DIFFERENCES, DIFFERENCES)[:3] == (0, (0, 0), 1)


def test_a_constant_gap_and_a_single_user_give_no_nan():
    assert paired_test(np.ones(20), np.zeros(20))[:3] == (1, (1, 1), pytest.approx(2**-19))
    assert paired_test(np.ones(1), np.zeros(1))[:3] == (1, None, 1)
    assert mean_interval(np.ones(1)) is None


def test_users_are_resampled_in_pairs():
    rng = np.random.default_rng(0)
    other, differences = rng.normal(0, 100, 400), rng.normal(0.3, 1, 400)
    found, margin = paired_test(other + differences, other), 1.96 * stats.sem(differences)
    assert found.interval == pytest.approx(
        (differences.mean() - margin, differences.mean() + margin), abs=0.015
    )
    assert found.test == "t" and found.p < 1e-4


def test_holm():
    assert holm_correction([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])
    assert holm_correction([0.6, 0.9]) == [1, 1]


def test_shares_of_an_error_average_to_the_error_over_all_ratings():
    counts = np.array([2, 1])  # errors of 1 and -1 for one user, and of 2 for the other
    assert linearised_errors("rmse", np.array([1.0, 2]), counts).mean() == pytest.approx(1.414214)
    assert linearised_errors("mae", np.array([1.0, 2]), counts).mean() == pytest.approx(4 / 3)


def test_shares_of_an_error_have_its_spread_over_users():
    rng = np.random.default_rng(0)
    counts, errors = rng.integers(1, 30, 300), rng.uniform(0.5, 3, 300)
    again = rng.integers(300, size=(2000, 300))
    resampled = np.average(errors[again] ** 2, weights=counts[again], axis=1) ** 0.5
    assert stats.sem(linearised_errors("rmse", errors, counts)) == pytest.approx(resampled.std(), rel=0.06)
