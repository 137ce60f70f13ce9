"""Where PyTorch cannot be imported, saved models answer as they do with it, and other jobs name it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from fitted import Case, fitted
from promises import RELEASED
from without_torch import answers

NEED_TORCH = ("cmn", "convncf", "lrml", "sasrec", "gcmc.rated")
RELEASED_FILES = sorted(RELEASED.glob("format-*/*.ncf"))
FRESH = [
    Case("blend", "rich", "epochs=2"),
    Case("blend", "plain", "epochs=2"),
    Case("context-ncf", "rich", "epochs=2 history=false"),
    Case("neumf", "plain", "epochs=2 shortlist=5"),
    Case("ngcf", "plain", "epochs=2 combine=lstm layer_type=pinsage"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fresh")
    for number, case in enumerate(FRESH):
        fitted(case).save(folder / f"{number}.ncf")
    return folder


@pytest.fixture(scope="module")
def without(folder):
    """What `without_torch.py` gets from every file, by its path."""
    script = Path(__file__).with_name("without_torch.py")
    command = [sys.executable, script, *RELEASED_FILES, *folder.glob("*.ncf")]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("path", RELEASED_FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_file_gives_its_recorded_scores_or_names_pytorch(path, without):
    found = without[str(path)]
    if path.name.startswith(NEED_TORCH):
        assert found.startswith(f"Answering with {path.name.split('.')[0]} needs PyTorch, which is not")
        return
    recorded = json.loads(path.with_suffix(".json").read_text())["scores"]
    assert found["scores"] == pytest.approx(recorded, rel=1e-4, abs=1e-5)
    assert "PyTorch" not in json.dumps(found)


@pytest.mark.parametrize("number", range(len(FRESH)), ids=map(str, FRESH))
def test_a_fresh_model_answers_everything_as_it_does_with_pytorch(number, folder, without):
    path = folder / f"{number}.ncf"
    assert without[str(path)] == json.loads(json.dumps(answers(path)))
    assert not any(isinstance(answer, str) for answer in without[str(path)].values())


def test_the_server_answers(without):
    assert without["server"] == [200] * 5


def test_what_needs_pytorch_says_so(without):
    jobs = [message.partition(" needs PyTorch")[0] for message in without["refusals"]]
    assert jobs == ["Training neumf", "Training blend", "Updating neumf", "Exporting", "The device 'cuda'"]


def test_a_model_with_no_network_can_still_be_trained(without):
    assert without["trained"] == 3
