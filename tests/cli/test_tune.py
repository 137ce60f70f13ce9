import re
from pathlib import Path

import numpy as np
import pytest

import neuralcf
from neuralcf.models.item_based.itemknn import ItemKNNScorer

TUNE = "tune log.csv -m itemknn -o best.ncf --threads 1"


@pytest.fixture(autouse=True)
def log(run):
    rng = np.random.default_rng(0)
    rows = [f"u{u},i{u % 4 * 15 + i}" for u in range(120) for i in rng.choice(20, 12, replace=False)]
    Path("log.csv").write_text("\n".join(["user,item", *rows]))


def test_the_printed_flags_train_the_same_model(run, monkeypatch):
    monkeypatch.setattr(neuralcf.IALS.Settings, "defaults", {"factors": 1})
    out = run(f"{TUNE} -m ials -s epochs=3 --vary factors=2,4,5 --vary steps=2,3").out
    assert len(re.findall(r"^\d+ +0\.\d{4} ", out, re.MULTILINE)) == 7
    assert re.search(r"for the defaults \(\+\d.*\n.*a little optimistic", out)
    run("train log.csv -o again.ncf --threads 1 " + re.findall("Best settings: (.*)", out)[0])
    assert Path("again.ncf").read_bytes() == Path("best.ncf").read_bytes()


def test_ctrl_c_keeps_the_study_and_the_same_command_resumes(run, monkeypatch):
    run(f"{TUNE} --trials 2")
    Path("best.ncf").unlink()

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ItemKNNScorer, "solve", interrupt)
        assert "Run the same command" in run(f"{TUNE} --trials 3", status=130).err
    assert not Path("best.ncf").exists()
    result = run(f"{TUNE} --trials 3 --json")
    assert "Resuming best.ncf.study.json after 2 trials" in result.err
    assert [trial["state"] for trial in result.json["trials"]] == ["complete"] * 3
    assert neuralcf.load("best.ncf").settings.model_dump().items() >= result.json["settings"].items()


def test_a_long_study_shows_its_first_and_best_trials(run, monkeypatch):
    monkeypatch.setattr("neuralcf.cli.tune._MAX_ROWS", 2)
    out = run(f"{TUNE} --vary neighbours=1,15,2").out
    assert re.findall(r"^(\d+) +0\.", out, re.MULTILINE) == ["1", "3"]
    assert "Not shown: 2 other trials" in out


def test_a_damaged_study_is_refused(refused):
    Path("best.ncf.study.json").write_text('{"trials": [')
    assert "Delete it" in refused(TUNE)
