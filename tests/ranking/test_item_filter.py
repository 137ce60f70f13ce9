from functools import partial

import numpy as np
import pytest
from scipy import sparse

from neuralcf.data.query import Query
from neuralcf.ranking.item_filter import ItemFilter
from neuralcf.ranking.lists import best_items
from neuralcf.ranking.scores import same_for_all


@pytest.mark.parametrize(
    ("candidates", "lists"), [([1, 4], [[1, -1], [4, 1]]), ([0, 1, 3, 4], [[3, 1], [4, 1]])]
)
def test_each_request_blocks_its_own_items(candidates, lists):
    blocked = sparse.csr_array([[0, 0, 1, 0, 1, 0], [0, 0, 0, 1, 0, 1]])
    allowed = ItemFilter(sparse.csr_array((1, 6)), candidates=np.array(candidates), blocked=blocked)
    score = partial(same_for_all, np.arange(6))
    assert best_items(score, Query(np.zeros(2, int)), 2, allowed).items.tolist() == lists
