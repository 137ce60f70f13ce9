"""What a job that nobody watches relies on: the gate, lineage, and writers that lose nothing."""

import os
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from nights import days, shuffled

import neuralcf
from neuralcf.cli.saving import training_alone

SLOW_SAVE = """
import os, sys, time
from neuralcf.cli import main
os.fsync = lambda _: (print("saving", flush=True), time.sleep(float(os.environ["PAUSE"])))
sys.exit(main())
"""


def saving(words, pause):
    """Starts a command in another process, and returns it once it is about to replace its output."""
    arguments = [sys.executable, "-c", SLOW_SAVE, *words.split()]
    process = subprocess.Popen(arguments, stdout=subprocess.PIPE, env=os.environ | {"PAUSE": str(pause)})
    assert process.stdout.readline() == b"saving\n"
    return process


def names():
    return sorted(path.name for path in Path().iterdir() if path.suffix != ".csv")


@pytest.fixture
def live(run):
    for name, log in {"old": days(0, 40), "today": days(40, 42), "all": days(0, 42)}.items():
        log.to_csv(f"{name}.csv", index=False)
    return run("train old.csv -m ease -o m.ncf --gate --json").json


def test_the_gate_keeps_a_bad_model_aside_and_lets_a_good_one_in(run, live):
    shuffled(days(0, 42)).to_csv("bad.csv", index=False)
    before = Path("m.ncf").read_bytes()
    result = run("train bad.csv -m ease -o m.ncf --gate --json", status=3)
    assert "Gate, FAILED: In the period that both logs cover" in result.err
    assert (result.json["gate"]["passed"], result.json["output"]) == (False, "m.ncf.rejected")
    assert run("info m.ncf.rejected --json").json["model_id"] == result.json["model_id"]
    shuffled(days(40, 42)).to_csv("bad.csv", index=False)
    run("update m.ncf bad.csv -o m.ncf --gate", status=3)
    assert Path("m.ncf").read_bytes() == before
    assert run("update m.ncf today.csv -o m.ncf --gate --json").json["gate"]["passed"]
    assert Path("m.ncf").read_bytes() != before


def test_a_model_records_where_it_came_from(run, live):
    updated = run("update m.ncf today.csv -o m.ncf --json").json
    lineage = updated["lineage"]
    assert (lineage["training"]["source"], lineage["update"]["source"]) == ("old.csv", "today.csv")
    assert lineage["updated_from"] == live["model_id"] != updated["model_id"]
    assert (lineage["release"], updated["last_event"][:10]) == (version("neuralcf"), "2026-04-11")
    assert "These scores are from training, 1 update ago" in " ".join(run("info m.ncf").out.split())


def test_an_update_is_checked_against_the_model_that_it_read_unless_told_not_to(run, live):
    shuffled(days(40, 42)).to_csv("bad.csv", index=False)
    assert "Gate, FAILED" in run("update m.ncf bad.csv -o other.ncf", status=3).err
    run("update m.ncf bad.csv -o other.ncf --gate", status=3)
    assert names() == ["m.ncf", "other.ncf.rejected"]
    assert "gate" not in run("update m.ncf bad.csv -o other.ncf --no-gate --json").json
    Path("job.toml").write_text("no-gate = true")
    run("update m.ncf bad.csv -o other.ncf --config job.toml")


def test_a_user_is_forgotten_though_the_new_rows_are_rejected(run, live):
    shuffled(days(40, 42)).to_csv("bad.csv", index=False)
    run("update m.ncf bad.csv --forget-user u7 -o m.ncf", status=3)
    kept, rejected = (neuralcf.load(name) for name in ("m.ncf", "m.ncf.rejected"))
    assert ("u7" in kept.data.users, "u7" in rejected.data.users) == (False, False)
    assert kept.info()["last_event"] == live["last_event"]


def test_a_rejected_update_leaves_the_model_in_service_at_its_output_and_makes_it_forget(run, live):
    run("train old.csv -m popular -o popular.ncf")
    shuffled(days(40, 42)).to_csv("bad.csv", index=False)
    run("update m.ncf bad.csv --forget-user u7 --gate -o popular.ncf", status=3)
    kept = neuralcf.load("popular.ncf")
    assert (kept.name, "u7" in kept.data.users) == ("popular", False)


def test_info_shows_the_condition_in_force(run, live):
    run("update m.ncf today.csv -o m.ncf --where item<>user")
    assert "item<>user" in run("info m.ncf").out


def test_against_gives_the_paired_difference_and_refuses_learned_rows(run, live):
    run("train old.csv -m popular -o popular.ncf")
    result = run("evaluate m.ncf today.csv --against popular.ncf --json")
    other = run("evaluate popular.ncf today.csv --json").json
    test = result.json["against"]["differences"]["ndcg@10"]
    assert test["mean"] == pytest.approx(result.json["metrics"]["ndcg@10"] - other["metrics"]["ndcg@10"])
    assert "has learned" not in result.err
    run("train all.csv -m ease -o all.ncf")
    refused = run("evaluate m.ncf today.csv --against all.ncf --seen include", status=2).err
    assert "every test row is already in one model or the other" in " ".join(refused.split())


def test_overlapping_updates_both_apply(run, live):
    with saving("update m.ncf today.csv -o m.ncf", 1) as first:
        info = run("update m.ncf --forget-user u7 -o m.ncf --json").json
    assert first.returncode == 0
    assert (info["users"], info["last_event"][:10], names()) == (299, "2026-04-11", ["m.ncf"])


def test_a_model_is_not_saved_over_an_update_that_came_after_it_was_loaded(run, live):
    stale = neuralcf.load("m.ncf")
    run("update m.ncf --forget-user u7 -o m.ncf")
    with pytest.raises(neuralcf.NeuralCFError, match="has changed since"):
        stale.update("today.csv").save("m.ncf")
    assert neuralcf.load("m.ncf").info()["users"] == 299


def test_a_second_training_of_one_file_is_refused(live):
    words = [sys.executable, "-m", "neuralcf", "train", "all.csv", "-o", "m.ncf"]
    with training_alone(Path("m.ncf")):
        second = subprocess.run(words, capture_output=True, text=True, check=False)
    assert second.returncode == 2
    assert "Another process is training m.ncf" in second.stderr


def test_sigterm_cleans_up_and_forgetting_removes_every_other_copy(run, live):
    with saving("update m.ncf today.csv -o m.ncf", 60) as process:
        process.terminate()
    assert (process.returncode, names()) == (143, ["m.ncf"])
    with saving("update m.ncf today.csv -o m.ncf.rejected", 60) as process:
        process.send_signal(signal.SIGKILL)
    assert list(Path().glob(".neuralcf-*/*"))
    Path("m.ncf.checkpoint").touch()
    run("update m.ncf --forget-user u7 -o m.ncf")
    assert names() == ["m.ncf"]


def test_redirected_output_is_utf8_whatever_the_code_page(run):
    Path("log.csv").write_text("user,item\na,김밥\nb,x\nb,김밥\nc,x\n", encoding="utf-8")
    run("train log.csv -m popular -o k.ncf --no-validation")
    words = [sys.executable, "-m", "neuralcf", "recommend", "k.ncf", "--user", "c"]
    assert "김밥".encode() in subprocess.check_output(words, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
