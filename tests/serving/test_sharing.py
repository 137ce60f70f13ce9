"""Workers share a model's arrays through memory that has no name on a disk."""

import os
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from fitted import Case, fitted
from logs import all_scores

from neuralcf.data.query import Query
from neuralcf.serving.sharing import shared

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has such files")


def files_named(key, process="self"):
    """The inodes of the shared files with this key that a process has mapped."""
    lines = Path(f"/proc/{process}/maps").read_text().splitlines()
    return {line.split()[4] for line in lines if f"/memfd:neuralcf {key}" in line}


@pytest.fixture
def lock(tmp_path):
    return str(tmp_path / "lock")


def test_a_key_is_loaded_once_and_freed_with_its_last_user(lock):
    loads = []

    def load():
        loads.append(1)
        return {"odd": np.arange(5001, dtype=np.int8), "table": np.arange(5000.0), "small": np.ones(2)}

    first, second = shared("once", load, lock), shared("once", load, lock)
    assert len(loads) == 1 and len(files_named("once")) == 1
    assert second["table"].flags.aligned and second["table"].tolist() == list(range(5000))
    first["table"][0] = 7
    assert second["table"][0] == 0
    del first, second
    assert not files_named("once")


def test_a_value_that_cannot_be_pickled_is_the_workers_own(lock):
    assert shared("function", lambda: lambda: 3, lock)() == 3
    assert not files_named("function")


@pytest.mark.parametrize(
    "case", [Case("blend", "rich", "epochs=2"), Case("neumf", "plain", "epochs=2 shortlist=5")], ids=str
)
def test_a_model_that_has_answered_scores_the_same_when_shared(case, lock):
    model = fitted(case)
    model.similar(model.data.items.ids[0]), model.recommend(history=["x-1"]), model.fitted.item_table
    copy = shared(str(case), lambda: model.fitted, lock)
    assert copy is not model.fitted and copy.model_id == model.fitted.model_id
    np.testing.assert_array_equal(
        copy.scores(Query(np.arange(len(copy.data.users))), None), all_scores(model)
    )


@pytest.mark.system
def test_workers_map_one_copy_which_outlasts_the_file(serve, tmp_path):
    model = fitted(Case("blend", "rich", "epochs=2"))
    client = serve(model, workers=2)
    workers = [one for one in psutil.Process().children() if "neuralcf.serving.supervisor" in one.cmdline()]
    first, second = (files_named("model", worker.pid) for worker in workers)
    assert len(first) == 1 and first == second
    (path,) = tmp_path.glob("*.ncf")
    os.truncate(path, 0)
    expected = model.recommend("y1")["item"].tolist()
    for _ in range(6):
        answer = client.post("/recommend", json={"user": "y1"}, headers={"Connection": "close"})
        assert [entry["item"] for entry in answer.json()["items"]] == expected
