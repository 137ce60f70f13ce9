"""A trained network's NumPy arithmetic equals that of its PyTorch module, which is the definition."""

import numpy as np
import pytest
from fitted import Case, each, log
from models_by_name import model_class
from networks import module_of, shaken
from numpy.testing import assert_allclose

from neuralcf.core.run import Run
from neuralcf.data.new_events import NewEvents
from neuralcf.data.query import NO_TIME, Query
from neuralcf.data.tensors import UnsoundTensors
from neuralcf.models.context import fitted as context
from neuralcf.models.context.inputs import INPUTS
from neuralcf.models.ncf import fitted as ncf
from neuralcf.models.network.torch_network import TorchNetwork

pytestmark = pytest.mark.filterwarnings("ignore::neuralcf.NeuralCFWarning")
CLOSE = {"rtol": 1e-4, "atol": 2e-4}
NCF = [
    *(Case(name, "plain", "factors=5") for name in ("gmf", "mf", "bpr", "fism", "svdpp")),
    *(Case("mf", "plain", f"factors=5 {more}") for more in ("biases=true", "loss=softmax")),
    *(Case("mlp", "plain", f"layers=8-9-7 activation={name}") for name in ("relu", "tanh", "sigmoid")),
    *(Case("mlp", "plain", f"layers={layers}") for layers in ("8", "8-4")),
    Case("neumf", "plain", "factors=3 layers=8-4-2"),
    Case("neumf", "plain", "factors=4 layers=8-4-2 embeddings=shared"),
    Case("neumf", "plain", "factors=4 fusion=additive"),
]
CONTEXT = [
    Case("context-ncf", "rich", "factors=4 hidden=6 history_length=3"),
    Case("context-ncf", "rated", "factors=4 hidden=6"),
    *(Case("context-ncf", "rich", f"factors=4 hidden=6 {name}=false") for name in INPUTS),
    *(Case("context-ncf", "rich", f"form=paper {more}") for more in ("alpha=0.3", "layers=8", "hour=false")),
]
GRAPH = [
    *(
        Case("ngcf", "plain", f"factors=4 depth=2 {layer} combine={combine}")
        for layer in ("", "equations=code", "layer_type=svdpp", "layer_type=gcmc", "layer_type=pinsage")
        for combine in ("concat", "mean", "sum", "weighted", "max", "lstm")
    ),
    *(Case("ngcf", "plain", f"factors=4 {more}") for more in ("widths=6-3", "depth=0")),
    *(Case(name, "plain", "factors=4") for name in ("lightgcn", "gcmc", "spectralcf")),
    Case("pinsage", "plain", "factors=4 neighbours=0"),
]


def model_of(case):
    settings = dict(part.split("=") for part in case.settings.split())
    task = {"task": "ratings"} if case.form == "rated" else {}
    return shaken(model_class(case.name)(**settings | task), log(case.form))


def queries(data, reads_events):
    """Known users, and for a network that reads them: cold users, times, contexts and new events."""
    users = np.array([3, 0, 17, 3, 9])
    yield from (Query(users), Query(users[:1]), Query(users[:0]))
    if reads_events:
        rows = np.linspace(0, len(data) - 1, 5).astype(int)
        time = np.append(data.time[rows[:-1]], NO_TIME)
        timed = Query(
            np.append(-1, users[1:]), time, data.week_hour[rows], data.context and data.context[rows]
        )
        yield from (timed, timed[2:3], Query(users, np.full(5, data.time.max() + 10**9)))
        yield Query(timed.users, new_events=NewEvents.of([np.arange(n, 2 * n) % 5 for n in (6, 0, 1, 2, 3)]))


@each(NCF + CONTEXT)
def test_embeddings_scores_and_gradients_equal_the_modules(case, monkeypatch):
    monkeypatch.setattr(ncf, "_TILE_ACTIVATIONS", 100)
    monkeypatch.setattr(context, "_BLOCK_EVENTS", 7)
    model, rng = model_of(case), np.random.default_rng(0)
    data, network = model.fitted.learned, model.fitted.algorithm.network
    module = TorchNetwork(module_of(model))
    assert_allclose(network.items, module.items, **CLOSE)
    for query in queries(data, case.name == "context-ncf"):
        embeddings, some = network.encode(query), np.array([5, 0, 11, 5])
        assert_allclose(embeddings, module.encode(query), **CLOSE)
        for items in (None, some, rng.integers(len(data.items), size=(len(query), 7))):
            scores = network.score(query, embeddings, items)
            assert scores.dtype == np.float32
            assert_allclose(scores, module.score(query, embeddings, items), **CLOSE)
        if len(query):
            asked = query[:1], embeddings[0], some
            assert_allclose(network.gradients(*asked), module.gradients(*asked), **CLOSE)
            assert scores.std() > 10 * CLOSE["atol"]


@each(GRAPH)
def test_a_new_node_like_a_trained_user_gets_that_users_embedding(case):
    model = model_of(case)
    network, (users, items) = model.fitted.algorithm.network, module_of(model).embed_all()
    assert_allclose(network.items, items.detach(), **CLOSE)
    assert_allclose(network.users, users.detach(), **CLOSE)
    found = network.propagate(network.tensors["users"], model.data.matrix)
    assert found.dtype == np.float32
    assert_allclose(found, users.detach(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", INPUTS)
def test_hiding_an_input_equals_the_modules(name):
    model = model_of(CONTEXT[0])
    networks = model.fitted.algorithm.network.without(name), TorchNetwork(module_of(model).without(name))
    for query in queries(model.fitted.learned, reads_events=True):
        assert_allclose(*(one.score(query, one.encode(query), None) for one in networks), **CLOSE)


@each([NCF[3], NCF[-3], CONTEXT[0], CONTEXT[-1], GRAPH[5]])
def test_a_missing_extra_or_misshapen_tensor_is_refused(case):
    scorer = model_of(case).fitted.algorithm
    state = scorer.state()
    damaged = [state | {"more": state["items"]}, state | {"items": state["items"].astype(float)}]
    for name, array in scorer.network.tensors.items():
        damaged.append({other: values for other, values in state.items() if other != name})
        damaged.append(state | {name: np.zeros((len(array) + 1, *array.shape[1:]), np.float32)})
    for tensors in damaged:
        with pytest.raises(UnsoundTensors):
            scorer.read_network(tensors, scorer.data)


@pytest.mark.parametrize("name", ["neumf", "ngcf", "context-ncf"])
def test_a_history_can_be_folded_in_between_the_fit_and_its_finish(name):
    """A blend asks its members then, wherever they were trained."""
    model = model_class(name)(epochs=1).fit(log("timed"), validation=False, threads=1)
    scorer = type(model.fitted.algorithm)(model.settings)
    scorer.fit(model.fitted.learned, Run(), None)
    query = Query(np.array([-1]), new_events=NewEvents.of([np.arange(3)]))
    assert_allclose(scorer(query), model.fitted.algorithm(query), atol=1e-3)
