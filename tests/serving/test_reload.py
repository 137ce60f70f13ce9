"""Files are replaced under a running server."""

import gc
import shutil
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from logs import log_of

import neuralcf
from neuralcf.core.files import fingerprint
from neuralcf.recommender import resolve
from neuralcf.serving import reload
from neuralcf.serving.metrics import Metrics
from neuralcf.serving.reload import Reloader


def favouring(item):
    """A model that offers u2 this item alone."""
    return neuralcf.Popular().fit(log_of([("u1", "a"), ("u2", "a"), ("u1", item)]), validation=False)


def put(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


def test_no_request_is_dropped_over_swaps(serve, tmp_path):
    favouring("x0").save(path := tmp_path / "live.ncf")
    client, done = serve(path), threading.Event()

    def keep_asking():
        lists = [client.items(user="u2")]
        while not done.is_set():
            lists.append(client.items(user="u2"))
        return lists

    with ThreadPoolExecutor(2) as pool:
        askers = [pool.submit(keep_asking) for _ in range(2)]
        try:
            for swap in (1, 2, 3):
                favouring(f"x{swap}").save(path)
                client.until(lambda state, swap=swap: state["swaps"] == swap)
                assert client.items(user="u2") == [f"x{swap}"]
        finally:
            done.set()
    for asker in askers:
        assert len(asker.result()) > 3
        assert asker.result() == sorted(asker.result())


def test_a_bad_model_file_leaves_the_old_model_and_shows(serve, s_file, tmp_path, caplog):
    client = serve(path := shutil.copy(s_file, tmp_path / "live.ncf"))
    for damage, cause in [
        (lambda: path.write_bytes(s_file.read_bytes()[:200]), "not a valid"),
        (path.unlink, "Cannot read"),
    ]:
        damage()
        client.until(lambda state, cause=cause: cause in state["problems"].get("model", ""))
        assert client.items(user="u2") == ["d"]
        assert client.get("/health").json() == {"status": "stale"}
        assert 'neuralcf_file_stale{file="model"} 1.0' in client.get("/metrics").text
    favouring("x").save(path)
    assert client.until(lambda state: state["swaps"] == 1)["problems"] == {}
    assert (client.items(user="u2"), client.get("/health").json()) == (["x"], {"status": "ok"})
    assert 'neuralcf_file_stale{file="model"} 0.0' in client.get("/metrics").text
    assert 2 <= caplog.text.count("Still serving") <= 3


def test_a_model_that_loads_but_cannot_score_is_refused(serve, s_file, tmp_path, monkeypatch):
    client, broken = serve(path := shutil.copy(s_file, tmp_path / "live.ncf")), favouring("x")
    broken.fitted.scorer.score = lambda query, items: np.full((len(query), 2), np.nan)
    monkeypatch.setattr(reload, "load", lambda path: broken)
    broken.save(path)
    assert "gives no lists" in client.until(lambda state: state["problems"])["problems"]["model"]
    assert client.items(user="u2") == ["d"]


def test_a_model_is_warm_when_it_is_served_and_freed_when_it_is_replaced(
    serve, film_file, tmp_path, monkeypatch
):
    loaded, indexed, warm_up = [], [], reload.warm_up

    def warm_up_and_record(state, fields_asked):
        indexed.append(set(state.search_indexes))
        warm_up(state, fields_asked)

    def load(path):
        model = neuralcf.load(path)
        scorer = model.fitted.scorer
        scorer.itself = scorer  # as a fold-in's tables refer back to their scorer
        loaded.append((weakref.ref(model.fitted), weakref.ref(scorer)))
        return model

    monkeypatch.setattr(reload, "load", load)
    monkeypatch.setattr(reload, "warm_up", warm_up_and_record)
    client = serve(path := shutil.copy(film_file, tmp_path / "live.ncf"))
    client.ask("/explain", 422, user="u1", item="ghost")
    client.items(user="u1", at="2024-03-01")
    gc.disable()
    try:
        neuralcf.load(film_file).save(path)
        client.until(lambda state: state["swaps"] == 1 and all(held() is None for held in loaded[0]))
    finally:
        gc.enable()
    fitted = loaded[1][0]()
    assert {"similar items", "similar users"} <= set(fitted._cache)
    assert indexed == [{"user", "item", "context.device"}] * 2
    assert {"changes", "latest"} <= set(vars(fitted.algorithm.network.inputs.trend))


def test_stock_lists_hold_for_every_request_and_follow_their_files(serve, film_file, tmp_path):
    put(only := tmp_path / "only.txt", "item\nf1\nf2\nf3\nf4\nghost\n")
    put(exclude := tmp_path / "exclude.txt", "f4\n")
    client = serve(film_file, only_file=only, exclude_file=exclude)

    def offered(**fields):
        return sorted(client.items(user="u1", seen="include", **fields))

    assert offered() == ["f1", "f2", "f3"]
    assert offered(only=["f2", "f3", "f4", "f5"], exclude=["f3"]) == ["f2"]
    assert {entry["item"] for entry in client.ask("/similar", item="f1")["items"]} == {"f2", "f3"}
    put(only, "")
    assert "no item" in client.until(lambda state: state["problems"])["problems"]["only_file"]
    put(exclude, "\n")
    assert set(client.until(lambda state: state["offered"] == 4)["problems"]) == {"only_file"}
    assert offered() == ["f1", "f2", "f3", "f4"]
    put(only, "f7\n")
    client.until(lambda state: state["offered"] == 1 and not state["problems"])
    assert offered() == ["f7"]


def test_excluded_items_stay_out_until_a_blank_line_clears_them(serve, s_file, tmp_path):
    put(exclude := tmp_path / "exclude.txt", "")
    client = serve(s_file, exclude_file=exclude)
    put(exclude, "a\n")
    client.until(lambda state: state["swaps"] == 1)
    put(exclude, "")
    assert "no bytes" in client.until(lambda state: state["problems"])["problems"]["exclude_file"]
    assert "a" not in client.items(user="zed")
    assert client.get("/health").json()["status"] == "stale"
    put(exclude, "\n")
    client.until(lambda state: state["swaps"] == 2 and not state["problems"])
    assert "a" in client.items(user="zed")


def test_a_later_worker_does_not_start_from_an_emptied_exclude_file(s_file, tmp_path):
    put(exclude := tmp_path / "exclude.txt", "a\n")
    paths, first = {"model": s_file, "exclude_file": exclude}, fingerprint(exclude)
    put(exclude, "")
    with pytest.raises(neuralcf.NeuralCFError, match="no bytes"):
        Reloader(paths, False, 1, Metrics(paths), None, first).start()


@pytest.mark.parametrize("still_readable", [True, False])
def test_a_stock_list_holds_for_the_next_models_items(serve, s_file, tmp_path, still_readable):
    put(exclude := tmp_path / "exclude.txt", "x\n")
    client = serve(path := shutil.copy(s_file, tmp_path / "live.ncf"), exclude_file=exclude)
    if not still_readable:
        exclude.unlink()
    favouring("x").save(path)
    client.until(lambda state: state["swaps"] == 1)
    assert client.items(user="u2", seen="include") == ["a"]


def test_a_new_model_is_prepared_for_diversity_only_if_clients_ask_for_it(
    serve, film_file, tmp_path, monkeypatch
):
    prepared, item_profiles = [], resolve.item_profiles
    monkeypatch.setattr(resolve, "item_profiles", lambda data: prepared.append(1) or item_profiles(data))
    client = serve(path := shutil.copy(film_file, tmp_path / "live.ncf"))
    neuralcf.load(film_file).save(path)
    client.until(lambda state: state["swaps"] == 1)
    assert not prepared
    client.items(user="u1", diversity=0.3)
    neuralcf.load(film_file).save(path)
    client.until(lambda state: state["swaps"] == 2)
    assert len(prepared) == 2


@pytest.mark.parametrize("form", ["plain", "order", "clock", "sessions", "stars"])
@pytest.mark.parametrize("has_store", [False, True])
def test_the_blend_of_every_form_of_log_warms_up_and_answers(serve, film_log, form, has_store, tmp_path):
    log = film_log[["user", "item", "time"]][:600]
    table, options = {
        "plain": (log[["user", "item"]], {}),
        "order": (log[["user", "item"]], {"time_format": "order"}),
        "clock": (log.assign(time=pd.to_datetime(log["time"]).dt.strftime("%a %H:%M")), {}),
        "sessions": (log.rename(columns={"user": "session"}), {}),
        "stars": (log.assign(rating=log.index % 5 + 1), {}),
    }[form]
    model = neuralcf.train(
        table, settings={"epochs": 1, "factors": 4}, validation=False, threads=1, **options
    )
    model.save(path := tmp_path / "m.ncf")
    client = serve(path, **({"store": tmp_path / "events.db"} if has_store else {}))
    user, item = log["user"].iloc[0], log["item"].iloc[0]
    if has_store:
        client.ask("/events", events=[{"user": user, "item": "a new item"}])
    for asked in ({"user": user}, {"history": [item]}, {"basket": [item]}, {}):
        assert len(client.ask("/recommend", k=3, **asked)["items"]) == 3
    assert client.ask("/similar", item=item)["items"]
    assert client.ask("/explain", user=user, item=log["item"].iloc[-1])["summary"]
