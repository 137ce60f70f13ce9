"""Training and updating from a store, on both databases."""

import json
import time

import numpy as np
import pandas as pd
import pytest

import neuralcf
from neuralcf.cli import main
from neuralcf.data.feedback import Kind
from neuralcf.io.datasets.generated import demo_log

pytestmark = pytest.mark.filterwarnings("ignore:The log runs from", "ignore:The model's log is taken")


@pytest.fixture(scope="module")
def log():
    log = demo_log()
    return log[log["user"].str[1:].astype(int) <= 40][["user", "item", "time"]].reset_index(drop=True)


def knn(data, **options):
    return neuralcf.train(data, "itemknn", validation=False, threads=1, **options)


def had(model, user=None, **who):
    return set(model.recommend(user, seen="only", k=1000, **who)["item"])


def in_memory(model, store):
    return neuralcf.Live(model, store)._memory.state.recorded.size


def test_no_event_counts_twice_or_is_lost_over_updates_and_a_rollback(log, store, tmp_path):
    (first := knn(log)).save(path := tmp_path / "m.ncf")
    a, b, c = first.data.items.ids[:3]
    live = neuralcf.Live(first, store)
    live.record(
        [
            {"user": "n", "item": a},
            {"user": "n", "item": "new"},
            {"user": "n", "item": a, "time": "2001-01-01"},
        ]
    )
    neuralcf.load(path).update(store=store).save(path)
    live.record(
        [{"user": "n", "item": b, "time": time.time() - 3600}]
    )  # it is late, and older than the others
    second = neuralcf.load(path)
    assert (len(second.data), had(second, "n")) == (len(log) + 2, {a, "new"})
    assert (in_memory(second, store), in_memory(first, store)) == (1, 3)
    live.record([{"user": "n", "item": c}])
    for model in (second, first):
        assert len(model.update(store=store).update(store=store).data) == len(log) + 4
        assert (had(model, "n"), in_memory(model, store)) == ({a, b, c, "new"}, 0)


def test_an_export_holds_every_event_up_to_its_last_time(log, store):
    log = log.sort_values("time")
    model, sent = knn(log[:-60]), log[-60:]
    neuralcf.Live(model, store).record(sent)
    export = log[:-20].assign(
        time=log["time"][:-20] + pd.Timedelta(milliseconds=1) * log.index[:-20].isin(sent.index).astype(int)
    )
    assert in_memory(knn(export), store) == 20
    for later in (knn(export, store=store), knn(log[:-60]).update(export, store=store, gate=False)):
        assert (len(later.data), in_memory(later, store)) == (len(log), 0)
    from_store = knn(log[:-60], store=store)
    neuralcf.Live(model, store).record([{"user": "n", "item": "new", "time": "2026-01-01"}])
    assert in_memory(from_store, store) == 1
    assert (
        in_memory(
            from_store.update(pd.DataFrame([{"user": "n", "item": "new", "time": "2026-01-02"}]), gate=False),
            store,
        )
        == 0
    )


@pytest.mark.parametrize("columns", [["user", "item", "time"], ["user", "item"]])
def test_deleted_users_and_items_leave_the_model_and_stay_out(log, store, columns):
    log = log[columns]
    model, item = knn(log), log["item"].mode()[0]
    kept = log[(log["user"] != "u7") & (log["item"] != item)]
    live = neuralcf.Live(model, store)
    live.record([{"user": "u7", "item": "x"}, {"user": "n", "item": item}])
    live.forget_user("u7")
    live.remove_items(item)
    for later in (knn(log).update(store=store), knn(log, store=store), knn(log).update(log, store=store)):
        assert "u7" not in later.data.users and item not in later.data.items
        assert len(later.data) == len(kept)
    assert "u7" not in knn(log).update(store=store).update(log, gate=False).data.users
    live.record([{"user": "u7", "item": (other := kept["item"].iloc[0])}])
    assert had(neuralcf.Live(knn(log), store), "u7") == had(model.update(store=store), "u7") == {other}
    assert had(neuralcf.Live(model, store), "u7") == had(model.update(store=store), "u7") == {other}
    assert "u7" not in model.update(store=store, forget_user="u7").data.users
    assert "u7" not in knn(log, store=store).data.users


