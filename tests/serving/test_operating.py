"""A server that nobody watches: attribution, batches, idle connections and several workers."""

import re
import socket
import subprocess
import sys
import time

import httpx
import psutil
import pytest
from logs import log_of
from nights import days

import neuralcf
from neuralcf.serving import limits, supervisor


@pytest.fixture(scope="module")
def model():
    return neuralcf.train(days(0, 10), "ease", validation=False)


def metric(client, name):
    found = re.findall(rf"^{re.escape(name)} (.*)", client.get("/metrics").text, re.MULTILINE)
    return sum(map(float, found))


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def answered_by(url):
    """The model_id of an answer on a new connection, which may reach any worker."""
    answer = httpx.post(
        url.join("/recommend"), json={"user": "u1"}, trust_env=False, verify=False, timeout=10
    )
    return answer.json()["model_id"]


def workers_of(parent):
    running = (child for child in parent.children() if not has_ended(child))
    return [child for child in running if supervisor.__name__ in child.cmdline()]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def listens(process):
    try:
        return any(found.status == psutil.CONN_LISTEN for found in process.net_connections())
    except psutil.NoSuchProcess:
        return False


def test_every_answer_names_its_model(serve, model):
    client, model_id = serve(model), model.info()["model_id"]
    answers = [
        client.ask("/recommend", user="u1"),
        client.ask("/recommend", users=["u1"]),
        client.ask("/predict", pairs=[{"user": "u1", "item": "i1"}]),
        client.ask("/similar", item="i1"),
        client.ask("/similar", user="u1"),
        client.ask("/audience", item="i1"),
        client.ask("/explain", user="u1", item="i1"),
        client.get("/info").json(),
    ]
    assert {answer["model_id"] for answer in answers} == {model_id}
    assert metric(client, f'neuralcf_model_answers_total{{model_id="{model_id}"}}') == 7


def test_a_batch_has_each_users_own_list(serve, model):
    client = serve(model)
    lists = client.ask("/recommend", users=["u2", "ghost", "u1", "u2"], k=3)["lists"]
    assert [(one["user"], one["source"]) for one in lists] == [
        ("u2", "model"),
        ("ghost", "popular"),
        ("u1", "model"),
    ]
    for one in lists:
        assert [entry["item"] for entry in one["items"]] == client.items(user=one["user"], k=3)
    assert client.ask("/recommend", users=[])["lists"] == []
    assert "cannot go with" in client.ask("/recommend", 422, users=["u1"], user="u1")["detail"]
    assert "at most 100,000" in client.ask("/recommend", 422, users=["u1"] * 200, k=1000)["detail"]


@pytest.mark.parametrize(
    "sent", [b"", b"GET /health HTTP/1.1\r\nHost: loc"], ids=["nothing", "half a header"]
)
def test_a_connection_with_no_whole_request_is_closed(serve, model, monkeypatch, sent):
    monkeypatch.setattr(limits, "HEADER_SECONDS", 0.2)
    client = serve(model)
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=20) as idle:
        idle.sendall(sent)
        assert idle.recv(1) == b""
    assert client.get("/health").status_code == 200


def test_an_overlong_id_in_the_model_does_not_stop_the_server(serve):
    long = "x" * 4097
    data = log_of([(long, long), (long, "a"), (long, "b"), ("u", long), ("u", "a"), ("v", long)])
    assert serve(neuralcf.ItemKNN().fit(data, validation=False)).items(user="u") == ["b"]


def test_workers_share_their_metrics_and_take_a_new_model(serve, model, tmp_path):
    client = serve(model, workers=2)

    def workers_with(model_id):
        return metric(client, f'neuralcf_model{{model_id="{model_id}"}}')

    first = model.info()["model_id"]
    assert {answered_by(client.base_url) for _ in range(20)} == {first}
    assert metric(client, f'neuralcf_model_answers_total{{model_id="{first}"}}') == 20
    assert workers_with(first) == 2

    updated = neuralcf.load(tmp_path / "served.ncf").update(days(10, 11))
    updated.save(tmp_path / "served.ncf")
    second = updated.info()["model_id"]
    eventually(lambda: (workers_with(first), workers_with(second)) == (0, 2))


def test_the_others_answer_while_a_dead_worker_cannot_be_replaced(
    serve, model, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(supervisor, "_RETRY_SECONDS", 0.1)
    client, model_id = serve(model, workers=2), model.info()["model_id"]
    dead, survivor = workers_of(psutil.Process())
    (tmp_path / "served.ncf").write_bytes(b"half an export")
    dead.kill()
    eventually(lambda: "could not start" in caplog.text)
    assert {answered_by(client.base_url) for _ in range(30)} == {model_id}

    model.save(tmp_path / "whole.ncf")
    (tmp_path / "whole.ncf").replace(tmp_path / "served.ncf")
    eventually(lambda: len([worker for worker in workers_of(psutil.Process()) if listens(worker)]) == 2)
    survivor.kill()
    eventually(lambda: not survivor.is_running())
    assert {answered_by(client.base_url) for _ in range(30)} == {model_id}


@pytest.mark.system
def test_a_script_needs_no_main_guard_and_no_worker_outlives_it(model, tmp_path):
    model.save(tmp_path / "served.ncf")
    (tmp_path / "script.py").write_text(
        "import logging, neuralcf\n"
        "logging.basicConfig(level='INFO')\n"
        "neuralcf.serve('served.ncf', port=0, workers=2)\n"
    )
    command = [sys.executable, "script.py"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as script:
        try:
            url = next(found[0] for line in script.stderr if (found := re.search(r"http://[\d.:]+", line)))
            assert answered_by(httpx.URL(url)) == model.info()["model_id"]
            workers = workers_of(psutil.Process(script.pid))
            assert len(workers) == 2
        finally:
            script.kill()
    eventually(lambda: all(map(has_ended, workers)))


BLAS_IN_A_SERVER = """
import socket, sys, threadpoolctl
from neuralcf.serving.process import ServingPlan, answering
plan = ServingPlan({"model": sys.argv[1]}, "127.0.0.1", False, False, None, None, None, False)
with socket.socket() as listener, answering(plan, listener):
    print({one["num_threads"] for one in threadpoolctl.threadpool_info() if one["user_api"] == "blas"})
"""


def test_a_server_of_a_small_catalogue_leaves_no_blas_thread_to_spin(model, tmp_path, monkeypatch):
    model.save(path := tmp_path / "m.ncf")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    assert subprocess.check_output([sys.executable, "-c", BLAS_IN_A_SERVER, path], text=True) == "{1}\n"
