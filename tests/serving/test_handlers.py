"""The server says what the library says, whichever requests come together."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

import neuralcf
from neuralcf.cli import main
from neuralcf.recommender.executor import Executor
from neuralcf.serving import handlers
from neuralcf.serving.schemas.requests import RecommendRequest
from neuralcf.serving.state import ServerState

pytestmark = pytest.mark.filterwarnings("ignore::neuralcf.NeuralCFWarning")

FILMS = [f"f{number}" for number in range(1, 241)]
REQUESTS = [
    {"user": "u1"},
    {"user": "u2", "k": 3, "at": "Sat 20:00"},
    {"user": "u3", "k": 70, "at": "2024-03-01 12:00"},
    {"user": "zed", "at": 1709294400},
    {"user": "u4", "exclude": FILMS[:100]},
    {"user": "u5", "exclude": FILMS[60:]},
    {"user": "u6", "only": FILMS[:150], "exclude": FILMS[100:]},
    {"user": "u7", "only": FILMS[200:]},
    {"user": "u7", "only": []},
    {"user": "u8", "seen": "only"},
    {"user": "u9", "seen": "include"},
    {"history": ["f31", "f32", "ghost", "f31"]},
    {"history": ["f100"], "user": "u10", "at": "Mon 09:00", "exclude": FILMS[90:120]},
    {"history": ["ghost"], "k": 2},
]
IN_CONTEXT = [
    {"user": "u1", "context": {"device": "tv", "degrees": 30}},
    {"user": "u1", "context": {"device": "phone"}},
    {"user": "u1", "context": {"degrees": -2.5}},
]


def assert_as_library(answer, model, ask):
    table = model.recommend(ask.get("user"), **{name: v for name, v in ask.items() if name != "user"})
    listed = pd.DataFrame(answer["items"], columns=["item", "rank", "score", "title"])
    for column in ("item", "rank", "title"):
        assert listed[column].tolist() == table[column].tolist(), ask
    np.testing.assert_allclose(listed["score"].astype(float), table["score"], rtol=1e-4, atol=1e-4)
    assert set(table["source"]) <= {answer["source"]}


def in_one_batch(model, requests):
    responses = handlers.recommend(
        ServerState(Executor(model.fitted)), [RecommendRequest(**ask) for ask in requests]
    )
    return [response.status for response in responses], [json.loads(response.body) for response in responses]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("context-ncf", None),
        ("NeuMF", {"epochs": 1, "factors": 8, "shortlist": 20}),
        ("MF", {"epochs": 1, "factors": 8, "task": "ratings"}),
        ("EASE", {"l2": 50}),
        ("Blend", {"epochs": 1, "factors": 8}),
        ("Blend", {"epochs": 1, "factors": 8, "members": "auto,neumf", "shortlist": 20}),
    ],
)
def test_a_batch_gives_each_request_the_librarys_list(name, settings, film_log, film_file, monkeypatch):
    answer_batch, answered = Executor._answer_batch, []

    def recording(self, batch):
        answered.extend(batch)
        answer_batch(self, batch)

    monkeypatch.setattr(Executor, "_answer_batch", recording)
    if settings is None:
        model, requests = neuralcf.load(film_file), REQUESTS + IN_CONTEXT
    else:
        data = neuralcf.read(film_log, title_col="title", rating_col="stars")
        model, requests = getattr(neuralcf, name)(**settings).fit(data, validation=False, threads=1), REQUESTS
    for answer, ask in zip(in_one_batch(model, requests)[1], requests, strict=True):
        assert_as_library(answer, model, ask)
    assert len(answered) == len(requests)  # a broken batch would be answered again, a request at a time


def test_requests_share_a_call_and_a_bad_one_fails_alone(film_file, monkeypatch):
    model, sizes = neuralcf.load(film_file), []
    score, cursed = model.fitted.scorer.score, model.data.users.indices(["u3"])[0]

    def failing(encoded, items):
        sizes.append(len(encoded.query))
        if cursed in encoded.query.users:
            raise RuntimeError("a secret")
        return score(encoded, items)

    monkeypatch.setattr(model.fitted.scorer, "score", failing)
    requests = [
        {"user": "u1", "k": 2},
        {"user": "u2", "at": "soon"},
        {"user": "u4", "at": "Sat 20:00", "exclude": ["f1"]},
    ]
    assert (in_one_batch(model, requests)[0], sizes) == ([200, 422, 200], [2])
    statuses, answers = in_one_batch(model, [*requests, {"user": "u3"}])
    assert statuses == [200, 422, 200, 500]
    assert "secret" not in answers[3]["detail"]


def test_server_library_and_command_line_agree(films, film_file, capsys):
    model = neuralcf.load(film_file)
    for ask in REQUESTS + IN_CONTEXT:
        assert_as_library(films.ask("/recommend", **ask), model, ask)
    assert main(["recommend", str(film_file), "--user", "u2", "--at", "Sat 20:00", "--json"]) == 0
    printed = [row["item"] for row in json.loads(capsys.readouterr().out)]
    assert films.items(user="u2", at="Sat 20:00") == printed


def test_predict_similar_and_explain_are_the_librarys(films, film_file):
    model = neuralcf.load(film_file)
    pairs = [{"user": "u1", "item": "f9"}, {"user": "zed", "item": "f9"}, {"user": "u2", "item": "f3"}]
    table = model.predict(pd.DataFrame(pairs).assign(time="Sat 20:00", device="tv"))
    answer = films.ask("/predict", pairs=pairs, at="Sat 20:00", context={"device": "tv"})
    assert answer["pairs"][1] == pairs[1] | {"score": None}
    np.testing.assert_allclose(pd.DataFrame(answer["pairs"])["score"], table["score"], rtol=1e-5)
    assert films.ask("/predict", pairs=[])["pairs"] == []

    items, users = films.ask("/similar", item="f9", k=4)["items"], films.ask("/similar", user="u1")["users"]
    assert [entry["item"] for entry in items] == model.similar("f9", k=4)["similar"].tolist()
    assert [entry["user"] for entry in users] == model.similar(user="u1")["similar"].tolist()
    why = model.explain("u1", "f9", history=["f2"], at="Sun 19:00", k=3, threads=1).to_dict()
    assert films.ask("/explain", user="u1", item="f9", history=["f2"], at="Sun 19:00", k=3) == why | {
        "model_id": model.info()["model_id"]
    }
    assert (
        films.ask("/explain", history=[], item="f9")["causes"] == model.explain(item="f9", history=[]).causes
    )


def test_notices_come_in_their_own_answer_and_nowhere_else(serve, s_file, caplog):
    client = serve(s_file)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        answer = client.ask("/recommend", user="zed", k=2, at="Sat 20:00", exclude=["--at"])
    assert ([entry["item"] for entry in answer["items"]], answer["source"]) == (["a", "b"], "popular")
    assert answer["notices"] == [
        "The option at changes no score of this popular model, which does not use times.",
        "Skipped 1 unknown item in exclude: '--at'.",
        "1 unknown user got popular items: 'zed'.",
    ]
    assert not caught
    assert "zed" not in caplog.text
    listed = [{"item": "d", "rank": 1, "score": 1, "title": None}]
    assert client.ask("/recommend", user="u2") == {
        "items": listed,
        "source": "model",
        "model_id": answer["model_id"],
    }
    assert (client.items(user="u3"), client.items(k=3)) == ([], ["a", "b", "c"])


def test_odd_ids_come_back_unchanged(serve, odd_model, odd_ids):
    client = serve(odd_model)
    for one in odd_ids:
        [entry] = client.ask("/recommend", user=one, only=[one])["items"]
        assert (entry["item"], entry["title"]) == (one, f"<b>{one}</b>")
        why = client.ask("/explain", user=one, item=one)
        assert why["user"] == why["item"] == one
    assert client.items(user=7, only=[7]) == client.items(user=" 7 ", only=[" 7"]) == ["7"]
