"""Baskets, typed histories, list rules, audiences and a watched item table, over HTTP."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from shop import products, shop_model

ASKED = [
    {"basket": ["wave-cup"], "k": 3},
    {"basket": ["pine-cup"], "user": "u2", "history": ["rose-cup"]},
    {"history": [{"item": "pine-cup", "time": "2023-12-02"}, "rose-cup"]},
    {"user": "u1", "filter": ["price<15"], "max_per": {"pattern": 1}, "diversity": 0.3},
    {"user": "u2", "filter": "price<15", "max_per": ["pattern=1"], "diversity": 0.3, "k": 2},
    {
        "user": "u3",
        "exclude_pairs": [{"user": "u3", "item": "fern-cup"}, {"user": "u4", "item": "star-cup"}],
        "k": 24,
    },
]


def test_the_answers_are_the_librarys_however_they_are_batched(serve):
    client, model = serve(shop_model()), shop_model()
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda fields: client.items(**fields), ASKED * 4))
    assert answers == [model.recommend(**fields)["item"].tolist() for fields in ASKED] * 4
    similar = client.ask("/similar", item="rose-cup", filter=["ware=jug"], k=1)["items"]
    assert [entry["item"] for entry in similar] == ["rose-jug"]
    audience = client.ask("/audience", item="rose-cup", k=3)["users"]
    assert [entry["user"] for entry in audience] == model.audience("rose-cup", k=3)["user"].tolist()


def test_an_audience_is_not_shown_without_the_page(serve):
    serve(shop_model("ease"), page=False).ask("/audience", 403, item="rose-cup")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"filter": ["colour=red"]}, "Choose from: 'pattern'"),
        ({"filter": 3}, 'Bad filter: it should be like ["price<5"]'),
        ({"history": [{"event": "view"}]}, "The field history[0].item is required."),
        ({"history": [{"item": "rose-cup", "when": 1}]}, "Unknown field 'when'"),
    ],
)
def test_bad_fields_are_named(serve, fields, message):
    assert message in serve(shop_model("ease")).ask("/recommend", 422, **fields)["detail"]


def test_the_item_table_is_watched_and_a_bad_one_refused(serve, tmp_path):
    def save(in_stock):
        table = products()[["item"]].assign(stock=lambda rows: 7 * rows["item"].isin(in_stock))
        table.to_csv(tmp_path / "next.csv", index=False)
        (tmp_path / "next.csv").replace(tmp_path / "stock.csv")

    save(["rose-cup"])
    client = serve(shop_model("ease"), item_features=tmp_path / "stock.csv")
    assert client.items(filter=["stock>0"]) == ["rose-cup"]
    save(["pine-jug"])
    client.until(lambda state: state["swaps"] == 1)
    assert client.items(filter=["stock>0"]) == ["pine-jug"]
    (tmp_path / "stock.csv").write_text("item,stock\nghost,1\n")
    client.until(lambda state: "item_features" in state["problems"])
    assert client.items(filter=["stock>0"]) == ["pine-jug"]
