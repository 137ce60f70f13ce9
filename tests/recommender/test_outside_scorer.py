"""The scorer of examples/cooccurrence.py works everywhere, registered by a call or by an entry point."""

import json
import os
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from logs import clubs, log_s

import neuralcf
from neuralcf import NeuralCFError
from neuralcf.models import registry

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


@pytest.fixture
def scorer(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.delitem(sys.modules, "cooccurrence", raising=False)
    return __import__("cooccurrence").Cooccurrence


def test_it_trains_answers_updates_and_survives_its_file(scorer, tmp_path):
    model = neuralcf.train(log_s(), "cooccurrence", settings={"damping": 0})
    assert model.recommend("u1")[["item", "score"]].to_numpy().tolist() == [["c", 4], ["d", 2]]
    assert model.recommend(history=["d"])["source"].tolist() == ["history"] * 3
    model.save(tmp_path / "m")
    for again in (neuralcf.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert again.recommend().equals(model.recommend())
    assert model.update(forget_user="u3").recommend("u1")["score"].tolist() == [2]  # only u3 had d
    assert neuralcf.info("cooccurrence")["abilities"] == ["personalised", "history"]


def test_what_it_lacks_is_refused_by_name(scorer, tmp_path):
    model = neuralcf.train(log_s(), "cooccurrence")
    for call in (
        lambda: model.explain("u1", "c"),
        lambda: model.similar("a"),
        lambda: model.export(tmp_path / "m.onnx"),
        lambda: neuralcf.train(clubs(), "cooccurrence", task="ratings"),
        lambda: neuralcf.train(clubs(), "cooccurrence", workers=2),
    ):
        with pytest.raises(NeuralCFError, match=r"^cooccurrence "):
            call()


def test_it_is_compared_and_never_from_a_stale_cache(scorer, monkeypatch):
    def ndcg():
        table = neuralcf.compare(clubs(), ["cooccurrence"], threads=1).to_dict()["models"]
        return {row["model"]: row["metrics"]["ndcg@10"] for row in table}

    first = ndcg()
    assert first["cooccurrence"] > 2 * first["popular"]
    score_all = scorer.score_all
    monkeypatch.setattr(scorer, "score_all", lambda self, query: -score_all(self, query))
    assert ndcg()["cooccurrence"] < first["popular"]


def test_its_file_names_no_code_and_does_not_open_without_it(scorer, tmp_path, monkeypatch):
    neuralcf.train(log_s(), "cooccurrence").save(tmp_path / "m")
    assert b"Cooccurrence" not in (tmp_path / "m").read_bytes()
    monkeypatch.setattr(registry, "_registered", {})
    with pytest.raises(NeuralCFError, match=r"'cooccurrence', unknown here.*neuralcf\.register"):
        neuralcf.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("attributes", "problem"),
    [
        ({"name": "ease"}, "taken by a built-in"),
        ({"name": "My Model"}, "lower-case letters"),
        ({"name": "mine", "score_all": neuralcf.Scorer.score_all}, "must define score_all"),
    ],
)
def test_a_class_that_could_not_work_is_refused(scorer, attributes, problem):
    with pytest.raises(NeuralCFError, match=problem):
        neuralcf.register(type("Mine", (scorer,), attributes))


@pytest.mark.system
def test_an_entry_point_brings_it_to_the_command_line_and_the_server(tmp_path):
    (info := tmp_path / "mine-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[neuralcf.scorers]\ncooccurrence = cooccurrence:Cooccurrence\n")
    log_s().to_frame().to_csv(tmp_path / "s.csv", index=False)
    paths = [str(tmp_path), str(EXAMPLES), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {key: value for key, value in os.environ.items() if key != "NEURALCF_API_KEY"}
    options = {"cwd": tmp_path, "text": True, "env": environment | {"PYTHONPATH": os.pathsep.join(paths)}}
    command = [sys.executable, "-m", "neuralcf"]

    trained = subprocess.check_output(
        [*command, *["train", "s.csv", "-m", "cooccurrence", "-o", "m", "--json"]], **options
    )
    assert json.loads(trained)["settings"] == {"damping": 0.5}
    with subprocess.Popen(
        [*command, "serve", "m", "--port", "0"], stderr=subprocess.PIPE, **options
    ) as server:
        try:
            url = next(
                word for line in server.stderr for word in line.split() if word.startswith("http://127")
            )
            answer = httpx.post(f"{url.rstrip('/.,')}/recommend", json={"user": "u2"}, trust_env=False).json()
        finally:
            server.terminate()
    assert [entry["item"] for entry in answer["items"]] == ["d"]


def test_the_example_runs(capsys):
    runpy.run_path(str(EXAMPLES / "cooccurrence.py"), run_name="__main__")
    assert float(capsys.readouterr().out.rpartition("NDCG@10: ")[2]) > 0.05
