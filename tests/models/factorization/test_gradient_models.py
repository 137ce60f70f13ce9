"""BPR-MF, FISM and SVD++."""

import numpy as np
import pytest
from logs import TOY_2, all_scores, of_table
from networks import parameters, shaken, softplus, step
from numpy.testing import assert_allclose

from neuralcf import BPR, FISM, SVDPP
from neuralcf.data.query import Query

DATA = of_table(TOY_2)
RATED = of_table(TOY_2 * np.float32([[5, 1, 4, 2]]) + np.diag([-1.0, 2, 1, 0]), "rating")


def test_a_bpr_step_is_the_published_one():
    model = shaken(BPR(factors=3, negatives=1), DATA)
    p, q = (parameters(model)[name] for name in ("users", "items"))
    lead = p[0] @ (q[1] - q[3])
    loss, slopes = step(model, [0, 0], [[1, 3], [1, 3]])
    g = 1 / (1 + np.exp(lead))
    assert loss == pytest.approx(softplus(-lead), abs=1e-5)
    assert_allclose(-slopes["users"][0], g * (q[1] - q[3]), atol=1e-5)
    assert_allclose(-slopes["items"], np.outer([0, g, 0, -g], p[0]), atol=1e-5)
    p, q = p - 0.1 * slopes["users"], q - 0.1 * slopes["items"]
    assert p[0] @ (q[1] - q[3]) > lead


@pytest.mark.parametrize("power", [0, 0.75])
def test_fism_leaves_the_scored_item_out_of_the_sum(power):
    model = shaken(FISM(factors=3, history_power=power), DATA)
    y, items, expected = parameters(model)["taken"], parameters(model)["items"], np.empty((4, 4))
    for user, item in np.ndindex(4, 4):
        others = TOY_2[user] * (np.arange(4) != item)
        expected[user, item] = (
            items[item, -1] + max(others.sum(), 1) ** -power * others @ y @ items[item, :-1]
        )
    assert expected[3, 0] == items[0, -1]  # a user of one item
    assert_allclose(all_scores(model), expected, atol=1e-5)
    users, own = np.array([3, 1]), np.array([[0, 2], [3, 1]])
    assert_allclose(model.fitted.scores(Query(users), own), expected[users[:, None], own], atol=1e-5)
    assert_allclose(model.fitted.scores(Query(users), own[1]), expected[users][:, own[1]], atol=1e-5)


@pytest.mark.parametrize("kind", [FISM, SVDPP])
def test_in_learning_to_rank_the_positive_is_not_in_the_sum(kind):
    model = shaken(kind(factors=3, loss="bpr", negatives=1, history_power=0.5), DATA)
    tables = parameters(model)
    user = tables["taken"][[0, 2]].sum(axis=0) / 2**0.5 + (tables["users"][1] if kind is SVDPP else 0)
    loss, slopes = step(model, [1], [[1, 3]])
    assert loss == pytest.approx(
        softplus(np.append(user, 1) @ (tables["items"][3] - tables["items"][1])), 1e-5
    )
    assert (np.abs(slopes["taken"]).sum(axis=1) > 1e-6).tolist() == [True, False, True, False]


def test_l2_reaches_the_summed_table():
    still = {"epochs": 1, "batch_size": 100, "optimizer": "sgd", "learning_rate": 0.1, "loss": "bpr"}
    free, held = (parameters(FISM(l2=l2, **still).fit(DATA))["taken"] for l2 in (0, 9))
    kept = 1 - 0.1 * TOY_2.sum(axis=0)  # rate x l2 x the item's share of the 9 positives
    assert_allclose(held, kept[:, None] * free, atol=2e-4)


def test_svdpp_keeps_the_rated_item_in_the_sum():
    model = shaken(SVDPP(task="ratings", factors=3, history_power=0.5), RATED)
    p, q, y = (parameters(model)[name] for name in ("users", "items", "taken"))
    s = (p + TOY_2 @ y / np.sqrt(TOY_2.sum(axis=1, keepdims=True))) @ q[:, :-1].T + q[:, -1]
    biases = model.fitted.biases(Query(np.arange(4)), None)
    assert_allclose(all_scores(model), biases + model.fitted.biases.residual_std * s, atol=1e-5)
    loss, _ = step(model, [1], [[2]], query=Query(np.array([1])), ratings=np.float32([3]))
    assert loss == pytest.approx((s[1, 2] - 3) ** 2, rel=1e-5)
    assert_allclose(all_scores(shaken(model, RATED, users=0, items=0, taken=0)), biases, atol=1e-6)
