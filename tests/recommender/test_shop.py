"""Baskets, guests, types of event, list rules and audiences, through the public object."""

import numpy as np
import pandas as pd
import pytest
from shop import PATTERNS, QUICK, clicks, invoices, products, shop_model

import neuralcf
from neuralcf import NeuralCFError, NeuralCFWarning

pytestmark = pytest.mark.filterwarnings("error::neuralcf.NeuralCFWarning")
each_model = pytest.mark.parametrize("name", ["blend", "ease", "neumf", "popular"])
ITEMS = products().set_index("item")


def listed(model, *args, **options):
    return model.recommend(*args, **options)["item"].tolist()


def reloaded(model, tmp_path):
    model.save(tmp_path / "m.ncf")
    return neuralcf.load(tmp_path / "m.ncf")


@pytest.mark.parametrize("name", ["blend", "ease"])
@pytest.mark.parametrize("user", [None, "u1"])
def test_a_basket_is_completed(name, user, tmp_path):
    model, asked = shop_model(name), {"basket": ["wave-cup", "wave-jug"], "k": 2, "seen": "include"}
    assert set(listed(model, user, **asked)) == {"wave-saucer", "wave-plate"}
    pd.testing.assert_frame_equal(
        reloaded(model, tmp_path).recommend(user, **asked), model.recommend(user, **asked)
    )
    reasons = model.explain(user, "wave-plate", basket=["wave-cup", "pine-jug"]).reasons
    assert reasons[0]["item"] == "wave-cup"


@each_model
def test_guests_are_never_users(name):
    model, users = shop_model(name), set(invoices()["user"]) - {""}
    assert set(model.recommend(seen="include")["user"]) == set(model.data.users.ids) == users
    assert (model.info()["users"], model.info()["guest_sessions"]) == (len(users), 120)
    assert set(model.audience("rose-cup", k=1000, seen="include")["user"]) == users
    if name != "popular":
        assert set(model.similar(all_users=True)["similar"]) <= users
    if name in ("blend", "neumf"):
        assert set(model.user_vectors().index) == users
        assert model.item_vectors().shape == (24, model.user_vectors().shape[1])


def test_guests_teach_and_a_forgotten_users_sessions_go(tmp_path):
    rows = pd.DataFrame({"user": ["a", "b", "", ""], "item": [*"xzxy"], "session": ["s-a", "s-b", "g", "g"]})
    model = neuralcf.train(rows, "itemknn", validation=False)
    assert listed(model, "a", k=1) == ["y"]
    reloaded(model.update(rows.assign(user=["c", "b", "", ""]), forget_user="b"), tmp_path)
    assert b"s-b" not in (tmp_path / "m.ncf").read_bytes()
    assert (model.info()["update"]["new_users"], model.info()["update"]["repeated_events"]) == (1, 2)


def test_a_log_of_sessions_alone_is_validated_and_evaluated():
    train, test = neuralcf.split(neuralcf.read(invoices()[["InvoiceNo", "item", "time"]]))
    model = neuralcf.train(train, settings=QUICK, threads=1)
    assert model.info()["validation"]["by"] == "last"
    with pytest.raises(NeuralCFError, match="ask='next'"):
        neuralcf.evaluate(model, test)
    for ask, requests in (("next", 120), ("basket", 60)):
        result = neuralcf.evaluate(model, test, 3, ask=ask)
        assert result.users == requests
        assert result.metrics["hr@3"] > 0.9 > 0.5 > result.baselines["popular"]["hr@3"]


@pytest.fixture(scope="module")
def typed():
    return neuralcf.train(clicks(), settings=QUICK, threads=1, target=["purchase", "cart"], dislike="return")


@pytest.mark.parametrize("seen", ["exclude", "include", "only"])
def test_a_disliked_item_is_never_listed(typed, seen):
    assert "rose-jug" not in listed(typed, "u0", k=24, seen=seen)
    history = ["pine-jug", "pine-cup", {"item": "pine-jug", "event": "return"}]
    assert "pine-jug" not in listed(typed, history=history, k=24, seen=seen)
    assert "u0" not in set(typed.audience("rose-jug", k=1000, seen=seen)["user"])


def test_a_view_is_not_owned(typed, tmp_path):
    model = reloaded(typed, tmp_path)
    assert set(listed(model, "u0", k=24, seen="only")) == {"rose-cup", "rose-saucer", "rose-plate"}
    history = [{"item": "pine-cup", "event": "view"}, {"item": "wave-cup", "event": "Cart"}, "star-cup"]
    assert set(listed(model, history=history, seen="only")) == {"wave-cup", "star-cup"}
    with pytest.raises(NeuralCFError, match="Did you mean 'view'"):
        model.recommend(history=[{"item": "pine-cup", "event": "veiw"}])


