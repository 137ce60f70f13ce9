"""recommend --history, explain, similar, update and export."""

from pathlib import Path

import pandas as pd
import pytest
from fitted import LEAVER, Case, fitted, later_rows

import neuralcf
from neuralcf.cli.explain import figure


@pytest.fixture
def model(run):
    fitted(Case("lightgcn")).save("m.ncf")
    return neuralcf.load("m.ncf")


def test_the_commands_answer_as_the_library_does(run, model):
    listed = run("recommend m.ncf --user y1 --history x-1 --history x-2 --json").json
    assert [row["item"] for row in listed] == model.recommend("y1", history=["x-1", "x-2"])["item"].tolist()
    assert run("explain m.ncf --user y1 --item y-3 --json").json == model.explain("y1", "y-3").to_dict()
    run("similar m.ncf --all-users -k 2 -o users.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("users.parquet"), model.similar(all_users=True, k=2))


def test_explain_says_what_is_exact(run, model):
    assert all(
        words in run("explain m.ncf --user y1 --item y-3 --details").out
        for words in ("estimate", "through user")
    )
    fitted(Case("context-ncf", "rich")).save("c.ncf")
    shown = run("explain c.ncf --history x-1 --item x-2 --context device=tv --details").out
    assert all(words in shown for words in ("this history", "Exact", "trend", "context"))


def test_explain_prints_each_cause_with_its_figure_and_its_fact_and_names_no_other_user(run, model):
    why, shown = model.explain("y1", "y-3"), run("explain m.ncf --user y1 --item y-3").out
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert why.summary in lines and why.paths and "through user" not in shown
    for one in why.causes:
        place = lines.index(f"{figure(one['lift'], why.causes)} {one['cause']}")
        assert one["fact"] in (None, lines[place + 1])


def test_update_may_replace_its_model(run, model):
    later_rows("plain", [("new", "x-1")]).to_csv("new.csv", index=False)
    assert "1 new event, 1 new user, 0 new items" in run("update m.ncf new.csv -o m.ncf").out
    assert "Forgot 1 user" in run(f"update m.ncf --forget-user {LEAVER} -o m.ncf").out
    assert run("update m.ncf new.csv -o m.ncf --json").json["update"]["repeated_events"] == 1
    assert run("recommend m.ncf --user new --json").json[0]["source"] == "model"
    assert "updates" in run("info m.ncf").out


def test_export_reports_what_it_wrote(run, model):
    about = run("export m.ncf -o m.onnx --json").json
    assert (about["users"], about["items"], about["bytes"]) == (45, 24, Path("m.onnx").stat().st_size)
    assert "lightgcn with 45 users and 24 items" in run("export m.ncf -o m.onnx").out


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("recommend m.ncf --history x-1 --all", "one of --user"),
        ("recommend m.ncf --history x-1 --user y1 --user y2", "one person's"),
        ("explain m.ncf --item x-1", "which user or history"),
        ("similar m.ncf", "exactly one of"),
        ("similar m.ncf --item ghost -o out.csv", "'ghost'"),
        ("update m.ncf -o m.ncf", "--forget-user"),
        ("update m.ncf absent.csv -o m.ncf", "absent.csv"),
        ("update m.ncf a.csv b.csv -o m.ncf", "pattern in quotes"),
        ("export m.ncf -o m.ncf", "reads that file"),
        ("export m.ncf -o other.ncf", "ends in .onnx"),
        ("export s.ncf -o s.onnx", "These can: neumf"),
    ],
)
def test_a_mistake_is_a_short_message(refused, model, words, expected):
    fitted(Case("popular")).save("s.ncf")
    assert expected in refused(words)
