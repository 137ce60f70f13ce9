"""The compiled step gives the loss and the gradients of the network's definition."""

import numpy as np
import pandas as pd
import pytest
import torch
from networks import learner_of

import neuralcf
from neuralcf import ContextNCF
from neuralcf.core.run import Run
from neuralcf.data.query import Query
from neuralcf.models.context.inputs import INPUTS, Inputs
from neuralcf.models.context.step import RequestStep
from neuralcf.nn.sparse import Bags, CompiledSums
from neuralcf.training.autograd import AutogradStep
from neuralcf.training.batches import RequestExamples, request_numbers

SMALL = {"factors": 8, "hidden": 8, "epochs": 1, "batch_size": 2500, "negatives": 24, "history_length": 7}


@pytest.fixture(scope="module")
def frame():
    """Baskets of about four rows, with repeats, weights, and a context that may differ within a basket."""
    rng, rows = np.random.default_rng(0), 2500
    return pd.DataFrame(
        {
            "user": rng.integers(30, size=rows),
            "item": rng.integers(60, size=rows),
            "time": 1_700_000_000 + rng.integers(20, size=rows) ** 5,
            "amount": rng.integers(1, 9, size=rows),
            "heat": rng.choice([np.nan, 0.5], rows, p=[0.9, 0.1]),
        }
    )


def read(frame):
    items = pd.DataFrame({"item": range(60), "genre": ["jazz", "folk", "soul"] * 20})
    users = pd.DataFrame({"user": range(30), "city": ["Oslo", "Lima"] * 15})
    tables = {"item_features": items, "user_features": users}
    return neuralcf.read(frame, context_col="heat", weight_col="amount", **tables)


def dense(gradient, parameter):
    if gradient.rows is None:
        return gradient.values.clone()
    return torch.zeros_like(parameter).index_add_(0, gradient.rows, gradient.values)


def random_network(frame, settings):
    """Return a learner whose module has random parameters, and the one batch of an epoch."""
    data, settings = read(frame), {k: v for k, v in (SMALL | settings).items() if v is not None}
    learner = learner_of(ContextNCF(**settings).fit(data, validation=False, device="cpu"))
    rng = np.random.default_rng(0)
    for parameter in learner.module.parameters():
        parameter.detach().copy_(torch.from_numpy(rng.normal(0, 0.2, parameter.shape)))
    examples = learner.make_examples(data, learner.settings)
    (batch,) = examples.batches(examples.epoch(rng), rng)
    return learner, batch


def test_the_gradients_under_dropout_are_the_slopes_of_the_loss(frame):
    learner, batch = random_network(frame, {})
    step = learner.make_step(learner.settings, Run())
    without_dropout = step(batch)[0]
    learner.module.train()
    loss, gradients = step(batch)
    assert loss != pytest.approx(without_dropout)
    for name, gradient in gradients.items():
        values, losses = step.parameters[name].detach(), []
        slope = dense(gradient, values)
        for length in (0.01, -0.02, 0.01):
            values += length * slope / slope.norm().clamp(1e-9)
            losses.append(step(batch)[0])
        assert (losses[0] - losses[1]) / 0.02 == pytest.approx(float(slope.norm()), rel=0.02, abs=1e-5), name


@pytest.mark.parametrize(
    ("settings", "threads"),
    [
        ({}, 1),
        ({"temperature": 0.3, "sampler": "in-batch"}, 2),
        ({"negatives": 1, "sampler": "random", "logq": False}, 1),
        (dict.fromkeys(INPUTS, False) | {"history_length": None}, 2),
    ],
)
def test_the_step_equals_autograd(frame, settings, threads):
    learner, batch = random_network(frame, settings)
    network = learner.module
    assert len(batch.pools) == 3
    assert len(set(batch.requests)) < len(batch.users) / 2

    fast = learner.make_step(learner.settings, Run(threads=threads))
    assert isinstance(fast, RequestStep)
    results = []
    for step in (fast, AutogradStep(network, learner.settings)):
        loss, gradients = step(batch)
        results.append((loss, {name: dense(g, step.parameters[name]) for name, g in gradients.items()}))
    (loss, gradients), (expected_loss, expected) = results
    assert loss == pytest.approx(expected_loss, rel=1e-4)
    torch.testing.assert_close(gradients, expected, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize("length", [1, 3, 50])
def test_compiled_histories_equal_those_of_a_request(frame, length):
    data = read(frame)
    inputs = Inputs(data, {}, (), length, None)
    query = Query(np.append(data.user, -1), np.append(data.time, data.time.max()))
    for found, wanted in zip(inputs.recent(query, threads=1), inputs.recent(query), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-5)


@pytest.mark.parametrize(("sets", "shards"), [(1, 1), (2, 1), (3, 2)])
def test_compiled_sums_equal_those_of_bags(sets, shards, monkeypatch):
    monkeypatch.setattr("neuralcf.nn.sparse.shard_count", lambda *given: shards)
    rng, starts = np.random.default_rng(0), np.array([0, 0, 1, 12, 12, 30])
    weights = (rng.normal(size=(sets, 30)) * (rng.random((sets, 30)) < 0.6)).astype(np.float32)
    bags = Bags(starts, rng.integers(2, 9, size=30), weights)
    table = torch.tensor(rng.normal(size=(11, 5)), dtype=torch.float32, requires_grad=True)
    results = [CompiledSums.apply(table, bags), bags @ table]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(r.sin().sum(), table)[0].to_dense() for r in results))


def test_a_request_is_a_user_an_instant_and_a_context(frame):
    expected = frame.groupby(["time", "user", "heat"], dropna=False).ngroup()
    numbers = request_numbers(read(frame))
    assert len(set(zip(numbers, expected, strict=True))) == len(set(numbers)) == expected.nunique()
    assert frame["time"].iloc[np.argsort(numbers)].is_monotonic_increasing


def test_an_epoch_visits_each_event_once_and_keeps_parts_of_a_basket_together(frame):
    data = read(frame)
    settings = ContextNCF(**SMALL).fit(data, validation=False).settings
    examples = RequestExamples(data, settings)
    order = examples.epoch(np.random.default_rng(0))
    assert sorted(order) == list(range(len(data)))
    requests = request_numbers(data)[examples.events[order]]
    parts = np.ceil(np.bincount(requests) / examples.part_rows).sum()
    assert len(set(requests)) < 1 + np.count_nonzero(np.diff(requests)) <= parts < len(data) / 2


def test_the_order_of_a_baskets_rows_changes_nothing(frame):
    first, second = (
        ContextNCF(**SMALL | {"batch_size": 1024}).fit(read(rows), validation=False).recommend(seen="include")
        for rows in (frame, frame.sample(frac=1, random_state=0))
    )
    pd.testing.assert_frame_equal(first, second, check_exact=True)
