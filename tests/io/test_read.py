"""Ids, columns, filters and the ways in: what a log becomes, whatever file it is in."""

import inspect
import logging
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from messages import refused_in_shell
from reading_aids import pairs, saved
from scipy import sparse

from neuralcf.core.errors import NeuralCFError, NeuralCFWarning
from neuralcf.data.schema import Schema
from neuralcf.io.options import ReadOptions
from neuralcf.io.read import read, read_for_model, read_pairs, read_with_rows
from neuralcf.io.tables import cells, table
from neuralcf.io.write import write_table

pytestmark = pytest.mark.filterwarnings("error")

LOG_S = "user,item\nu1,a\nu1,b\nu2,a\nu2,b\nu2,c\nu3,a\nu3,b\nu3,c\nu3,d\nu4,a\n"
SHOP = """CustomerID,StockCode,Quantity,Unit Price,Country,InvoiceDate
007,85123,10,0.4,France,13/01/2020
7,22423,9,12,Spain,02/02/2020
7,85124,-1,2.5,France,01/03/2020
8,22423,2,3,,20/12/2019
"""


def test_ids_stay_the_text_typed(tmp_path):
    ids = ["007", "7", " 7 ", "7.0", "NA", "nan", "null", "9007199254740992", "9007199254740993", "", "  "]
    with pytest.warns(NeuralCFWarning, match="Dropped 5 rows with no user id"):
        data = read(saved(tmp_path, "user,item\n" + "".join(f"{id},a\n" for id in ids)))
    assert list(data.users.ids) == sorted({id.strip() for id in ids} - {"", "NA", "nan", "null"})
    assert (len(data.users), data.matrix.nnz) == (5, 5)


def test_numbers_in_a_frame_are_ids():
    assert list(read(pd.DataFrame({"user": [1, 4_000_000_000], "item": 7})).users.ids) == ["1", "4000000000"]
    with pytest.warns(NeuralCFWarning, match="1 row"):
        assert list(read(pd.DataFrame({"user": [1.0, None, 2.0], "item": "a"})).users.ids) == ["1", "2"]
    mixed = pd.DataFrame({"user": [7, "7", 7.0, 2**70, 1.5], "item": pd.Categorical(list("abaab"))})
    assert [user for user, _ in pairs(read(mixed))] == ["7", "7", "7", str(2**70), "1.5"]


@pytest.mark.parametrize("ids", [[2.0**53], np.float32([2**24]), [np.inf], ["a", 2.0**60]])
def test_ids_that_cannot_be_exact_are_refused(ids):
    with pytest.raises(NeuralCFError, match=r"'user'.*lost digits"):
        read(pd.DataFrame({"user": ids, "item": "a"}))


@pytest.mark.parametrize(
    "make",
    [
        lambda frame: frame,
        lambda frame: frame.set_index("user"),
        lambda frame: frame.set_axis(range(4), axis=1),
        lambda frame: frame.astype({"user": "category", "rating": "Float64"}),
        pa.Table.from_pandas,
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).cast({"user": pl.Categorical}).lazy(),
    ],
)
def test_frames_of_every_kind(make):
    times = pd.to_datetime(["2020-01-02", "2020-01-01"])
    data = read(
        make(pd.DataFrame({"user": ["b", "a"], "item": [1, 2], "rating": [1.5, None], "time": times}))
    )
    assert pairs(data) == [("b", "1"), ("a", "2")]
    np.testing.assert_equal(data.rating, [1.5, np.nan])
    assert list(data.time) == [1577923200 * 10**6, 1577836800 * 10**6]


def test_sparse_matrix():
    matrix = sparse.csr_array(([2.0, 0.0, 3.0], ([0, 1, 10], [5, 5, 1])))
    with pytest.warns(NeuralCFWarning, match="1 stored zero"):
        plain, weighted = read(matrix), read(matrix, weight_col="value")
    assert pairs(plain) == [("0", "5"), ("10", "1")]
    assert plain.weight is None and list(weighted.weight) == [2, 3]


