import numpy as np
import pytest

from neuralcf.data.query import Histories

SEQUENCES = [[3, 1, 3, 0], [], [2], [1, 1]]
HISTORIES = Histories.of([np.array(items, int) for items in SEQUENCES], 5)


@pytest.mark.parametrize(
    "rows",
    [slice(None), slice(1, 3), slice(0, 0), np.array([3, 0, 0, 1]), np.array([True, False, False, True])],
    ids=str,
)
def test_indexing_keeps_each_rows_sequence(rows):
    chosen, numbers = HISTORIES[rows], np.arange(4)[rows]
    found = [chosen.items[chosen.starts[row] : chosen.starts[row + 1]].tolist() for row in range(len(chosen))]
    assert found == [SEQUENCES[number] for number in numbers]
    np.testing.assert_array_equal(chosen.positions.toarray(), HISTORIES.positions.toarray()[numbers])


def test_positions_count_distinct_items_and_a_repeated_item_has_its_last():
    assert HISTORIES.lengths.tolist() == [4, 0, 1, 2]
    assert HISTORIES.positions.toarray().tolist() == [
        [3, 1, 0, 2, 0],
        [0, 0, 0, 0, 0],
        [0, 0, 1, 0, 0],
        [0, 1, 0, 0, 0],
    ]
