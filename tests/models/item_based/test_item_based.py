"""EASE, ItemKNN, ItemRank and the graph filters, against worked figures and dense formulas."""

import tracemalloc

import numpy as np
import pytest
from logs import TOY_2, all_scores, of_table, scattered
from numpy.testing import assert_allclose
from scipy import sparse

from neuralcf import EASE, GraphFilter, ItemKNN, ItemRank, NeuralCFError
from neuralcf.data.query import Query
from neuralcf.models.item_based import cooccurrence, ease
from neuralcf.models.item_based.graph_filter import chebyshev_coefficients
from neuralcf.ranking import scorer

R = scattered(40, 11)
WEIGHTS = R * np.random.default_rng(1).uniform(0.5, 9, R.shape)
X = np.log2(1 + WEIGHTS)
"""The weighted log as models see it. Unlike counts, it leaves no two neighbours tied."""


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(cooccurrence, "_BLOCK_NUMBERS", 44)
    monkeypatch.setattr(ease, "_BAND_ROWS", 3)


def scores(model, table):
    return all_scores(model.fit(of_table(table), validation=False))


def without_diagonal(square):
    return square - np.diag(np.diag(square))


def nearest(cosines, count):
    """A mask of the highest in each column."""
    return cosines >= np.sort(cosines, axis=0)[-count]


def cosines_of(table, shrink=0):
    lengths = np.linalg.norm(table, axis=0)
    return without_diagonal(table.T @ table) / (np.outer(lengths, lengths) + shrink)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("share", [0.05, 0.5], ids=["few links", "many links"])
def test_among_tied_neighbours_the_lower_item_is_kept(share, threads):
    table = scattered(20, 30, share).astype(np.float32)
    counts, expected = without_diagonal(table.T @ table), np.zeros((30, 30))
    for item, row in enumerate(counts):
        best = np.argsort(-row, kind="stable")[:2]
        expected[item, best] = row[best]
    found = cooccurrence.nearest_items(sparse.csr_array(table), 2, threads, norms=np.ones(30, np.float32))
    assert_allclose(found.toarray(), expected)


def test_weights_of_zero_make_no_neighbours():
    matrix = sparse.csr_array((np.float32([0, 0, 1, 1]), [0, 1, 1, 2], [0, 2, 4]), (2, 9))
    assert np.argwhere(cooccurrence.nearest_items(matrix, 5, 1).toarray()).tolist() == [[1, 2], [2, 1]]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (EASE(l2=1), [0.538462, 0.388889, 0.45, 0.041667]),
        (ItemKNN(shrink=0, weighting="none"), [2 / 3, 2 / 3, 1.224745, 0.577350]),
        (GraphFilter(form="gf-cf", ideal_weight=0), [0.888889, 0.666667, 0.408248, 0.192450]),
        (GraphFilter(form="gf-cf", factors=2, ideal_weight=0.3), [1.225805, 0.849881, 0.485438, 0.195129]),
        (
            GraphFilter(flatness=1, equations="paper", degree_power=0, ideal_weight=0),
            [0.888889, 0.666667, 0.408248, 0.192450],
        ),
    ],
    ids=repr,
)
def test_worked_figures(model, expected):
    assert_allclose(scores(model, TOY_2)[0], expected, atol=1e-5)


def test_ease_regresses_each_item_on_the_others():
    found = scores(EASE(l2=3), WEIGHTS)
    for item in range(11):
        others = np.delete(X, item, axis=1)
        ridge = np.linalg.solve(others.T @ others + 3 * np.eye(10), others.T @ X[:, item])
        assert_allclose(found[:, item], others @ ridge, atol=1e-4)


def test_ease_says_when_it_cannot_solve():
    with pytest.raises(NeuralCFError, match="l2=1e-30 is too low"):
        scores(EASE(l2=1e-30), np.ones((4, 3), int))