@pytest.mark.parametrize("source", [None, 5, [("u", "a")], np.zeros((2, 2)), pd.Series([1])])
def test_other_objects_are_refused(source):
    with pytest.raises(NeuralCFError, match="Give a path"):
        read(source)


def test_a_log_passes_through(tmp_path):
    data = read(saved(tmp_path, LOG_S))
    assert read(data) is data and read(data, where=None) is data
    assert list(read(data, min_user_count=3).users.ids) == ["u2", "u3"]
    with pytest.raises(NeuralCFError, match="where would have no effect"):
        read(data, where="true")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"usercol": "x"}, "Did you mean 'user_col'"),
        ({"min_user_count": 0}, "min_user_count 0"),
        ({"min_rating": float("nan")}, "min_rating"),
        ({"format": "xml"}, "adjacency"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(NeuralCFError, match=message):
        ReadOptions(**options)


def test_read_shows_and_documents_every_option():
    parameters = inspect.signature(read).parameters
    keywords = {name: p.default for name, p in parameters.items() if p.kind is p.KEYWORD_ONLY}
    assert list(keywords.items()) == [(name, None) for name in ("threads", *ReadOptions.model_fields)]
    assert all(f"\n    {name}: " in inspect.getdoc(read) for name in keywords)


def test_read_refuses_an_unknown_option():
    with pytest.raises(NeuralCFError, match="Did you mean 'user_col'"):
        read("demo", usercol="user")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_user_count": 0}, "Bad --min-user-count 0"),
        ({"min_user_count": 5}, "--min-user-count 5 removed all"),
        ({"weight_col": "w"}, '--where "w > 0"'),
        ({"weight_col": "net w"}, """--where '"net w" > 0'"""),
    ],
)
def test_messages_name_flags_on_the_command_line(options, message):
    frame = pd.DataFrame({"user": ["u"], "item": ["a"], "w": [-1], "net w": [-1]})
    with refused_in_shell(message):
        read(frame, **options)


def test_answering_a_request_loads_no_table_reader():
    code = (
        "import sys, neuralcf.io.context, neuralcf.io.id_lists, neuralcf.io.write;"
        "assert not {'duckdb', 'pooch', 'pyarrow.csv', 'pyarrow.parquet'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_imports_stay_light():
    code = (
        "import sys, neuralcf.io.options; assert not {'numpy', 'duckdb'} & set(sys.modules);"
        "from neuralcf.io.read import read; read('demo');"
        "assert not {'torch', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("userId movieId rating timestamp", "userId movieId timestamp"),
        ("INVOICENO STOCKCODE INVOICEDATE CUSTOMERID", "CUSTOMERID STOCKCODE INVOICEDATE"),
        ("userID artistID weight daytime", "userID artistID None"),
        ("customer product product_id product_name created_at", "customer product_id created_at"),
        ("user_agent user_id sku item_price birth_date", "user_id sku None"),
        ("user_id:token item_id:token timestamp:float", "user_id:token item_id:token timestamp:float"),
        ("reviewerID asin overall unixReviewTime", "reviewerID asin unixReviewTime"),
        ("username dim_product_key order_date ship_date", "username dim_product_key order_date"),
    ],
)
def test_columns_are_found_by_their_words(header, expected, caplog):
    with caplog.at_level(logging.INFO, "neuralcf"):
        schema = read(pd.DataFrame(dict.fromkeys(header.split(), (1, 2)))).schema
    assert f"{schema.user_col} {schema.item_col} {schema.time_col}" == expected
    assert f"user = {schema.user_col}" in caplog.text


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("user,customer,item\n1,2,3", {}, "'user', 'customer'. Choose with user_col"),
        ("user,item,item\n1,2,3", {}, "Choose with item_col"),
        ("user,item,date,time\n1,2,3,4", {}, "Choose with time_col"),
        ("who,what\n1,2", {}, "(?s)'who', 'what'.*user_col"),
        (LOG_S, {"item_col": "itme"}, "Did you mean 'item'"),
        (LOG_S, {"item_col": "user", "user_col": "USER"}, "two columns"),
        (LOG_S, {"min_rating": 3}, "rating_col"),
        (LOG_S, {"min_user_count": 5}, "min_user_count=5 removed all 10 rows"),
        (LOG_S, {"min_user_count": 3, "min_item_count": 3}, "together with .* removed all 10 rows"),
        ("user,item\n,a\n,b", {}, "No rows are left.*no user id"),
        ("user,item,rating\nu1,a,5\nu2,b,five", {}, "line 3, column 'rating': 'five' is not a number"),
        ("user,item,w\nu1,a,1\nu2,b,inf", {"weight_col": "w"}, "line 3, column 'w': 'inf'"),
        ("user,item,w\nu1,a,1\n\nu2,b,-2", {"weight_col": "w"}, "line 4.*negative.*where='w > 0'"),
        ("user,item,w\nu1,a,\nu2,b,2", {"weight_col": "w"}, "line 2.*not a weight"),
        ('user,item,rating\nu1,a,"1,234"', {}, "decimal comma or a thousands separator"),
        ("user;item;rating\nu1;a;1,5\nu2;a;2.5", {}, "line 3.*a different decimal mark"),
    ],
)
def test_errors_name_cause_and_remedy(tmp_path, text, options, message):
    with pytest.raises(NeuralCFError, match=message):
        read(saved(tmp_path, text), **options)


