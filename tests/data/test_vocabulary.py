import numpy as np
import pytest

from neuralcf.data.vocabulary import Vocabulary


@pytest.mark.parametrize("copies", [1, 100])
def test_few_ids_and_many_are_numbered_alike(copies):
    numbers = Vocabulary(["7", "nan", "a\0b"]).indices(["a\0b", "a", "nan", "", "7"] * copies)
    assert (numbers.tolist(), numbers.dtype) == ([2, -1, 1, -1, 0] * copies, np.int32)


def test_an_extended_vocabulary_numbers_old_and_new_ids():
    first = Vocabulary(["b", "a"])
    last = first.extended(Vocabulary(["a", "c"])).extended(Vocabulary(["d", "c", "b"]))
    assert last.indices(["d", "c", "b", "a", "e"]).tolist() == [3, 2, 0, 1, -1]
    assert last.distinct and "a" in last and "d" in last and "e" not in last and "c" not in first
