"""Reading logs from, and writing lists to, PostgreSQL and SQLite."""

import sqlite3
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import adbc_driver_postgresql.dbapi
import adbc_driver_sqlite.dbapi
import pandas as pd
import pytest
from databases import PASSWORD, postgresql

import neuralcf
from neuralcf import NeuralCFError
from neuralcf.cli import main
from neuralcf.core.urls import without_passwords
from neuralcf.io.tables import databases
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


@pytest.fixture(params=[pytest.param("postgresql", marks=pytest.mark.system), "sqlite"])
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


def test_an_empty_result_leaves_the_old_rows(url):
    target, old = DatabaseTable(url, "lists"), pd.DataFrame({"user": ["a"], "item": ["old"]})
    write_table(old[:0], target)
    write_table(old, target)
    with pytest.raises(NeuralCFError, match="keeps its old rows"):
        write_table(old[:0], target)
    assert rows(url, "SELECT item FROM lists") == [("old",)]


def test_a_table_that_the_query_reads_is_not_replaced(url, capsys):
    assert main(["train", url, "--query", QUERY, "-m", "popular", "-o", "m.ncf"]) == 0
    assert (
        main(["predict", "m.ncf", url, "--query", "SELECT * FROM Lists", "-o", url, "--table", "lists"]) == 2
    )
    assert "--query reads it" in capsys.readouterr().err


@pytest.mark.parametrize("ending", [" -- all", "; -- it's all\n", " WHERE sku <> ';--' /* ; */ ;;"])
def test_a_query_may_end_in_a_comment(url, ending):
    assert len(neuralcf.read(url, query=f"SELECT customer_id, sku FROM orders{ending}")) == 4


@pytest.mark.system
def test_a_semicolon_in_postgresqls_own_quotes_ends_nothing(server):
    query = r"SELECT $$a;--$$ AS user_id, E'\';--' AS item_id; -- done"
    assert neuralcf.read(server, query=query).to_frame().to_numpy().tolist() == [["a;--", "';--"]]


def test_orders_come_in_while_lists_are_scored(url):
    def parts():
        for item in "abc":
            yield pd.DataFrame({"user": ["a"], "item": [item]})
            with cursor_of(url) as shop:
                shop.execute("INSERT INTO orders VALUES (9, 'z', 1, '2024-03-05')")

    for _ in range(2):
        write_table(parts(), DatabaseTable(url, "neuralcf_staging"))
    assert rows(url, "SELECT item FROM neuralcf_staging ORDER BY 1") == [("a",), ("b",), ("c",)]


def test_a_write_waits_for_a_lock_but_not_for_ever(url, monkeypatch):
    target, old = DatabaseTable(url, "lists"), pd.DataFrame({"user": ["a"], "item": ["old"]})
    write_table(old, target)
    monkeypatch.setattr(databases, "_TRY_MILLISECONDS", 20)
    with cursor_of(url) as other:
        other.execute("BEGIN")
        other.execute("UPDATE lists SET item = 'theirs'")
        with monkeypatch.context() as brief, pytest.raises(NeuralCFError, match="has held a lock"):
            brief.setattr(databases, "_WAIT_SECONDS", 0.1)
            write_table(old.assign(item="new"), target)
        (release := threading.Timer(0.3, other.execute, ["ROLLBACK"])).start()
        write_table(old.assign(item="new"), target)
        release.join()
    assert rows(url, "SELECT item FROM lists") == [("new",)]


@pytest.mark.system
def test_a_table_may_be_in_a_schema(server):
    with cursor_of(server) as cursor:
        cursor.execute("CREATE SCHEMA reco")
    for name in ("reco.lists", '"reco"."lists"', '"a.b"'):
        write_table(pd.DataFrame({"item": [name]}), DatabaseTable(server, name))
    assert rows(server, 'SELECT * FROM reco.lists, public."a.b" AS dotted(other)') == [
        ('"reco"."lists"', '"a.b"')
    ]
    with pytest.raises(NeuralCFError, match='schema "absent" does not exist'):
        write_table(pd.DataFrame({"item": ["a"]}), DatabaseTable(server, "absent.lists"))