def test_no_scale_is_assumed(tmp_path):
    data = read(saved(tmp_path, "user,item,rating\nu,a,-10\nu,b,0\nu,c,7.5\nu,d,\nu,e,NA"))
    np.testing.assert_equal(data.rating, [-10, 0, 7.5, np.nan, np.nan])
    assert read(saved(tmp_path, "user,item,rating\nu,a,good"), rating_col="none").rating is None


def test_grouped_digits():
    for typed in (["1.234,5", "2"], ["1,234.5", "+2"], ["1 234,5", "2,0"], ["1'234.5", "2"]):
        data = read(pd.DataFrame({"user": "u", "item": ["a", "b"], "n": typed}), weight_col="n")
        assert list(data.weight) == [1234.5, 2]


@pytest.mark.parametrize("gap", ["", "u;c;NA\n"])
def test_a_point_that_may_group_thousands_is_refused(tmp_path, gap):
    text = f"user;item;n\nu;a;6\nu;b;1.200\n{gap}"
    with pytest.raises(NeuralCFError, match=r"line 3.*'1\.200' may have a decimal point or a thousands"):
        read(saved(tmp_path, text), rating_col="n")
    assert read(saved(tmp_path, text + "u;d;2.5\n"), rating_col="n").rating[1] == np.float32(1.2)


def test_dislikes(tmp_path):
    path = saved(tmp_path, "u1,a,5\nu1,b,1\nu2,a,4\nu2,b,1\nu2,c,4\nu3,a,4\nu3,b,2\nu3,c,5\nu4,b,1\n")
    strict, loose = read(path, min_rating=4), read(path, all_likes=True)
    assert (strict.matrix.nnz, strict.seen.nnz, loose.matrix.nnz) == (5, 9, 9)


def test_repeats_are_events_of_one_pair(tmp_path):
    path = saved(tmp_path, "user,item,quantity\nu1,a,1\nu1,b,1\nu1,c,1\nu1,a,2\n")
    assert (len(read(path)), read(path).matrix.nnz, read(path).weight) == (4, 3, None)
    assert list(read(path, weight_col="quantity").matrix.data) == [2, 1, 1]


