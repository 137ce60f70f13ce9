from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from neuralcf import NeuralCFError
from neuralcf.data.query import Query
from neuralcf.ranking import lists
from neuralcf.ranking.item_filter import SEEN_MODES, ItemFilter
from neuralcf.ranking.lists import best_items, in_blocks
from neuralcf.ranking.scores import same_for_all


@given(
    seed=st.integers(0, 999),
    items=st.integers(1, 90),
    k=st.integers(1, 100),
    seen=st.sampled_from(SEEN_MODES),
    share=st.sampled_from([None, 0.0, 0.1, 0.7]),
    threads=st.integers(1, 2),
)
def test_filters_apply_before_the_cut(seed, items, k, seen, share, threads):
    random = np.random.default_rng(seed)
    table = random.integers(-3, 3, (7, items)).astype(np.float32)
    history = random.random((6, items)) < 0.4
    users = random.integers(-1, 6, 30)
    losers = random.random((len(users), items)) < 0.2
    candidates = None if share is None else np.flatnonzero(random.random(items) < share)

    def score(query, among):
        return table[query.users] if among is None else table[query.users][:, among]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lists, "_BLOCK_SCORES", 64)
        allowed = ItemFilter(sparse.csr_array(history), seen, candidates)
        found = best_items(
            score, Query(users), k, allowed, tie_losers=sparse.csr_array(losers), threads=threads
        )

    for row, user in enumerate(users):
        has = history[user] & (user >= 0)
        pool = range(items) if candidates is None else candidates
        pool = [item for item in pool if seen == "include" or has[item] == (seen == "only")]
        best = [item for *_, item in sorted((-table[user, i], losers[row, i], i) for i in pool)][:k]
        assert found.items[row].tolist() == best + [-1] * (found.items.shape[1] - len(best))
        assert found.scores[row, : len(best)].tolist() == table[user, best].tolist()


@pytest.mark.parametrize(("rows", "width"), [(0, 5), (3, 5), (1000, 100_000), (10**6, 10)])
def test_blocks_cover_the_rows_in_order_and_are_bounded(rows, width):
    blocks = in_blocks(lambda block: block, rows, width, threads=2)
    assert [0, *(block.stop for block in blocks)] == [*(block.start for block in blocks), rows]
    assert max(block.stop - block.start for block in blocks) * width <= lists._BLOCK_SCORES


def test_a_nan_score_is_an_error():
    nothing_seen = ItemFilter(sparse.csr_array((1, 3)))
    with pytest.raises(NeuralCFError, match="not a number"):
        best_items(partial(same_for_all, np.array([1, np.nan, 0])), Query(np.array([0])), 1, nothing_seen)
