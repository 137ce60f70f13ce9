"""One limit on threads covers the numeric libraries, and blocks of work are mapped over threads."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from logs import log_s
from threadpoolctl import threadpool_info

from neuralcf import NGCF, NeuMF
from neuralcf.core import resources
from neuralcf.core.errors import collect_notices, warn
from neuralcf.core.spelling import option
from neuralcf.core.threads import limit_threads, map_blocks, pin_thread_limits, thread_count


@pytest.mark.parametrize(
    ("allowed", "quota", "expected"),
    [(2, None, 2), (8, "max 100000", 8), (8, "200000 100000", 2), (8, "50000 100000", 1)],
)
def test_the_default_follows_affinity_and_a_containers_quota(monkeypatch, tmp_path, allowed, quota, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(allowed)), raising=False)
    monkeypatch.setattr(resources, "_CGROUP", tmp_path)
    if quota:
        (tmp_path / "cpu.max").write_text(quota)
    assert (thread_count(None), thread_count(64), thread_count(1)) == (expected, expected, 1)


@pytest.mark.parametrize("kind", [NeuMF, NGCF])
@pytest.mark.parametrize("method", ["fit", "score"])
def test_a_limit_holds_in_training_and_recommending_and_is_lifted_after(monkeypatch, kind, method):
    def pools():
        # Another test may have loaded Faiss, whose own BLAS gets its limit when an index is built.
        loaded = (pool for pool in threadpool_info() if "faiss" not in pool["filepath"])
        return {
            torch.get_num_threads(),
            *(pool["num_threads"] for pool in loaded if pool["user_api"] == "blas"),
        }

    def spy(*arguments):
        during.update(pools())
        return original(*arguments)

    original, during, before = getattr(kind.scorer_class, method), set(), pools()
    monkeypatch.setattr(kind.scorer_class, method, spy)
    kind(epochs=1).fit(log_s(), threads=1).recommend(threads=1)
    assert (during, pools()) == ({1}, before)


def test_a_limit_reaches_scipys_blas_even_if_that_is_imported_later():
    script = (
        "import sys; from threadpoolctl import threadpool_info\n"
        "from neuralcf.core.threads import limit_threads\n"
        "with limit_threads(1):\n"
        "    assert 'scipy.linalg' not in sys.modules\n"
        "    import scipy.linalg.cython_blas\n"
        "    assert {pool['num_threads'] for pool in threadpool_info() if pool['user_api'] == 'blas'} == {1}"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_blocks_run_at_once_and_come_in_order():
    second_is_done = threading.Event()

    def job(block):
        if block == 0:
            assert second_is_done.wait(30)
        second_is_done.set()
        return -block

    assert list(map_blocks(job, range(9), 2)) == [-block for block in range(9)]


@pytest.mark.parametrize(("blocks", "threads"), [(0, 3), (1, 3), (5, 1)])
def test_one_block_or_one_thread_runs_in_the_callers_thread(blocks, threads):
    used = list(map_blocks(lambda _: threading.current_thread(), range(blocks), threads))
    assert used == [threading.current_thread()] * blocks


@pytest.mark.parametrize("threads", [1, 3])
def test_few_blocks_are_started_ahead_of_the_consumer(threads):
    drawn, before = [], set(threading.enumerate())
    results = map_blocks(abs, (drawn.append(block) or block for block in range(100)), threads)
    for consumed in range(1, 11):
        next(results)
        assert len(drawn) <= consumed + threads
    results.close()
    assert set(threading.enumerate()) <= before


def test_blocks_have_the_callers_context():
    with collect_notices() as notices:
        list(map_blocks(lambda _: warn(option("only")), range(4), 2))
    assert notices == ["only"] * 4


def test_a_blocks_error_comes_after_the_results_before_it():
    results = map_blocks(lambda block: 1 / block, [1, 2, 0, 4], 2)
    assert [next(results), next(results)] == [1, 0.5]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_a_thread_that_holds_its_limits_keeps_them():
    def threads_within_a_call():
        pin_thread_limits(2)
        with limit_threads(1):
            return torch.get_num_threads()

    with limit_threads(1), ThreadPoolExecutor(1) as pool:
        assert pool.submit(threads_within_a_call).result() == 2
