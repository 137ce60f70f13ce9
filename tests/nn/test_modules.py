"""The public modules and losses, as someone uses them in a loop of their own."""

import copy

import numpy as np
import pytest
import torch

import neuralcf
from neuralcf import nn

EDGES = torch.tensor([[u, i] for u in range(6) for i in range(8) if u % 2 == i % 2]).T
USERS, ITEMS = torch.cartesian_prod(torch.arange(6), torch.arange(8)).T
LABELS = USERS % 2 == ITEMS % 2
each_module = pytest.mark.parametrize("name", ["GMF", "MLP", "NeuMF", "NGCF", "LightGCN"])


def made(name, seed=0):
    torch.manual_seed(seed)
    return getattr(nn, name)(6, 8, *([EDGES] if name in ("NGCF", "LightGCN") else []))


@each_module
@pytest.mark.parametrize("optimizer", [torch.optim.Adam, torch.optim.RMSprop])
def test_a_module_learns_in_an_ordinary_loop(name, optimizer):
    network = made(name)
    steps = optimizer(network.parameters(), lr=0.01)
    for _ in range(60):
        steps.zero_grad()
        nn.log_loss(network(USERS, ITEMS), LABELS).backward()
        steps.step()
    scores = network(USERS, ITEMS)
    assert scores[LABELS].min() > scores[~LABELS].max()


@each_module
def test_a_module_can_be_saved_copied_converted_reset_and_compiled(name):
    network, other = made(name), made(name, seed=1)
    scores = network(USERS, ITEMS)
    assert scores.shape == (48,) and not torch.equal(other(USERS, ITEMS), scores)
    other.load_state_dict(network.state_dict())
    torch.testing.assert_close(other(USERS.view(6, 8), ITEMS.view(6, 8)), scores.view(6, 8))
    torch.testing.assert_close(copy.deepcopy(network).to(torch.float64)(USERS, ITEMS).float(), scores)
    torch.testing.assert_close(torch.compile(network, backend="eager", fullgraph=True)(USERS, ITEMS), scores)
    network.reset_parameters()
    assert not torch.equal(network(USERS, ITEMS), scores)


def test_the_sizes_are_the_papers():
    def size(network):
        return sum(parameter.numel() for parameter in network.parameters())

    assert size(nn.NeuMF(6040, 3706)) == 392_601
    assert size(nn.NGCF(6, 8, EDGES)) - size(nn.LightGCN(6, 8, EDGES)) == 24_576


@torch.no_grad()
def test_one_ngcf_layer_gives_the_worked_numbers():
    network = nn.NGCF(2, 2, torch.tensor([[0, 0, 1, 1], [0, 1, 1, 1]]), factors=2, depth=1)
    network.user_embedding.weight.copy_(torch.eye(2))
    network.item_embedding.weight.copy_(torch.tensor([[1, 1], [2, -1]]))
    network.w1[0].weight.copy_(torch.eye(2))
    network.w2[0].weight.copy_(torch.eye(2))
    scores = network(torch.tensor([0, 0, 1, 1]), torch.tensor([0, 1, 0, 1]))
    assert scores.tolist() == pytest.approx([11.863961, 17.408326, 4.331371, 3.966316], abs=1e-5)


