"""Reading logs from, and writing lists to, PostgreSQL and SQLite."""

from contextlib import contextmanager
from pathlib import Path

import adbc_driver_postgresql.dbapi
import adbc_driver_sqlite.dbapi
import pandas as pd
import pytest
from databases import PASSWORD, postgresql

import neuralcf
from neuralcf import NeuralCFError
from neuralcf.cli import main
from neuralcf.io.tables.databases import DatabaseTable
from neuralcf.io.write import write_table

QUERY = "SELECT * FROM orders;"
SET_UP = [
    *(f"DROP TABLE IF EXISTS {name}" for name in ("orders", "products", "lists")),
    "CREATE TABLE orders (customer_id integer, sku text, quantity numeric, created_at timestamp)",
    """INSERT INTO orders VALUES (1, '007', 1.5, '2024-03-01 10:00:00'), (1, 'b', 2, '2024-03-02 10:00:00'),
        (2, '007', 1, '2024-03-03 10:00:00'), (3, 'c', 0, '2024-03-04 10:00:00')""",
    "CREATE TABLE products (sku text, title text, price numeric)",
    "INSERT INTO products VALUES ('007', 'Bond', NULL), ('b', 'Bee', 2.5), ('c', 'Sea', 3)",
]


@pytest.fixture(scope="module")
def server():
    with postgresql() as url:
        yield url


@contextmanager
def cursor_of(url):
    is_sqlite = url.startswith("sqlite")
    driver = adbc_driver_sqlite if is_sqlite else adbc_driver_postgresql
    with (
        driver.dbapi.connect(url.removeprefix("sqlite:///"), autocommit=True) as connection,
        connection.cursor() as cursor,
    ):
        yield cursor


def rows(url, query):
    with cursor_of(url) as cursor:
        return cursor.execute(query).fetchall()


@pytest.fixture(params=["postgresql", "sqlite"])
def url(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = request.getfixturevalue("server") if request.param == "postgresql" else "sqlite:///shop.db"
    with cursor_of(url) as cursor:
        for statement in SET_UP:
            cursor.execute(statement)
    return url


def test_a_log_and_an_item_table_are_read(url):
    tables = {"item_features": url, "item_query": "SELECT * FROM products"}
    data = neuralcf.read(url, query=QUERY, where="quantity > 0", weight_col="quantity", **tables)
    frame = data.to_frame()
    assert frame[["user", "item", "weight"]].to_numpy().tolist() == [
        ["1", "007", 1.5],
        ["1", "b", 2],
        ["2", "007", 1],
    ]
    assert frame["time"][0] == pd.Timestamp("2024-03-01 10:00", tz="UTC")
    assert data.titles.tolist() == ["Bond", "Bee", "Sea"] and data.schema.item_features == {"price": "number"}
    assert neuralcf.read(frame, item_features=url, query="SELECT * FROM products").titles[0] == "Bond"


@pytest.mark.parametrize(
    "query", ["DELETE FROM orders RETURNING *", "COMMIT; DELETE FROM orders", "DROP TABLE orders"]
)
def test_reading_changes_nothing(url, query):
    with pytest.raises(NeuralCFError):
        neuralcf.read(url, query=query)
    assert rows(url, "SELECT count(*) FROM orders") == [(4,)]


def test_from_the_database_to_the_database(url, capsys):
    assert main(["train", url, "--query", QUERY, "-m", "popular", "-o", "m.ncf"]) == 0
    name = 'my "lists"; DROP TABLE orders'
    for k in (2, 1):
        assert main(["recommend", "m.ncf", "--all", "-k", str(k), "-o", url, "--table", name, "--json"]) == 0
    listed = rows(url, 'SELECT "user", item, rank FROM "my ""lists""; DROP TABLE orders" ORDER BY 1')
    assert listed == [("1", "c", 1), ("2", "b", 1), ("3", "007", 1)]
    assert main(["recommend", "m.ncf", "--all", "-o", url, "--table", "orders"]) == 2
    said = capsys.readouterr()
    assert "Will not replace" in said.err and rows(url, "SELECT count(*) FROM orders") == [(4,)]
    assert PASSWORD not in said.out + said.err and PASSWORD.encode() not in Path("m.ncf").read_bytes()


def test_a_reader_sees_the_old_rows_until_the_end_and_a_failure_leaves_them(url):
    target, old = DatabaseTable(url, "lists"), pd.DataFrame({"user": ["a"], "item": ["old"]})
    write_table(old, target)

    def parts():
        yield old.assign(item="new")
        yield old.assign(item="newer")
        assert rows(url, "SELECT item FROM lists") == [("old",)]
        raise NeuralCFError("The model failed.")

    with pytest.raises(NeuralCFError, match="The model failed"):
        write_table(parts(), target)
    assert rows(url, "SELECT item FROM lists") == [("old",)]


def test_uuids_are_text(server):
    query = "SELECT 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid AS user_id, 12::numeric AS item_id"
    assert neuralcf.read(server, query=query).to_frame().to_numpy().tolist() == [
        ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "12"]
    ]


@pytest.mark.parametrize("wrong", ["wr0ng-Pw", "wr0ng%zz-Pw"])
def test_a_password_reaches_no_message(server, wrong, capsys):
    url = server.replace(PASSWORD, wrong)
    with pytest.raises(NeuralCFError, match=r"Cannot read from postgresql://shop:\*\*\*@127") as caught:
        neuralcf.read(url, query=QUERY)
    assert "wr0ng" not in str(caught.value) and caught.value.__suppress_context__
    assert main(["inspect", "log.csv", url]) == 2
    assert "wr0ng" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("inspect sqlite:///shop.db", "Say which rows"),
        ("inspect sqlite:///absent.db --query x", "Cannot read from sqlite:///absent.db"),
        ("inspect demo --query x", "--query would have no effect"),
        ("recommend m.ncf --all -o sqlite:///shop.db", "both -o URL and --table"),
    ],
)
def test_what_is_missing_is_named(words, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())
