"""Every model that trains in steps is fitted, asked and updated on a CUDA device that is only simulated."""

import numpy as np
import pandas as pd
import pytest
import torch
from models_by_name import model_class
from simulated_gpu import simulated_gpu
from torch._subclasses.fake_tensor import FakeTensorMode

import neuralcf
from neuralcf import nn
from neuralcf.models.registry import BUILT_IN, scorer_class

CASES = [(name, {}) for name in BUILT_IN if scorer_class(name).distributes] + [
    ("blend", {"members": "auto,neumf"}),
    ("blend", {"history": False}),
    ("neumf", {"pretrain": True, "l2": 1e-5, "sampler": "hard"}),
    ("neumf", {"network": nn.NeuMF, "loss": nn.bpr_loss, "sampler": "hard"}),
    ("ngcf", {"network": nn.NGCF}),
    ("ngcf", {"preset": "paper", "edge_dropout": 0.1, "node_dropout": 0.1, "optimizer": "row-adam"}),
    ("lightgcn", {"loss": "bpr", "sampler": "dens"}),
    ("lightgcn", {"loss": "bpr", "sampler": "mixgcf"}),
    ("context-ncf", {"preset": "paper", "task": "ratings"}),
    *((name, {"task": "ratings"}) for name in ("context-ncf", "gcmc", "neumf", "svdpp")),
]


@pytest.mark.parametrize(("name", "settings"), CASES, ids=[f"{n} {' '.join(s)}".strip() for n, s in CASES])
@pytest.mark.filterwarnings("ignore::neuralcf.NeuralCFWarning")
def test_a_fit_keeps_its_tensors_on_one_device(name, settings, log):
    rows = log[:1500].assign(rating=np.arange(1500) % 2 + 4)
    users, new = rows["user"][:3].unique(), rows[-20:].assign(user="new")
    with simulated_gpu() as gpu:
        model = model_class(name)(epochs=1, batch_size=4096, **settings)
        model.fit(rows, validate_by="time", device="cuda").update(new, gate=False, device="cuda")
        assert gpu.calls
        lists = model.recommend(users, device="cuda")
        assert len(model.recommend(users[0], history=["f1", "f2"], device="cuda"))
    pd.testing.assert_series_equal(lists["score"], model.recommend(users, device="cpu")["score"], atol=1e-3)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(2),
        lambda there: there.numpy(),
        lambda there: torch.ones(2)[there.long()],
        lambda there: there.normal_(generator=torch.Generator()),
    ],
)
def test_the_simulation_refuses_what_cuda_refuses(mistake):
    with simulated_gpu(), pytest.raises((RuntimeError, TypeError), match="device"):
        mistake(torch.ones(2).to("cuda"))


@pytest.mark.parametrize("name", ["GMF", "MLP", "NeuMF", "NGCF", "LightGCN"])
def test_a_public_module_scores_under_pytorchs_fake_cuda_tensors(name):
    network = getattr(neuralcf.nn, name)(3, 4, *([torch.tensor([[0, 2], [1, 3]])] if "GC" in name else []))
    with FakeTensorMode(), torch.no_grad():
        tensors = dict(network.named_parameters()) | dict(network.named_buffers())
        there = {key: torch.empty(one.shape, dtype=one.dtype, device="cuda") for key, one in tensors.items()}
        indices = torch.zeros(5, dtype=torch.long, device="cuda")
        scores = torch.func.functional_call(network, there, (indices, indices))
    assert (scores.device.type, scores.shape) == ("cuda", (5,))
