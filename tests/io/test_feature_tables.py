"""Tables that describe items and users."""

import logging

import pandas as pd
import pytest
from reading_aids import pairs, saved, values

from neuralcf.core.errors import NeuralCFError, NeuralCFWarning
from neuralcf.data.splits import split
from neuralcf.io.datasets.generated import demo_items
from neuralcf.io.read import read, read_for_model
from neuralcf.io.write import write_table

pytestmark = pytest.mark.filterwarnings("error")

LOG = pd.DataFrame({"user": ["u1", "u1", "u2", "u2"], "item": [*"bdbe"], "time": [1, 2, 3, 4]})
ITEMS = pd.DataFrame(
    {
        "item": [*"dab"],
        "title": ["Dune", "Amélie", "Big"],
        "genres": ["Sci-fi|Drama", "Comedy", ""],
        "price": [1.5, None, 3],
        "released": ["1984-07-02", "2001-01-01", None],
    }
)


def test_items_are_aligned_and_new_ones_join(caplog):
    with caplog.at_level(logging.INFO, "neuralcf"):
        data = read(LOG, item_features=ITEMS)
    assert (list(data.items.ids), pairs(data)) == ([*"abde"], pairs(read(LOG)))
    assert list(data.titles) == ["Amélie", "Big", "Dune", ""]
    assert values(data.item_features, "genres") == ["comedy", None, "drama|sci-fi", None]
    assert values(data.item_features, "released")[::2] == pytest.approx([2001, 1984.5], abs=0.01)
    assert data.schema.item_features == {"genres": "list", "price": "number", "released": "date"}
    assert list(data.to_frame(features=True)["item.price"][:3]) == [3, 1.5, 3]
    assert "2 of the log's 3 items" in caplog.text and "Added 1 item" in caplog.text
    assert read(read(LOG), item_features=ITEMS).to_frame(True).equals(data.to_frame(True))


def test_users_only_in_their_table_stay_out():
    users = pd.DataFrame({"name": [*"XY"], "CustomerID": ["u9", "u2"], "age": [20, 30]})
    data = read(LOG, user_features=users)
    assert (list(data.users.ids), data.user_features.names) == (["u1", "u2"], ("age",))
    assert values(data.user_features, "age") == [None, 30]
    assert values(data.take(data.user == 1).compact().user_features, "age") == [30]


def test_featured_items_stay_in_training():
    train, test = split(read(LOG, item_features=ITEMS), "time", 0.75)
    assert (list(train.items.ids), list(test.items.ids)) == ([*"abd"], [*"bde"])
    assert values(train.item_features, "price") == [None, 3, 1.5]
    assert list(train.compact(keep_items=False).titles) == ["Big"]


def test_titles():
    data = read(LOG, item_features=ITEMS[["item", "title"]])
    assert (data.item_features, list(data.titles)) == (None, ["Big", "Dune", ""])
    renamed = ITEMS.rename(columns={"title": "label"})
    data = read(LOG, item_features=renamed, title_col="label")
    assert data.titles[0] == "Amélie" and "label" not in data.item_features.names
    own = read(LOG.assign(label=["", "D", "", "E"]), item_features=ITEMS, title_col="label")
    assert list(own.titles) == ["Amélie", "Big", "D", "E"]
    assert read(LOG, item_features=ITEMS, title_col="none").titles is None
    with pytest.raises(NeuralCFError, match="item table has no column 'titel' for title_col"):
        read(LOG, item_features=ITEMS, title_col="titel")


@pytest.mark.parametrize("name", ["items.csv", "items.tsv", "items.parquet", "items.jsonl", "items.xlsx"])
def test_any_form_of_table(tmp_path, name):
    write_table(ITEMS, tmp_path / name)
    expected = read(LOG, item_features=ITEMS).to_frame(features=True)
    assert read(LOG, item_features=tmp_path / name, encoding="utf-8").to_frame(True).equals(expected)


