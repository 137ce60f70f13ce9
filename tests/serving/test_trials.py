"""Served lists, trials and their results, through a real server."""

import json
import time
from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa

import neuralcf
from neuralcf.cli import main
from neuralcf.serving.schemas import responses
from neuralcf.store import open_store, tables
from neuralcf.trials.design import Trial


@pytest.fixture(scope="session")
def files(film_log, tmp_path_factory):
    """itemknn with a column `shelf`, and popular with none."""
    folder, log = tmp_path_factory.mktemp("trial"), film_log[["user", "item", "time"]]
    items = log[["item"]].drop_duplicates()
    data = neuralcf.read(log, item_features=items.assign(shelf=np.resize(list("abcdef"), len(items))))
    with pytest.warns(neuralcf.NeuralCFWarning, match="learns nothing"):
        neuralcf.ItemKNN().fit(data, validation=False).save(folder / "knn.ncf")
    neuralcf.Popular().fit(log, validation=False).save(folder / "popular.ncf")
    return folder / "knn.ncf", folder / "popular.ncf"


@pytest.fixture
def sqlite(tmp_path):
    return tmp_path / "events.db"


def results(client, **fields):
    return client.ask("/page/results", **fields)["results"]


def ids(answer):
    return [entry["item"] for entry in answer["items"]]


def test_lists_are_recorded_and_clicks_credited(serve, files, store):
    client = serve(files[0], store=store)
    home = client.ask("/recommend", user="u1", placement="home", k=3)
    guest = client.ask("/recommend", session="s", k=2)
    assert responses.Recommendations(**home).list_id != guest["list_id"] and "arm" not in home
    assert "list_id" not in client.post("/recommend", json={}, headers={"X-Neuralcf-Page": "1"}).json()
    a, b, c = ids(home)
    events = [
        {"user": "u1", "item": a, "list_id": home["list_id"]},
        {"user": "u1", "item": b, "list_id": "no such list", "event": "Purchase", "time": int(time.time())},
        {"user": "u1", "item": c, "event": "dislike"},
        {"user": "u2", "item": a},
    ]
    assert client.ask("/events", events=events)["accepted"] == 4
    found = results(client)
    assert (found["lists"], found["clicks"], found["click_rate"], found["experiment"]) == (2, 2, 0.5, None)
    of_guest, of_home = found["days"]
    assert (of_guest["placement"], of_guest["fallbacks"], of_guest["items_shown"]) == (None, 1, 2)
    assert (of_home["visitors"], of_home["event_rates"]) == (1, {"dislike": 1, "purchase": 1})
    assert of_home["coverage"] == 3 / client.get("/info").json()["items"]
    metrics = client.get("/metrics").text
    for line in ("neuralcf_events_total 4.0", "neuralcf_fallbacks_total 1.0", "neuralcf_store_lag_seconds "):
        assert f"\n{line}" in metrics

    client.ask("/recommend", user="u1")  # this one is still in memory
    client.delete("/users/u1")
    assert [(row["lists"], row["clicks"]) for row in results(client)["days"]] == [(1, 0)]
    with closing(open_store(store)) as opened, opened.database.reading() as connection:
        assert connection.execute(sa.select(tables.lists.c["user_id", "session"])).all() == [(None, "s")]


def test_a_split_finds_the_winner_and_an_orderly_stop_loses_nothing(serve, files, store, capsys, tmp_path):
    users = [f"v{number}" for number in range(400)]
    client = serve(files[0], store=store, against="trending", share=0.25)
    lists = client.ask("/recommend", users=users, k=2)["lists"]
    assert [one["arm"] for one in lists] == [Trial("trending", 0.25).arm(user) for user in users]
    assert client.ask("/recommend", user="v7")["arm"] == lists[7]["arm"]
    clicks = [
        {"user": one["user"], "item": ids(one)[0]}
        for number, one in enumerate(lists)
        if number % (2 if one["arm"] == "model" else 10) == 0
    ]
    client.ask("/events", events=clicks)
    client.ask("/recommend")
    serve.stop()

    main(["results", store, "--json", "--report", str(report := tmp_path / "r.html")])
    found = json.loads(capsys.readouterr().out)
    assert found == neuralcf.results(store) and found["lists"] == 402
    trial = found["experiment"]
    assert (trial["winner"], trial["visitors"]) == ("model", 400) and trial["interval"][0] > 0
    assert sum(arm["successes"] for arm in trial["arms"].values()) == len(clicks)
    assert "The model is ahead of trending" in report.read_text()
    main(["results", store])
    assert trial["verdict"] in capsys.readouterr().out
    with pytest.warns(neuralcf.NeuralCFWarning, match="has the type 'purchase'"):
        assert neuralcf.results(store, event="Purchase")["experiment"]["winner"] is None


def test_each_arm_answers_from_its_own_model_and_a_swap_keeps_the_trial(serve, files, sqlite, tmp_path):
    (other := tmp_path / "other.ncf").write_bytes(files[1].read_bytes())
    client = serve(neuralcf.load(files[0]), store=sqlite, against=other)
    answers = {f"u{n}": client.ask("/recommend", user=f"u{n}") for n in range(1, 31)}
    models = {"model": neuralcf.load(files[0]), "against": neuralcf.load(files[1])}
    for user, answer in answers.items():
        assert ids(answer) == models[answer["arm"]].recommend(user)["item"].tolist()
        assert answer["model_id"] == models[answer["arm"]].fitted.model_id
    user = next(user for user, answer in answers.items() if answer["arm"] == "against")
    assert len(client.items(user=user, filter="shelf=a")) == 10  # only the model has that column
    client.delete(f"/items/{ids(answers[user])[0]}")
    assert client.items(user=user)[0] == ids(answers[user])[1]

    models["model"].save(other)
    models["against"].save(tmp_path / "served.ncf")
    client.until(lambda state: state["trial"]["model_id"] == models["model"].fitted.model_id)
    client.until(lambda state: client.get("/info").json()["model"] == "popular")
    assert client.ask("/recommend", user=user)["arm"] == "against"
    assert (results(client)["experiment"]["visitors"], results(client)["earlier_experiments"]) == (30, [])
    serve.stop()
    found = results(serve(files[0], store=sqlite, against=other, share=0.1))
    assert (found["experiment"]["visitors"], found["earlier_experiments"][0]["visitors"]) == (0, 30)


