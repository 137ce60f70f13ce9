import numpy as np
import pytest

from neuralcf.data.sorting import sort_order


@pytest.mark.parametrize("rows", [0, 1, 64, 1000])
@pytest.mark.parametrize("step", [1, 2**55, 2**59])
def test_the_order_is_lexsorts_with_ties_and_keys_too_wide_to_pack(rows, step):
    first, second = np.random.default_rng(0).integers(8, size=(2, rows))
    assert sort_order(first * step, second.astype(np.int32)).tolist() == np.lexsort((second, first)).tolist()
