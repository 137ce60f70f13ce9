import copy
import warnings

import numpy as np
import pandas as pd
import pytest
from nights import days

import neuralcf
from neuralcf.data.features.trend import DAY
from neuralcf.data.spans import usual_span


def with_row(log, time):
    return pd.concat([log, pd.DataFrame({"user": ["u1"], "item": ["i239"], "time": [pd.Timestamp(time)]})])


def lists(model):
    return model.recommend(["u2", "u3"])["item"].tolist()


def test_a_row_from_2099_in_an_update_is_named_and_moves_no_list():
    model = neuralcf.train(days(0, 40), "trending", validation=False)
    clean = copy.copy(model).update(days(40, 41))
    with pytest.warns(neuralcf.NeuralCFWarning, match="1 row far outside.*'u1', item 'i239', 2099-01-01"):
        model.update(with_row(days(40, 41), "2099-01-01"))
    assert lists(model) == lists(clean)
    assert model.info()["last_event"] == clean.info()["last_event"]


def test_a_row_from_1970_stretches_no_half_life():
    def half_lives(log):
        return neuralcf.train(log, "context-ncf", validation=False, settings={"epochs": 1}).info()["settings"]

    with pytest.warns(neuralcf.NeuralCFWarning, match="1970-01-01"):
        assert half_lives(with_row(days(0, 10), "1970-01-01")) == half_lives(
            with_row(days(0, 10), "2026-03-01")
        )


@pytest.mark.parametrize("name", ["trending", "blend"])
def test_one_long_invoice_of_next_year_gives_the_lists_of_one_dated_rightly(name, tmp_path, monkeypatch):
    def updated(time):
        invoice = pd.DataFrame({"user": "u1", "item": [f"i{239 - n}" for n in range(25)], "time": time})
        copy.copy(model).update(invoice, threads=1).save(tmp_path / "m.ncf")
        return neuralcf.load(tmp_path / "m.ncf")

    log = days(0, 6)
    model = neuralcf.train(log, name, validation=False, settings={"epochs": 1} if name == "blend" else {})
    with pytest.warns(neuralcf.NeuralCFWarning, match="25 rows far outside"):
        wrong = updated(pd.Timestamp("2027-03-06"))
    # A rightly dated invoice would also refit a blend's weights, which rows with stray dates must never do.
    monkeypatch.setattr("neuralcf.recommender.update._later_rows", lambda *_: None)
    assert wrong.recommend().equals(updated(log["time"].max() + pd.Timedelta(1, "us")).recommend())
    assert wrong.data.to_frame()["time"].max().year == 2027


def test_real_rows_after_a_pause_keep_their_dates_and_are_learned_once():
    model = neuralcf.train(days(0, 10), "trending", validation=False)
    with pytest.warns(neuralcf.NeuralCFWarning, match="2 rows far outside"):
        model.update(days(40, 41)[:2])
    with warnings.catch_warnings(action="error"):
        info = model.update(days(40, 41)).info()
    assert (info["update"]["new_events"], info["last_event"][:10]) == (298, "2026-04-10")


@pytest.mark.parametrize(
    ("more", "users", "span"),
    [
        ([], [], (0, 99)),
        ([105], [0], (0, 105)),
        ([-50], [0], (-50, 99)),
        ([130] * 500, [0] * 500, (0, 99)),
        ([130] * 25, range(25), (0, 130)),
        (range(300, 400), [0] * 100, (0, 99)),
        ([900] * 300, range(300), (0, 900)),
        ([-20_000] * 100, range(100), (0, 99)),
        ([400, 9000, -20_000], [0, 1, 2], (0, 99)),
    ],
    ids=[
        "plain",
        "a quiet week",
        "a slow start",
        "one long invoice",
        "a real day after a pause",
        "one wrong clock",
        "a second season",
        "a default date",
        "both ends",
    ],
)
def test_only_the_dates_of_a_few_users_beyond_a_long_gap_are_stray(more, users, span):
    time = np.concatenate([np.repeat(np.arange(100), 30), more]).astype(np.int64) * int(DAY)
    user = np.concatenate([np.arange(3000) % 300, users]).astype(np.int32)
    assert usual_span(time, user, None) == (span[0] * DAY, span[1] * DAY)


@pytest.mark.filterwarnings("ignore::neuralcf.NeuralCFWarning")
def test_stray_rows_keep_their_order_so_that_the_latest_still_decides():
    rows = [("u1", "gift", "2099-01-02", "like"), ("u1", "gift", "2099-01-01", "dislike")]
    rows += [("u1", "dud", "2099-01-02", "dislike"), ("u1", "dud", "2099-01-01", "like")]
    late = pd.DataFrame(rows, columns=["user", "item", "time", "event"]).astype({"time": "datetime64[us]"})
    data = neuralcf.read(pd.concat([days(0, 10).assign(event="like"), late]))
    usual = data.with_usual_times
    assert usual.time.max() - data.usual_span[1] == 2
    assert {"gift", "dud"} & set(usual.items.ids[usual.item[usual.liked]]) == {"gift"}
