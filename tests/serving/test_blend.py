"""The server with the default model."""

import pytest

import neuralcf
from neuralcf.data.features.trend import Trend
from neuralcf.serving.schemas import responses


@pytest.fixture(scope="module")
def blend(film_log):
    log = film_log[["user", "item", "time", "title"]]
    settings = {"epochs": 1, "factors": 8}
    return neuralcf.train(log, settings=settings, validation=False, threads=1, title_col="title")


def test_explain_gives_the_signals_that_the_schema_describes(serve, blend):
    client = serve(blend)
    answer = client.ask("/explain", user="u1", item="f3")
    assert answer["signals"] == pytest.approx(blend.explain("u1", "f3").signals, abs=1e-4)
    assert {"context-ncf", "next"} <= responses.Explanation(**answer).signals.keys()
    assert (
        "signals" in client.get("/openapi.json").json()["components"]["schemas"]["Explanation"]["properties"]
    )


def test_after_the_warm_up_no_request_indexes_the_log(serve, blend, monkeypatch):
    client = serve(blend)
    monkeypatch.setattr(Trend, "__init__", None)
    monkeypatch.setattr("neuralcf.data.interactions.sort_order", None)
    client.ask("/explain", history=["f1", "f2"], item="f3")
    client.ask("/similar", item="f3")
    for fields in (
        {"user": "u2", "at": "2024-03-01 12:00"},
        {"user": "u3", "seen": "only"},
        {"history": ["f1"]},
    ):
        assert client.items(**fields)


def test_an_updated_blend_replaces_the_served_one(serve, blend, film_log, tmp_path):
    client = serve(blend)
    updated = neuralcf.load(path := tmp_path / "served.ncf")
    rows = film_log[["user", "item", "time"]].tail(5).assign(user="newcomer")
    updated.update(rows, threads=1).save(path)
    client.until(lambda state: state["swaps"] == 1)
    assert client.items(user="newcomer") == updated.recommend("newcomer")["item"].tolist()