def test_interleaving_credits_the_picker_and_a_robot_counts_once(serve, files, store):
    client = serve(files[0], store=store, against="trending", interleave=True)
    lists = client.ask("/recommend", users=[f"u{n}" for n in range(1, 61)])["lists"]
    picks = [{entry["arm"]: entry["item"] for entry in one["items"]} for one in lists]
    for one in lists:
        assert len(set(ids(one))) == 10 and [entry["arm"] for entry in one["items"]].count("model") == 5
    for _ in range(2):
        client.ask("/events", events=[{"user": "u1", "item": picks[0]["against"]}] * 1000)
    assert results(client)["experiment"]["winner"] is None
    client.ask(
        "/events",
        events=[{"user": one["user"], "item": own["model"]} for one, own in zip(lists, picks, strict=True)],
    )
    found = results(client)
    assert (found["lists"], found["experiment"]["visitors"], found["experiment"]["winner"]) == (
        60,
        60,
        "model",
    )
    assert [arm["successes"] for arm in found["experiment"]["arms"].values()] == [59, 1]


def test_an_interleaved_list_obeys_the_rules(serve, files, sqlite):
    client = serve(files[0], store=sqlite, against=files[1], interleave=True)
    shelves = {item: shelf for shelf in "abcdef" for item in client.items(filter=f"shelf={shelf}", k=1000)}
    pin = client.items(user="u3", k=50)[-1]
    whole = client.ask("/recommend", user="u3", pin=[pin], k=9)
    assert responses.Recommendations(**whole).items[0].arm is None and ids(whole).count(pin) == 1
    assert client.ask("/recommend", user="u3", pin=[pin], k=4, offset=5)["items"] == whole["items"][5:]
    capped = client.items(user="u3", pin=[pin], max_per={"shelf": 1})
    assert capped[0] == pin and sorted(map(shelves.get, capped)) == list("abcdef")
    assert {shelves[item] for item in client.items(user="u3", boost={"shelf=b": 1e9})} == {"b"}
    assert "above 0" in client.ask("/recommend", 422, boost="shelf=b:0")["detail"]
    assert "placement" in client.ask("/recommend", 422, placement="a\0")["detail"]


def test_workers_agree_on_the_arms_and_write_their_last_lists(serve, files, sqlite):
    client = serve(files[1], store=sqlite, against="trending", workers=2)
    for user in map(str, range(20)):
        answer = client.post("/recommend", json={"user": user}, headers={"Connection": "close"}).json()
        assert answer["arm"] == Trial("trending").arm(user)
    serve.stop()
    assert neuralcf.results(sqlite)["experiment"]["visitors"] == 20


def test_a_context_that_one_arm_knows_is_no_error_in_the_other(serve, files, film_file, sqlite):
    client, users = serve(files[1], store=sqlite, against=film_file), [f"u{n}" for n in range(1, 31)]
    lists = client.ask("/recommend", users=users, context={"device": "tv"})["lists"]
    assert {one["arm"] for one in lists} == {"model", "against"}
    client.ask("/recommend", 422, users=users, context={"weather": "rain"})


def test_avoid_shown_moves_down_what_was_not_taken(serve, files, store, capsys):
    client = serve(files[0], store=store)
    shown = client.items(session="s", k=3, seen="include")
    client.ask("/events", events=[{"session": "s", "item": shown[1]}])
    with closing(open_store(store)) as opened:
        results(client)
        assert opened.recorder.times_shown(None, "s") == {shown[0]: 1, shown[2]: 1}
    first = client.items(user="u5", avoid_shown=True)
    assert len(set(first) & set(client.items(user="u5", avoid_shown=True))) < 3
    live = neuralcf.Live(files[0], store)
    once = live.recommend("u6", avoid_shown=True)
    again = live.recommend("u6", avoid_shown=True, record=False)
    assert once.attrs["list_id"] and not again.attrs and again["item"][0] not in set(once["item"])
    main(["recommend", str(files[0]), "--user", "u6", "--store", store, "--avoid-shown"])
    assert again["item"][0] in capsys.readouterr().out.splitlines()[1].split()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"against": "trending", "store": None}, "needs store"),
        *(
            ({"against": "trending", "share": share}, "above 0 and below 1")
            for share in (0, 1, -0.1, 50, np.nan)
        ),
        ({"share": 0.5}, "Give against too"),
        ({"against": "trending", "share": 0.2, "interleave": True}, "leave share out"),
        ({"against": "absent.ncf"}, "absent.ncf"),
    ],
)
def test_a_bad_trial_is_refused(serve, files, sqlite, options, message):
    with pytest.raises(neuralcf.NeuralCFError, match=message):
        serve(files[0], **{"store": sqlite} | options)


def test_a_placeholder_for_the_user_leaves_each_session_a_visitor_of_its_own(serve, files, sqlite):
    client = serve(files[0], store=sqlite, against="trending")
    for number in range(20):
        arms = {
            client.ask("/recommend", user=user, session=f"s{number}")["arm"] for user in ("null", "", None)
        }
        assert len(arms) == 1
    assert results(client)["experiment"]["visitors"] == 20
