import gc
import os
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

# The suite runs in two processes, whose idle threads would otherwise spin on each other's cores.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# The libraries hold over a million objects, which the collector would scan again and again as they load.
gc.set_threshold(50_000)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


SYSTEM_FIXTURES = {"browser", "postgresql_for_stores"}
"""A test that uses one of these fixtures gets the marker `system`."""


def pytest_itemcollected(item):
    if SYSTEM_FIXTURES.intersection(item.fixturenames):
        item.add_marker("system")


@pytest.fixture(scope="session", autouse=True)
def _caches(tmp_path_factory):
    """Keeps fixtures of any scope away from the user's own cache of runs."""
    folder = tmp_path_factory.mktemp("caches")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEURALCF_CACHE", str(folder / "shared"))
        yield folder


@pytest.fixture(autouse=True)
def run_cache(_caches, monkeypatch):
    """Each test's own cache of runs: a folder that does not exist yet."""
    monkeypatch.setenv("NEURALCF_CACHE", str(folder := _caches / uuid.uuid4().hex))
    return folder


@pytest.fixture(scope="module")
def one_cpu():
    """Gives a module's fits one thread. On tiny logs, waking a second costs more than the work."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("neuralcf.core.threads.usable_cpus", lambda: 1)
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets. Tests that ask for it skip where it is absent."""
    folder = Path(os.environ.get("NEURALCF_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "online-retail").is_dir():
        pytest.skip("the real data sets are not here; set NEURALCF_DATA")
    return folder


@pytest.fixture(scope="session")
def postgresql_for_stores():
    from databases import postgresql_server

    with postgresql_server() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.system)])
def store(request, tmp_path):
    """The location of a store that is not there yet, in each of the two databases."""
    if request.param == "sqlite":
        return str(tmp_path / "events.db")
    import psycopg

    url, schema = request.getfixturevalue("postgresql_for_stores").url, f"s{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
    return f"{url}?options=-csearch_path%3D{schema}"
