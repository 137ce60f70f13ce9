"""Who may ask, what they may see, and how the server starts and stops."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import nullcontext

import httpx
import pytest
from logs import log_s

import neuralcf
from neuralcf.cli import main
from neuralcf.serving import server


@pytest.fixture
def exposed(monkeypatch):
    """The server takes its address for a public one, though no test opens a port beyond loopback."""
    assert not server._is_loopback("0.0.0.0")
    monkeypatch.setattr(server, "_is_loopback", lambda address: False)


def test_the_key_guards_all_that_tells_of_the_model(serve, s_file, monkeypatch):
    monkeypatch.setenv("NEURALCF_API_KEY", "open sesame")
    client = serve(s_file)
    posts = ["/recommend", "/predict", "/similar", "/explain", "/page/search", "/page/history"]
    for headers in (
        {},
        {"Authorization": "Bearer open"},
        {"X-API-Key": b"\xff"},
        {"Authorization": "open sesame"},
    ):
        assert {client.post(path, json={}, headers=headers).status_code for path in posts} == {401}
        assert {client.get(p, headers=headers).status_code for p in ("/info", "/metrics", "/page/about")} == {
            401
        }
    assert {client.get(path).status_code for path in ("/health", "/", "/page/page.js")} == {200}
    assert client.get("/openapi.json").json()["security"] == [{"key": []}]
    for headers in ({"Authorization": "bearer open sesame"}, {"X-API-Key": "open sesame"}):
        assert client.post("/recommend", json={"user": "u2"}, headers=headers).status_code == 200
        assert "sesame" not in client.get("/info", headers=headers).text


def test_on_loopback_a_foreign_host_or_site_is_refused(serve, s_file):
    client = serve(s_file)
    for host in ("localhost", "LOCALHOST.:8000", "127.0.0.1:9", "[::1]:8000"):
        assert client.get("/info", headers={"Host": host}).status_code == 200
    for host in ("shop.example", "localhost.shop.example:8000", "127.0.0.1.example", "localhost:x", ""):
        assert client.get("/info", headers={"Host": host}).status_code == 403
    assert client.post("/recommend", json={}, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403


@pytest.fixture(scope="module")
def graph_model():
    return neuralcf.LightGCN(epochs=1, factors=4).fit(log_s(), validation=False, threads=1)


def assert_people_are_shown(client, shown):
    assert client.get("/").status_code == client.get("/page/about").status_code == (200 if shown else 404)
    client.ask("/page/search", 200 if shown else 404, side="user", text="")
    client.ask("/page/history", 200 if shown else 404, user="u1")
    client.ask("/similar", 200 if shown else 403, user="u1")
    client.ask("/audience", 200 if shown else 403, item="c")
    through = {path["user"] for path in client.ask("/explain", user="u1", item="c")["paths"]}
    assert through == ({"u2", "u3"} if shown else {None})


@pytest.mark.parametrize("page", [None, True])
def test_off_loopback_people_are_shown_only_when_asked_for(serve, graph_model, exposed, page):
    client = serve(graph_model, page=page, key=False)
    client.headers["Host"] = "shop.example"
    assert_people_are_shown(client, page)


@pytest.mark.parametrize("page", [None, True])
def test_through_a_proxy_people_are_shown_only_when_asked_for(serve, graph_model, page):
    client = serve(graph_model, page=page)
    for name, value in {
        "Forwarded": "for=192.0.2.1",
        "X-Forwarded-For": "127.0.0.1",
        "X-Real-IP": "",
    }.items():
        client.headers[name] = value
        assert_people_are_shown(client, page)
        assert client.items(user="u1")
        del client.headers[name]
    assert_people_are_shown(client, True)


def test_off_loopback_no_port_is_opened_without_a_key(serve, s_file, exposed, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(socket.socket, "bind", lambda *_: pytest.fail("A port was opened."))
        patch.setenv("NEURALCF_API_KEY", " ")
        assert main(["serve", str(s_file), "--port", "0"]) == 2
        assert (
            "Set NEURALCF_API_KEY to a secret that requests must carry, or give --no-key"
            in capsys.readouterr().err
        )
        with pytest.raises(neuralcf.NeuralCFError, match="key=False"):
            neuralcf.serve(s_file, port=0)
        with pytest.raises(neuralcf.NeuralCFError, match="key itself goes in NEURALCF_API_KEY"):
            neuralcf.serve(s_file, port=0, key="sesame")
    monkeypatch.setenv("NEURALCF_API_KEY", "sesame")
    for key in (True, False):  # a key that is set is always asked for
        assert serve(s_file, key=key).get("/info").status_code == 401


def test_no_key_lets_the_command_start_off_loopback(s_file, exposed, monkeypatch, capsys):
    monkeypatch.setattr(server, "answering", lambda *_: nullcontext((lambda: None, None)))
    assert main(["serve", str(s_file), "--port", "0", "--no-key"]) == 0
    assert "There is no key" in capsys.readouterr().err


def test_metrics_count_by_route_and_hold_no_text_of_a_clients(serve, s_file):
    client = serve(s_file, page=False)
    client.items(user="zed")
    client.ask("/zed", 404)
    client.get("/")
    text = client.get("/metrics").text
    assert 'neuralcf_requests_total{route="/recommend",status="200"} 1.0' in text
    assert 'neuralcf_requests_total{route="other",status="404"} 2.0' in text
    assert "zed" not in text


def test_a_server_that_cannot_start_says_why(s_file, tmp_path, capsys, monkeypatch):
    def message(*words):
        assert main(["serve", "--port", "0", *map(str, words)]) == 2
        [line] = capsys.readouterr().err.splitlines()
        return line

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in message(s_file, "--port", taken.getsockname()[1])
    assert "65535" in message(s_file, "--port", 70000)
    assert "absent.ncf" in message(tmp_path / "absent.ncf")
    assert "absent.txt" in message(s_file, "--only-file", tmp_path / "absent.txt")
    monkeypatch.setenv("NEURALCF_API_KEY", "열쇠")
    assert "ASCII" in message(s_file)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert 'pip install ".[serve]"' in message(s_file)
    with pytest.raises(neuralcf.NeuralCFError, match="'serve' extra"):
        neuralcf.serve(s_file)


@pytest.mark.system
def test_the_command_serves_until_ctrl_c(s_file):
    words = [sys.executable, "-m", "neuralcf", "serve", s_file, "--port", "0", "--json"]
    with subprocess.Popen(
        words,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits none
    ) as process:
        try:
            url = json.loads("".join(process.stdout.readline() for _ in range(4)))["url"]
            answer = httpx.post(f"{url}/recommend", json={"user": "zed", "k": 1}, trust_env=False).json()
            process.send_signal(signal.SIGINT)
            messages = process.communicate(timeout=30)[1].splitlines()
        finally:
            process.kill()
    assert (url.startswith("http://127.0.0.1:"), answer["items"][0]["item"]) == (True, "a")
    assert (process.returncode, messages[1:]) == (130, ["Interrupted."])
