"""Files as people save them give the clean file's events, or a message that names the cause."""

import csv
import gzip
import io
import sys
import tempfile
import warnings
from contextlib import suppress
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading_aids import pairs, saved

from neuralcf.core.errors import NeuralCFError, NeuralCFWarning
from neuralcf.io.read import read
from neuralcf.io.tables.text import MAX_LINE

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = "user,item,rating\nu1,a,4.5\nu2,b,3\n"
BODY = CLEAN.partition("\n")[2]
JSON = '{"user": "u1", "item": "a", "rating": 4.5}\n\n{"item": "b", "user": "u2", "rating": "3"}\n'
PARQUET = pd.read_csv(io.StringIO(CLEAN)).to_parquet()


def is_clean(data):
    return pairs(data) == [("u1", "a"), ("u2", "b")] and list(data.rating) == [4.5, 3]


SAME = {
    "clean": CLEAN,
    **{f"separator {sep!r}": CLEAN.replace(",", sep) for sep in (";", "\t", "|", "::", " ", ", ", "    ")},
    **{f"no header, {sep!r}": BODY.replace(",", sep) for sep in (",", ";", "\t", "::", " ")},
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark, no header": "\ufeff" + BODY,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "blank lines": "\n \n" + CLEAN.replace("\n", "\n\n   \n"),
    "upper case": CLEAN.replace("user,item,rating", " USER ,Item,RATING"),
    "commented header": "# " + CLEAN,
    "all quoted": '"user","item","rating"\n"u1","a","4.5"\n"u2","b","3"\n',
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators on rows": "user,item,rating\n" + BODY.replace("\n", ",\n"),
    "an index column": ",user,item,rating\n0,u1,a,4.5\n1,u2,b,3\n",
    "lined up": "  user  item  rating\n    u1     a     4.5  \n    u2     b       3\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "JSON Lines": JSON,
    "JSON Lines, gzip": gzip.compress(JSON.encode()),
    "Parquet": PARQUET,
    "Parquet, gzip": gzip.compress(PARQUET),
}
COUNTED = {
    "title": ("Sales report\n\n" + CLEAN, "Skipped 1 line"),
    "padded title": ("Sales, by day,\nExported:,2024-01-01,\n,,\n" + CLEAN, "Skipped 2 lines"),
    "title, no header": ("Sales report\n" + BODY, "Skipped 1 line"),
    "title, semicolons": ("Sales, by day\n" + CLEAN.replace(",", ";"), "Skipped 1 line"),
    "long title, semicolons": ("a b\nc d\ne f\ng h\n" + CLEAN.replace(",", ";"), "Skipped 4 lines"),
    "sep line": ("sep=;\n" + CLEAN.replace(",", ";"), "Skipped 1 line"),
    "empty cells": (CLEAN + ",,\n", "Dropped 1 row"),
    "total": (CLEAN + "Total,,seven\n", "Dropped 1 row"),
    "comment": (CLEAN + "# the end\n", "1 row"),
    "header again": (CLEAN + "user,item,rating\n", "1 row repeating the header"),
}


@pytest.mark.parametrize("kind", SAME)
def test_same_as_the_clean_file(tmp_path, kind):
    assert is_clean(read(saved(tmp_path, SAME[kind])))


