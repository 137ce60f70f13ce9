"""What the library does so that many threads can ask it small questions."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from scipy import sparse

from neuralcf.core.errors import NeuralCFWarning, collect_notices, warn
from neuralcf.core.threads import pin_thread_limits, limit_threads
from neuralcf.data.query import Query
from neuralcf.data.vocabulary import Vocabulary
from neuralcf.ranking.baselines import for_everyone
from neuralcf.ranking.lists import ItemFilter, best_items


def test_notices_are_collected_from_one_thread_and_one_block():
    with pytest.warns(NeuralCFWarning) as warned, ThreadPoolExecutor(1) as pool:
        with collect_notices() as notices:
            warn("mine")
            pool.submit(warn, "another's").result()
        warn("later")
    assert (notices, [str(one.message) for one in warned]) == (["mine"], ["another's", "later"])


def test_a_thread_that_holds_its_limits_keeps_them():
    def threads_within_a_call():
        pin_thread_limits(2)
        with limit_threads(1):
            return torch.get_num_threads()

    with limit_threads(1), ThreadPoolExecutor(1) as pool:
        assert pool.submit(threads_within_a_call).result() == 2


@pytest.mark.parametrize("copies", [1, 100])
def test_few_ids_and_many_are_numbered_alike(copies):
    numbers = Vocabulary(["7", "nan", "a\0b"]).indices(["a\0b", "a", "nan", "", "7"] * copies)
    assert (numbers.tolist(), numbers.dtype) == ([2, -1, 1, -1, 0] * copies, np.int32)


@pytest.mark.parametrize(
    ("candidates", "lists"), [([1, 4], [[1, -1], [4, 1]]), ([0, 1, 3, 4], [[3, 1], [4, 1]])]
)
def test_each_request_blocks_its_own_items(candidates, lists):
    blocked = sparse.csr_array([[0, 0, 1, 0, 1, 0], [0, 0, 0, 1, 0, 1]])
    allowed = ItemFilter(sparse.csr_array((1, 6)), candidates=np.array(candidates), blocked=blocked)
    assert best_items(for_everyone(np.arange(6)), Query(np.zeros(2, int)), 2, allowed).items.tolist() == lists
