"""Every command works with the default model."""

import re
from pathlib import Path

import numpy as np
import pytest
from logs import clubs

import neuralcf
from neuralcf.models.blend.scorer import BlendScorer
from neuralcf.models.context.context_ncf import ContextNCFScorer
from neuralcf.pipeline.constants import DEFAULT_WEIGHTS
from neuralcf.training.checkpoint import Checkpoint

LOG = clubs(180).drop(columns="rating")
QUICK = "-s epochs=2 -s factors=8 -s batch_size=1024 --threads 1"
TRAIN = f"train log.csv {QUICK}"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    model = neuralcf.train(LOG, settings={"epochs": 2, "factors": 8, "batch_size": 1024}, threads=1)
    model.save(path := tmp_path_factory.mktemp("blend") / "m.ncf")
    return path.read_bytes()


@pytest.fixture(autouse=True)
def files(run, trained):
    LOG.to_csv("log.csv", index=False)
    Path("m.ncf").write_bytes(trained)


def listed(run, words):
    return {row["item"]: row["score"] for row in run(f"recommend {words} -k 99 --json").json}


def test_train_and_info_show_each_members_score_beside_the_blends(run):
    result, info = run(f"{TRAIN} -o again.ncf"), run("info m.ncf --json").json
    assert "blend (chosen by auto)" in result.err and "Members of the blend: context-ncf, " in result.err
    report = info["validation"]
    assert {"context-ncf", "next", "trend"} <= report["members"].keys()
    for shown in (result.out, run("info m.ncf").out):
        assert re.search(rf"^blend +{report['metrics']['ndcg@10']:.4f}$", shown, re.MULTILINE)
        for name, metrics in report["members"].items():
            assert re.search(rf"^{name} alone +{metrics['ndcg@10']:.4f}$", shown, re.MULTILINE)


def test_without_validation_the_weights_are_the_fixed_ones(run):
    run(f"{TRAIN} -o fixed.ncf --no-validation")
    fixed, fitted = (neuralcf.load(name).fitted.scorer.pipeline.ranker for name in ("fixed.ncf", "m.ncf"))
    defaults = [DEFAULT_WEIGHTS.get(name, 0) for name in fixed.features]
    assert np.allclose(fixed.weights[0], defaults) and not fixed.weights[1:].any()
    assert not np.allclose(fitted.weights, fixed.weights)


def test_info_describes_the_blend_under_both_names(run):
    shown = run("info blend").out
    assert all(words in shown for words in ("-s members=", "otherwise neumf", "history_length", "pretrain"))
    assert run("info auto").out == shown


def test_explain_names_the_signals_the_highest_first(run):
    words = "explain m.ncf --user u1 --item i1-3"
    signals = run(f"{words} --json").json["signals"]
    assert "context-ncf" in signals and list(signals.values()) == sorted(signals.values(), reverse=True)
    rows = [line.split() for line in run(f"{words} --details").out.splitlines()]
    start = rows.index(["lift", "signal"]) + 1
    assert rows[start : start + len(signals)] == [[f"{lift:+.4f}", name] for name, lift in signals.items()]


@pytest.mark.parametrize("who", ["--user u1", "--user u1 --history i2-0", "--history i1-0 --history i1-1"])
def test_seen_only_filters_and_changes_no_score(run, who):
    every, new, old = (listed(run, f"m.ncf {who} --seen {seen}") for seen in ("include", "exclude", "only"))
    own = {*LOG["item"][LOG["user"] == "u1"]} if "u1" in who else set()
    assert old.keys() == own | set(re.findall(r"i\d-\d+", who)) and not old.keys() & new.keys()
    assert every == pytest.approx(new | old, abs=1e-4)


def test_a_cold_user_gets_the_club_of_their_history_or_else_the_fallback(run):
    for club in "012":
        items = list(listed(run, f"m.ncf --history i{club}-0 --history i{club}-1 --history i{club}-2"))
        assert {item[1] for item in items[:5]} == {club}
    assert {row["source"] for row in run("recommend m.ncf --user stranger --json").json} == {"popular"}


def test_a_list_at_a_past_time_is_what_predict_gives_for_that_time(run):
    at = "2023-12-20T12:00"
    then, now = listed(run, f"m.ncf --user u1 --at {at}"), listed(run, "m.ncf --user u1")
    assert then != pytest.approx(now, abs=0.01)
    Path("pairs.csv").write_text("\n".join(["user,item,time", *(f"u1,{item},{at}" for item in then)]))
    predicted = {row["item"]: row["score"] for row in run("predict m.ncf pairs.csv --json").json}
    assert predicted == pytest.approx(then, abs=1e-3)


def test_an_update_learns_a_new_user_and_item_and_forgets_a_user(run):
    end = LOG["time"].max()
    rows = [f"newcomer,i2-{n},{end + n + 1}" for n in range(5)]
    rows += [f"u{user},novelty,{end + 9}" for user in range(2, 90, 3)]
    Path("today.csv").write_text("\n".join(["user,item,time", *rows]))
    run("update m.ncf today.csv --forget-user u177 -o new.ncf --threads 1")
    items = list(listed(run, "new.ncf --user newcomer"))
    assert all(item == "novelty" or item.startswith("i2-") for item in items[:5]) and "novelty" in items
    assert b"u177" in Path("m.ncf").read_bytes() and b"u177" not in Path("new.ncf").read_bytes()


@pytest.mark.parametrize(
    ("owner", "method"),
    [(Checkpoint, "write"), (BlendScorer, "fit"), (ContextNCFScorer, "refit")],
    ids=["in the network", "after the weights", "before the signals learn the rest"],
)
def test_ctrl_c_leaves_a_usable_blend_and_resume_ends_as_if_unbroken(run, monkeypatch, owner, method):
    original = getattr(owner, method)

    def interrupted(*arguments, **options):
        original(*arguments, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(owner, method, interrupted)
        assert "same command again to resume" in run(f"{TRAIN} -o cut.ncf", status=130).err
    assert run("info cut.ncf.partial --json").json["events"] == len(LOG)
    assert next(iter(listed(run, "cut.ncf.partial --user u1"))).startswith("i1-")
    assert "Resuming after epoch" in run(f"{TRAIN} -o cut.ncf").err
    assert listed(run, "cut.ncf --user u1") == listed(run, "m.ncf --user u1")


def test_the_flags_that_tune_prints_train_the_same_blend(run):
    out = run("tune log.csv -o best.ncf -s epochs=1 -s members=next,trend --trials 2 --threads 1").out
    assert "scored context-ncf alone" in out and "next alone" in out
    (flags,) = re.findall("Best settings: (-m blend .*)", out)
    run(f"train log.csv -o again.ncf --threads 1 {flags}")
    assert Path("again.ncf").read_bytes() == Path("best.ncf").read_bytes()