def test_an_update_judges_events_as_the_live_model_did_and_keeps_guests(log, store, tmp_path):
    model = knn(log)
    a, b, c, d = model.data.items.ids[:4]
    live = neuralcf.Live(model, store)
    live.record(
        [
            {"user": "n", "item": item, "event": kind}
            for item, kind in ((a, None), (b, "hover"), (c, "Dislike"))
        ]
    )
    live.record(
        [
            {"session": "s1", "item": d},
            {"session": "s2", "item": d},
            {"session": "s2", "user": "m", "item": a},
        ]
    )
    model.update(store=store).save(tmp_path / "m.ncf")
    data = neuralcf.load(tmp_path / "m.ncf").fitted.data
    assert data.feedback.kind[len(log) :][:3].tolist() == [Kind.POSITIVE, Kind.NEUTRAL, Kind.NEGATIVE]
    assert (data.feedback.kind[: len(log)] == Kind.POSITIVE).all() and data.sizes["guest_events"] == 1
    live = neuralcf.Live(model, store)
    assert (had(live, "m"), had(live, session="s1")) == ({a, d}, {d})
    live.record([{"session": "s1", "user": "k", "item": b}])
    assert had(model.update(store=store), "k") == {b, d}
    assert len(model.update(log.assign(user="z")[:3], gate=False).fitted.data) == len(log) + 10


