"""The item-to-item tables and their kernels, against plain loops over the formulas."""

import math
from itertools import permutations, product

import numpy as np
import pytest
from logs import crowded, liked_before, log_of, of_table, scattered
from scipy import sparse

from neuralcf.core.run import Run
from neuralcf.data.tensors import pack_square, unpack_square
from neuralcf.models.blend.signals import tables
from neuralcf.models.item_based.ease import EASEScorer, EASESettings

HOUR = 3600
HALF_PRECISION = 2**-10
"""A table is rounded to float16."""


def shrunk(sums, data):
    np.fill_diagonal(sums, 0)
    return sums / np.sqrt(np.outer(data.popularity + 3, data.popularity + 3))


def assert_keeps_the_largest(table, full, count):
    """Ties may go either way, so compare each row's values, and then each kept cell."""
    full, kept = np.maximum(full, 0), table.toarray()
    np.fill_diagonal(full, 0)
    assert np.diff(table.indptr).max() <= count
    np.testing.assert_allclose(
        np.sort(kept)[:, -count:], np.sort(full)[:, -count:], rtol=HALF_PRECISION, atol=1e-6
    )
    np.testing.assert_allclose(kept, full * (kept > 0), rtol=HALF_PRECISION, atol=1e-6)


@pytest.fixture(params=[3, 8], ids=["pruned", "whole"])
def neighbours(request, monkeypatch):
    monkeypatch.setattr(tables, "neighbour_count", lambda items: request.param)
    return request.param


@pytest.mark.parametrize("data", [crowded(0, 30), of_table(scattered(9, 8) * 2.5)], ids=["rated", "weighted"])
def test_cooccurrence(data, neighbours):
    sums = np.zeros((len(data.items),) * 2)
    for row in data.matrix.toarray():
        for pair in permutations(items := np.flatnonzero(row), 2):
            sums[pair] += 1 / math.sqrt(len(items) + 1)
    assert_keeps_the_largest(tables.cooccurrence(data, 2), shrunk(sums, data), neighbours)


@pytest.mark.parametrize("seed", range(2))
def test_transitions(seed, neighbours):
    data = crowded(seed)
    events, sums = liked_before(data, math.inf), np.zeros((len(data.items),) * 2)
    for (start, user, first), (end, other, second) in product(events, events):
        times = [time for time, owner, _ in events if owner == user]
        distance = 1 + sum(start < time < end for time in times)
        if other == user and start < end and distance <= 10:
            weight = 0.7**distance / (1 + math.log(1 + (end - start) / 1e6 / HOUR))
            sums[first, second] += weight / math.sqrt(times.count(start) * times.count(end))
    for direction, full in ((1, sums), (-1, sums.T)):
        table = tables.transitions(data, direction, 2)
        assert_keeps_the_largest(table, shrunk(full, data), neighbours)


def test_neither_one_basket_nor_two_users_make_a_transition():
    data = log_of([("u", "a", 0), ("u", "b", 0), ("v", "c", HOUR), ("v", "d", 2 * HOUR)])
    after = tables.transitions(data, 1, 1).toarray()
    assert np.argwhere(after).tolist() == [[2, 3]]
    assert after[2, 3] == pytest.approx(0.7 / (1 + math.log(2)) / 4, rel=HALF_PRECISION)


def test_pruned_ease(neighbours):
    data = of_table(likes := scattered(30, 8))
    penalty = EASEScorer.resolve_settings(EASESettings(), data).l2
    inverse = np.linalg.inv(likes.T @ likes + penalty * np.eye(8))
    assert_keeps_the_largest(tables.pruned_ease(data, Run()), -inverse / inverse.diagonal(), neighbours)


def test_text_cosines_skip_the_commonest_words(neighbours, monkeypatch):
    monkeypatch.setattr(tables, "_MOST_WORD_ITEMS", 7)
    rng = np.random.default_rng(0)
    tfidf = np.column_stack([np.ones(8), rng.random((8, 6)) * (rng.random((8, 6)) < 0.5)]).astype(np.float32)
    tfidf /= np.linalg.norm(tfidf, axis=1, keepdims=True)
    table = tables.text_cosines(sparse.csr_array(tfidf), 1)
    assert_keeps_the_largest(table, tfidf[:, 1:] @ tfidf[:, 1:].T, neighbours)


def test_vector_cosines_are_about_the_mean_of_the_known(neighbours, monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK_SCORES", 24)
    vectors = np.random.default_rng(0).normal(3, 1, (8, 4)).astype(np.float32)
    vectors[7] = 0
    centred, full = vectors[:7] - vectors[:7].mean(axis=0), np.zeros((8, 8))
    for one, other in permutations(range(7), 2):
        full[one, other] = (
            centred[one] @ centred[other] / np.linalg.norm(centred[[one, other]], axis=1).prod()
        )
    assert_keeps_the_largest(tables.vector_cosines(vectors, 1), full, neighbours)


def test_a_very_heavy_user_counts_by_a_sample(monkeypatch):
    monkeypatch.setattr(tables, "_MOST_USER_ITEMS", 5)
    data = of_table(np.ones((1, 20), int))
    assert tables.cooccurrence(data, 1).nnz == 5 * 4
    assert data.matrix.nnz == 20


def test_a_table_is_stored_in_16_bits_and_loses_nothing_by_it():
    table = tables.cooccurrence(crowded(0), 1)
    stored = pack_square("links", table)
    assert (stored["links.values"].dtype, stored["links.columns"].dtype) == (np.float16, np.uint16)
    again = unpack_square("links", stored, table.shape[0])
    assert table.nnz and again.dtype == np.float32 and not (again != table).nnz


@pytest.mark.parametrize(("value", "size"), [(0.1, 4), (1e6, 4), (0.5, 2**16 + 1)])
def test_what_does_not_fit_16_bits_is_stored_in_32(value, size):
    table = sparse.csr_array(([value], ([0], [size - 1])), (size, size), dtype=np.float32)
    assert not (unpack_square("links", pack_square("links", table), size) != table).nnz


def test_a_table_grows_no_faster_than_the_catalogue():
    assert tables.neighbour_count(5) == 5
    assert (
        10 <= tables.neighbour_count(10**7) == tables.neighbour_count(10**6) < tables.neighbour_count(10**4)
    )
