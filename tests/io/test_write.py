import csv
import gzip
import io
import json
import warnings
import weakref

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuralcf.core.errors import NeuralCFError, NeuralCFWarning
from neuralcf.data.schema import Schema
from neuralcf.io import write as writing
from neuralcf.io.write import check_output, write_table

pytestmark = pytest.mark.filterwarnings("error::neuralcf.core.errors.NeuralCFWarning")
every_format = pytest.mark.parametrize(
    "name", ["o.csv", "o.TSV", "o.Csv.GZ", "o.parquet", "o.jsonl", "o.ndjson", "o.XLSX"]
)


def lists():
    return pd.DataFrame(
        {
            "user": ["007", "NA", "1e5"],
            "item": pd.Categorical(["12345678901234567890", 'é, "b"\t\nc', "#N/A"]),
            "rank": [1, 2, 3],
            "score": np.array([0.1, np.nan, -123.456], dtype=np.float32),
        },
        index=[5, 6, 7],
    )


def read_back(path):
    """The header and the rows, as the format's own values."""
    name = path.name.lower()
    if name.endswith(".xlsx"):
        return [list(row) for row in openpyxl.load_workbook(path).active.values]
    if name.endswith(".parquet"):
        table = pq.read_table(path)
        return [table.column_names, *(list(row.values()) for row in table.to_pylist())]
    text = (gzip.decompress(path.read_bytes()) if name.endswith(".gz") else path.read_bytes()).decode()
    if "json" in name:
        rows = [json.loads(line) for line in text.split("\n")[:-1]]
        return [list(row) for row in rows[:1]] + [list(row.values()) for row in rows]
    return list(csv.reader(io.StringIO(text, newline=""), delimiter="\t" if "tsv" in name else ","))


@every_format
@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame,
        lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
        lambda frame: iter([pd.DataFrame(columns=frame.columns), frame[:1], frame[:0], frame[1:]]),
    ],
    ids=["frame", "arrow", "stream"],
)
def test_ids_are_exact_and_scores_are_clean(tmp_path, name, form):
    write_table(form(lists()), tmp_path / name)
    header, *rows = read_back(tmp_path / name)
    user, item, rank, score = map(list, zip(*rows, strict=True))
    assert (header, user, item) == (list(lists()), list(lists()["user"]), list(lists()["item"]))
    if "sv" in name.lower():
        assert (rank, score) == (["1", "2", "3"], ["0.1", "", "-123.456"])
    else:
        number = np.float32 if name == "o.parquet" else float
        assert (rank, score) == ([1, 2, 3], [number(0.1), None, number(-123.456)])
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_csv_quotes_only_where_needed(tmp_path):
    parts = [pd.DataFrame({"id": ["a b", "c"], "title, long": [title, None]}) for title in ("x", "y, z")]
    write_table(parts, tmp_path / "o.csv")
    assert (tmp_path / "o.csv").read_bytes() == b'id,"title, long"\na b,x\nc,\na b,"y, z"\nc,\n'


@given(st.lists(st.text('a0 ,"\t\r\n\\é', max_size=4), max_size=5), st.sampled_from(["a", "ab"]))
def test_any_text_survives(tmp_path_factory, values, columns):
    for name in ("o.csv", "o.tsv"):
        path = tmp_path_factory.getbasetemp() / name
        with warnings.catch_warnings(action="ignore", category=NeuralCFWarning):
            write_table(pd.DataFrame(dict.fromkeys(columns, values)), path)
        assert read_back(path) == [list(columns), *([value] * len(columns) for value in values)]


@every_format
def test_an_empty_table_keeps_its_header(tmp_path, name):
    write_table(iter([lists()[:0]]), tmp_path / name)
    assert read_back(tmp_path / name) == ([] if "json" in name else [list(lists())])
    write_table(iter([]), tmp_path / name)
    assert not any(read_back(tmp_path / name))


@every_format
def test_times_and_mixed_columns_can_be_written(tmp_path, name):
    time = pd.to_datetime(["2024-03-01 20:00"] * 2).tz_localize("Europe/Paris")
    write_table(pd.DataFrame({"id": [7, "x"], "time": time}), tmp_path / name)
    rows = read_back(tmp_path / name)[1:]
    assert [(id, pd.Timestamp(when)) for id, when in rows] == [("7", time[0]), ("x", time[0])]