def test_the_stores_where_is_not_the_trainings_and_ratings_and_context_are_learned(log, store):
    rated = log.assign(
        stars=log.index % 5 + 1, device=["tv", "phone"] * (len(log) // 2) + ["tv"] * (len(log) % 2), paid=1
    )
    with pytest.warns(neuralcf.NeuralCFWarning):
        model = knn(rated, where="paid = 1", context_col="device")
    a, b = model.data.items.ids[:2]
    context = {"Device": "watch", "page": "home"}
    neuralcf.Live(model, store).record(
        [{"user": "n", "item": a, "rating": 1, "context": context}, {"user": "n", "item": b}]
    )
    added = model.update(store=store).data.to_frame()[-2:]
    assert (added["rating"].iloc[0], added["device"].iloc[0]) == (1, "watch")
    assert model.data.feedback.kind[-2:].tolist() == [Kind.NEGATIVE, Kind.POSITIVE]
    assert had(neuralcf.Live(knn(log), store), "n") == {b}  # with no scale, the rating is no like


def test_the_default_model_learns_put_items_and_new_events(log, tmp_path):
    store, items = tmp_path / "events.db", pd.DataFrame({"item": log["item"].unique()}).assign(price=2.5)
    model = neuralcf.train(log, item_features=items, settings={"epochs": 1, "factors": 8}, threads=1)
    live, old = neuralcf.Live(model, store), log["item"][0]
    live.put_items(
        pd.DataFrame(
            {"item": ["new", old], "title": ["Brand New", None], "price": [9.5, 0.5], "shelf": ["A", None]}
        )
    )
    live.record([{"session": "s", "item": old, "event": "view"}, {"user": "u3", "item": "clicked"}])
    live.remove_items(log["item"][1])
    live.forget_user("u5")
    model.update(store=store, threads=1).save(tmp_path / "m.ncf")
    for later in (neuralcf.load(tmp_path / "m.ncf"), neuralcf.Live(tmp_path / "m.ncf", store)):
        listed = later.recommend("u1", filter=["price>5", "shelf=A"])
        assert listed[["item", "title"]].to_numpy().tolist() == [["new", "Brand New"]]
        assert later.recommend("u1", filter="price<1", seen="include")["item"].tolist() == [old]
        assert "clicked" in had(later, "u3")


def test_the_commands_train_from_a_store_alone(log, store, tmp_path, capsys):
    live = neuralcf.Live(knn(log[:50]), store)
    live.record([{"user": user, "item": item} for user, item in zip(log["user"], log["item"], strict=True)])
    live.record([{"session": "s", "item": "x", "event": "view"}])
    live.put_items({"item": "x", "title": "The X", "price": 1.5})
    path = str(tmp_path / "m.ncf")
    assert main(["train", "--store", store, "-o", path, "-m", "itemknn", "--json"]) == 0
    trained = capsys.readouterr().out
    assert (json.loads(trained)["events"], json.loads(trained)["guest_events"]) == (len(log), 1)
    assert (
        "s3cret" not in trained and in_memory(path, store) == 0 and "The X" in neuralcf.load(path).data.titles
    )
    live.record([{"user": "n", "item": "x"}])
    assert main(["update", path, "--store", store, "-o", path]) == 0
    assert "Learned 1 new event, 1 new user" in capsys.readouterr().out


def test_a_missing_store_or_one_of_another_log_is_refused(log, store):
    with pytest.raises(neuralcf.NeuralCFError, match="no store"):
        knn(log).update(store=store)
    live = neuralcf.Live(knn(log), store)
    with pytest.raises(neuralcf.NeuralCFError, match="no events yet"):
        knn(None, store=store)
    live.record([{"user": "n", "item": log["item"][0]}])
    other = log.assign(item="other " + log["item"])
    for attempt in (lambda: knn(other, store=store), lambda: knn(other).update(store=store)):
        with pytest.raises(neuralcf.NeuralCFError, match="belongs to another log"):
            attempt()


@pytest.mark.parametrize(
    "form", ["order", "clock", "sessions", "weights", "min_rating", "all_likes", "shop", "ratings"]
)
def test_every_form_of_log_goes_round_the_loop(log, form, tmp_path):
    stars, store = log.assign(rating=log.index % 5 + 1), tmp_path / "events.db"
    table, options = {
        "order": (log[["user", "item"]], {"time_format": "order"}),
        "clock": (log.assign(time=log["time"].dt.strftime("%a %H:%M")), {}),
        "sessions": (log.rename(columns={"user": "session"}), {}),
        "weights": (log.assign(plays=2), {"weight_col": "plays"}),
        "min_rating": (stars, {"min_rating": 4}),
        "all_likes": (stars, {"all_likes": True}),
        "shop": (
            log.assign(event=np.where(log.index % 3, "view", "purchase"), session=log["user"] + "s"),
            {},
        ),
        "ratings": (stars, {"task": "ratings", "settings": {"epochs": 1, "factors": 4}}),
    }[form]
    table.to_csv(export := tmp_path / "export.csv", index=False)
    export.chmod(0o644)

    def train(**more):
        name = "mf" if form == "ratings" else "itemknn"
        return neuralcf.train(export, name, validation=False, threads=1, **options, **more)

    model, (a, b) = train(), log["item"].unique()[:2]
    live, rating = neuralcf.Live(model, store), {"rating": 5} if form == "ratings" else {}
    live.record([{"session": "s", "item": a} | rating, {"session": "s", "user": "n", "item": b} | rating])
    live.record([{"session": "t", "item": a, "event": "share"}])
    assert had(live, "n") == {a, b}
    for later in (model.update(store=store, threads=1), train(store=store)):
        later.save(path := tmp_path / "m.ncf")
        assert (had(neuralcf.Live(path, store), "n"), in_memory(path, store)) == ({a, b}, 0)
        assert len(later.fitted.data) == len(log) + 3 and not path.stat().st_mode & 0o077


def test_files_of_items_and_of_events_go_into_a_store(log, store, tmp_path):
    model = knn(log.assign(clicked=1), label_col="clicked")
    a, b, c = model.data.items.ids[:3]
    (items := tmp_path / "items.csv").write_text(f"Item;Title;Price\n{a};Tea;£1.50\n{b};Pot;£9.50\n")
    rows = "".join(f"n,{item},2026-01-01,{label}\n" for item, label in ((a, 1), (b, 0), (c, -1)))
    (events := tmp_path / "events.csv").write_text(f"user,item,time,clicked\n{rows}")
    for live in (neuralcf.Live(model), neuralcf.Live(model, store)):
        live.put_items(items)
        assert live.record(events)["accepted"] == 3
        assert live.recommend("u1", filter="price<5", seen="include")["title"].tolist() == ["Tea"]
        assert had(live, "n") == {a} and {b, c} & set(live.recommend("n", k=1000)["item"]) == {b}
    assert had(model.update(store=store), "n") == {a}


def test_a_deleted_users_session_leaves_a_log_that_has_sessions_alone(log, store):
    model = knn(log.rename(columns={"user": "session"}))
    live = neuralcf.Live(model, store)
    live.record([{"session": "u7", "user": "ann", "item": log["item"][0]}])
    live.forget_user("ann")
    assert not had(neuralcf.Live(model, store), session="u7")
    assert "u7" not in model.update(store=store).data.users


def test_stored_events_that_an_export_lacks_are_counted_as_left_out(log, store):
    model, now = knn(log), time.time()
    a, b, c = model.data.items.ids[:3]
    neuralcf.Live(model, store).record([{"user": "n", "item": one, "time": now - 600} for one in (a, b, c)])
    export = pd.DataFrame({"user": ["n"], "item": [a], "time": [pd.Timestamp(now - 60, unit="s")]})
    with pytest.warns(neuralcf.NeuralCFWarning, match="Left out 2 stored events"):
        model.update(export, store=store, gate=False)
    with pytest.warns(neuralcf.NeuralCFWarning, match="Left out 2 stored events"):
        recent = log.assign(time=log["time"] + (export["time"][0] - log["time"].max()))
        knn(pd.concat([recent, export]), store=store)


def test_a_session_that_the_model_has_learned_still_belongs_to_whoever_logs_in(log, store):
    model = knn(log.assign(session=log["user"] + log["time"].dt.strftime(" %F")))
    a, b, c = model.data.items.ids[:3]
    events = [{"session": "guest", "item": a}, {"session": "hers", "user": "ann", "item": b}]
    neuralcf.Live(model, store).record(events)
    live = neuralcf.Live(model.update(store=store), store)
    assert had(live, "carl", session="guest") == had(live, "null", session="guest") == {a}
    assert had(live, session="hers") == {b}
    live.record([{"session": "guest", "user": "carl", "item": c}])
    assert had(live, "carl") == had(live, session="guest") == {a, c}
    live.forget_user("carl")
    live.forget_user("ann")
    assert had(live, session="guest") == had(live, session="hers") == set()