def test_the_losses_give_the_worked_numbers():
    one, zero = torch.ones(1), torch.zeros(1)
    assert nn.log_loss(one, zero).item() == pytest.approx(1.313262)
    assert nn.probit_loss(one, one).item() == pytest.approx(0.172754, abs=1e-6)
    assert nn.squared_loss(0.8 * one, one).item() == pytest.approx(0.04)
    assert nn.bpr_loss(1.5 * one, zero).item() == pytest.approx(0.201413, abs=1e-6)
    assert nn.hinge_loss(0.25 * one, zero).item() == 0.75
    softmax = nn.softmax_loss(torch.tensor([[0.8]]), torch.tensor([[0.2, -0.1]]), temperature=0.2)
    assert softmax.item() == pytest.approx(0.059114, abs=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.MLP(2, 2, layers=(7, 4)), "even width"),
        (lambda: nn.NGCF(6, 8, EDGES.T), r"shape \[2, pairs\]"),
        (lambda: nn.LightGCN(6, 7, EDGES), "item indices below 7"),
        (lambda: nn.log_loss(torch.zeros(3), torch.zeros(3, 1)), "shape"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@torch.no_grad()
def test_the_authors_weights_score_what_they_scored_for_the_authors(real_data):
    def loaded(network, file):
        stored = np.load(real_data / "ncf-authors" / file)
        state = {f"{side}_embedding.weight": stored[f"{side}_embedding_W"] for side in ("user", "item")}
        layers = {"prediction": "output", "layer1": "tower.0", "layer2": "tower.3", "layer3": "tower.6"}
        for theirs, ours in layers.items():
            if f"{theirs}_W" in stored:
                state |= {f"{ours}.weight": stored[f"{theirs}_W"].T, f"{ours}.bias": stored[f"{theirs}_b"]}
        network.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
        return network

    text = (real_data / "ml-1m-ncf" / "ml-1m.test.negative").read_text()
    cases = torch.tensor(np.array(text.translate(str.maketrans("(,)", "   ")).split(), int)).view(-1, 101)
    gmf, mlp = loaded(nn.GMF(6040, 3706), "gmf.npz"), loaded(nn.MLP(6040, 3706), "mlp.npz")
    joined = nn.NeuMF(6040, 3706)
    joined.load_pretrained(gmf, mlp, alpha=0.5)
    for network, figures in ((gmf, (0.6356, 0.3667)), (mlp, (0.6704, 0.3938)), (joined, (0.6707, 0.3948))):
        scores = torch.cat([network(rows[:, :1].expand(-1, 100), rows[:, 1:]) for rows in cases.split(200)])
        ranks = (scores[:, 1:] >= scores[:, :1]).sum(dim=1)
        hits = (ranks < 10).double()
        assert (hits.mean(), (hits / (ranks + 2).log2()).mean()) == pytest.approx(figures, abs=2e-4)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("GMF", {}),
        ("MLP", {"layers": "8"}),
        ("MLP", {"activation": "tanh"}),
        ("NeuMF", {"factors": 4}),
        ("NGCF", {}),
        ("NGCF", {"combine": "concat", "init": "xavier", "depth": 2}),
        ("LightGCN", {}),
    ],
    ids=str,
)
def test_a_trained_model_scores_as_its_public_module_does(name, settings):
    model = getattr(neuralcf, name)(epochs=2, **settings).fit("demo", validation=False)
    network, lists = model.to_module(), model.recommend(model.data.users.ids[:5])
    users, items = model.data.users.indices(lists["user"]), model.data.items.indices(lists["item"])
    assert type(network) is getattr(nn, name)
    scores = network(torch.tensor(users), torch.tensor(items)).detach()
    np.testing.assert_allclose(scores, lists["score"], atol=1e-4)


@pytest.mark.parametrize("name", ["NeuMF", "NGCF"])
def test_the_compiled_step_is_not_used_for_a_definition_that_was_edited(name, monkeypatch):
    forward = getattr(nn, name).forward
    monkeypatch.setattr(getattr(nn, name), "forward", lambda *given: forward(*given) + 1)
    with pytest.raises(neuralcf.NeuralCFError, match=f"give network=neuralcf.nn.{name}"):
        getattr(neuralcf, name)(epochs=1).fit("demo")


@pytest.mark.parametrize(
    "model", [neuralcf.Popular(), neuralcf.NeuMF(epochs=1, embeddings="shared")], ids=repr
)
def test_a_model_with_no_public_module_says_so(model):
    with pytest.raises(neuralcf.NeuralCFError, match="has no module for"):
        model.fit("demo", validation=False).to_module()