@pytest.mark.parametrize("kind", COUNTED)
def test_what_is_left_out_is_counted(tmp_path, kind):
    text, message = COUNTED[kind]
    with pytest.warns(NeuralCFWarning) as caught:
        assert is_clean(read(saved(tmp_path, text)))
    assert message in str(caught[-1].message)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ('user,item\nu,"a,b"\n#1,c\n', {}, [("u", "a,b"), ("#1", "c")]),
        ("user,item\nu,12\" pizza\n'v,w'\n", {}, [("u", '12" pizza'), ("'v", "w'")]),
        ("user,item\nu,std::map\nv,std::set\n", {}, [("u", "std::map"), ("v", "std::set")]),
        ("user\titem\nu\ta,b\nv\tc,d\n", {}, [("u", "a,b"), ("v", "c,d")]),
        ('1::"A" b\n2::c, d\n', {}, [("1", '"A" b'), ("2", "c, d")]),
        ("User ID   Item\nu 1       red cup\n", {}, [("u 1", "red cup")]),
        ('user item\nu "red cup"\n', {}, [("u", "red cup")]),
        ("user1,item1\nuser2,item2\n", {}, [("user1", "item1"), ("user2", "item2")]),
        ("ann,tea\nbob,tea\n", {}, [("ann", "tea"), ("bob", "tea")]),
        ("tea,ann\njam,bob\n", {"user_col": "2", "item_col": "1"}, [("ann", "tea"), ("bob", "jam")]),
        ("q1,q2\nq3,q4\n", {"user_col": "q1", "item_col": "q2"}, [("q3", "q4")]),
        ("user<->item\nu<->a\n", {"sep": "<->"}, [("u", "a")]),
        ("user -=- item\nu -=- a\n", {"sep": " -=- "}, [("u", "a")]),
        ("user§item\nu§a\n", {"sep": "§"}, [("u", "a")]),
        ("0 5 6\n\n1  5\n", {"format": "adjacency"}, [("0", "5"), ("0", "6"), ("1", "5")]),
        ('{"user": 9007199254740993, "item": "007"}', {}, [("9007199254740993", "007")]),
        ('[\n {"user": 1, "item": "a"}\n]', {"format": "jsonl"}, [("1", "a")]),
    ],
)
def test_cells_are_kept_whole(tmp_path, text, options, expected):
    assert pairs(read(saved(tmp_path, text), **options)) == expected


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_named_not_guessed(tmp_path, encoding):
    path = saved(tmp_path, "user,item\nu,a\nu,café\n".encode(encoding))
    with pytest.raises(NeuralCFError, match=r"not UTF-8 text \(line [13]\).*encoding="):
        read(path)
    assert list(read(path, encoding=encoding).items.ids) == ["a", "café"]


