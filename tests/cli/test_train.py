import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from logs import two_groups

from neuralcf.models.popularity import PopularScorer
from neuralcf.ranking.scores import same_for_all


class FixedScores:
    """A baseline that gives every user the same scores."""

    def __init__(self, scores):
        self.scores = scores

    def for_lists(self):
        return partial(same_for_all, self.scores)


def test_json_reports_the_run_and_the_settings_are_used(run):
    result = run("train demo -o m.ncf -m gmf -s factors=7 -s epochs=3 --no-validation --json")
    report = result.json
    assert (report["model"], report["users"], report["items"]) == ("gmf", 600, 240)
    assert report["interactions"] > 20_000
    assert report["validation"] is None
    assert [epoch["epoch"] for epoch in report["epochs"]] == [1, 2, 3]
    assert 0 < sum(epoch["seconds"] for epoch in report["epochs"]) <= report["seconds"]
    assert all(epoch["loss"] > 0 for epoch in report["epochs"])
    settings = run("info m.ncf --json").json["settings"]
    assert (settings["factors"], settings["epochs"]) == (7, 3)


def test_validation_is_shown_beside_each_baseline_and_a_loss_is_said(run, monkeypatch):
    assert "loses to popular" not in run("train demo -m popular -o m.ncf").err
    monkeypatch.setattr(PopularScorer, "name", "unpopular")
    monkeypatch.setattr(
        PopularScorer, "score", lambda self, *asked: same_for_all(-self.data.popularity, *asked)
    )

    def baselines(scorer, data, half_life):
        return {"popular": FixedScores(data.popularity), "flat": FixedScores(np.ones(len(data.items)))}

    monkeypatch.setattr("neuralcf.recommender.fit.baselines_for", baselines)
    result = run("train demo -m popular -o m.ncf")
    assert ["metric", "unpopular", "popular", "flat"] in [line.split() for line in result.out.splitlines()]
    assert "unpopular loses to popular" in result.err
    assert "loses to flat" not in result.err


def test_reading_flags_reach_the_reader_and_later_commands_reuse_the_columns(run):
    Path("log.txt").write_text("who|what|n\nu1|a|1\nu1|b|-1\nu2|a|2\nu2|c|1\n")
    flags = "--user-col who --item-col what --sep | --where n>0"
    result = run(f"train log.txt -m popular -o m.ncf --json {flags}")
    assert result.json["interactions"] == 3
    assert "No validation" in result.err
    Path("test.csv").write_text("what,who,n\nc,u1,1\nb,u2,-1\n")
    result = run("evaluate m.ncf test.csv --json").json
    assert (result["users"], result["metrics"]["hr@10"]) == (1, 1)
    Path("test.csv").write_text("what,who\nc,u1\n")
    assert run("predict m.ncf test.csv --json").json == [{"what": "c", "who": "u1", "score": 1}]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("absent.csv -o m.ncf -s learning_rat=0.1", "Did you mean 'learning_rate'"),
        ("absent.csv -o m.ncf -s histroy=false", "Did you mean 'history'"),
        ("absent.csv -o m.ncf -s History-Length=9 -s pretrain=true", "absent.csv"),
        ("absent.csv -o m.ncf --task rating", "Did you mean 'ratings'"),
        ("s.csv -o m.ncf -m popular -s factors=8", "factors"),
        ("s.csv -o m.ncf -s factors", "KEY=VALUE"),
        ("s.csv -o m.ncf -m nuemf", "neumf"),
        ("s.csv -o m.ncf -m popular --validate-by last --no-validation", "not both"),
        ("s.csv -o m.ncf -m popular --threads 0", "threads"),
        ("s.csv -o s.ncf -m popular --min-user-count 5", "all 10 rows"),
        ("empty.csv -o s.ncf -m popular", "no rows"),
        ("absent.csv -o s.ncf -m popular", "absent.csv"),
        ("absent.csv -o nowhere/m.ncf", "folder does not exist"),
        ("absent.csv -o .", "not a regular file"),
        ("s.csv -o ./s.csv", "reads that file"),
        ("*.csv -o s.csv", "reads that file"),
        ("s.csv -o link", "reads that file"),
    ],
)
def test_refusals_change_nothing(refused, shop, words, expected):
    Path("empty.csv").write_text("user,item\n")
    Path("link").symlink_to("s.csv")
    assert expected in refused(f"train {words}")


def test_a_log_with_no_negatives_is_refused(refused):
    Path("full.csv").write_text("user,item\nu1,a\nu1,b\nu2,a\nu2,b\n")
    assert "negative" in refused("train full.csv -o m.ncf -m gmf")


def test_the_default_model_finds_each_users_missing_item(run):
    log, missing = two_groups()
    log.to_frame().to_csv("groups.csv", index=False)
    assert "neumf" in run("train groups.csv -o m.ncf").err
    assert {row["user"]: row["item"] for row in run("recommend m.ncf --all -k 1 --json").json} == missing


def test_ctrl_c_saves_a_partial_model_and_leaves_the_old_one(run, shop):
    before = shop.read_bytes()
    # The child says when an epoch is done, so that the signal comes in the midst of training.
    script = (
        "import signal, sys; from neuralcf.cli import main; from neuralcf.core.report import Epoch\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "init = Epoch.__init__\n"
        "def announce(self, **facts): init(self, **facts); print(self.epoch, flush=True)\n"
        "Epoch.__init__ = announce\n"
        "sys.exit(main('train demo -m gmf -s epochs=5000 --no-validation -o s.ncf'.split()))"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        assert "2\n" in process.stdout
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=60)
    assert process.returncode == 130
    assert "s.ncf.partial" in err
    assert "Traceback" not in err
    assert shop.read_bytes() == before
    assert run("info s.ncf.partial --json").json["interrupted"] is True
    assert len(run("recommend s.ncf.partial --user u1 --json").json) == 10
