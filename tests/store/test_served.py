"""The window, the settling and the expiry of served lists, on both databases."""

import time
from contextlib import closing

import pytest
import sqlalchemy as sa

import neuralcf
from neuralcf.core.errors import StoreUnavailable
from neuralcf.data.schema import Schema
from neuralcf.store import credit, open_store, recorder, tables
from neuralcf.store.rows import ServedList, StoredEvent, new_list_id
from neuralcf.store.served import DAY

NOW = time.time_ns() // 1000 | 1


@pytest.fixture
def opened(store):
    with closing(open_store(store)) as opened:
        opened.lists.note_trial("", {}, Schema(user_col="user", item_col="item").model_dump_json(), NOW)
        yield opened


def served(days_ago, placement, user="u", session=None):
    when = NOW - int(days_ago * DAY)
    return ServedList(
        new_list_id(when), when, user, session, placement, "", "model", "m", "model", ["a", 'b"\\\0é']
    )


def clicks(store):
    return {row["placement"]: row["clicks"] for row in neuralcf.results(store)["days"] if row["clicks"]}


def test_an_event_belongs_to_the_list_it_names_or_the_latest_in_the_window(opened, store):
    named = served(30, "named")
    lists = [
        served(0.5, "earlier"),
        served(0.1, "latest"),
        served(-0.001, "afterwards"),
        served(1.1, "old", "v"),
    ]
    opened.lists.add([named, *lists, served(0.1, "guest", None, "s"), served(0.1, "other's", "w", "t")], 2)
    visitors = [("u", None), ("v", None), ("signed in", "s"), ("x", "t")]
    events = [StoredEvent("a", user, session, None, NOW) for user, session in visitors]
    opened.add_events([[*events, events[0]._replace(list_id=named.id), events[0]._replace(item="not shown")]])
    assert clicks(store) == {"named": 1, "latest": 1, "guest": 1}
    for until in (2, 2, opened.position()):
        credit.settle(opened.lists, until)
        assert clicks(store) == {"named": 1, "latest": 1, "guest": 1}
    opened.forget_user("signed in")
    assert clicks(store) == {"named": 1, "latest": 1}


def test_old_lists_go_and_their_events_stay(opened, store):
    old = served(92, "old", "v")
    opened.lists.add([old, served(89, "kept")], 2)
    opened.lists.add([old], 2)
    assert neuralcf.results(store)["lists"] == 2
    opened.lists.expire(NOW)
    assert opened.add_events([[StoredEvent("a", "v", None, None, NOW, list_id=old.id)]])[0] == [1]
    assert [(row["placement"], row["clicks"]) for row in neuralcf.results(store)["days"]] == [("kept", 0)]
    with opened.database.reading() as connection:
        for table in (tables.lists, tables.visits, tables.members, tables.cells):
            assert connection.scalar(sa.select(sa.func.count()).select_from(table)) == 1


def test_lists_wait_while_the_store_is_down_up_to_a_limit(opened, store, monkeypatch):
    def fail(*_):
        raise StoreUnavailable("It is down.")

    monkeypatch.setattr(recorder, "MOST_WAITING_ITEMS", 6)
    monkeypatch.setattr(recorder, "MOST_PLACEMENTS", 1)
    for placement in "abcd":
        opened.recorder.add("u", None, placement, "", "model", "m", "model", ["a"])
    with monkeypatch.context() as patch, pytest.raises(StoreUnavailable):
        patch.setattr(opened.lists, "add", fail)
        opened.recorder.flush()
    opened.recorder.flush()
    assert {row["placement"]: row["lists"] for row in neuralcf.results(store)["days"]} == {
        "a": 1,
        "(other)": 2,
    }
    assert (opened.recorder.dropped, opened.recorder.lag_seconds) == (1, 0)
