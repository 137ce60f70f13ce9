"""The store's order of changes, its schema and its files."""

import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from logs import log_s

import neuralcf
from neuralcf.store import open_store, tables
from neuralcf.store.rows import StoredEvent


def event(id_):
    return StoredEvent("item", "user", None, id_, 1)


def ids(store, after=0):
    return [one.id for part, _ in store.events(after, store.position()) for one in part]


def test_a_slow_commit_is_not_overtaken_and_so_never_skipped(store, monkeypatch):
    with closing(open_store(store)) as slow, closing(open_store(store)) as quick:
        has_begun, may_commit, insert = threading.Event(), threading.Event(), slow.database.insert_rows

        def insert_slowly(*arguments):
            insert(*arguments)
            has_begun.set()
            may_commit.wait(20)

        monkeypatch.setattr(slow.database, "insert_rows", insert_slowly)
        writers = [
            threading.Thread(target=one.add_events, args=[[[event(name)]]])
            for one, name in ((slow, "slow"), (quick, "quick"))
        ]
        writers[0].start()
        assert has_begun.wait(20)
        writers[1].start()
        writers[1].join(0.3)
        read_so_far = quick.position()
        may_commit.set()
        for writer in writers:
            writer.join()
        assert ids(quick, after=read_so_far) == ["slow", "quick"]


def test_a_write_that_fails_half_way_leaves_nothing(store):
    with closing(open_store(store)) as opened:
        with pytest.raises(neuralcf.StoreUnavailable):
            opened.add_events([[event("a"), event("b")._replace(item=None)]])
        assert (opened.position(), opened.add_events([[event("a")]])) == (0, ([1], 1))


def test_many_may_make_a_store_at_once_beside_other_tables(store):
    opened = []
    openers = [threading.Thread(target=lambda: opened.append(open_store(store))) for _ in range(6)]
    for step in (threading.Thread.start, threading.Thread.join):
        for opener in openers:
            step(opener)
    assert (len(opened), len({one.id for one in opened})) == (6, 1)
    with opened[0].database.reading() as connection:
        assert all(name.startswith("neuralcf_") for name in sa.inspect(connection).get_table_names())
    for one in opened:
        one.close()


def test_a_migration_runs_once_and_whole(store, monkeypatch):
    with closing(open_store(store)) as old:
        old.add_events([[event("a")]])

    def add_column(connection):
        connection.exec_driver_sql("ALTER TABLE neuralcf_events ADD COLUMN later TEXT")

    released = list(tables.MIGRATIONS)
    monkeypatch.setattr(tables, "MIGRATIONS", [*released, add_column, lambda _: 1 / 0])
    with pytest.raises(ZeroDivisionError):
        open_store(store)
    monkeypatch.setattr(tables, "MIGRATIONS", [*released, add_column])
    for _ in range(2):
        with closing(open_store(store)) as new:
            assert ids(new) == ["a"]


def test_a_store_that_is_restored_to_an_earlier_state_still_reaches_the_model(store):
    model = neuralcf.ItemKNN().fit(log_s(), validation=False)
    a, b = model.data.items.ids[:2]
    live = neuralcf.Live(model, store)
    live.record([{"user": "n", "item": a}] * 5)
    model.update(store=store)
    with closing(open_store(store)) as opened, opened.database.writing() as connection:
        connection.execute(tables.events.delete())
        connection.execute(tables.head.update().values(position=0))
    live = neuralcf.Live(model, store)
    live.record([{"user": "n", "item": b}])
    assert set(live.recommend("n", seen="only")["item"]) == {a, b}


def test_a_database_keeps_its_other_tables(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "a shop #1?.db")) as connection, connection:
        connection.executescript("CREATE TABLE events (x); INSERT INTO events VALUES (7)")
    with closing(open_store(path)) as opened:
        opened.add_events([[event("a")]])
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("SELECT * FROM events").fetchall() == [(7,)]
    assert list(tmp_path.iterdir()) == [path]


def test_what_is_no_store_is_refused_and_left_alone(tmp_path):
    (text := tmp_path / "log.csv").write_text("user,item\n" * 50)
    for location, cause in [
        (text, "not a database"),
        (tmp_path, "not a regular file"),
        (tmp_path / "absent" / "events.db", "Cannot write"),
        ("mysql://shop:s3cret@localhost/shop", "postgresql:// URL"),
        (Path("postgresql://shop:s3cret@localhost/shop"), "postgresql:// URL"),
        ("", "Give store"),
    ]:
        with pytest.raises(neuralcf.NeuralCFError, match=cause) as refusal:
            open_store(location)
        assert "s3cret" not in str(refusal.value)
    assert list(tmp_path.iterdir()) == [text] and text.read_text() == "user,item\n" * 50


def test_a_wrong_password_is_named_and_not_shown(postgresql_for_stores):
    with pytest.raises(neuralcf.StoreUnavailable, match="password authentication failed") as refusal:
        open_store(postgresql_for_stores.url.replace("s3cret", "wr0ng"))
    assert "wr0ng" not in str(refusal.value)
