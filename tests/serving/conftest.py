import threading
import time
from contextlib import ExitStack, contextmanager
from contextvars import copy_context

import httpx
import numpy as np
import pandas as pd
import pytest
from logs import log_s

import neuralcf
from neuralcf.io.datasets.generated import demo_log
from neuralcf.serving import reload
from neuralcf.serving.server import open_server


class Client(httpx.Client):
    def ask(self, path, status=200, **fields):
        response = self.post(path, json=fields)
        assert response.status_code == status, response.text
        return response.json()

    def items(self, **fields):
        return [entry["item"] for entry in self.ask("/recommend", **fields)["items"]]

    def until(self, holds):
        """Wait for something to hold of the server's state, and return that state."""
        deadline = time.monotonic() + 30
        while not holds(state := self.get("/info").json()["serving"]):
            assert time.monotonic() < deadline, state
            time.sleep(0.005)
        return state


@contextmanager
def running(path, only_file=None, exclude_file=None, page=None, **more):
    with open_server(path, "127.0.0.1", 0, only_file, exclude_file, page, 1, **more) as server:
        thread = threading.Thread(target=copy_context().run, args=[server.run])  # as `serve` would have it
        thread.start()
        try:
            with Client(base_url=server.url, trust_env=False, verify=False, timeout=30) as client:
                yield client
        finally:
            server.stop()
            thread.join()


@pytest.fixture(autouse=True, scope="module")
def _surroundings():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("NEURALCF_API_KEY", raising=False)
        patch.setattr(reload, "POLL_SECONDS", 0.01)
        yield


@pytest.fixture
def serve(tmp_path):
    """Starts a real server on a free port of loopback, for a model or its file, and gives a client of it."""
    with ExitStack() as stack:

        def serve(model, **options):
            path = model
            if isinstance(model, neuralcf.Recommender):
                model.save(path := tmp_path / "served.ncf")
            return stack.enter_context(running(path, **options))

        serve.stop = stack.close
        yield serve


@pytest.fixture(scope="session")
def run_server():
    """Gives `running` to a fixture whose server several tests share."""
    return running


@pytest.fixture(scope="session")
def s_file(tmp_path_factory):
    neuralcf.Popular().fit(log_s(), validation=False).save(path := tmp_path_factory.mktemp("s") / "s.ncf")
    return path


@pytest.fixture(scope="session")
def film_log():
    log = demo_log()
    log = log[log["user"].str[1:].astype(int) <= 100]
    random = np.random.default_rng(0)
    return log.assign(
        device=random.choice(["tv", "phone"], len(log)),
        degrees=random.normal(15, 8, len(log)),
        stars=random.integers(1, 6, len(log)),
    )


@pytest.fixture(scope="session")
def film_file(film_log, tmp_path_factory):
    """context-ncf, with titles, times and context."""
    data = neuralcf.read(film_log.drop(columns="stars"), title_col="title", context_col=["device", "degrees"])
    model = neuralcf.ContextNCF(epochs=1, factors=16).fit(data, validation=False, threads=1)
    model.save(path := tmp_path_factory.mktemp("films") / "films.ncf")
    return path


@pytest.fixture(scope="module")
def films(film_file):
    with running(film_file) as client:
        yield client


@pytest.fixture(scope="session")
def odd_ids():
    return ["a/b", "x y", "café", "김밥 천국", "<img src=x onerror=alert(1)>", "007", "7", "in --only 'x'"]


@pytest.fixture(scope="session")
def odd_model(odd_ids):
    """Each odd id is a user, who has the next three as items. Titles hold markup."""
    rows = [
        (user, item, f"<b>{item}</b>")
        for n, user in enumerate(odd_ids)
        for item in (odd_ids * 2)[n + 1 : n + 4]
    ]
    data = neuralcf.read(pd.DataFrame(rows, columns=["user", "item", "title"]), title_col="title")
    return neuralcf.ItemKNN().fit(data, validation=False)
