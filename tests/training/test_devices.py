"""The paths that keep work on a GPU. They run on the CPU too, and on a GPU where there is one."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
import torch
from fitted import ALL, each, fitted
from hypothesis import given
from hypothesis import strategies as st
from logs import log_s
from models_by_name import model_class
from networks import module_of
from torch.overrides import TorchFunctionMode

import neuralcf
from neuralcf.core import device as devices
from neuralcf.core.run import Run
from neuralcf.data.new_events import NewEvents
from neuralcf.data.query import Query
from neuralcf.experiments.tuning.objective import Objective
from neuralcf.experiments.tuning.space import SearchSpace
from neuralcf.experiments.tuning.study import Trial
from neuralcf.models.abilities import models_with
from neuralcf.models.ncf.mf import GMFScorer
from neuralcf.models.network.torch_network import TorchNetwork
from neuralcf.models.registry import scorer_class
from neuralcf.nn.network import Network
from neuralcf.ranking.item_filter import ItemFilter
from neuralcf.ranking.lists import best_items
from neuralcf.ranking.scores import OnDevice, Reranked
from neuralcf.training.autograd import AutogradStep
from neuralcf.training.batches import Examples
from neuralcf.training.device_batches import DeviceExamples, DeviceSampler
from neuralcf.training.sampling.samplers import SAMPLERS

pytestmark = pytest.mark.usefixtures("one_cpu")

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
on_each = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


@on_each
@pytest.mark.parametrize("name", ["random", "unconsumed", "popular"])
def test_a_sampler_on_the_device_draws_what_its_twin_does(name, device, log):
    data, rng = neuralcf.read(log), np.random.default_rng(0)
    twin, uniform = SAMPLERS[name](data), rng.random((len(data), 3))
    sampler = DeviceSampler(twin, torch.device(device))
    users, items = (torch.tensor(part, device=device).long() for part in (data.user, data.item))
    drawn = sampler.draw(users, items, torch.tensor(uniform, device=device))
    np.testing.assert_array_equal(drawn.cpu(), twin.draw(data.user, data.item, uniform))
    pool = sampler.draw_pool(torch.tensor(uniform[:, 0], device=device))
    np.testing.assert_array_equal(pool.cpu(), twin.draw_pool(data.item, uniform[:, 0]))


@on_each
@given(
    st.integers(0, 10**6), st.integers(1, 5), st.sampled_from(["exclude", "include", "only"]), st.booleans()
)
def test_ranking_on_the_device_gives_the_same_lists_ties_included(device, seed, k, seen, some):
    data, scores = log_s(), np.random.default_rng(seed).choice(np.float32([-2, -0.0, 0, 1.5]), (4, 4))

    def here(query, items):
        return scores[query.users][:, slice(None) if items is None else items].copy()

    there = OnDevice(here, lambda query, items: torch.tensor(here(query, items), device=device))
    asked = Query(np.arange(4)), k, ItemFilter(data.seen, seen, np.array([0, 2, 3]) if some else None)
    for tie_losers in (None, data.seen[::-1]):
        np.testing.assert_array_equal(
            *(best_items(one, *asked, tie_losers=tie_losers).items for one in (here, there))
        )


@on_each
@pytest.mark.parametrize(
    ("name", "settings"),
    [("neumf", {"l2": 1e-5}), ("lightgcn", {}), ("mf", {"loss": "bpr", "sampler": "hard"})],
)
def test_training_and_ranking_on_the_device_learn_as_much(name, settings, device, log, monkeypatch, tmp_path):
    def fit(device):
        return model_class(name)(epochs=4, **settings).fit(log, validate_by="random", device=device)

    usual, used = fit("cpu"), []
    batches = DeviceExamples.batches
    monkeypatch.setattr(DeviceExamples, "batches", lambda *given: used.append(1) or batches(*given))
    if device == "cpu":
        monkeypatch.setattr(devices, "is_gpu", lambda device: True)
        monkeypatch.setattr(devices, "chosen_gpu", lambda name: torch.device("cpu"))
        monkeypatch.setattr(Network, "mixed_precision", property(lambda self: True, lambda self, value: None))
        monkeypatch.setattr("neuralcf.models.ncf.fused.FusedStep.fits", lambda *given: False)
    model = fit(device)
    assert len(used) == len(model.info()["epochs"])
    scores = [one.info()["validation"]["metrics"]["ndcg@10"] for one in (usual, model)]
    assert scores[1] > 0.8 * scores[0]
    test = log.assign(item=log["item"].to_numpy()[::-1])
    scored = neuralcf.evaluate(model, test, device=device)
    with pytest.warns(neuralcf.NeuralCFWarning, match="zed"):
        lists = model.recommend(["u1", "zed", "u2"], device=device)
        model.save(tmp_path / "m.ncf")
        monkeypatch.undo()
        again = neuralcf.load(tmp_path / "m.ncf").recommend(["u1", "zed", "u2"], device="cpu")
    pd.testing.assert_frame_equal(lists, again, atol=1e-4)
    assert scored.metrics == pytest.approx(neuralcf.evaluate(model, test, device="cpu").metrics, abs=1e-3)


@each([case for case in ALL if case.name != "blend" and scorer_class(case.name).distributes])
def test_a_copy_on_the_device_answers_as_the_arrays_do(case, monkeypatch):
    scorer = fitted(case).fitted.algorithm
    monkeypatch.setattr(devices, "is_gpu", lambda device: True)
    monkeypatch.setattr(devices, "chosen_gpu", lambda name: torch.device("cpu"))
    moved, known = scorer.on_device("cuda", 1), Query(np.arange(9))
    assert isinstance(moved.network, TorchNetwork) and moved.network is not scorer.network
    for query in (known, Query(np.array([-1, 2]), new_events=NewEvents.of([np.arange(3), np.arange(2)]))):
        np.testing.assert_allclose(moved(query), scorer(query), atol=5e-3 if query.new_events else 1e-4)
    if isinstance(score := moved.for_lists(), OnDevice):
        np.testing.assert_allclose(score.as_tensor(known, None), scorer(known), atol=1e-4)
    else:
        assert case.name == "fism" or isinstance(score, Reranked)


@needs_gpu
@pytest.mark.parametrize("name", models_with("personalised"))
def test_a_model_trained_on_a_gpu_answers_on_the_cpu(name, log, tmp_path):
    model = model_class(name)().fit(log, device="cuda")
    model.save(tmp_path / "m.ncf")
    again = neuralcf.load(tmp_path / "m.ncf")
    pd.testing.assert_frame_equal(
        model.recommend(device="cuda")[["score"]], again.recommend(device="cpu")[["score"]], atol=1e-3
    )
    assert again.recommend(history=["f1", "f2"])["source"].eq("history").all()


def test_a_trial_lets_go_of_its_model_without_the_collector(log, monkeypatch):
    space = SearchSpace(neuralcf.GMF(epochs=1), neuralcf.read(log), {"epochs": 1}, {})
    objective, fit, scorers = Objective(space, None, Run()), GMFScorer.fit, weakref.WeakSet()
    monkeypatch.setattr(GMFScorer, "fit", lambda self, *given: scorers.add(self) or fit(self, *given))
    gc.disable()
    try:
        objective.run(trial := Trial(number=1, point={}, settings={}), lambda curve: False, np.inf)
        assert trial.state == "complete"
        assert not scorers
    finally:
        gc.enable()


class Waits(TorchFunctionMode):
    """Counts the calls at which the CPU would wait for a GPU: downloads, sizes that depend on values, and
    uploads that block."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        blocks = name == "new_tensor" or (name in ("as_tensor", "tensor") and "device" in kwargs)
        sorts = name == "coalesce" and not args[0].is_coalesced()
        if blocks or sorts or name in ("cpu", "item", "tolist", "__float__", "__bool__", "unique", "nonzero"):
            self.calls.append(name)
        return function(*args, **kwargs)


@pytest.mark.parametrize("name", ["neumf", "context-ncf", "fism"])
def test_a_step_waits_for_the_device_only_to_find_distinct_rows_and_to_report_its_loss(name, log):
    model = model_class(name)(epochs=1).fit(log, validation=False, device="cpu")
    data, scorer, network = model.data, model.fitted.algorithm, module_of(model).train()
    examples, rng = Examples(data, scorer.settings, by_event=name == "context-ncf"), np.random.default_rng(0)
    batch, step = next(examples.batches(examples.epoch(rng), rng)), AutogradStep(network, scorer.settings)
    with Waits() as waits:
        step(batch)
    assert [call for call in waits.calls if call != "coalesce"] == ["unique", "__float__"]
    assert waits.calls.count("coalesce") <= len(network.tables)