@pytest.mark.parametrize(
    "text",
    [
        "kind,item\nmovie,b\nbook,d\n",
        "kind,ProductID\nmovie,b\nbook,d\n",
        "kind,id\nmovie,b\nbook,d\n",
        "what,kind\nb,movie\nd,book\n",
        "b::B::movie|movie\nd::D::book|book\n",
        "b\tBig\tmovie\nd\tDune\tbook\n",
    ],
)
def test_the_id_column_and_the_header_are_found(tmp_path, text):
    features = read(LOG, item_features=saved(tmp_path, text)).item_features
    assert [values(features, name) for name in features.names] == [["movie", "book", None]]


def test_one_encoding_covers_all_files(tmp_path):
    items = saved(tmp_path, "b^Léon^x\nd^Dune^y\n".encode("latin-1"), "items.dat")
    log = saved(tmp_path, "user^item\nu^b\n")
    assert read(log, item_features=items, sep="^", encoding="latin-1").titles[0] == "Léon"
    with pytest.raises(NeuralCFError, match=r"items.dat is not UTF-8 .*encoding="):
        read(LOG, item_features=items)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("item,x\nb,1\nd,2\n b ,1\n", "line 4 repeats the item id 'b' of line 2"),
        (
            "item,x\nB,1\n",
            "describes none of the log's items: its column 'item' has 'B', and the log has 'b'",
        ),
        ("item,x\n", "has no rows"),
        ("item\nb\n", "has one column"),
    ],
)
def test_bad_tables(tmp_path, text, complaint):
    with pytest.raises(NeuralCFError, match=complaint):
        read(LOG, item_features=saved(tmp_path, text))


def test_rows_that_describe_no_item_are_counted(tmp_path):
    with pytest.warns(NeuralCFWarning, match="Dropped 1 row of .* with no item id"):
        read(LOG, item_features=saved(tmp_path, "item,x\nb,1\n,2\n"))
    with pytest.warns(NeuralCFWarning, match="Dropped 1 row of totals"):
        assert "Total" not in read(LOG, item_features=saved(tmp_path, "item,x\nb,1\nTotal,1\n")).items


def test_a_later_table_is_read_as_the_models_was():
    schema = read(LOG, item_features=pd.DataFrame({"item": [*"bd"], "size": ["XL", "38"]})).schema
    later = read_for_model(LOG, schema, item_features=pd.DataFrame({"item": ["b"], "Size": [38]}))
    assert values(later.item_features, "size") == ["38", None, None]


def test_a_named_set_has_features_only_when_asked():
    assert read("demo").item_features is None
    assert read("demo", item_features=demo_items()).schema.item_features == {"genre": "category"}


@pytest.mark.parametrize(
    ("log", "items", "users", "count", "title", "kinds"),
    [
        ("ml-latest-small/ratings.csv", "movies.csv", None, 9742, "Toy Story (1995)", "list"),
        (
            "online-retail/purchases.csv.gz",
            "products.csv",
            None,
            3659,
            "INFLATABLE POLITICAL GLOBE",
            "number",
        ),
        ("frappe/frappe.csv", "meta.csv", None, 4082, "Any.DO To-do & Tasks List", "category number"),
        ("ml-1m/ratings-users-1-2999.dat", "movies.dat", "users.dat", 3883, "Toy Story (1995)", "list"),
        ("ml-100k/u.data", "u.item", "u.user", 1682, "Toy Story (1995)", "category date"),
    ],
)
def test_real_tables(real_data, log, items, users, count, title, kinds):
    folder = (real_data / log).parent
    old = {"user_features": folder / users, "encoding": "latin-1"} if users else {}
    data = read(real_data / log, item_features=folder / items, **old)
    assert (len(data.items), data.titles[0]) == (count, title)
    assert set(data.schema.item_features.values()) == set(kinds.split())
    assert sorted(data.schema.user_features.values()) == (["category"] * 3 + ["number"] if users else [])
