from pathlib import Path

import pytest
from logs import clubs

from neuralcf.experiments.papers.recipes import PAPERS


@pytest.fixture(autouse=True)
def _log(run):
    clubs().to_csv("log.csv", index=False)


def test_compare_prints_a_table_and_ends_with_the_verdict(run):
    shown = run("compare log.csv -m ease -m auto -s epochs=1 -s batch_size=4096 --by random --test-size 0.3")
    assert "30% of each user's items" in shown.err
    header, first = shown.out.splitlines()[1:3]
    assert all(
        word in header for word in ("interval", " p ", "coverage", "parameters", "training", "per list")
    )
    assert first.startswith("ease") and "blend" in shown.out
    assert shown.out.splitlines()[-1].startswith("ease wins")


def test_compare_says_which_default_models_the_time_budget_left_out(run, monkeypatch):
    monkeypatch.setattr("neuralcf.experiments.comparison.compare.DEFAULT_SECONDS", 0)
    shown = run("compare log.csv")
    assert (
        "Left out itemknn, ials, ease, blend, bpr, context-ncf, neumf, lightgcn, ngcf: the time budget"
        in shown.out
    )
    assert "Left out unless named with -m: " in shown.out


def test_compare_gives_json_for_a_test_file_read_like_the_log(run, run_cache):
    table = clubs().rename(columns={"user": "a", "item": "b"})
    table[::2].to_csv("one.csv", index=False)
    table[1::2].to_csv("two.csv", index=False)
    words = "compare one.csv --test two.csv --user-col a --item-col b -m ease --vary l2=1,9 --sampled 5 -k 3"
    found = run(words, "--where", "rating > 1", "--no-cache", "--json").json
    assert found["data"]["test"]["events"] == (table[1::2].rating > 1).sum()
    assert (found["metric"], found["evaluation"]["negatives"]) == ("ndcg@3", 5)
    assert {row["label"] for row in found["models"]} == {"popular", "ease l2=1", "ease l2=9"}
    assert not run_cache.exists()


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("compare log.csv --vary factors", "KEY=VALUE"),
        ("compare log.csv --vary l2=1 --vary l2=2", "twice"),
        ("compare log.csv --report log.csv", "Give --report another path"),
        ("compare log.csv -m ease --vary seed=1,2", "Give --seed"),
        ("compare log.csv --epochs 3", "-s KEY=VALUE"),
        ("reproduce ngcf --data log.csv --report log.csv", "reads that file"),
        ("reproduce ngcf --study factors", "Unknown study"),
    ],
)
def test_bad_flags(refused, words, expected):
    assert expected in refused(words)


def test_reproduce_prints_json_tables_and_a_report(run):
    words = "reproduce ngcf --study sparsity --data log.csv -s epochs=1 -s batch_size=4096"
    (study,) = run(words, "--json").json["studies"]
    assert (study["study"], len(study["models"])) == ("sparsity", 6)
    shown = run(words, "--report", "r.html")
    assert "Nothing to train" in shown.err
    assert all(text in shown.out for text in ("our quick recipes", "recall@20 by training items"))
    assert study["question"] in Path("r.html").read_text()


def test_help_names_every_study(run):
    shown = run("reproduce --help").out
    assert all(", ".join(study.name for study in paper.studies) in shown for paper in PAPERS.values())
