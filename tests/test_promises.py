"""Programs and model files of earlier releases keep working."""

import inspect
import json
import re

import pytest
from models_by_name import BUILT_IN
from promises import COMMANDS, METHODS, RELEASED, answers, names
from safetensors import safe_open

import neuralcf
from neuralcf.io.options import ReadOptions
from neuralcf.recommender.storage.file import FORMAT_VERSION

FILES = sorted(RELEASED.glob("format-*/*.ncf"))
MODEL_IDS = json.loads((RELEASED / "model-ids.json").read_text())
"""The id that release 2 gives each sample of format 1, which stores none."""
IN_PYTHON = {"set": "settings", "no_validation": "validation", "no_cache": "cache"}
COMMAND_LINE_ONLY = {"json", "config", "output", "table", "all", "user_file", "only_file", "exclude_file"}
COMMAND_LINE_ONLY |= {"details"}  # a result in Python always has its details


def test_every_released_name_is_still_there():
    """A preset may hold more than was recorded, so that it can pin a default before that changes."""
    today = set(names())
    today |= {re.sub(r"=.*\)", ")", name) for name in today}  # a required argument may gain a default
    presets = {name: json.loads(values) for name, values in map(_preset, today) if values}
    for name, values in map(_preset, set((RELEASED / "names.txt").read_text().splitlines()) - today):
        assert values, name
        assert presets[name] | json.loads(values) == presets[name], name


def _preset(line):
    return line.split(" is ", 1) if " --preset " in line and " is {" in line else (line, None)


def test_what_is_new_is_recorded():
    """If this fails, run python tests/promises.py."""
    assert set(names()) - set((RELEASED / "names.txt").read_text().splitlines()) == set()
    kept = {path.name.partition(".")[0] for path in FILES if path.parent.name == f"format-{FORMAT_VERSION}"}
    assert kept == set(BUILT_IN)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_file_opens_whole(path, tmp_path):
    model, then = neuralcf.load(path), json.loads(path.with_suffix(".json").read_text())
    assert answers(model) == then | {"scores": pytest.approx(then["scores"], rel=1e-4, abs=1e-5)}
    assert len(model.recommend(history=["x-0"], k=3, threads=1)) == 3
    model.save(tmp_path / "again.ncf")
    assert answers(neuralcf.load(tmp_path / "again.ncf")) == answers(model)


def test_a_released_index_finds_the_best_items():
    path = RELEASED / "format-3" / "blend.indexed.ncf"
    model, then = neuralcf.load(path), json.loads(path.with_suffix(".json").read_text())
    assert set(model.fitted.indexes) == {"lists", "similar"}
    best = sorted(then["scores"], key=then["scores"].get, reverse=True)[:3]
    assert model.recommend(then["user"], k=3, seen="include")["item"].tolist() == best


@pytest.mark.parametrize("name", MODEL_IDS)
def test_a_released_file_keeps_its_model_id(name):
    assert neuralcf.load(RELEASED / "format-1" / name).info()["model_id"] == MODEL_IDS[name]


@pytest.mark.parametrize("path", sorted(RELEASED.glob("format-2/*.ncf")), ids=lambda path: path.stem)
def test_a_file_of_format_2_keeps_its_model_id_and_takes_every_row_as_a_like(path):
    with safe_open(path, "numpy") as opened:
        stored = json.loads(opened.metadata()["neuralcf"])
    model = neuralcf.load(path)
    assert model.data.schema.all_likes and stored.get("model_id") in (None, model.info()["model_id"])


@pytest.mark.parametrize("name", COMMANDS)
def test_python_has_each_flag_under_its_own_name(name):
    twin = getattr(neuralcf if name in neuralcf.__all__ else neuralcf.Recommender, name)
    assert name in (*neuralcf.__all__, *METHODS)
    flags = {flag for given in COMMANDS[name].params for flag in given.opts if flag.startswith("--")}
    wanted = {IN_PYTHON.get(word := flag[2:].replace("-", "_"), word) for flag in flags}
    lacking = (
        wanted - set(inspect.signature(twin).parameters) - COMMAND_LINE_ONLY - set(ReadOptions.model_fields)
    )
    # The twin of recommend --store is Live(model, store).recommend.
    assert lacking == {"recommend": {"workers", "store"}, "split": {"threads"}}.get(name, set())
