"""Study files that release 1 wrote still resume.

Each holds two finished trials on `clubs(180)` and a third that Ctrl-C cut short, and is never recorded again.
"""

import json
import shutil
from pathlib import Path

import pytest
from logs import clubs
from shop import invoices

import neuralcf
from neuralcf.experiments.tuning.objective import Objective
from neuralcf.experiments.tuning.subject import first_change

FOLDER = Path(__file__).parents[2] / "released" / "studies"
QUICK = {"epochs": 2, "batch_size": 4096}
STUDIES = {
    "neumf-ranges": {"model": "neumf", "settings": QUICK},
    "neumf-paper-grid": {"model": "neumf", "preset": "paper", "settings": QUICK | {"epochs": 1}},
    "ease-ranges": {"model": "ease"},
    "mlp-grid": {
        "model": "mlp",
        "settings": QUICK,
        "vary": {"layers": [(16, 8), "8-4"], "activation": "relu,tanh", "learning_rate": [1e-5, 0.01]},
    },
}


@pytest.mark.parametrize("name", STUDIES)
def test_a_released_study_resumes_without_rerunning_its_trials(name, tmp_path, monkeypatch):
    path = Path(shutil.copy(FOLDER / f"{name}.study.json", tmp_path))
    before = json.loads(path.read_text())
    numbers, run = [], Objective.run

    def noted_run(objective, trial, *args):
        numbers.append(trial.number)
        run(objective, trial, *args)

    monkeypatch.setattr(Objective, "run", noted_run)
    neuralcf.tune(clubs(180), trials=4, threads=1, study=path, **STUDIES[name])
    after = json.loads(path.read_text())
    assert numbers == [3, 4]
    assert after["trials"][:2] == before["trials"][:2]
    assert after["trials"][2]["settings"] == before["trials"][2]["settings"]
    assert [trial["state"] for trial in after["trials"]] == ["complete"] * 4


def test_auto_resumes_a_study_with_the_model_that_it_recorded(tmp_path):
    path = Path(shutil.copy(FOLDER / "neumf-ranges.study.json", tmp_path))
    before = json.loads(path.read_text())
    result = neuralcf.tune(clubs(180), trials=2, threads=1, study=path, settings=QUICK)
    assert result.model.name == result.tuned == "neumf"
    assert [trial["score"] for trial in result.trials] == [trial["score"] for trial in before["trials"][:2]]


def test_a_subjects_settings_are_compared_by_value():
    name = "fixed settings or defaults"
    current = {name: """['a'] {"a":0.00001,"b":[1,2]}"""}
    assert first_change({name: """['a'] {"b": [1, 2], "a": 1e-05}"""}, current) is None
    for other in ("""['a'] {"a":0.1,"b":[1,2]}""", """[] {"a":0.00001,"b":[1,2]}""", "['a'] {", ""):
        assert first_change({name: other}, current) == name
    assert first_change({}, current) == name


def test_a_study_resumes_with_its_own_defaults_and_columns(tmp_path, monkeypatch):
    """A later release may derive other defaults, and find a column of sessions that an earlier did not."""
    rows = invoices().query("user != ''")
    options = {
        "study": tmp_path / "s.json",
        "vary": {"hidden": [4, 8]},
        "settings": {"factors": 4},
        "threads": 1,
    }
    monkeypatch.setattr("neuralcf.models.context.context_ncf._EVENTS_IN_ALL", 1)
    first = neuralcf.tune(rows, "context-ncf", trials=1, session_col="none", **options)
    monkeypatch.undo()
    resumed = neuralcf.tune(rows, "context-ncf", trials=2, **options)
    assert resumed.trials[0] == first.trials[0] and len(resumed.trials) == 2
    assert resumed.model.settings.epochs == 3
