"""Under `neuralcf serve`, a client is told of fields and the operator of flags."""

import logging
import shutil

import pytest
from messages import refused_in_shell

import neuralcf
from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import for_shell, option
from neuralcf.serving import reload


def fail_naming_an_option(path):
    raise NeuralCFError(f"Bad {option('only_file')}.")


def test_the_worker_threads_name_fields_and_leave_a_clients_text_alone(serve, s_file):
    client = serve(s_file)
    assert client.ask("/recommend", only=["a", "--only"])["notices"] == [
        "Skipped 1 unknown item in only: '--only'."
    ]
    assert client.ask("/recommend", 422, at="soon")["detail"].startswith("Bad at 'soon'")
    assert "--" not in client.ask("/recommend", 422, context={"weather": "rain"})["detail"]


def test_a_refused_file_is_reported_without_flags(serve, s_file, tmp_path, monkeypatch):
    client = serve(path := shutil.copy(s_file, tmp_path / "live.ncf"))
    monkeypatch.setattr(reload, "load", fail_naming_an_option)
    path.unlink()
    assert client.until(lambda state: state["problems"])["problems"] == {"model": "Bad only_file."}


def test_the_operator_is_told_of_flags(serve, s_file, tmp_path, monkeypatch, caplog):
    (only := tmp_path / "only.txt").write_text("a\nghost\n")
    with caplog.at_level(logging.INFO, "neuralcf"):
        client = serve(s_file, only_file=only, page=False, from_shell=True)
    assert any("unknown item in --only" in for_shell(record.msg) for record in caplog.records)
    assert "with --page" in client.get("/").json()["detail"]
    assert "with page=True" in serve(s_file, page=False).get("/").json()["detail"]
    with refused_in_shell(r"^--port must"):
        neuralcf.serve(s_file, port=70000)
    with pytest.raises(NeuralCFError, match=r"^port must"):
        neuralcf.serve(s_file, port=70000)
    monkeypatch.setattr(reload, "load", fail_naming_an_option)
    with refused_in_shell("Bad --only-file"):
        serve(s_file)
