"""One limit on threads covers the numeric libraries, and its default follows the CPUs at hand."""

import os

import pytest
import torch
from logs import log_s
from threadpoolctl import threadpool_info

from neuralcf import NGCF, NeuMF
from neuralcf.core import resources as machine
from neuralcf.core.threads import thread_count


@pytest.mark.parametrize(
    ("allowed", "quota", "expected"),
    [(2, None, 2), (8, "max 100000", 8), (8, "200000 100000", 2), (8, "50000 100000", 1)],
)
def test_the_default_follows_affinity_and_a_containers_quota(monkeypatch, tmp_path, allowed, quota, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(allowed)), raising=False)
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    if quota:
        (tmp_path / "cpu.max").write_text(quota)
    assert (thread_count(None), thread_count(64), thread_count(1)) == (expected, expected, 1)


@pytest.mark.parametrize("kind", [NeuMF, NGCF])
@pytest.mark.parametrize("method", ["_learn", "_score"])
def test_a_limit_holds_in_training_and_recommending_and_is_lifted_after(monkeypatch, kind, method):
    def pools():
        blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        return {torch.get_num_threads(), *blas}

    def spy(*arguments):
        during.update(pools())
        return original(*arguments)

    original, during, before = getattr(kind, method), set(), pools()
    monkeypatch.setattr(kind, method, spy)
    kind(epochs=1).fit(log_s(), threads=1).recommend(threads=1)
    assert (during, pools()) == ({1}, before)