@pytest.mark.parametrize("name", ["o.csv", "o.parquet", "o.jsonl"])
def test_a_stream_is_not_kept_in_memory(tmp_path, name):
    def parts():
        earlier = []
        for number in range(8):
            assert sum(reference() is not None for reference in earlier) <= 3
            earlier.append(weakref.ref(values := np.full(10, number)))
            yield pd.DataFrame({"rank": values}, copy=False)

    write_table(parts(), tmp_path / name)
    assert len(read_back(tmp_path / name)) == 81


@every_format
def test_a_failed_stream_leaves_the_old_file(tmp_path, name):
    def interrupted():
        yield lists()
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(interrupted(), tmp_path / name)
    with pytest.raises(NeuralCFError, match="differ in columns"):
        write_table([lists(), lists()[["item", "user"]]], tmp_path / name)
    with pytest.raises(NeuralCFError, match="does not fit"):
        write_table(pd.DataFrame({"id": ["\udcff"]}, dtype=object), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["o.csv", "o.tsv", "o.csv.gz"])
def test_titles_stay_text_in_a_spreadsheet_and_ids_stay_exact(tmp_path, name):
    titles = ["=1+1", "+44", "-2+3", "@SUM(A1)", "\tx", "\rx", " =A1"]
    ids = ["-12", "-aB_9x", "@name", "+1 (555) 0100", "-1|2", "f(x)", "@wow!"]
    table = pd.DataFrame({"item": [*ids, "a"], "title": [*titles, "a-b"]})
    write_table([table] * 2, tmp_path / name)
    expected = [*([one, f"'{title}"] for one, title in zip(ids, titles, strict=True)), ["a", "a-b"]]
    assert read_back(tmp_path / name)[1:] == expected * 2


def test_a_logs_own_rows_keep_their_ids_and_numbers_and_run_nothing(tmp_path):
    table = pd.DataFrame({"title": ["-M-", "=a"], "name": ["-M-", "b"], "note": ["-12", "- see (a)"]})
    schema = Schema(item_col="title", title_col="title", text_cols=("name",))
    write_table(table, tmp_path / "o.csv", schema=schema)
    assert read_back(tmp_path / "o.csv")[1:] == [["-M-", "'-M-", "-12"], ["=a", "b", "'- see (a)"]]


@pytest.mark.parametrize(
    "call", ["@SUM(A1)", '=HYPERLINK ("x")', "-2+3+cmd|x!A0", " +a.b(1)", "='file:///x'#A1"]
)
def test_an_id_that_would_call_something_is_refused_in_csv_alone(tmp_path, call):
    table = pd.DataFrame({"item": ["a", call]})
    with pytest.raises(NeuralCFError, match=r"column 'item'.*\.xlsx, \.parquet or \.jsonl"):
        write_table(table, tmp_path / "o.csv")
    assert list(tmp_path.iterdir()) == []
    write_table(table, tmp_path / "o.parquet")
    assert pd.read_parquet(tmp_path / "o.parquet")["item"][1] == call


def test_signed_numbers_are_not_formulas(tmp_path):
    harmless = ["-5", "+44", "-.5", "-1.5e-3", "a=b"]
    write_table(pd.DataFrame({"item": harmless, "score": -np.inf}), tmp_path / "o.csv")
    assert read_back(tmp_path / "o.csv")[1:] == [[value, "-inf"] for value in harmless]


def test_xlsx_text_is_never_a_formula_and_long_numbers_keep_their_digits(tmp_path):
    write_table(pd.DataFrame({"=A2": ["=1+1", " a "], "id": [2**62, 2**62 + 1]}), tmp_path / "o.xlsx")
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "o.xlsx").active for cell in row]
    assert [cell.value for cell in cells] == ["=A2", "id", "=1+1", str(2**62), " a ", str(2**62 + 1)]
    assert {cell.data_type for cell in cells} == {"s"}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.arange(writing.XLSX_ROWS), "1,048,576 rows"),
        (["x" * 32_768], "32,767 characters"),
        *[([f"a{text}b"], "control character") for text in ("\0", "\x1b", "\r", "\uffff", "_x0041_")],
    ],
)
def test_what_xlsx_cannot_hold_is_refused(tmp_path, values, message):
    with pytest.raises(NeuralCFError, match=message):
        write_table(pd.DataFrame({"item": values}), tmp_path / "o.xlsx")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("o.json", r"\.csv, \.tsv"),
        ("o", "Cannot tell the format"),
        ("absent/o.csv", "folder does not exist"),
        ("o.xlsx", "'excel' extra"),
    ],
)
def test_a_hopeless_path_is_refused_up_front(tmp_path, monkeypatch, name, message):
    monkeypatch.setattr(writing, "find_spec", lambda name: None)
    with pytest.raises(NeuralCFError, match=message):
        check_output(tmp_path / name)
