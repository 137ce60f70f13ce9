"""A server with a store, on both databases."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pandas as pd
import pytest
import sqlalchemy as sa

import neuralcf
from neuralcf.recommender.live import follower, memory
from neuralcf.serving.schemas import responses
from neuralcf.store import open_store, tables


@pytest.fixture(scope="session")
def blend_file(film_log, tmp_path_factory):
    items = film_log[["item", "title"]].drop_duplicates("item")
    items = items.assign(price=[1.5 + n % 9 for n in range(len(items))])
    data = neuralcf.read(film_log[["user", "item", "time"]], item_features=items)
    model = neuralcf.train(data, settings={"epochs": 1, "factors": 8}, threads=1)
    model.save(path := tmp_path_factory.mktemp("blend") / "blend.ncf")
    return path


@pytest.fixture
def live(serve, blend_file, store):
    return serve(blend_file, store=store)


def post(client, *events, status=200):
    return client.ask("/events", status, events=list(events))


def put(client, *items, status=200):
    response = client.put("/items", json={"items": list(items)})
    assert response.status_code == status, response.text
    return response.json()


def stored(location):
    store = open_store(location, create=False)
    try:
        return [event for part, _ in store.events(0, store.position()) for event in part]
    finally:
        store.close()


def eventually(holds, seconds=20):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def had(client, **who):
    return set(client.items(seen="only", k=1000, **who))


def test_the_next_request_sees_an_event(live):
    first = live.items(user="newcomer")[0]
    answer = post(live, {"user": "newcomer", "item": first})
    assert responses.RecordedEvents(**answer) == responses.RecordedEvents(accepted=1, duplicates=0)
    answer = live.ask("/recommend", user="newcomer")
    assert answer["source"] == "history" and "notices" not in answer
    assert had(live, user="newcomer") == {first}


def test_a_retry_counts_once_and_a_bad_batch_not_at_all(live, store):
    a, b = live.items(k=2)
    one, two = {"user": "n", "item": a, "id": "e1"}, {"user": "n", "item": b, "id": 2}
    assert post(live, one, one) == {"accepted": 1, "duplicates": 1}
    post(live, two, {"item": a}, status=422)
    assert post(live, one, two) == {"accepted": 1, "duplicates": 1}
    assert post(live) == {"accepted": 0, "duplicates": 0}
    assert [event.id for event in stored(store)] == ["e1", "2"]


def test_a_bad_event_is_named_by_its_place_and_field(live, store):
    good = {"user": "n", "item": "i"}
    for bad, field in [
        ({"item": "i"}, "user"),
        ({"user": "n"}, "item"),
        (good | {"item": "NULL"}, "item"),
        (good | {"item": ["i"]}, "item"),
        (good | {"user": "a\0b"}, "user"),
        (good | {"id": "x" * 513}, "id"),
        (good | {"time": "yesterday"}, "time"),
        (good | {"time": time.time() + 3600}, "time"),
        (good | {"time": 1e300}, "time"),
        (good | {"time": 10**400}, "time"),
        (good | {"rating": "five"}, "rating"),
        (good | {"rating": 5}, "rating"),
        (good | {"context": "tv"}, "context"),
    ]:
        assert f"events[1].{field}" in post(live, good, bad, status=422)["detail"], bad
    assert "Did you mean 'user'?" in post(live, good | {"usr": 1}, status=422)["detail"]
    assert '{"events": [' in live.post("/events", json=[good]).json()["detail"]
    assert "at most 1000" in post(live, *[good] * 1001, status=422)["detail"]
    for field in ("user", "event", "list_id"):
        body = json.dumps({"events": [good | {field: "\ud800"}]})
        assert live.post("/events", content=body).status_code == 422
    assert stored(store) == []


def test_an_event_from_a_clock_that_is_a_little_ahead_counts(live):
    item = live.items()[0]
    post(live, {"user": "n", "item": item, "time": time.time() + 60})
    assert had(live, user="n") == had(live, user="n", at="now") == {item}


def test_types_are_read_by_the_models_rule_and_stored_as_given(live, store):
    a, b, c = live.items(k=3)
    events = [{"item": a, "event": "ThumbsDown"}, {"item": b, "event": "hover"}, {"item": c}]
    post(live, *(event | {"user": "n", "context": {"page": "home"}} for event in events))
    assert had(live, user="n") == {c}
    assert {a, b} & set(live.items(user="n", k=1000)) == {b}
    assert [event.event for event in stored(store)] == ["ThumbsDown", "hover", None]
    assert json.loads(stored(store)[0].context) == {"page": "home"}


def test_a_guests_events_become_the_users(live):
    a, b = live.items(k=2)
    post(live, {"session": "s", "item": a})
    assert (had(live, session="s"), had(live, user="n")) == ({a}, set())
    post(live, {"session": "s", "user": "n", "item": b})
    assert had(live, user="n") == had(live, session="s") == {a, b}


def test_a_new_item_is_listed_and_filtered_until_it_is_deleted(live):
    assert put(live, {"item": "new", "title": "Brand New", "price": 0.25, "shelf": "A"}) == {"accepted": 1}
    for condition in ("price<1", "shelf=A"):
        (listed,) = live.ask("/recommend", user="u1", filter=condition)["items"]
        assert (listed["item"], listed["title"]) == ("new", "Brand New")
    assert live.ask("/similar", item="new")["items"]
    put(live, {"item": "new", "price": 99})
    assert live.items(filter=["price>50", "shelf=A"]) == ["new"]
    assert "price" in put(live, {"item": "other", "price": "dear"}, status=422)["detail"]
    assert "items[1].item" in put(live, {"item": "other"}, {"title": "No id"}, status=422)["detail"]
    old = live.items()[0]
    for item in ("new", old):
        assert live.delete(f"/items/{item}").json() == {"item": item}
    assert not {"new", old, "other"} & set(live.items(k=1000))
    put(live, {"item": "new"})
    assert live.items(filter="price>50") == ["new"]


def test_a_stock_list_and_an_item_table_hold_for_later_items(serve, blend_file, store, tmp_path):
    old = neuralcf.load(blend_file).data.items.ids[0]
    (stock := tmp_path / "stock.txt").write_text(f"{old}\nclicked\nput\n")
    (table := tmp_path / "items.csv").write_text(f"item,price\n{old},5.5\nclicked,7.5\nput,9.5\n")
    client = serve(blend_file, store=store, only_file=stock, item_features=table)
    post(client, {"user": "n", "item": "clicked"}, {"user": "n", "item": "sold out"})
    put(client, {"item": "put", "price": 0.5})
    assert set(client.items(k=1000)) == {old, "clicked", "put"}
    assert (client.items(filter="price>6"), client.items(filter="price<1")) == (["clicked"], ["put"])
    stock.write_text("clicked\n")
    client.until(lambda state: state["offered"] == 1)
    assert client.items() == ["clicked"]


def test_a_deleted_user_is_gone_from_every_answer_and_from_the_store(serve, live, blend_file, store):
    user = next(one["user"] for one in live.ask("/similar", user="u2")["users"] if len(one["user"]) > 2)
    a, b = live.items(user=user, k=2)
    events = [{"session": "visit-1", "item": a, "id": "e1"}, {"session": "visit-1", "user": user, "item": b}]
    post(live, *events, {"user": "stays", "item": a})
    assert live.ask("/page/results")["results"]["lists"] == 1
    assert live.delete(f"/users/{user}").json() == {"user": user, "events": 2}
    assert post(live, events[0], {"user": user, "item": a, "time": time.time() - 60})["accepted"] == 0
    for file in Path(store).parent.glob("events.db*"):  # the requests below record new lists for these ids
        assert user.encode() not in file.read_bytes() and b"visit-1" not in file.read_bytes()
    for client in (live, serve(blend_file, store=store)):
        assert had(client, user=user) == had(client, session="visit-1") == set()
        assert client.items(user=user) == client.items(user="stranger")
        for path, body in (("/similar", {"user": "u2"}), ("/audience", {"item": a})):
            assert user not in [one["user"] for one in client.ask(path, k=1000, **body)["users"]]
        client.ask("/similar", 422, user=user)
        client.ask("/page/history", 422, user=user)
        assert client.ask("/page/search", side="user", text=user)["total"] == 0
        scored = client.ask("/predict", pairs=[{"user": one, "item": a} for one in (user, "stranger")])
        assert scored["pairs"][0]["score"] == scored["pairs"][1]["score"]
    assert [event.user for event in stored(store)] == ["stays"]
    post(live, {"user": user, "item": a})
    assert had(live, user=user) == had(serve(blend_file, store=store), user=user) == {a}


def test_odd_ids_stay_text_in_every_route(live, store):
    for id_ in [
        "a/b",
        "/",
        "a%2Fb",
        'it\'s "x"',
        "'); DROP TABLE neuralcf_events; --",
        "김밥?#",
        "007",
        "a\\\tb",
        "{id}",
    ]:
        put(live, {"item": id_, "title": id_})
        post(live, {"user": id_, "session": id_, "item": id_, "id": id_})
        assert had(live, user=id_) == {id_} and stored(store)[0][:4] == (id_,) * 4
        assert live.delete(f"/items/{quote(id_, safe='')}").json() == {"item": id_}
        assert id_ not in live.items(k=1000)
        assert live.delete(f"/users/{quote(id_)}").json() == {"user": id_, "events": 1}
    assert [live.delete(path).status_code for path in ("/users/", "/users/%FF", "/items/%00")] == [422] * 3


def test_servers_that_share_a_store_agree_with_each_other_and_after_a_restart(serve, blend_file, store):
    servers = [serve(blend_file, store=store) for _ in range(2)]
    items = servers[0].items(k=30)

    def send(number):  # each event goes to both servers
        event = {"user": f"n{number % 120 // 30}", "item": items[number % 30], "id": number % 120}
        return post(servers[number // 120], event)["accepted"]

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(send, sorted(range(240), key=lambda number: number % 120))) == 120
    for client in [*servers, serve(blend_file, store=store)]:
        if not store.startswith("postgresql"):
            assert had(client, user="n3") == set(items)
        assert client.until(lambda state: state["store"]["events"] >= 120)["store"]["events"] == 120
        assert client.items(user="n1") == servers[0].items(user="n1")


def test_a_replay_over_http_gives_the_lists_of_live(live, blend_file, film_log):
    library, start = neuralcf.Live(blend_file), film_log["time"].max()
    for number, row in enumerate(film_log.sample(25, random_state=0).itertuples()):
        at = (pd.Timestamp(start) + pd.Timedelta(minutes=number + 1)).isoformat()
        if number:
            assert live.items(user=row.user, at=at) == library.recommend(row.user, at=at)["item"].tolist()
        event = {"user": row.user, "item": f"new {number % 3}" if number % 2 else row.item, "time": at}
        assert post(live, event) == library.record([event])


def test_an_event_within_the_models_log_is_stored_and_not_counted_again(live, store):
    answer = post(live, {"user": "n", "item": live.items()[0], "time": "2001-01-01"})
    assert "taken to hold 1 event" in answer["notices"][0]
    assert had(live, user="n") == set() and len(stored(store)) == 1


def test_floods_meet_limits(live, monkeypatch):
    monkeypatch.setattr(follower, "MOST_NEW_ITEMS_OF_VISITOR", 5)
    monkeypatch.setattr(memory, "MOST_NEW_ITEMS", 8)
    post(live, *({"user": "robot", "item": f"x{n}"} for n in range(5)))
    live.items()
    assert "one visitor may bring 5" in post(live, {"user": "robot", "item": "x5"}, status=422)["detail"]
    assert (
        "takes 8 items" in post(live, *({"user": n, "item": f"y{n}"} for n in range(4)), status=422)["detail"]
    )
    last = live.items(k=1000)[-1]
    post(live, *[{"user": "robot", "item": last}] * 1000)
    post(live, *({"user": n, "item": "x0"} for n in range(20)))
    assert live.items(k=1000).index("x0") < live.items(k=1000).index(last)


def test_writes_need_the_key_and_a_browsers_own_site(serve, s_file, tmp_path, monkeypatch):
    monkeypatch.setenv("NEURALCF_API_KEY", "secret")
    client, key = serve(s_file, store=tmp_path / "events.db"), {"X-API-Key": "secret"}
    event = {"events": [{"user": "n", "item": "i"}]}
    for write in [("POST", "/events"), ("PUT", "/items"), ("DELETE", "/items/i"), ("DELETE", "/users/n")]:
        assert client.request(*write, json=event).status_code == 401
        for header in ({"Sec-Fetch-Site": "cross-site"}, {"Origin": "http://other.example"}):
            assert client.request(*write, json=event, headers=key | header).status_code == 403
    own = {"Origin": str(client.base_url).rstrip("/")}
    assert client.post("/events", json=event, headers=key | own).status_code == 200
    assert {file.stat().st_mode & 0o777 for file in tmp_path.glob("events.db*")} == {0o600}


def test_a_server_with_no_store_names_the_flag(serve, s_file):
    client = serve(s_file, from_shell=True)
    assert "--store" in post(client, {"user": "n", "item": "i"}, status=409)["detail"]
    assert client.delete("/users/n").status_code == 409
    assert "only a live model or a store" in client.ask("/recommend", session="s")["notices"][0]
    assert client.post("/explain", json={"session": "s", "item": client.items()[0]}).status_code != 500
    assert client.get("/health").json() == {"status": "ok"}


def test_a_store_of_another_log_or_a_later_release_is_refused(serve, live, s_file, store):
    post(live, {"user": "n", "item": live.items()[0]})
    with pytest.raises(neuralcf.NeuralCFError, match="belongs to another log"):
        serve(s_file, store=store)
    opened = open_store(store)
    with opened.database.writing() as connection:
        connection.execute(tables.head.update().values(version=99))
    opened.close()
    with pytest.raises(neuralcf.NeuralCFError, match="version 99, from a later release"):
        serve(s_file, store=store)
    post(live, {"user": "n", "item": "i"}, status=503)


def test_lists_go_on_while_postgresql_is_down_and_it_recovers(
    serve, blend_file, postgresql_for_stores, tmp_path
):
    model = neuralcf.load(blend_file)
    client = serve(model, store=postgresql_for_stores.url)
    a, b = client.items(k=2)
    post(client, {"user": "n", "item": a})
    assert had(client, user="n") == {a}
    postgresql_for_stores.stop()
    try:
        refused = client.post("/events", json={"events": [{"user": "n", "item": b}]})
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert client.get("/health").json() == {"status": "degraded", "store": "down"}
        assert had(client, user="n") == {a}
        neuralcf.ItemKNN().fit(model.data.to_frame(), validation=False).save(tmp_path / "served.ncf")
        problems = client.until(lambda state: "model" in state["problems"])["problems"]
        assert "s3cret" not in str(problems)
    finally:
        postgresql_for_stores.start()
    eventually(lambda: client.get("/health").json() == {"status": "ok", "store": "ok"})
    post(client, {"user": "n", "item": b})
    assert client.get("/info").json()["model"] == "itemknn" and had(client, user="n") == {a, b}


def test_a_full_disk_refuses_writes_and_loses_nothing(serve, blend_file, tmp_path):
    pages = [40]

    def limit(connection):
        connection.exec_driver_sql(f"PRAGMA max_page_count = {pages[0]}")

    sa.event.listen(sa.Engine, "engine_connect", limit)
    try:
        client = serve(blend_file, store=tmp_path / "events.db")
        batch = [{"user": f"visitor {n}", "item": "i"} for n in range(500)]
        statuses = [client.post("/events", json={"events": batch}).status_code for _ in range(10)]
        assert (statuses[0], statuses[-1]) == (200, 503) and client.items()
        pages[0] = 10**6
        post(client, *batch)
    finally:
        sa.event.remove(sa.Engine, "engine_connect", limit)
    assert len(stored(tmp_path / "events.db")) == 500 * (statuses.count(200) + 1)
