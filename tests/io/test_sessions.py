"""Sessions, guests and types of event, as they are read and split."""

import logging

import numpy as np
import pandas as pd
import pytest
from shop import clicks, invoices

import neuralcf
from neuralcf import NeuralCFError, read
from neuralcf.data.sessions import MOST_SESSION_EVENTS, basket_numbers, without_long_sessions
from neuralcf.io.read import read_for_model, read_log

pytestmark = pytest.mark.filterwarnings("error")
LOG = pd.DataFrame({"user": ["a", "a", "", "", "b"], "item": [*"xyxzy"], "order_id": [1, 1, 2, 2, 3]})


@pytest.mark.parametrize("name", ["session", "Session ID", "basket", "order_id", "InvoiceNo", "user_session"])
def test_guests_are_kept_and_are_not_users(name):
    data = read(LOG.rename(columns={"order_id": name}))
    assert data.users.ids.tolist() == ["a", "b"] and len(data) == 3
    assert data.guests.to_frame()[["user", "item"]].to_numpy().tolist() == [["2", "x"], ["2", "z"]]
    assert read(data).digest == data.digest
    assert (
        read_log(data).sizes == read_log(LOG).sizes == data.sizes | {"guest_sessions": 1, "guest_events": 2}
    )


def test_a_column_with_another_role_or_a_rival_is_not_guessed(caplog):
    assert read(LOG, user_col="order_id").session is None
    named = LOG[LOG["user"] != ""]
    assert read(named, context_col="order_id").session is None
    assert read(named, session_col="none").session is None
    with caplog.at_level(logging.INFO, "neuralcf"):
        assert read(named.assign(session=1)).session is None
    assert "could be the session, so none is used: 'order_id', 'session'" in caplog.text
    later = read_for_model(named.assign(event="view"), read(named[["user", "item"]]).schema)
    assert later.session is None and later.schema.event_types == ("view",)


def test_with_no_user_column_the_sessions_are_the_users():
    data = read(LOG[["order_id", "item"]])
    assert data.users.ids.tolist() == ["1", "2", "3"] and data.guests is None


def test_an_orders_user_and_time_hold_for_all_its_lines():
    lines = LOG.assign(
        user=["a", "", "b", "", "b"], time=["2024-01-01", None, "2024-01-02", None, "2024-01-03"]
    )
    frame = read(lines).to_frame()
    assert frame["user"].tolist() == [*"aabbb"] and frame["time"].dt.day.tolist() == [1, 1, 2, 2, 3]


@pytest.mark.parametrize("columns", [["user", "item", "order_id"], ["user", "item"]])
def test_an_id_can_mean_nobody(columns):
    data = read(LOG.replace("", "NA")[columns], guest_id="NA")
    assert data.users.ids.tolist() == ["a", "b"] and len(data.guests) == 2


def test_a_session_with_two_users_is_two_baskets():
    assert basket_numbers(read_log(LOG.assign(user=[*"abbba"]))).tolist() == [0, 2, 3, 3, 1]


def test_a_network_learns_only_a_sample_of_a_huge_session():
    rows = pd.DataFrame({"user": "a", "item": np.arange(3000), "session": np.arange(3000) < 2990})
    data = read(rows)
    kept = without_long_sessions(data, np.arange(len(data)))
    assert sorted(np.bincount(data.session[kept])) == [10, MOST_SESSION_EVENTS]


@pytest.mark.parametrize("by", ["time", "last", "random", "row"])
def test_no_split_cuts_a_session(by):
    def sessions(part):
        return set(part.to_frame()["session"]) | set(part.guests.users.ids if part.guests else ())

    train, test = map(sessions, neuralcf.split(read(invoices()), by, 0.1))
    assert test and not train & test and len(train | test) == 600


def test_only_targets_are_owned_and_a_dislike_is_no_positive(caplog):
    with caplog.at_level(logging.INFO, "neuralcf"):
        assert read(clicks(), all_likes=True).seen.nnz == len(clicks().drop_duplicates(["user", "item"]))
    assert "likes = view (800), cart (400), purchase (200), return (200)" in caplog.text
    data = read(clicks(), target="Purchase", dislike=["return"])
    assert data.seen.nnz == data.matrix.nnz == data.disliked.nnz == 200
    assert read(clicks(), target="cart, purchase").seen.nnz == 600


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"target": "buy"},
            "No row has the target 'buy'. The types of event are: view, cart, purchase, return",
        ),
        ({"target": "cart", "dislike": "cart"}, "cannot be both"),
        ({"event_col": "none", "target": "cart"}, "target needs types of event"),
        ({"event_col": "event", "context_col": "event"}, "is the event column"),
        ({"event_col": "user"}, "are both 'user'|no column named like a user"),
    ],
)
def test_bad_types_of_event_are_refused(options, message):
    with pytest.raises(NeuralCFError, match=message):
        read(clicks(), **options)


def test_a_later_table_has_the_models_types(caplog):
    schema = read(clicks(), target="purchase").schema
    rows = pd.DataFrame(
        {"user": "u1", "item": [*"ab"], "time": [1_800_000_000, 1_800_000_001], "event": ["wish", "PURCHASE"]}
    )
    with caplog.at_level(logging.INFO, "neuralcf"):
        assert read_for_model(rows, schema).liked.tolist() == [False, True]
    assert "neutral = wish (1)" in caplog.text
