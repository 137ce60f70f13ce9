"""An input is switched off only on clear evidence."""

import numpy as np
import pytest

from neuralcf.models.context.learners import is_clear_gain


@pytest.mark.parametrize(
    ("gains", "expected"),
    [
        pytest.param([0.3] * 60 + [-0.3] * 10, True, id="many users gain much"),
        pytest.param([0.9] * 12, False, id="a handful gain much"),
        pytest.param([0.001] * 500, False, id="all gain a trifle"),
        pytest.param([0.1] * 260 + [-0.1] * 230, False, id="within the noise"),
        pytest.param([-0.1] * 200, False, id="a loss"),
        pytest.param([], False, id="no change"),
    ],
)
def test_a_clear_gain_needs_users_significance_and_a_margin(gains, expected):
    old = np.full(500, 0.1)
    assert is_clear_gain(old + np.pad(gains, (0, 500 - len(gains))), old) is expected