def test_the_worth_of_each_type_is_learned():
    """Neither is a target. In this log a cart says which pattern someone wants, and a view says nothing."""
    rows = clicks().query("event != 'return'")
    typed = neuralcf.train(rows, settings=QUICK, threads=1, target="purchase", validate_by="last")
    for carted, viewed in (("pine", "wave"), ("wave", "pine")):
        history = [
            {"item": f"{carted}-cup", "event": "cart", "time": "2023-12-01"},
            {"item": f"{viewed}-cup", "event": "view", "time": "2023-12-01"},
        ]
        assert listed(typed, history=history, k=1, only=["pine-plate", "wave-plate"]) == [f"{carted}-plate"]


def test_a_historys_times_order_it(typed):
    events = [{"item": "pine-cup", "time": "2023-12-02"}, {"item": "wave-cup", "time": "2023-12-01"}]
    pd.testing.assert_frame_equal(typed.recommend(history=events), typed.recommend(history=events[::-1]))
    swapped = [events[0] | {"item": "wave-cup"}, events[1] | {"item": "pine-cup"}]
    assert not typed.recommend(history=swapped).equals(typed.recommend(history=events))
    assert listed(typed, history=events, at="2023-12-01 12:00", seen="only") == ["wave-cup"]


def test_an_item_rated_low_is_not_bought_again():
    rows = pd.DataFrame({"user": [*"aab"], "item": [*"xyy"], "rating": [5, 1, 5]})
    assert listed(neuralcf.train(rows, "popular", min_rating=4), "a", seen="only") == ["x"]


@each_model
@pytest.mark.parametrize(
    ("conditions", "query"),
    [
        ("price<=2.55", "price < 3"),
        (["Price >= £20", "ware != CUP|jug"], "price > 20 and ware not in ('cup', 'jug')"),
        ("pattern='rose'|pine", "pattern in ('rose', 'pine')"),
        ("title=Star Jug", "title == 'star jug'"),
    ],
)
def test_a_filter_applies_before_the_cut(name, conditions, query):
    wanted, everything = ITEMS.query(query).index, listed(shop_model(name), "u1", k=24, seen="include")
    expected = [item for item in everything if item in wanted][:3]
    assert listed(shop_model(name), "u1", k=3, seen="include", filter=conditions) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"filter": "colour=red"},
            "Unknown column 'colour' in filter. Choose from: 'pattern', 'ware', 'price'",
        ),
        ({"filter": "price<5 OR 1=1"}, "Unknown column '1'"),
        ({"filter": "price<5; DROP TABLE items"}, "compare 'price' with a number"),
        ({"filter": "price"}, "Write a column, one of"),
        ({"filter": "ware<5"}, "have no order"),
        ({"max_per": {"ware": 0}}, "max_per must be"),
        ({"max_per": "ware"}, "as in category=2"),
        ({"diversity": 2}, "from 0 to 1"),
        ({"exclude": pd.DataFrame({"user": ["u1"], "item": ["rose-cup"]})}, "use exclude_pairs"),
        ({"history": [{"id": "rose-cup"}]}, "has an item"),
    ],
)
def test_bad_rules_are_refused(options, message):
    with pytest.raises(NeuralCFError, match=message):
        shop_model("ease").recommend("u1", **options)


def test_a_filter_that_nothing_meets_gives_an_empty_list_and_a_notice():
    with pytest.warns(NeuralCFWarning, match="No item meets the filter"):
        assert shop_model("ease").recommend("u1", filter="price<0").empty


@each_model
def test_caps_keep_the_best_of_each_value_and_lists_full(name):
    model = shop_model(name)
    everything = ITEMS.loc[listed(model, "u1", k=24, seen="include")]
    expected = everything.groupby("pattern").head(1).index.tolist()
    assert listed(model, "u1", seen="include", max_per={"pattern": 1}) == expected


def test_a_cap_looks_past_the_first_pool_and_counts_each_member_of_a_list():
    rows = pd.DataFrame(
        [(user, f"i{item}") for item in range(300) for user in range(300 - item)], columns=["user", "item"]
    )
    tags = pd.DataFrame(
        {"item": [f"i{item}" for item in range(300)], "tags": ["a|b"] * 200 + ["b|c"] * 98 + ["c|d", ""]}
    )
    with pytest.warns(NeuralCFWarning):
        model = neuralcf.train(rows, "popular", validation=False, item_features=tags)
    assert listed(model, "0", seen="include", max_per="tags=1") == ["i0", "i298", "i299"]
    assert listed(model, "0", seen="include", filter="tags!=b") == ["i298"]


@pytest.mark.parametrize("name", ["blend", "ease"])
def test_diversity_spreads_a_list_and_keeps_its_first_item(name):
    plain, varied = (
        listed(shop_model(name), basket="wave-cup", k=3, diversity=amount) for amount in (0, 0.95)
    )
    assert plain[0] == varied[0]
    assert ITEMS.loc[plain, "pattern"].nunique() == 1 < ITEMS.loc[varied, "pattern"].nunique()


