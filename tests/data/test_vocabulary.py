import numpy as np
import pytest

from neuralcf.data.vocabulary import Vocabulary


@pytest.mark.parametrize("copies", [1, 100])
def test_few_ids_and_many_are_numbered_alike(copies):
    numbers = Vocabulary(["7", "nan", "a\0b"]).indices(["a\0b", "a", "nan", "", "7"] * copies)
    assert (numbers.tolist(), numbers.dtype) == ([2, -1, 1, -1, 0] * copies, np.int32)
