"""A loaded model among other processes: children that are forked, and writers of its file."""

import os
import subprocess
import sys

import pytest
from nights import days

import neuralcf

FORKED = """
import multiprocessing, neuralcf, torch
model = neuralcf.load("m.ncf")
model.explain("u1", "i3"), model.recommend(history=["i1"]), torch.ones(2**22).sum()

def work(user):
    model.explain(user, "i3"), torch.ones(2**22).sum()
    return neuralcf.load("m.ncf").recommend(user)["item"].tolist()

with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(work, ["u2"]).get(60) == work("u2")
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_explains_loads_and_recommends(tmp_path):
    neuralcf.train(days(0, 10), settings={"epochs": 1}).save(tmp_path / "m.ncf")
    assert subprocess.run([sys.executable, "-c", FORKED], cwd=tmp_path, check=False).returncode == 0


def test_a_file_that_is_cut_short_while_it_loads_gives_an_error_and_no_crash(tmp_path, monkeypatch):
    from neuralcf.core import checksummed

    neuralcf.train(days(0, 10), "ease", validation=False).save(path := tmp_path / "m.ncf")
    safe_open = checksummed.safe_open

    def then_overwritten(*arguments, **options):
        opened = safe_open(*arguments, **options)
        path.write_bytes(b"")  # as `cp` begins
        return opened

    monkeypatch.setattr(checksummed, "safe_open", then_overwritten)
    with pytest.raises(neuralcf.NeuralCFError, match=r"m\.ncf"):
        neuralcf.load(path)
