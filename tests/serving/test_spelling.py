"""Under `neuralcf serve`, a client is told of fields and the operator of flags."""

import logging
import shutil

import pytest

import neuralcf
from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import command_line_spelling, option
from neuralcf.serving import page_handlers, reload


@pytest.fixture(autouse=True)
def _as_the_command():
    with command_line_spelling():
        yield


def fail_naming_an_option(path):
    raise NeuralCFError(f"Bad {option('only_file')}.")


def test_the_worker_threads_name_fields_and_leave_a_clients_text_alone(serve, s_file):
    client = serve(s_file)
    assert client.ask("/recommend", only=["a", "--only"])["notices"] == [
        "Skipped 1 unknown item in only: '--only'."
    ]
    assert client.ask("/recommend", 422, at="soon")["detail"].startswith("Bad at 'soon'")
    assert "--" not in client.ask("/recommend", 422, context={"weather": "rain"})["detail"]


def test_the_event_loop_names_fields(serve, s_file, monkeypatch):
    monkeypatch.setattr(page_handlers, "about", lambda *_: {"spelt": option("only")})
    assert serve(s_file).get("/page/about").json() == {"spelt": "only"}


def test_a_refused_file_is_reported_without_flags(serve, s_file, tmp_path, monkeypatch):
    client = serve(path := shutil.copy(s_file, tmp_path / "live.ncf"))
    monkeypatch.setattr(reload, "load", fail_naming_an_option)
    path.unlink()
    assert client.until(lambda state: state["problems"])["problems"] == {"model": "Bad only_file."}


def test_the_operator_is_told_of_flags(serve, s_file, tmp_path, monkeypatch, caplog):
    (only := tmp_path / "only.txt").write_text("a\nghost\n")
    with caplog.at_level(logging.INFO, "neuralcf"):
        client = serve(s_file, only_file=only, page=False)
    assert "unknown item in --only" in caplog.text
    assert "with --page" in client.get("/").json()["detail"]
    with pytest.raises(NeuralCFError, match=r"^--port must"):
        neuralcf.serve(s_file, port=70000)
    with command_line_spelling(False), pytest.raises(NeuralCFError, match=r"^port must"):
        neuralcf.serve(s_file, port=70000)
    monkeypatch.setattr(reload, "load", fail_naming_an_option)
    with pytest.raises(NeuralCFError, match="Bad --only-file"):
        serve(s_file)
