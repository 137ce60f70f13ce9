"""Whatever comes in, the answer is a quick 4xx that names the fault, and the next request works."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from neuralcf.serving import handlers, limits

PAIR = {"user": "u1", "item": "f1"}


@pytest.mark.parametrize(
    ("path", "body", "status", "expected"),
    [
        ("/recommend", b'{"user": "u1",', 422, "not valid JSON"),
        ("/recommend", b"", 422, "JSON object"),
        ("/recommend", b"[1]", 422, "JSON object"),
        ("/recommend", b'{"user": "caf\xe9"}', 400, "UTF-8"),
        pytest.param("/recommend", b"[" * 100_000, 400, "nesting", id="nested"),
        ("/recommend", b'{"at": NaN}', 422, "Bad at"),
        ("/recommend", b'{"user": "\\ud800"}', 422, "Bad user"),
        ("/recommend", b'{"\\ud800": 1}', 422, "Unknown field"),
        ("/recommend", b'{"context": {"\\ud800": 1}}', 422, "Bad context"),
        ("/recommend", {"k": "ten"}, 422, "Bad k"),
        ("/recommend", {"k": True}, 422, "Bad k"),
        ("/recommend", {"k": 0}, 422, "Bad k"),
        ("/recommend", {"k": limits.K + 1}, 422, "1000"),
        ("/recommend", {"usr": "u1"}, 422, "Unknown field 'usr'. Did you mean 'user'?"),
        ("/recommend", {"user": 1.5}, 422, "Bad user: it should be a string or a whole number"),
        ("/recommend", {"history": "f1"}, 422, "Bad history"),
        ("/recommend", {"history": ["f1", None]}, 422, "Bad history[1]"),
        ("/recommend", {"history": ["f1"] * (limits.HISTORY + 1)}, 422, "Bad history"),
        ("/recommend", {"only": [1] * (limits.FILTER + 1)}, 422, "Bad only"),
        ("/recommend", {"seen": "all"}, 422, "Bad seen"),
        ("/recommend", {"at": "soon"}, 422, "Bad at 'soon'"),
        ("/recommend", {"at": 10**40}, 422, "Bad at"),
        ("/recommend", {"context": {"weather": "rain"}}, 422, "Unknown context 'weather'"),
        ("/recommend", {"context": {"degrees": "warm"}}, 422, "degrees"),
        ("/recommend", {"context": {"device": {}}}, 422, "Bad context['device']"),
        ("/recommend", {"user": "u" * limits.BODY_BYTES}, 413, "1,048,576"),
        ("/predict", {"pairs": [PAIR, {"user": "u1"}]}, 422, "pairs[1].item is required"),
        ("/predict", {"pairs": [PAIR | {"when": 1}]}, 422, "Bad pairs[0]. Unknown field 'when'"),
        ("/predict", {"pairs": [PAIR] * (limits.PAIRS + 1)}, 422, "Bad pairs"),
        ("/similar", PAIR, 422, "exactly one"),
        ("/similar", {"item": "ghost"}, 422, "'ghost'"),
        ("/explain", {"user": "u1"}, 422, "item is required"),
        ("/explain", {"user": "u1", "item": "ghost"}, 422, "'ghost'"),
        ("/page/history", {"user": "zed"}, 422, "No user zed"),
        ("/health", {}, 405, "POST"),
        ("/docs", {}, 404, "openapi.json"),
    ],
)
def test_a_bad_request_is_told_what_is_wrong(films, path, body, status, expected):
    response = films.post(path, content=body if isinstance(body, bytes) else json.dumps(body))
    assert response.status_code == status
    assert expected in response.json()["detail"]
    assert len(response.text) < 300
    assert len(films.items(user="u1")) == 10


def test_a_body_in_chunks_is_limited_too(films):
    chunks = (b" " * 2**16 for _ in range(limits.BODY_BYTES // 2**16 + 1))
    response = films.post("/recommend", content=chunks)
    assert response.status_code == 413 and "1,048,576" in response.json()["detail"]


@pytest.mark.parametrize(("length", "status"), [(10, b"408"), (10**10, b"413")])
def test_a_body_that_never_comes_is_not_waited_for(films, monkeypatch, length, status):
    monkeypatch.setattr(limits, "BODY_SECONDS", 0.05)
    with socket.create_connection((films.base_url.host, films.base_url.port), timeout=10) as connection:
        connection.sendall(
            b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % length
        )
        assert connection.recv(12).endswith(status)


def test_slow_requests_fill_only_their_own_queue(serve, s_file, monkeypatch):
    monkeypatch.setitem(limits.WAITING, "slow", 2)
    client, long, read = serve(s_file), {"history": ["a"] * 500}, handlers.as_request
    entered, released = threading.Event(), threading.Event()

    def held_up(body, **changes):
        if len(body.history or ()) == 500:
            entered.set()
            released.wait(30)
        return read(body, **changes)

    monkeypatch.setattr(handlers, "as_request", held_up)
    with ThreadPoolExecutor(3) as pool:
        try:
            slow = [pool.submit(client.items, **long)]
            assert entered.wait(30)
            slow += [pool.submit(client.items, **long) for _ in range(2)]
            deadline = time.monotonic() + 30
            while 'neuralcf_waiting{lane="slow"} 2.0' not in client.get("/metrics").text:
                assert time.monotonic() < deadline
            for body in (long, {"only": ["a"] * 10_000}):
                busy = client.post("/recommend", json=body)
                assert (busy.status_code, busy.headers["retry-after"]) == (503, "1")
            assert client.items(user="u2") == client.items(history=["a", "b", "c"]) == ["d"]
        finally:
            released.set()
        assert [one.result() for one in slow] == [["b", "c", "d"]] * 3


@pytest.mark.parametrize("has_store", [False, True])
def test_schemathesis_finds_no_server_error_and_no_undescribed_answer(serve, film_file, tmp_path, has_store):
    films = serve(film_file, store=tmp_path / "events.db" if has_store else None)
    schema = schemathesis.openapi.from_dict(films.get("/openapi.json").json())
    wanted = [not_a_server_error, checks.status_code_conformance, checks.response_schema_conformance]
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) == 12
    known = st.sampled_from([{}, PAIR])  # or hardly any drawn id would reach the model
    statuses = set()

    for operation in operations:
        modes = list(schemathesis.GenerationMode)[: 2 if operation.body else 1]

        @settings(max_examples=25, suppress_health_check=list(HealthCheck))
        @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes]), known)
        def fuzz(case, ids):
            if isinstance(case.body, dict):
                case.body |= {name: one for name, one in ids.items() if name in case.body}
            response = case.call_and_validate(base_url=str(films.base_url), checks=wanted)
            statuses.add((case.path, response.status_code))

        fuzz()
    assert {(path, status) for path in ("/recommend", "/predict") for status in (200, 422)} <= statuses
