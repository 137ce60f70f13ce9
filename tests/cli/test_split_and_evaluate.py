from pathlib import Path

import pytest

from neuralcf import NeuralCFError
from neuralcf.io import write as writing

REPEATS = ["Note,CustomerID,sku,timestamp", "w,007,a,1", '"x,y",007,b,2', ",007,c,3", "z,007,a,4"]


def lines(path):
    return Path(path).read_text().splitlines()


def test_a_split_by_time_keeps_columns_and_a_repeat_is_no_target(run):
    Path("log.csv").write_text("\n".join(REPEATS))
    report = run("split log.csv -o new/parts --test-size 0.5 --json").json
    assert (report["by"], report["train"]["rows"], report["test"]["rows"]) == ("time", 2, 2)
    assert lines("new/parts/train.csv") == REPEATS[:3]
    assert lines("new/parts/test.csv") == [REPEATS[0], *REPEATS[3:]]
    run("train new/parts/train.csv -m popular -o m.ncf")
    result = run("evaluate m.ncf new/parts/test.csv --json").json
    assert (result["targets"], result["skipped_pairs"], result["unknown_targets"]) == (1, 1, 1)
    assert run("evaluate m.ncf new/parts/test.csv --seen only --json").json["metrics"]["hr@10"] == 1


def test_a_random_split_keeps_repeats_together(run):
    Path("log.csv").write_text("\n".join(REPEATS))
    for seed in range(5):
        run("split log.csv -o parts --by random --test-size 0.5 --seed", seed)
        assert Path("parts/test.csv").read_text().count(",a,") in (0, 2)


def test_a_user_too_small_to_split_stays_in_training(run, shop):
    result = run("split s.csv -o parts --by last --test-size 0.3")
    assert "1 user" in result.err
    assert "--test-size has no effect" in result.err
    assert (len(lines("parts/train.csv")), len(lines("parts/test.csv"))) == (1 + 7, 1 + 3)
    run("train parts/train.csv -m popular -o m.ncf")
    assert run("recommend m.ncf --user u4 --json").json[0]["source"] == "model"


def test_split_writes_both_files_or_neither(run, refused, shop, monkeypatch):
    run("split s.csv -o parts --by last")
    write, calls = writing.write_table, []

    def fail_second(table, path, **options):
        if calls:
            raise NeuralCFError("The disk is full.")
        calls.append(write(table, path, **options))

    monkeypatch.setattr(writing, "write_table", fail_second)
    refused("split s.csv -o parts --by random --test-size 0.9")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("split s.csv -o new/parts --by time", "no times"),
        ("split s.csv -o new --test-size 10", "--test-size"),
        ("split s.csv -o s.ncf", "is a file"),
        ("split s.csv -o s.ncf/parts", "Cannot create"),
        ("split test.csv -o .", "reads that file"),
        ("evaluate s.ncf s.csv", "already in the model"),
        ("evaluate s.ncf test.csv -k 0", "at least 1"),
        ("evaluate s.ncf test.csv --sampled 0", "at least 1"),
        ("evaluate s.ncf test.csv --sampled absent.negative", "absent.negative"),
        ("evaluate s.ncf test.csv --sampled 9 --seen only", "--seen only"),
    ],
)
def test_refusals_change_nothing(refused, shop, words, expected):
    Path("test.csv").write_text("user,item\nu4,c\n")
    assert expected in refused(words)


def test_evaluate_shows_baselines_coverage_and_unknown_users_apart(run, shop):
    Path("test.csv").write_text("user,item\nu4,c\nu1,c\nu2,a\nzed,d\n")
    run("train s.csv -m gmf -s epochs=1 -o m.ncf")
    shown = run("evaluate m.ncf test.csv -k 1 -k 3").out
    assert shown.startswith("Full ranking: 2 users, 2 targets.")
    assert shown.splitlines()[1].split()[:2] == ["metric", "gmf"]
    assert all(
        words in shown for words in ("popular", "coverage@1", "ndcg@3", "1 unknown user", "1 test pair")
    )
    result = run("evaluate s.ncf test.csv -k 1 -k 3 --json").json
    assert result["metrics"] == result["baselines"]["popular"]
    assert (result["metrics"]["hr@1"], result["metrics"]["coverage@1"]) == (0.5, 0.5)
    assert (result["unknown_users"], result["unknown_user_metrics"]["hr@3"]) == (1, 0)


def test_sampled_results_are_labelled(run, shop):
    Path("test.csv").write_text("user,item\nu4,c\n")
    assert run("evaluate s.ncf test.csv --sampled 99").out.startswith("Sampled ranking (up to 2 negatives")
    Path("test.negative").write_text("(u4,c)\td\tc\n")
    result = run("evaluate s.ncf test.csv --sampled test.negative --json").json
    assert (result["protocol"], result["negatives"], result["metrics"]["mrr@10"]) == ("sampled", 1, 1)
