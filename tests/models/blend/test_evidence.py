"""What the blend's weights are fitted to, on small logs with a planted pattern."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import neuralcf
from neuralcf.core.run import Run
from neuralcf.data.query import Query
from neuralcf.evaluation.targets import Targets
from neuralcf.evaluation.validation import hold_out
from neuralcf.models.blend.cold_requests import cold_requests
from neuralcf.models.blend.examples import _tail_sample, _with_light_tail
from neuralcf.models.blend.members import choose_members
from neuralcf.models.blend.regression import Examples, fit_weights, rescaled
from neuralcf.pipeline.constants import MOST_TAIL_TARGETS, NEW_ITEM_TEXT_WEIGHT, TAIL_SHARE
from neuralcf.pipeline.ranker import WEIGHT_SETS, Ranker

START, DAY = 1_700_000_000, 86_400


def train(data, **options):
    return neuralcf.train(
        data, "blend", settings={"members": "auto,neumf", "epochs": 1}, threads=1, **options
    )


def log_of(rows, *more):
    return pd.DataFrame(rows, columns=["user", "item", "time", *more])


def test_newcomers_give_requests_whose_targets_come_after_their_histories():
    regulars = [(f"old{u}", (u + n) % 50, START + n * DAY + u) for u in range(150) for n in range(20)]
    newcomers = [(f"new{u}", n, START + 30 * DAY + n) for u in range(10) for n in range(12)]
    validation = hold_out(neuralcf.read(log_of(regulars + newcomers)), "time", Run())
    requests, numbers = cold_requests(validation, 1000), validation.data.items.ids.astype(int)
    rows = np.flatnonzero([user.startswith("new") for user in requests.ids])
    assert len(set(requests.ids[rows])) >= 8 and (requests.query.users == -1).all()
    for row in rows:
        history, targets = requests.query.new_events[[row]].items, requests.items[[row]].indices
        assert numbers[history].max() + 1 == numbers[targets].min()


def test_the_sample_of_the_tail_weighs_as_much_as_the_tail_whatever_the_lists_hold():
    count, size = 4000, 300
    exists, known = np.arange(size) >= 50, np.nonzero(np.tile(np.arange(100) >= 50, (count, 1)))
    listed = np.tile([*range(90, 120), *range(110, 120), -1], (count, 1))
    wanted = sparse.csr_array(np.tile(np.arange(size) == 250, (count, 1)))
    targets = Targets(Query(np.arange(count)), np.arange(count), wanted, np.ones(count))
    items, offsets, labels = _tail_sample(exists, known, listed, targets, np.random.default_rng(0))
    masses = np.bincount(items[items >= 0], np.exp(offsets[items >= 0]), size) / count / TAIL_SHARE
    assert not masses[:100].any() and (items[labels > 0] == 250).all()
    assert [masses[100:110].mean(), masses[110:120].mean(), masses[120:250].mean()] == pytest.approx(
        [1, 1, 1], abs=0.05
    )
    assert labels.sum() / count == pytest.approx(TAIL_SHARE, abs=0.03)


def test_rescaling_finds_how_sharp_the_choices_are_and_spares_fixed_weights():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 10, 3)).astype(np.float32)
    chosen = (features @ [2, -1, 0.3] + rng.gumbel(size=(3000, 10))).argmax(axis=1)
    shares = np.tile(np.eye(len(WEIGHT_SETS), dtype=np.float32)[0], (3000, 1))
    targets = np.eye(10, dtype=np.float32)[chosen]
    examples = Examples(features, np.zeros_like(targets), targets, shares, np.arange(3000))
    ranker = rescaled(examples, Ranker.of("abc", [1, -0.5, 0.3]), ["c"])
    assert ranker.weights[0] == pytest.approx([2, -1, 0.3], abs=0.1)


@pytest.mark.parametrize("buys_what_was_viewed", [True, False])
def test_viewed_items_are_listed_only_if_users_go_on_to_buy_them(buys_what_was_viewed):
    rng, rows = np.random.default_rng(0), []
    for user in range(400):
        items = rng.permutation(15) + user % 6 * 15
        rows += [(user, item, START + n * DAY, "view") for n, item in enumerate(items[:4])]
        bought = items[0 if buys_what_was_viewed else 5]
        rows += [(user, item, START + n * DAY, "purchase") for n, item in enumerate([items[4], bought], 5)]
    table = log_of(rows, "event").astype({"user": str, "item": str})
    lists = train(table, validate_by="last").recommend(table["user"].unique().tolist(), k=3)
    share = len(lists.merge(table.query("event == 'view'"), on=["user", "item"])) / len(lists)
    assert share > 0.8 if buys_what_was_viewed else share < 0.05


def test_of_two_items_with_the_same_raters_the_better_liked_comes_first():
    rows = [(user, (user + n) % 20, START + n, 3 + n % 3) for user in range(60) for n in range(5)]
    rows += [(user, item, START + 9, 5) for user in range(1, 21) for item in ("a divisive", "loved")]
    rows += [(user, "a divisive", START + 9, 1) for user in range(21, 60)]
    model = train(log_of(rows, "rating").astype({"item": str}), validation=False)
    listed = model.recommend("0", k=22).set_index("item")["score"]
    assert listed["loved"] > listed["a divisive"] + 0.5


@pytest.mark.parametrize(("pause", "has_baskets"), [(20, False), (DAY, True)])
def test_items_of_one_instant_are_a_basket_only_if_the_user_then_leaves(pause, has_baskets):
    rows = [(user, (user + n) % 30, START + n // 3 * pause) for user in range(30) for n in range(9)]
    assert ("baskets" in choose_members(None, {}, neuralcf.read(log_of(rows)))) == has_baskets


def test_best_adds_the_networks_that_suit_the_log():
    table = log_of([(user, (user + n) % 30, START + n * DAY) for user in range(30) for n in range(5)])
    for log, added in ((table, {"sasrec", "lightgcn"}), (table[["user", "item"]], {"lightgcn"})):
        data = neuralcf.read(log)
        assert set(choose_members(("best",), {}, data)) == {*choose_members(None, {}, data), *added}
    model = neuralcf.train(data, "blend", settings={"members": "best", "epochs": 1}, threads=1)
    assert "lightgcn" in model.info()["settings"]["members"]


def test_a_sequel_is_more_similar_than_a_best_seller_that_shares_more_users():
    titles = ["Paper Moon Rising", "Paper Moon Rising 2", *(f"Film number{n} word{n}" for n in range(2, 30))]
    rows = [(user, item, START + user + item * DAY) for user in range(60) for item in (0, 2, 3 + user % 27)]
    rows += [(user, 1, START + 40 * DAY) for user in range(6)]
    items = pd.DataFrame({"item": range(30), "title": titles})
    model = train(neuralcf.read(log_of(rows), item_features=items), validation=False)
    assert model.similar("0", k=2)["similar"].tolist() == ["1", "2"]


def test_an_item_that_was_only_disliked_does_not_get_the_text_bonus_of_a_new_one():
    rows = [(f"u{user}", (user + n) % 20, START + n, 5) for user in range(40) for n in range(4)]
    log = log_of([*rows, ("u9", "panned", START, 1)], "rating")
    titles = {n: f"film{n}" for n in range(20)} | dict.fromkeys([0, "panned", "unseen"], "The Shining")
    items = pd.DataFrame({"item": list(titles), "title": list(titles.values())})
    model = train(log, item_features=items, text_col="title", validation=False)
    scores = model.recommend(history=[0], k=30).set_index("item")["score"]
    assert scores["unseen"] - scores["panned"] > 0.5 * NEW_ITEM_TEXT_WEIGHT


def test_the_weights_suit_the_candidates_even_where_most_targets_are_in_the_tail():
    """The feature marks a target among the two candidates, and marks the other item in the tail."""

    def weight(limit):
        targets = np.eye(4, dtype=np.float32)[[0] * 200 + [3] * 1800]
        features = np.tile(np.float32([[1], [0], [1], [0]]), (2000, 1, 1))
        shares = np.eye(len(WEIGHT_SETS), dtype=np.float32)[[0] * 2000]
        examples = limit(Examples(features, np.zeros_like(targets), targets, shares, np.arange(2000)))
        prior = Ranker.of(["mark"], [0])
        return fit_weights(examples, prior, prior).weights[0, 0]

    assert weight(lambda examples: examples) < -1
    expected = -np.log(MOST_TAIL_TARGETS)
    assert weight(lambda examples: _with_light_tail(examples, 2)) == pytest.approx(expected, abs=0.05)
