"""Real processes, which meet on loopback."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import psutil
import pytest
import torch

import neuralcf
from neuralcf import NeuralCFError
from neuralcf.cli import main
from neuralcf.core.spelling import for_shell
from neuralcf.core.workers import WorkerInfo
from neuralcf.training.distributed import launch
from neuralcf.training.distributed.reducer import GradientReducer

SETTINGS = {"epochs": 2, "batch_size": 100, "optimizer": "sgd", "learning_rate": 0.5, "l2": 0.01}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def job(log_file, tmp_path_factory):
    """The folder that worker_script.py left, and what torchrun printed."""
    folder = tmp_path_factory.mktemp("torchrun")
    flags = f"--nproc-per-node 2 --max-restarts 1 --master-addr 127.0.0.1 --master-port {free_port()}"
    script = [Path(__file__).with_name("worker_script.py"), log_file, folder, json.dumps(SETTINGS)]
    with launch._on_loopback():
        command = [sys.executable, "-m", "torch.distributed.run", *flags.split(), *script]
        done = subprocess.run(command, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr[-3000:]
    return folder, done


def results(job, rank):
    return json.loads((job[0] / f"{rank}.json").read_text())


@pytest.mark.system
def test_training_survives_a_killed_worker_and_ends_as_if_unbroken(job):
    folder, done = job
    assert (folder / "killed").exists()
    assert done.stderr.count("Resuming after epoch 2") == 1
    assert (folder / "survivor").read_bytes() == (folder / "unbroken").read_bytes()
    assert done.stdout.count("Trained neumf") == 2  # by the first worker alone


@pytest.mark.system
def test_every_network_ends_the_same_on_both_workers(job):
    first, second = results(job, 0), results(job, 1)
    assert first == second
    assert {
        "blend",
        "validated blend",
        "context-ncf",
        "cmn",
        "hoprec",
        "ngcf",
        "fism",
        "few rows",
    } <= first.keys()


@pytest.mark.parametrize("name", ["neumf", "lightgcn", "svdpp"])
@pytest.mark.system
def test_two_workers_take_the_steps_that_one_process_takes(job, log, name):
    rows = log[:600].assign(rating=lambda rows: rows["item"].str.len() + rows["user"].str.len())
    rows["rating"] += np.arange(600) % 3
    alone = neuralcf.train(rows, name, task="ratings", validation=False, settings=SETTINGS)
    expected, together = alone.predict(rows)["predicted_rating"], results(job, 0)[f"{name} ratings"]
    np.testing.assert_allclose(together, expected, atol=1e-4)
    idle = neuralcf.train(
        rows, name, task="ratings", validation=False, settings=SETTINGS | {"learning_rate": 0.25}
    )
    assert np.abs(idle.predict(rows)["predicted_rating"] - expected).max() > 1e-3


@pytest.mark.system
def test_workers_with_different_data_all_say_so(job):
    assert "differ in their data" in results(job, 1)["other data"]


@pytest.mark.system
def test_memory_is_counted_for_all_of_a_machines_workers_and_all_refuse(job):
    assert "with 2 workers on one machine needs about" in results(job, 0)["no memory"]


def same_lists(folder, model):
    assert sorted(part.name for part in folder.iterdir()) == [
        f"part-0000{n}-of-00002.parquet" for n in (0, 1)
    ]
    pd.testing.assert_frame_equal(
        pd.read_parquet(folder), neuralcf.load(model).recommend(), check_dtype=False
    )


@pytest.mark.system
def test_torchrun_writes_the_lists_of_one_process(job):
    same_lists(job[0] / "lists", job[0] / "survivor")
    same_lists(job[0] / "blend-lists", job[0] / "blend-0")


@pytest.mark.system
def test_workers_on_one_machine_learn_and_listen_on_loopback_alone(log_file, tmp_path, monkeypatch, capsys):
    addresses, broadcast = set(), GradientReducer.broadcast_user_rows

    def watched(self, tables):
        for process in (psutil.Process(), *psutil.Process().children()):
            addresses.update(one.laddr.ip for one in process.net_connections() if one.status == "LISTEN")
        broadcast(self, tables)

    monkeypatch.setattr(GradientReducer, "broadcast_user_rows", watched)
    model, flags = tmp_path / "m.ncf", "-m lightgcn -s epochs=3 --workers 2 --json"
    assert main(["train", str(log_file), "-o", str(model), *flags.split()]) == 0
    info = json.loads(capsys.readouterr().out)
    assert (
        info["validation"]["metrics"]["ndcg@10"] > 2 * info["validation"]["baselines"]["popular"]["ndcg@10"]
    )
    assert all(0 < epoch["exchange_seconds"] < epoch["seconds"] for epoch in info["epochs"])
    assert addresses == {"127.0.0.1"}
    assert "GLOO_SOCKET_IFNAME" not in os.environ

    (lists := tmp_path / "lists.parquet").mkdir()
    (lists / "part-00002-of-00003.parquet").write_text("of an earlier run")
    killed = "import os, sys; from neuralcf.core.files import atomic_write\n"
    killed += "with atomic_write(sys.argv[1]): os._exit(0)"
    subprocess.run([sys.executable, "-c", killed, lists / "part-00001-of-00003.parquet"], check=True)
    assert len(list(lists.glob(".neuralcf-*"))) == 2  # its folder and its lock
    assert main(["recommend", str(model), "--all", "--workers", "2", "-o", str(lists)]) == 0
    same_lists(lists, model)


@pytest.mark.system
def test_a_worker_that_dies_is_an_error_and_no_hang(log, monkeypatch):
    def kill_the_other(self, tables):
        for process in psutil.Process().children():
            if "spawn_main" in " ".join(process.cmdline()):
                process.kill()

    monkeypatch.setattr(GradientReducer, "broadcast_user_rows", kill_the_other)
    with pytest.raises(NeuralCFError, match="Lost touch with another worker"):
        neuralcf.GMF(epochs=50).fit(log, workers=2)


def test_a_node_that_never_joins_is_an_error_within_the_timeout(log, monkeypatch):
    names = {
        "RANK": 0,
        "WORLD_SIZE": 2,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": free_port(),
        "NEURALCF_TIMEOUT": 0.5,
    }
    for name, value in names.items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(NeuralCFError, match=r"did not join.*0\.5 s"):
        neuralcf.GMF().fit(log)
    with pytest.raises(NeuralCFError, match="Leave out workers"):
        neuralcf.GMF().fit(log, workers=2)
    assert main(["info"]) == 2


def test_what_cannot_be_shared_is_refused_before_any_reading(capsys):
    for words, cause in [
        ("train absent.csv -o m.ncf -m ease --workers 2", "ease is not trained in steps"),
        ("train absent.csv -o m.ncf --workers 0", "--workers must be"),
        ("train absent.csv -o m.ncf --workers 100000", "--workers must be"),
        ("recommend absent.ncf --user 1 --workers 2", "Give --all"),
        ("recommend absent.ncf --all --workers 2 -o lists.csv", "Parquet parts"),
    ]:
        assert main(words.split()) == 2
        assert cause in capsys.readouterr().err


def test_more_workers_than_gpus_are_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(NeuralCFError, match="2 workers need a GPU each, and this machine has 1"):
        launch._worker_device("cuda", WorkerInfo(0, 2, 0, 2))


def test_workers_refuse_a_gpu_that_they_would_not_keep_to(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    with pytest.raises(NeuralCFError, match="CUDA_VISIBLE_DEVICES"):
        launch._worker_device("cuda:2", WorkerInfo(0, 2, 0, 2))


@pytest.mark.system
def test_a_worker_that_dies_as_it_starts_is_an_error_however_large_the_job(tmp_path, monkeypatch):
    (script := tmp_path / "script.py").write_text("raise SystemExit")
    main_module = ModuleType("__main__")
    main_module.__file__ = str(script)
    monkeypatch.setitem(sys.modules, "__main__", main_module)
    with (
        pytest.raises(NeuralCFError, match="did not start"),
        launch.process_group(2, "cpu", print, bytes(2**22)),
    ):
        pass


@pytest.mark.system
def test_a_spawned_worker_spells_options_as_the_main_process_does(tmp_path, monkeypatch):
    (tmp_path / "spelling_job.py").write_text(
        "from neuralcf.core.spelling import option\n"
        "def job(group):\n"
        "    return group.all_gather(option('min_rating'))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    from spelling_job import job

    with launch.process_group(2, "cpu", job) as group:
        assert [*map(for_shell, job(group))] == ["--min-rating"] * 2
