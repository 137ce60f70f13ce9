"""Context columns, and the kinds of column that they share with features."""

import logging

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading_aids import saved, values

from neuralcf.core.errors import NeuralCFError, NeuralCFWarning
from neuralcf.data.splits import split
from neuralcf.io.context import context_of
from neuralcf.io.read import read, read_for_model, read_pairs, read_with_rows
from neuralcf.io.write import write_table

pytestmark = pytest.mark.filterwarnings("error")

LOG = """user;item;Weather;heat;tags;hour
u1;a;Sunny;20,5;x|y;8
u1;b; sunny ;;y | X;9
u2;a;;-3;;8
u2;c;RAIN;NA;z;
"""
CONTEXT = ["weather", "heat", "tags", "hour"]


@pytest.fixture
def data(tmp_path):
    return read(saved(tmp_path, LOG), context_col=CONTEXT)


def test_kinds_are_found_printed_and_kept(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "neuralcf"):
        data = read(saved(tmp_path, LOG), context_col=CONTEXT)
    assert "Context: Weather, hour (category); heat (number); tags (list)." in caplog.text
    assert data.schema.context == {
        "Weather": "category",
        "heat": "number",
        "tags": "list",
        "hour": "category",
    }
    assert values(data.context, "Weather") == ["sunny", "sunny", None, "rain"]
    assert values(data.context, "heat") == [20.5, None, -3, None]
    assert values(data.context, "tags") == ["x|y", "x|y", None, "z"]
    assert [column.values.dtype for column in data.context.columns.values()][:2] == [np.int32, np.float32]


@pytest.mark.parametrize(
    ("name", "cells", "kind", "first"),
    [
        ("x", ["01234", "98765", *map(str, range(100, 140))], "category", "01234"),
        ("x", ["T8H1N", *map(str, range(100, 140))], "category", "t8h1n"),
        ("x", list(range(100, 140)), "number", 100),
        ("StoreID", list(range(100, 140)), "category", "100"),
        ("city", list(range(100, 140)), "category", "100"),
        ("x", [1.0, None, 2.0], "category", "1"),
        ("x", [1.5, np.nan], "number", 1.5),
        ("x", ["$2.50", "unknown", "$1,200.00"], "number", 2.5),
        ("x", ["(2.5)", "1.5-", "１．５", "#DIV/0!"], "number", -2.5),
        ("x", [True, False], "category", "true"),
        ("x", ["NA", "EU"], "category", "na"),
        ("x", ["18-24", "25-34"], "category", "18-24"),
        ("x", [None, None], "category", None),
        ("x", [["B", "a"], [], None], "list", "a|b"),
        ("x", [np.array([2, 1]), np.array([3])], "list", "1|2"),
        ("x", [("b", "a"), ("c",)], "list", "a|b"),
        ("x", ["['b', \"it's\"]", "[]"], "list", "b|it's"),
        ("x", ["b, a", "a", "b"], "comma list", "a|b"),
        ("x", ["Paris, France", "Rome, Italy"], "category", "paris, france"),
    ],
)
def test_the_kind_of_a_column(name, cells, kind, first):
    data = read(pd.DataFrame({"user": "u", "item": "a", name: cells}), context_col=name)
    assert (data.schema.context[name], values(data.context, name)[0]) == (kind, first)
    assert values(context_of({name: cells[0]}, data.schema), name) == [first]


@pytest.mark.parametrize("name", ["log.parquet", "log.jsonl"])
def test_list_cells_in_files(tmp_path, name):
    frame = pd.DataFrame({"user": "u", "item": "a", "tags": [["b", None, "É"], None, []]})
    frame.to_parquet(tmp_path / "log.parquet")
    frame.to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    assert values(read(tmp_path / name, context_col="tags").context, "tags") == ["b|é", None, None]