@pytest.mark.parametrize("weighting", ["none", "bm25"])
def test_itemknn_keeps_the_nearest_of_each_target(weighting):
    of_users, of_items = np.ones((40, 1)), np.ones(11)
    if weighting == "bm25":
        of_users = np.log(11 / (1 + R.sum(axis=1, keepdims=True))).clip(0.01)
        of_items = 2.2 / (1 + 1.2 * (0.25 + 0.75 * R.sum(axis=0) / R.sum(axis=0).mean()))
    cosines = cosines_of(of_users * X * of_items, shrink=5)
    found = scores(ItemKNN(neighbours=3, shrink=5, weighting=weighting), WEIGHTS)
    assert_allclose(found, (X * of_items) @ (cosines * nearest(cosines, 3)), atol=1e-5)


@pytest.mark.parametrize(
    ("table", "settings"), [(R, {"preset": "paper"}), (WEIGHTS, {"neighbours": 3, "damping": 0.5})]
)
def test_itemrank_is_the_fixed_point_of_label_propagation(table, settings):
    history, damping = np.log2(1 + table), settings.get("damping", 0.85)
    c = without_diagonal(history.T @ history) * nearest(cosines_of(history), settings.get("neighbours", 11))
    s = x = history.T / history.sum(axis=1)
    for _ in range(200):
        s = damping * (c / c.sum(axis=0)) @ s + (1 - damping) * x
    assert_allclose(scores(ItemRank(tolerance=1e-7, **settings), table), s.T, atol=1e-6)
    assert 1e-6 < np.abs(scores(ItemRank(tolerance=0.3, **settings), table) - s.T).sum(axis=1).max() < 0.6


def test_the_first_singular_vector_adds_popularity():
    low, high = (scores(GraphFilter(form="gf-cf", factors=1, ideal_weight=a), R) for a in (0.1, 0.4))
    assert_allclose(high - low, 0.3 * np.outer(R.sum(axis=1), R.sum(axis=0)) / R.sum(), atol=1e-5)


def test_chebyshev_coefficients():
    assert_allclose(chebyshev_coefficients(4, 1, exact=True), [0.5, -0.5, 0, 0, 0], atol=1e-9)
    published = [0.5, -0.492679, 0, -0.032332, 0, 0.021115, 0, -0.001107, 0]
    assert_allclose(chebyshev_coefficients(8, 1.5, exact=False), published, atol=1e-5)


@pytest.mark.parametrize("equations", ["code", "paper"])
def test_chebycf_is_its_polynomial_of_the_spectrum(equations):
    degrees = X.sum(axis=0)
    _, singular, vt = np.linalg.svd(X / np.sqrt(np.outer(X.sum(axis=1), degrees)))
    series = chebyshev_coefficients(5, 3, equations == "paper")
    response = np.polynomial.chebyshev.chebval(1 - 2 * singular**2, series) + 0.2 * (np.arange(11) < 3)
    settings = {"order": 5, "flatness": 3, "factors": 3, "ideal_weight": 0.2, "degree_power": 0.3}
    found = scores(GraphFilter(equations=equations, **settings), WEIGHTS)
    assert_allclose(found, (X * degrees**-0.3) @ (vt.T * response) @ vt * degrees**0.3, atol=1e-4)


def test_a_graph_filter_holds_no_table_of_users_by_users(monkeypatch):
    model = GraphFilter(order=1).fit(of_table(scattered(1000, 4)), validation=False)
    whole = all_scores(model)
    monkeypatch.setattr(scorer, "_BLOCK_SCORES", 2**15)
    tracemalloc.start()
    try:
        in_parts, peak = all_scores(model), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1000 * 1000
    assert_allclose(in_parts, whole, atol=1e-6)


def test_chosen_items_get_the_scores_that_they_have_among_all(monkeypatch):
    monkeypatch.setattr(scorer, "_BLOCK_SCORES", 1)
    every, query = scores(model := EASE(), R), Query(np.arange(40))
    own = np.random.default_rng(0).integers(11, size=(40, 3))
    assert_allclose(model.fitted.scores(query, own), np.take_along_axis(every, own, axis=1))
    assert_allclose(model.fitted.scores(query, own[0]), every[:, own[0]])
