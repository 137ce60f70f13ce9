"""The kernels that sum a table over histories, against the NumPy code that does so for all items."""

import numpy as np
import pytest
from logs import log_of
from scipy import sparse

from neuralcf import kernels
from neuralcf.data.query import Query
from neuralcf.models.blend.signals.base import BlendLog
from neuralcf.models.blend.signals.neighbours import Transitions
from neuralcf.models.blend.signals.text import Text
from neuralcf.pipeline.signal import Block, Signal

USERS = np.array([0, 3, -1, 5, 3])
LARGE = 8200
"""A catalogue past the size up to which the kernel sums densely."""


def signal_and_block(kind, size):
    """Histories with ties and repeats, over tables whose links crowd on the histories' own items."""
    rng, width = np.random.default_rng(size), min(size, 60)
    rows = [
        (f"u{user}", f"{rng.integers(width):05}", rng.integers(9)) for user in range(6) for _ in range(12)
    ]
    log = BlendLog(log_of([*rows, *(("z", f"{item:05}", 0) for item in range(size))]), ())
    vars(log)["is_new"] = rng.random(size) < 0.3
    tables = {}
    for name in kind.table_names:
        tables[name] = sparse.random_array((width, width), density=0.3, dtype=np.float32, rng=rng).tocsr()
        tables[name].resize((size, size))
    return kind(log, tables), Block(query := Query(USERS), log.weigher(query))


CASES = pytest.mark.parametrize(
    "kind, size", [(Transitions, 7), (Transitions, 50), (Transitions, LARGE), (Text, 50)]
)


@CASES
def test_the_weighted_sum_is_that_of_the_features(kind, size):
    assert kernels.affinities._DENSE_ITEMS < LARGE  # with Numba imported, the signal runs its kernel
    (signal, block), rng = signal_and_block(kind, size), np.random.default_rng(0)
    *weights, seen_weights = rng.normal(size=(len(USERS) + 1, len(signal.features))).astype(np.float32)
    found, expected = np.ones((2, len(USERS), size), np.float32)
    signal.add_scores(block, np.array(weights), seen_weights, found)
    Signal.add_scores(signal, block, np.array(weights), seen_weights, expected)
    assert (expected[USERS >= 0].std(axis=1) > 0.1).all()
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)


@CASES
def test_the_features_of_some_items_are_those_among_all_items(kind, size):
    signal, block = signal_and_block(kind, size)
    items = np.random.default_rng(0).integers(min(size, 70), size=(len(USERS), 30))
    expected = np.take_along_axis(signal.values(block, None), items[:, None], axis=2)
    np.testing.assert_allclose(signal.values(block, items), expected, rtol=1e-4, atol=1e-5)


@CASES
def test_the_best_items_are_retrieved_less_the_excluded(kind, size):
    signal, block = signal_and_block(kind, size)
    excluded = block.histories.seen_rows, block.histories.seen_items
    is_scaled = [not name.startswith(("log ", "new item ")) for name in signal.features]
    values = np.pad(signal.values(block, None)[:, is_scaled], [(0, 0), (0, 0), (0, 1)])  # for the padding, -1
    values[excluded[0], :, excluded[1]] = 0
    lists = signal.retrieve(block, 5, excluded)
    found = np.take_along_axis(values, lists, axis=2)
    np.testing.assert_allclose(found, -np.sort(-values)[..., :5], rtol=1e-4)
    assert ((lists >= 0) == (found > 0)).all()


def test_lists_are_fused_by_reciprocal_rank():
    lists = np.array([[[4, 1, 2], [1, 3, -1]], [[0, -1, -1], [-1, -1, -1]]], np.int32)
    fused = kernels.affinities.fuse_lists(lists, np.float32([1, 2]), 1.0, 5)
    assert fused.tolist() == [[1, 3, 4], [0, -1, -1]]  # 1/2 + 2, then a tie at 1 that the lower item wins