def test_titles_are_the_commonest_that_are_not_empty(tmp_path):
    path = saved(tmp_path, "user,item,name\n1,a,\n2,a,\n3,a,\n4,a,Odd\n5,a,Tea\n6,a, Tea\n1,b,\n1,c,Y\n2,c,X")
    assert list(read(path, title_col="name").titles) == ["Tea", "", "X"]


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("Quantity > 0", [0, 1, 3]),
        ("quantity >= 9 -- large orders", [0, 1]),
        ("Country = 'France'", [0, 2]),
        ("Country IS NULL OR Country = 'a;b'", [3]),
        ('Quantity > "Unit Price"', [0]),
        ('"Unit Price" <> 0', [0, 1, 2, 3]),
        ("CustomerID = '7'", [1, 2]),
        ("StockCode LIKE '85%' AND Quantity > 0", [0]),
        ("StockCode NOT IN ('22423', 'POST')", [0, 2]),
        ("InvoiceDate >= '2020-02-01'", [1, 2]),
        ("year(InvoiceDate) = 2019", [3]),
        ("true", [0, 1, 2, 3]),
    ],
)
def test_where(tmp_path, where, rows):
    path = saved(tmp_path, SHOP)
    everything, data = pairs(read(path)), read(path, where=where)
    assert pairs(data) == [everything[row] for row in rows]
    assert list(data.items.ids) == sorted({item for _, item in pairs(data)})
    assert where not in data.schema.model_dump().values()


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("Quantity > 100", "removed all 4 rows"),
        ("Country = France", "(?s)no column 'France'.*single quotes"),
        ("Country > 3", "line 2, column 'Country': 'France' is not a number"),
        ("Quantity >", "one SQL condition"),
        ("", "one SQL condition"),
        ("count(*) > 1", "aggregate"),
        ("true); COPY (SELECT 1) TO '{out}'; SELECT (1", "one SQL condition"),
        ("true; COPY (SELECT 1) TO '{out}'", "one SQL condition"),
        ("true) UNION SELECT (0", "one SQL condition"),
        ("EXISTS (FROM read_csv('{log}'))", "one SQL condition"),
    ],
)
def test_bad_where(tmp_path, where, message):
    path = saved(tmp_path, SHOP)
    with pytest.raises(NeuralCFError, match=message):
        read(path, where=where.format(out=tmp_path / "out.csv", log=path))
    assert list(tmp_path.iterdir()) == [path]


def test_lines_are_named_rightly_after_rows_are_removed(tmp_path):
    path = saved(tmp_path, "user,item,rating\nx,a,bad\n\nu,a,1\nu,b,worse\n")
    with pytest.raises(NeuralCFError, match=r"line 5.*'worse'"):
        read(path, where="user <> 'x'")


@given(st.lists(st.tuples(*[st.sampled_from("abcde")] * 2), min_size=1), st.integers(1, 3), st.integers(1, 3))
def test_least_counts_match_a_slow_twin(rows, users, items):
    left, before = set(rows), None
    while left != before:
        before = left
        left = {
            (u, i)
            for u, i in left
            if sum(u == v for v, _ in left) >= users and sum(i == j for _, j in left) >= items
        }
    frame, options = pd.DataFrame(rows), {"min_user_count": users, "min_item_count": items}
    if left:
        data, kept = read_with_rows(frame, **options)
        assert pairs(data) == [row for row in rows if row in left] == pairs(read(kept))
    else:
        with pytest.raises(NeuralCFError, match="removed all"):
            read(frame, **options)


@given(st.lists(st.tuples(st.integers(0, 30), st.text("ab é", min_size=1).filter(str.strip)), min_size=1))
def test_batches_change_nothing(rows):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table, "BATCH_ROWS", 2)
        patch.setattr(cells, "_LEAST_MERGE", 3)
        data = read(pd.DataFrame(rows))
    assert pairs(data) == [(str(user), item.strip()) for user, item in rows]
    assert list(data.users.ids) == sorted({str(user) for user, _ in rows})


def test_read_like_reuses_the_layout(tmp_path):
    train = saved(tmp_path, "who,what,on,user\nu,a,13/01/2020,x\nu,b,14/01/2020,y\n")
    schema = read(train, user_col="who", item_col="what", time_col="on", timezone="Asia/Seoul").schema
    test = read_for_model(saved(tmp_path, "user,WHAT,on,who\nx,a,01/02/2020,u\n"), schema)
    assert pairs(test) == [("u", "a")]
    assert test.to_frame()["time"][0] == pd.Timestamp("2020-02-01", tz="Asia/Seoul")
    other = read_for_model(saved(tmp_path, "customer,sku,date\nu,a,2020-02-01\nu,b,2020-02-02\n"), schema)
    assert other.time[0] == test.time[0]


