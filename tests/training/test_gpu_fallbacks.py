"""What happens with a GPU that cannot be used, and how a group on GPUs starts and ends. CUDA is mocked."""

import logging
import os
from contextlib import contextmanager, suppress
from unittest.mock import MagicMock, Mock, patch

import pytest
import torch
from logs import log_s

import neuralcf
from neuralcf.core import device as devices
from neuralcf.training.distributed import launch


@pytest.fixture
def card(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "neuralcf")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)


def test_auto_passes_over_a_card_that_has_no_kernels(card, caplog, monkeypatch):
    monkeypatch.setattr(devices, "_gpu_works", devices._gpu_works.__wrapped__)
    with patch("torch.ones", side_effect=RuntimeError("CUDA error: no kernel image is available\nMore.")):
        assert devices.choose_device("auto").type == "cpu"
    assert caplog.messages[-1].endswith("cannot use this GPU: CUDA error: no kernel image is available")


def test_auto_trains_on_the_cpu_if_the_card_is_too_small(card, caplog, monkeypatch):
    monkeypatch.setattr(devices, "_gpu_works", lambda: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (100, 10**9))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 0)
    assert (devices.training_device("auto", 99).type, devices.training_device("cuda", 101).type) == (
        "cuda",
        "cuda",
    )
    model = neuralcf.NeuMF(epochs=1).fit(log_s(), validation=False)
    assert len(model.recommend("u4"))
    assert "Using the CPU, as training needs" in caplog.text


@pytest.mark.parametrize("has_nccl", [True, False])
@pytest.mark.parametrize("fails", [True, False])
def test_a_group_is_destroyed_while_its_workers_live_or_else_aborted(card, monkeypatch, has_nccl, fails):
    events, dist = [], MagicMock()
    dist.is_nccl_available.return_value = has_nccl
    dist.get_backend = lambda: dist.init_process_group.call_args.args[0]
    dist.is_initialized = lambda: "destroyed" not in events
    dist.destroy_process_group = lambda: events.append("destroyed")
    dist.distributed_c10d._abort_process_group = lambda: events.append("aborted")

    @contextmanager
    def spawn(*_):
        try:
            yield Mock()
        finally:
            events.append("killed")

    monkeypatch.setattr(launch, "dist", dist)
    monkeypatch.setattr(launch, "_spawn", spawn)
    with patch.dict(os.environ), suppress(ValueError), launch.process_group(2, "cuda", print):
        assert os.environ["TORCH_NCCL_BLOCKING_WAIT"] == "1"
        if fails:
            raise ValueError
    assert dist.get_backend() == ("nccl" if has_nccl else "gloo")
    assert events == (
        ["killed", "aborted" if has_nccl else "destroyed"] if fails else ["destroyed", "killed"]
    )