REFUSED = {
    "empty": ("", "no rows"),
    "only a header": ("user,item\n", "no rows"),
    "one column": ("user\nu1\nu2\n", "one column"),
    "too many cells": (CLEAN + "u,a,1\n" * 300 + "u,a,4,5\n", "line 304 has 4 cells"),
    "too many cells, no header": (BODY + "u,a,1\n" * 300 + "u,a,4,5\n", "line 303 has 4 cells"),
    "open quote": (CLEAN + 'u,"a,1\nu,b,2\n', "line 4: a quote"),
    "NUL": (CLEAN + "u,a\0,1\n", "line 4 holds a NUL"),
    "adjacency": ("0 5 6 7\n1 5\n2 6 7 8 9\n", "format='adjacency'"),
    "long line": (CLEAN + "x" * (MAX_LINE + 1), "line 4 is longer than the limit"),
    "many columns": ("user,item" + ",x" * 5000 + "\n", "5,002 columns.*limit"),
    "cut gzip": (gzip.compress((CLEAN + BODY * 1000).encode())[:-10], "incomplete gzip"),
    "cut Parquet": (PARQUET[:-20], "not a whole Parquet"),
    "bad JSON": (JSON + '{"user": \n', "JSON Lines"),
    "zip": (b"PK\x03\x04" + bytes(50), "not a readable xlsx"),
    "xls": (b"\xd0\xcf\x11\xe0" + bytes(50), "Save it as xlsx"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_refusals(tmp_path, kind):
    content, message = REFUSED[kind]
    with pytest.raises(NeuralCFError, match=message) as caught:
        read(saved(tmp_path, content))
    assert str(caught.value).count("\n") <= 1


def test_bad_paths_and_options(tmp_path):
    for source, options, message in [
        (tmp_path / "none.csv", {}, "No file matches"),
        (tmp_path / "*.tsv", {}, "No file matches"),
        ("", {}, "No file matches"),
        (saved(tmp_path, CLEAN), {"encoding": "zip"}, "Unknown encoding"),
        (saved(tmp_path, CLEAN), {"sep": '"'}, "Bad sep"),
        (saved(tmp_path, PARQUET, "p"), {"sep": ";"}, "no effect"),
    ]:
        with pytest.raises(NeuralCFError, match=message):
            read(source, **options)


def test_short_rows_and_users_without_items_are_counted(tmp_path):
    with pytest.warns(NeuralCFWarning, match="1 row with too few cells, the first on line 4"):
        assert len(read(saved(tmp_path, CLEAN + "u3,c\n"))) == 3
    with pytest.warns(NeuralCFWarning, match="1 row with no item"):
        assert len(read(saved(tmp_path, "0 5 6\n1\n"), format="adjacency")) == 2


def test_glob_reads_files_in_order_of_name(tmp_path):
    saved(tmp_path, "Rating;User;Item\n3;u2;b\n", "b.csv")
    saved(tmp_path, "user,item,rating\nu1,a,4.5\n", "a.csv")
    assert is_clean(read(tmp_path / "*.csv"))
    saved(tmp_path, "user,item,rating\nu,a,x\n", "c.csv")
    with pytest.raises(NeuralCFError, match=r"c\.csv, line 2"):
        read(tmp_path / "*.csv")
    saved(tmp_path, "user,item\nu,a\n", "c.csv")
    with pytest.raises(NeuralCFError, match=r"differ in their columns \('rating'\)"):
        read(tmp_path / "*.csv")


@pytest.mark.parametrize("content", [CLEAN, PARQUET], ids=["text", "Parquet"])
def test_a_name_is_not_a_pattern(tmp_path, content):
    (folder := tmp_path / "user=x").mkdir()
    saved(folder, "user,item\nwrong,file\n", "it's 1.gz")
    assert is_clean(read(saved(folder, content, "it's [1].gz")))


def test_xlsx(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Orders")
    for row in (["Report"], [], ["user", "item", "date"], [17850.0, "007", datetime(2020, 2, 1)]):
        sheet.append(row)
    sheet.append([7, 7, datetime(2020, 1, 2, 3, 4)])
    sheet["A5"].number_format = "000"
    book.save(path := tmp_path / "log.xlsx")
    with pytest.warns(NeuralCFWarning, match="Report"):
        data = read(path)
    assert pairs(data) == [("17850", "007"), ("007", "7")]
    assert list(data.time) == [1580515200 * 10**6, 1577934240 * 10**6]
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(NeuralCFError, match="'excel' extra"):
        read(path)


def test_threads_change_nothing_and_no_file_is_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    users = np.random.default_rng(0).integers(5000, size=200_000).astype(str)
    path = saved(
        tmp_path,
        "user,item,padding\n" + "".join(f"{user},{n % 7},{'x' * 90}\n" for n, user in enumerate(users)),
    )
    for threads in (1, 2):
        data = read(path, threads=threads)
        assert (data.users.ids[data.user] == users).all()
    assert list(tmp_path.iterdir()) == [path]


IDS = st.text("ab07#,;|\t'\" .é토\\", min_size=1, max_size=6).filter(str.strip)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(IDS, IDS), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_ids_come_back(tmp_path_factory, rows, sep, end, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=sep, lineterminator=end, quoting=quoting).writerows([("user", "item"), *rows])
    data = read(saved(tmp_path_factory.getbasetemp(), text.getvalue()))
    assert pairs(data) == [(user.strip(), item.strip()) for user, item in rows]


@settings(max_examples=25)
@given(
    st.sampled_from([b"", b"user,item,time\n"]),
    st.binary(max_size=30) | st.text('a1,;:" \n\r\t{').map(str.encode),
)
def test_any_bytes_give_a_log_or_a_message(tmp_path_factory, header, content):
    with warnings.catch_warnings(), suppress(NeuralCFError):
        warnings.simplefilter("ignore", NeuralCFWarning)
        assert len(read(saved(tmp_path_factory.getbasetemp(), header + content)))