def test_doubtful_numbers_are_reported():
    frame = pd.DataFrame({"user": "u", "item": "a", "x": ["1,200", "3,400"], "y": [0.5, np.inf]})
    with pytest.warns(NeuralCFWarning, match="decimal comma or a thousands separator.* read as categories"):
        read(frame, context_col="x")
    with pytest.warns(NeuralCFWarning, match="row 2, column 'y': 'inf' is too large"):
        assert values(read(frame, context_col="y").context, "y") == [0.5, None]
    for cells in ([{"a": 1}], [[0.5, 1.5]]):
        with pytest.raises(NeuralCFError, match="column 'x' holds"):
            read(pa.table({"user": ["u"], "item": ["a"], "x": cells}), context_col="x")


def test_naming_the_columns(tmp_path):
    path = saved(tmp_path, LOG)
    assert read(path, context_col="heat, hour").context.names == ("heat", "hour")
    assert read(path, context_col=[]).context is None
    with pytest.raises(NeuralCFError, match=r"no column 'wether' for context_col.*'Weather', 'heat'"):
        read(path, context_col="wether")
    with pytest.raises(NeuralCFError, match="is the item column"):
        read(path, context_col="item")
    vague = read(saved(tmp_path, "user,item,time\nu,a,morning\nu,b,night\n"), context_col="time")
    assert (vague.time, values(vague.context, "time")) == (None, ["morning", "night"])


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4), st.booleans()), max_size=30))
def test_context_stays_with_its_event(rows):
    rows = [(9, item, True) for item in range(9)] + rows
    frame = pd.DataFrame(rows, columns=["user", "item", "keep"])
    frame["pair"] = [f"p{user}-{item}" for user, item, _ in rows]
    data = read(frame, context_col="pair", where="keep", min_user_count=2)
    for part in (data, *split(data, "random", 0.5)):
        events = part.to_frame()
        assert list("p" + events["user"] + "-" + events["item"]) == list(events["pair"])


def test_split_files_read_back(data, tmp_path):
    write_table(read_with_rows(data)[1], tmp_path / "out.csv")
    again = read_for_model(tmp_path / "out.csv", data.schema)
    assert again.to_frame().equals(data.to_frame())


def test_a_later_log_is_read_as_the_models_was(data, tmp_path):
    later = saved(tmp_path, "item,user,HOUR,heat\na,u1,8.0,7\n")
    with pytest.warns(NeuralCFWarning, match="lacks the model's context 'Weather', 'tags'"):
        context = read_for_model(later, data.schema).context
    assert [values(context, name) for name in data.context.names] == [[None], [7], [None], ["8"]]
    with pytest.raises(NeuralCFError, match="Unknown context 'user'"):
        read_for_model(later, data.schema, context_col="user")
    with pytest.raises(NeuralCFError, match="line 5, column 'heat': 'warm' is not a number"):
        read_for_model(saved(tmp_path, LOG.replace("NA", "warm")), data.schema)


def test_the_context_of_pairs(data, tmp_path):
    found = read_pairs(saved(tmp_path, LOG.replace("u2;a", ";a")), data.schema, where="item = 'a'")
    assert (list(found.users), values(found.context, "heat")) == (["u1", ""], [20.5, -3])
    assert read_pairs(saved(tmp_path, "user,item\nu,a\n"), data.schema).context is None
    assert len(read_pairs(saved(tmp_path, LOG.splitlines()[0]), data.schema).context) == 0


def test_the_context_of_a_request(data):
    row = context_of({"weather": " FOG", "Heat": "1,5", "tags": ["y", "x"], "hour": None}, data.schema)
    assert [values(row, name) for name in row.names] == [["fog"], [1.5], ["x|y"], [None]]
    assert not context_of({}, data.schema).known.any()
    with pytest.raises(NeuralCFError, match=r"'wether'. Choose from: 'Weather', 'heat', 'tags', 'hour'"):
        context_of({"wether": "sunny"}, data.schema)
    for value in ("warm", "inf", True, [1]):
        with pytest.raises(NeuralCFError, match="Bad context, column 'heat'"):
            context_of({"heat": value}, data.schema)


def test_real_context(real_data):
    names = ["daytime", "weekday", "isweekend", "homework", "weather", "country", "city"]
    data = read(real_data / "frappe/frappe.csv", context_col=names)
    assert (len(data.context), data.schema.context) == (96_203, dict.fromkeys(names, "category"))