@pytest.mark.system
def test_the_types_of_postgresql_keep_their_values(server):
    query = """SELECT address::inet AS user_id, 1::numeric(12, 2) AS item_id, 7.99::money AS paid,
        ARRAY[1.5]::numeric[] AS a, ARRAY[gen_random_uuid()] AS b, interval '1 day' AS c, '\\xff'::bytea AS c,
        '{"k": 1}'::jsonb AS d, point(1, 2) AS e, NULL AS f
        FROM unnest(ARRAY['10.0.0.9', '10.0.0.10', '::1']) AS address"""
    frame = neuralcf.read(server, query=query, weight_col="paid").to_frame()
    assert frame["user"].tolist() == ["10.0.0.9", "10.0.0.10", "::1"] and set(frame["item"]) == {"1"}
    assert frame["weight"].tolist() == pytest.approx([7.99] * 3)


def test_the_types_of_sqlite_keep_their_values(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as shop:
        shop.execute("CREATE TABLE orders (user_id, item_id, created_at)")
        users, items = [b"\xff\x00", b"\xff\x01", "caf\xe9".encode()], [1.0, 0.1 + 0.2, 0.3]
        times = [f"2024-03-0{day} 10:00:01" for day in (1, 2, 3)]
        shop.executemany(
            "INSERT INTO orders VALUES (?, ?, julianday(?))", zip(users, items, times, strict=True)
        )
    frame = neuralcf.read(f"sqlite:///{tmp_path}/shop.db", query=QUERY).to_frame()
    assert frame["user"].tolist() == ["ff00", "ff01", "caf\xe9"]
    assert frame["item"].tolist() == ["1", "0.30000000000000004", "0.3"]
    assert frame["time"].tolist() == pd.to_datetime(times, utc=True).tolist()


def test_real_ids_too_large_to_be_exact_are_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as shop:
        shop.execute("CREATE TABLE orders (user_id, item_id REAL)")
        shop.executemany("INSERT INTO orders VALUES (?, ?)", [(n, float(2**53 + n)) for n in range(4)])
    with pytest.raises(NeuralCFError, match="digits were lost"):
        neuralcf.read(f"sqlite:///{tmp_path}/shop.db", query=QUERY)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgresql://me@corp:a b@c/d@db/shop", "postgresql://me@corp:***@db/shop"),
        (
            "postgresql://db/shop?pass%77ord=a b&c&sslmode=require",
            "postgresql://db/shop?pass%77ord=***&sslmode=require",
        ),
        ("postgresql://me:a@db/shop?sslpassword=b@c", "postgresql://me:***"),
        ("Cannot write postgresql:/me:a b@db/shop.", "Cannot write postgresql:/me:***@db/shop."),
        ("mysql://me:a b@db, for a@b", "mysql://me:***@b"),
        ("host=db password='a b' user=me", "host=db password=*** user=me"),
        ("postgresql://me:***@db: no role a@b", None),
        ("postgresql://me@db:5432/shop", None),
        ("Serving at http://127.0.0.1:8000 with ndcg@10", None),
    ],
)
def test_passwords_are_hidden_however_they_are_written(text, shown):
    assert without_passwords(text) == (shown or text)


@pytest.mark.system
def test_a_password_with_a_space_and_an_at_sign_connects_and_is_not_stored(server, tmp_path):
    with cursor_of(server) as cursor:
        cursor.execute("CREATE ROLE odd LOGIN PASSWORD 'hush hush@hush'")
    address = server.partition("@")[2]
    for url in (
        f"postgresql://odd:hush hush@hush@{address}",
        f"postgresql://odd@{address}?pass%77ord=hush hush@hush",
    ):
        query = "SELECT n AS user_id, n AS item_id FROM generate_series(1, 3) AS n"
        neuralcf.train(url, "popular", query=query, validation=False).save(tmp_path / "m")
        assert b"hush" not in (tmp_path / "m").read_bytes()


@pytest.mark.system
def test_uuids_are_text(server):
    query = "SELECT 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid AS user_id, 12::numeric AS item_id"
    assert neuralcf.read(server, query=query).to_frame().to_numpy().tolist() == [
        ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "12"]
    ]


@pytest.mark.parametrize("wrong", ["wr0ng-Pw", "wr0ng%zz-Pw", "wr0ng wr0ng", "wr0ng@wr0ng", "wr0ng @?wr0ng"])
@pytest.mark.system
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
        ("inspect sqlite:///shop.db", "Give the SQL query that selects the rows"),
        ("inspect sqlite:///absent.db --query x", "Cannot read from sqlite:///absent.db"),
        ("inspect demo --query x", "--query would have no effect"),
        ("recommend m.ncf --all -o sqlite:///shop.db", "both -o URL and --table"),
    ],
)
def test_what_is_missing_is_named(words, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())