@each_model
def test_last_weeks_lists_can_be_left_out(name, tmp_path):
    model = shop_model(name)
    (last_week := model.recommend(k=3, seen="include")).to_csv(tmp_path / "sent.csv", index=False)
    expected = model.recommend(k=6, seen="include").query("rank > 3")["item"].tolist()
    for pairs in (
        last_week,
        tmp_path / "sent.csv",
        [*zip(last_week["user"], last_week["item"], strict=True)],
    ):
        assert listed(model, k=3, seen="include", exclude_pairs=pairs) == expected


@pytest.mark.parametrize("name", ["blend", "ease"])
def test_an_update_replaces_the_item_table_and_changes_no_score(name, tmp_path):
    before = shop_model(name).recommend("u1")
    stock = products().assign(price=1.0, stock=np.arange(24) * 5)[:-1]
    model = reloaded(shop_model(name).update(item_features=stock), tmp_path)
    pd.testing.assert_frame_equal(model.recommend("u1"), before)
    assert set(listed(model, "u1", seen="include", filter=["stock>100", "price=1"])) == {
        "dusk-saucer",
        "dusk-plate",
    }


def test_a_new_items_audience_is_those_who_take_its_kind():
    model = neuralcf.train(
        clicks().query("event != 'View'")[["user", "item", "time"]], settings=QUICK, item_features=products()
    )
    new = pd.DataFrame({"item": ["rose-bowl"], "title": "rose bowl", "pattern": "rose", "price": 2.0})
    audience = model.update(item_features=pd.concat([products(), new])).audience("rose-bowl", k=200)
    assert audience.columns.tolist() == ["item", "user", "rank", "score"]
    assert audience["score"].is_monotonic_decreasing
    by_pattern = audience.groupby(audience["user"].str[1:].astype(int) % 6)["score"].mean()
    assert PATTERNS[by_pattern.idxmax()] == "rose"


@each_model
def test_a_stranger_gets_the_list_of_their_context(name):
    with pytest.warns(NeuralCFWarning, match="got popular items for that context"):
        french, british = (
            listed(shop_model(name), "nobody", k=4, context={"country": one}) for one in ("france", "UK")
        )
    assert set(ITEMS.loc[french, "pattern"]) == {"rose"} and "rose" not in set(ITEMS.loc[british, "pattern"])


@pytest.mark.parametrize("name", ["blend", "ease"])
def test_similar_takes_the_list_rules(name):
    similar = shop_model(name).similar(
        "rose-cup", exclude="rose-jug", filter="ware!=plate", max_per={"pattern": 1}
    )
    assert similar["similar"][0] == "rose-saucer"
    assert sorted(ITEMS.loc[similar["similar"], "pattern"]) == sorted(PATTERNS)


def test_an_item_with_one_buyer_is_no_close_neighbour(monkeypatch):
    rows = [(user, item) for user in range(60) for item in "abcd"] + [(0, "rare")]
    model = neuralcf.train(
        pd.DataFrame(rows, columns=["user", "item"]), "ials", validation=False, settings={"factors": 2}
    )
    vectors = np.array([[1, 0], [0.9, 0.3], [-1, 1], [-1, -1], [1, 0]], np.float32)
    monkeypatch.setattr(type(model.fitted.algorithm), "embeddings", lambda *_: vectors)
    assert model.similar("a", k=2)["similar"].tolist() == ["b", "rare"]


def test_lists_made_elsewhere_score_as_the_model_that_made_them(tmp_path):
    train, test = neuralcf.split(neuralcf.read(invoices()), "time")
    model = neuralcf.train(train, "ease")
    own = neuralcf.evaluate(model, test, 5, seen="include")
    model.recommend(k=5, seen="include").sample(frac=1, random_state=0).to_csv(
        tmp_path / "lists.csv", index=False
    )
    given = neuralcf.evaluate(tmp_path / "lists.csv", test, 5)
    assert (given.users, given.unknown_users) == (own.users + own.unknown_users, own.unknown_users)
    assert given.metrics["ndcg@5"] == pytest.approx(own.metrics["ndcg@5"] * own.users / given.users)
    assert own.variety["ease"]["novelty@5"] > own.variety["popular"]["novelty@5"]


def test_pairs_with_their_sides_swapped_are_refused():
    model = neuralcf.train(
        pd.DataFrame({"user": ["u1", "u2"], "item": ["a", "b"]}), "popular", validation=False
    )
    assert model.recommend("u1", exclude_pairs=[("u1", "b")]).empty
    with pytest.raises(NeuralCFError, match="users where its items should be"):
        model.recommend("u1", exclude_pairs=[("b", "u1")])