def test_read_like_needs_no_times_that_the_model_lacks(tmp_path):
    for text in (
        "user,item,time\nu,a,soon\nu,b,late",
        "user,item,time\nu,a,\nu,b,1\nu,c,2",
        "user,item,date,time\nu,a,1,2",
    ):
        assert read_for_model(saved(tmp_path, text), Schema()).time is None


def test_read_pairs_keeps_every_row(tmp_path):
    frame, users, items, *_ = read_pairs(saved(tmp_path, "note,user,item\nx,007,a\ny,,b\nx, 7,a\n"), Schema())
    assert frame.to_dict("list") == {"note": list("xyx"), "user": ["007", "", " 7"], "item": list("aba")}
    assert (list(users), list(items), users.dtype) == (["007", "", "7"], list("aba"), object)
    own = pd.DataFrame({"user": [1.0, None], "item": "a"}, index=[5, 3])
    frame, users, *_ = read_pairs(own, Schema())
    assert frame.equals(own) and list(users) == ["1", ""]
    frame, *_ = read_pairs(pa.table({"user": [2**60 + 1, None], "item": ["a", "b"]}), Schema())
    assert frame["user"][0] == 2**60 + 1
    assert len(read_pairs(saved(tmp_path, "user,item\n"), Schema())[0]) == 0


@pytest.mark.parametrize("text", [SHOP, "1::a::5::10\n2::b::3::9\n", "user;item;rating\nu;a;1,5\nu;b,c;2\n"])
@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.jsonl", "out.xlsx"])
def test_kept_rows_read_back(tmp_path, text, name):
    data, rows = read_with_rows(saved(tmp_path, text), where="Quantity > 0" if text == SHOP else None)
    write_table(rows, tmp_path / name)
    assert read(tmp_path / name).to_frame().equals(data.to_frame())


def test_the_demo_has_titles():
    assert all(read("demo").titles)
    with pytest.raises(NeuralCFError, match="Did you mean 'ml-100k'"):
        read("ml-100")


@pytest.mark.parametrize(
    ("source", "events", "users", "items", "has"),
    [
        ("online-retail", 396_337, 4334, 3659, "time titles"),
        ("ml-100k/u.data", 100_000, 943, 1682, "time rating"),
        ("ml-latest-small/ratings.csv", 100_836, 610, 9724, "time rating"),
        ("ml-1m/ratings-users-1-2999.dat", 487_650, 2999, 3615, "time rating"),
        ("ml-1m-ncf/ml-1m.train.rating", 994_169, 6040, 3704, "rating"),
        ("frappe/frappe.csv", 96_203, 957, 4082, ""),
        ("gowalla", 810_128, 29_858, 40_981, ""),
        ("ml-100k", 100_000, 943, 1682, "time rating titles"),
        ("ml-latest-small", 100_836, 610, 9724, "time rating titles"),
    ],
)
def test_real_data(real_data, monkeypatch, source, events, users, items, has):
    monkeypatch.setenv("NEURALCF_DATA", str(real_data))
    data = read(real_data / source if "/" in source else source)
    assert (len(data), *data.shape) == (events, users, items)
    assert [name for name in ("time", "rating", "titles") if getattr(data, name) is not None] == has.split()


def test_a_named_set_means_its_test_part(real_data, monkeypatch):
    monkeypatch.setenv("NEURALCF_DATA", str(real_data))
    assert len(read_for_model("ml-1m-ncf", Schema())) == 6040


def test_the_raw_shop_export(real_data):
    data = read(real_data / "online-retail/raw.csv.gz", where="Quantity > 0", title_col="Description")
    assert (len(data), len(data.guests)) == (397_924, 133_361)
    assert data.titles[data.items.indices(["85123A"])[0]] == "WHITE HANGING HEART T-LIGHT HOLDER"
