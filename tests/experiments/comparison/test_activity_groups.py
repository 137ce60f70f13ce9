import numpy as np

from neuralcf.experiments.comparison.result import activity_groups


def test_groups_hold_equal_shares_of_the_interactions():
    counts = np.repeat([8, 1, 4, 2], [1, 8, 2, 4])
    assert activity_groups(counts).tolist() == np.repeat([3, 0, 2, 1], [1, 8, 2, 4]).tolist()


def test_equal_counts_stay_together():
    assert activity_groups(np.full(40, 7)).tolist() == [0] * 40
