"""A store of each released schema version still opens, and gives the same answers."""

import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from promises import RELEASED

import neuralcf
from neuralcf.store import open_store, tables

MODEL = RELEASED / "format-2" / "blend.rich.ncf"
SAMPLES = sorted((RELEASED / "stores").glob("version-*.sql"))


def record_sample(folder):
    """Return the text of a sample of today's schema, to be saved in tests/released/stores."""
    live = neuralcf.Live(MODEL, folder / "sample.db")
    live.put_items([{"item": "put", "title": "A put item", "shelf": "A"}])
    live.record([{"session": "s", "item": "x-1", "id": "e1"}, {"user": "gone", "item": "x-1", "id": "e2"}])
    live.record(
        [{"session": "s", "user": "new", "item": "put", "event": "like", "context": {"page": "home"}}]
    )
    live.remove_items("x-2")
    live.forget_user(["gone", "y1"])
    with closing(sqlite3.connect(folder / "sample.db")) as connection:
        return "\n".join(connection.iterdump()) + "\n"


def schema_of(location):
    with closing(open_store(location)) as store, store.database.reading() as connection:
        found = sa.inspect(connection)
        return {
            name: (
                {(column["name"], str(column["type"])) for column in found.get_columns(name)},
                {index["name"] for index in found.get_indexes(name)},
            )
            for name in found.get_table_names()
        }


def test_todays_version_has_a_sample():
    """If this fails, save what `record_sample` returns."""
    assert (RELEASED / "stores" / f"version-{len(tables.MIGRATIONS) + 1}.sql") in SAMPLES


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_a_released_store_opens_whole(sample, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "old.db")) as connection:
        connection.executescript(sample.read_text())
    assert schema_of(path) == schema_of(tmp_path / "new.db"), "A change to a table needs a migration."
    live = neuralcf.Live(MODEL, path)
    assert set(live.recommend("new", seen="only")["item"]) == {"x-1", "put"}
    assert live.recommend("y2", filter="shelf=A")["title"].tolist() == ["A put item"]
    assert "x-2" not in live.recommend("y2", seen="include", k=1000)["item"].tolist()
    with pytest.warns(neuralcf.NeuralCFWarning, match="2 unknown users"):
        live.recommend(["gone", "y1"])
    retries = [{"session": "s", "item": "x-1", "id": "e1"}, {"user": "gone", "item": "x-1", "id": "e2"}]
    assert live.record(retries) == {"accepted": 0, "duplicates": 2}
