import numpy as np
import pytest

from neuralcf.data.sorting import group_numbers, sort_order


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr("neuralcf.data.sorting.BLOCK_ROWS", 50)


@pytest.mark.parametrize("rows", [0, 1, 64, 1000])
@pytest.mark.parametrize("step", [1, 2**55, 2**59])
def test_the_order_is_lexsorts_with_ties_and_keys_too_wide_to_pack(rows, step):
    first, second = np.random.default_rng(0).integers(8, size=(2, rows))
    assert sort_order(first * step, second.astype(np.int32)).tolist() == np.lexsort((second, first)).tolist()


def test_rows_with_equal_keys_share_a_number_in_the_order_of_the_keys():
    keys = np.random.default_rng(0).integers(-3, 3, size=(300, 3)) * [1, 2**58, 1]
    assert group_numbers(*keys.T).tolist() == np.unique(keys, axis=0, return_inverse=True)[1].ravel().tolist()
