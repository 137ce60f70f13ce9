"""recommend and predict"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from rich.cells import cell_len

import neuralcf
from neuralcf.cli import rows
from neuralcf.recommender import executor


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--user u1", "cd"),
        ("--user u2", "d"),
        ("--user u3", ""),
        ("--user u3 --seen include", "abcd"),
        ("--user u1 --seen only", "ab"),
        ("--user u4 -k 1 --exclude b", "c"),
        ("--user u1 -k 1 --only a --only d", "d"),
        ("--user u4 --only-file cd.txt --only b --exclude-file c.txt", "bd"),
        ("--user u4 --only ghost", ""),
        ("--user u2 --user u1 --user u2", "dcd"),
        ("--user u4 -k 99999999999999999999", "bcd"),
        ("--user-file users.txt", "dcd"),
    ],
)
def test_lists_on_s(run, shop, flags, expected):
    for name, text in {"cd": "c\nd\n", "c": "c", "users": "user\r\nu2\r\nu1\r\n"}.items():
        Path(f"{name}.txt").write_text(text)
    result = run(f"recommend s.ncf --json {flags}")
    assert "".join(row["item"] for row in result.json) == expected
    assert ("Nothing to recommend" in result.err) == (not expected)


def test_an_unknown_user_gets_the_labelled_fallback(run, shop):
    result = run("recommend s.ncf --user zed -k 2 --json")
    assert result.json == [
        {"user": "zed", "item": "a", "rank": 1, "score": 4, "source": "popular"},
        {"user": "zed", "item": "b", "rank": 2, "score": 3, "source": "popular"},
    ]
    assert result.err.startswith("Warning: 1 unknown user")


def test_the_fallback_counts_users_not_rows(run):
    Path("log.csv").write_text("user,item\n" + "u1,x\n" * 50 + "u2,y\nu3,y\n")
    assert run("train log.csv -m popular -o m.ncf --json").json["interactions"] == 3
    assert [row["item"] for row in run("recommend m.ncf --user zed --json").json] == ["y", "x"]


def test_screen_json_files_and_library_agree_when_streaming(run, shop, monkeypatch):
    expected = neuralcf.load(shop).recommend().to_dict("records")
    assert [row["user"] for row in expected] == ["u1", "u1", "u2", "u4", "u4", "u4"]
    monkeypatch.setattr(executor, "ENTRIES_PER_PART", 4)
    monkeypatch.setattr(rows, "_BLOCK_ROWS", 2)
    assert run("recommend s.ncf --all --json").json == expected
    header, *lines = map(str.split, run("recommend s.ncf --all").out.splitlines())
    assert header == list(expected[0])
    assert [line[:2] for line in lines] == [[row["user"], row["item"]] for row in expected]
    readers = {"csv": pd.read_csv, "parquet": pd.read_parquet, "xlsx": pd.read_excel}
    for extension, read in (readers | {"jsonl": lambda path: pd.read_json(path, lines=True)}).items():
        path = f"all.{extension}"
        assert run("recommend s.ncf --all --json -o", path).json == {"output": path, "rows": 6}
        assert read(path).to_dict("records") == expected


def test_users_text_stays_text(run):
    items = [
        "007",
        "a/b",
        "x y",
        "café",
        "[bold]x[/red]",
        ":smile:",
        "\x1b[2J\x9b",
        "two\nlines",
        "日本語",
        '"\\',
    ]
    log = pd.DataFrame({"user": "7", "item": items, "name": [f"{item}\u202e!" for item in items]})
    neuralcf.train(log, "popular", title_col="name").save("m.ncf")
    only = [word for item in items for word in ("--only", item)]
    listed = run("recommend m.ncf --user 7 --seen only --json", *only).json
    assert {(row["user"], row["item"]) for row in listed} == {("7", item) for item in items}
    lines = run("recommend m.ncf --user 7 --seen only").out.splitlines()
    assert len(lines) == 1 + len(items)
    assert all(line.isprintable() for line in lines)
    assert all(any(text in line for line in lines) for text in ("[bold]x[/red]", ":smile:", r"\x1b[2J\x9b"))
    assert len({cell_len(line.partition("model")[0]) for line in lines[1:]}) == 1


def test_rows_of_any_type_can_be_printed(capsys):
    table = pd.DataFrame(
        {
            "f": np.array([0.1, np.inf, np.nan], dtype=np.float32),
            "i": pd.arrays.ArrowExtensionArray(pa.chunked_array([[1, None], [2**60]])),
            "b": [True, False, True],
            "o": [[1], None, "x"],
            "t": pd.to_datetime(["2024-01-02", None, None]),
        }
    )
    rows.print_json_rows([rows.columns_of(table)])
    first, second, third = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert first == {"f": 0.1, "i": 1, "b": True, "o": "[1]", "t": "2024-01-02 00:00:00"}
    assert second == {"f": None, "i": None, "b": False, "o": None, "t": None}
    assert third["i"] == 2**60
    rows.print_rows([rows.columns_of(table)])
    assert capsys.readouterr().out.splitlines()[1].split()[:3] == ["0.1000", "1", "True"]


def test_predict_keeps_rows_and_columns_and_leaves_unknown_ids_empty(run, shop):
    Path("pairs.csv").write_text("note,user,item\n007,u2,d\nx,zed,a\ny,u1,ghost\nz,u1,a\n")
    result = run("predict s.ncf pairs.csv --json")
    assert [(row["note"], row["score"]) for row in result.json] == [
        ("007", 1),
        ("x", None),
        ("y", None),
        ("z", 4),
    ]
    assert "No score for 2 rows" in result.err
    run("predict s.ncf pairs.csv -o scored.csv")
    assert Path("scored.csv").read_text().splitlines()[:3] == [
        "note,user,item,score",
        "007,u2,d,1",
        "x,zed,a,",
    ]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("recommend s.ncf", "exactly one of"),
        ("recommend s.ncf --all --user u1", "exactly one of"),
        ("recommend s.ncf --all -k 0 --json", "at least 1"),
        ("recommend s.ncf --all -k -1 -o s.csv", "at least 1"),
        ("recommend s.ncf --all --seen includ", "Did you mean 'include'"),
        ("recommend s.ncf --user \udcff", "UTF-8"),
        ("recommend s.csv --all", "not a valid model"),
        ("recommend absent.ncf --all -o lists.txt", ".csv"),
        ("recommend s.ncf --user-file absent.txt", "absent.txt"),
        ("recommend s.ncf --user-file s.csv", "expected one id"),
        ("recommend s.ncf --all --exclude-file s.csv -o s.csv", "reads that file"),
        ("predict s.ncf s.csv -o s.csv", "reads that file"),
    ],
)
def test_refusals_change_nothing(refused, shop, words, expected):
    assert expected in refused(words)
