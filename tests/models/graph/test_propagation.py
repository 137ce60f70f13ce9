"""The graph network against worked values and a loop over edges."""

import numpy as np
import pytest
import torch
from logs import log_of
from scipy import sparse
from torch.nn.functional import leaky_relu

from neuralcf.models.graph.edges import adjacency
from neuralcf.models.graph.layers import GCMCConv, LightGCNConv, NGCFCodeConv, NGCFConv, PinSageConv
from neuralcf.models.graph.network import GraphNetwork
from neuralcf.nn.sparse import SparseAdjacency

CPU = torch.device("cpu")
TOY = log_of([("u0", "i0"), ("u0", "i1"), ("u1", "i1")])
TOY_EMBEDDINGS = torch.tensor([[1.0, 0], [0, 1], [1, 1], [2, -1]])
LAYERS = [LightGCNConv, NGCFConv, NGCFCodeConv, GCMCConv, PinSageConv]


def random_log(users=6, items=5, rows=14):
    rng = np.random.default_rng(0)
    pairs = [(u, u % items) for u in range(users)] + [(i % users, i) for i in range(items)]
    pairs += zip(rng.integers(users, size=rows), rng.integers(items, size=rows), strict=True)
    return log_of([(f"u{u:04}", f"i{i:04}") for u, i in pairs])


def network_of(data, widths, layer=LightGCNConv, **options):
    network = GraphNetwork(
        *data.shape, widths, layer, **{"init": "normal", "init_scale": 0.7} | options
    ).eval()
    with torch.no_grad():
        network.reset_parameters()
    network.set_data(data)
    return network


def toy(layer, depth=1, **options):
    network = network_of(TOY, (2,) * (depth + 1), layer, **options).requires_grad_(False)
    network.users[:], network.items[:] = TOY_EMBEDDINGS.split(2)
    for name, part in network.layers.named_parameters():
        part[:] = torch.eye(2) if name.endswith("weights") else 0
    return network


def scores(network):
    with torch.no_grad():
        return network.score_all(*network.embed_all())


def close(found, expected):
    np.testing.assert_allclose(found.detach(), expected, atol=1e-5)


def test_the_papers_equations_on_the_toy_graph():
    network = toy(NGCFConv)
    close(
        list(network.propagate())[1],
        [[4.414214, 0.207107], [1.414214, -0.082843], [2.414214, 1], [3.5, -0.2]],
    )
    close(scores(network), [[11.863961, 17.408326], [4.331371, 3.966316]])


def test_the_authors_code_on_the_toy_graph():
    network = toy(NGCFCodeConv)
    close(list(network.propagate())[1], [[2.666667, 0], [1, 0], [2, 1], [3, 0]])
    close(scores(network), [[1.894427, 3], [1.894427, 0]])


def test_lightgcn_and_the_svdpp_layer_on_the_toy_graph():
    close(scores(toy(LightGCNConv, combine="mean")), [[1.207107, 1.676777], [0.676777, 0.862437]])
    close(scores(toy(LightGCNConv, 2, combine="mean")), [[1.190835, 1.629357], [0.673407, 0.794388]])
    close(scores(toy(LightGCNConv, combine="sum")), [[4.828427, 6.707107], [2.707107, 3.449747]])


def test_each_normalization_has_its_fixed_point():
    data = random_log()
    degrees = np.concatenate([np.diff(data.matrix.indptr), data.popularity])
    np.testing.assert_allclose(adjacency(data.matrix, "symmetric") @ degrees**0.5, degrees**0.5, rtol=1e-6)
    for normalization in ("mean", "mean with self"):
        np.testing.assert_allclose(adjacency(data.matrix, normalization).sum(axis=1), 1, rtol=1e-6)


def by_edges(kind, layer, vectors, neighbours):
    """Compute one layer, a message at a time."""
    rows = []
    for node, e in enumerate(vectors):
        others = [
            (vectors[n], (len(neighbours[node]) * len(neighbours[n])) ** -0.5) for n in neighbours[node]
        ]
        z = (e + sum(v for v, _ in others)) / (len(others) + 1)
        if kind is LightGCNConv:
            rows.append(sum(s * v for v, s in others))
        elif kind is NGCFConv:
            w1, w2 = layer.weights
            rows.append(leaky_relu(e @ w1 + sum(s * (v @ w1 + (v * e) @ w2) for v, s in others), 0.2))
        elif kind is NGCFCodeConv:
            (w1, w2), (b1, b2) = layer.weights, layer.biases[:, 0]
            rows.append(leaky_relu(z @ w1 + b1, 0.2) + leaky_relu((z * e) @ w2 + b2, 0.2))
        elif kind is GCMCConv:
            rows.append(leaky_relu(z @ layer.update_linear.weight + layer.update_linear.bias, 0.2))
        else:
            messages = [
                (v @ layer.message_linear.weight + layer.message_linear.bias).relu() for v, _ in others
            ]
            aggregated = sum(messages) / len(others)
            joined = (
                torch.cat([e, aggregated]) @ layer.update_linear.weight + layer.update_linear.bias
            ).relu()
            rows.append(joined / joined.norm().clamp(min=1e-12))
    return torch.stack(rows)


@pytest.mark.parametrize("kind", LAYERS)
@torch.no_grad()
def test_each_layer_equals_a_loop_over_edges(kind):
    data = random_log()
    network = network_of(data, (3, 3, 3) if kind is LightGCNConv else (3, 5, 4), kind)
    pairs, users = data.matrix.toarray(), len(data.users)
    neighbours = [users + np.flatnonzero(row) for row in pairs] + [np.flatnonzero(row) for row in pairs.T]
    layers = list(network.propagate())
    for layer, before, after in zip(network.layers, layers, layers[1:], strict=False):
        close(after, by_edges(kind, layer, before, neighbours))


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("combine", ["concat", "mean", "weighted", "max", "lstm"])
def test_a_batch_gets_the_same_vectors_as_the_whole_graph(kind, combine):
    network = network_of(random_log(), (3, 3, 3), kind, combine=combine)
    users, items = torch.tensor([4, 0, 4]), torch.tensor([1, 3])
    whole = [part.detach()[rows] for part, rows in zip(network.embed_all(), (users, items), strict=True)]
    pooled = map(network.combine_layers, network.embed_layers(users, items))
    for found, again, expected in zip(network.embed(users, items), pooled, whole, strict=True):
        close(found, expected)
        close(again, expected)


@torch.no_grad()
def test_combinations_of_layers():
    data = random_log()
    layers = list(network_of(data, (3, 3, 3)).propagate())
    products = [e[:6] @ e[6:].T for e in layers]
    close(scores(network_of(data, (3, 3, 3))), sum(products))
    weighted = network_of(data, (3, 3, 3), combine="weighted")
    close(scores(weighted), scores(network_of(data, (3, 3, 3), combine="mean")))
    weighted.layer_logits[1] = 100
    close(scores(weighted), products[1])
    stack = torch.stack(layers, dim=1)
    close(network_of(data, (3, 3, 3), combine="max").combine_layers(stack.flip(1)), stack.amax(dim=1))
    lstm = network_of(data, (3, 3, 3), combine="lstm")
    close(lstm.combine_layers(stack), lstm.lstm(stack)[1][0][0])
    for combine in ("concat", "mean", "sum", "weighted", "max"):
        close(scores(network_of(data, (3,), NGCFCodeConv, combine=combine)), products[0])


def towards_users(pairs, weights):
    """Return edges that carry items to their users with each user's weight, and nothing back."""
    matrix = adjacency(sparse.csr_array(pairs), "mean")
    matrix.data = np.repeat(np.append(weights, np.zeros(pairs.shape[1])), np.diff(matrix.indptr)).astype("f")
    return SparseAdjacency.of(matrix, CPU)


@torch.no_grad()
def test_svdpp_and_fism_are_special_cases():
    data = random_log()
    pairs, network = data.matrix.toarray(), network_of(data, (3, 3), combine="sum")
    p, q = network.users.numpy(), network.items.numpy()
    network.edges = towards_users(pairs, pairs.sum(axis=1) ** -0.5)
    svdpp = [
        [q[i] @ (p[u] + q[row > 0].sum(axis=0) / row.sum() ** 0.5) for i in range(5)]
        for u, row in enumerate(pairs)
    ]
    close(scores(network), svdpp)

    p[:] = 0
    for target in range(5):
        rest = pairs * (np.arange(5) != target)
        sizes = np.maximum(rest.sum(axis=1), 1)
        network.edges = towards_users(rest, sizes**-0.3)
        fism = [
            size**-0.3 * sum(q[j] @ q[target] for j in np.flatnonzero(row))
            for size, row in zip(sizes, rest, strict=True)
        ]
        close(scores(network)[:, target], fism)


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("dropout", ["message_dropout", "node_dropout", "edge_dropout"])
@torch.no_grad()
def test_dropout_acts_in_training_alone(kind, dropout):
    plain, dropping = (network_of(random_log(), (3, 3), kind, **{dropout: chance}) for chance in (0, 0.4))
    assert torch.equal(plain.train().embed_all()[0], dropping.embed_all()[0])
    assert not torch.equal(plain.embed_all()[0], dropping.train().embed_all()[0])


@pytest.mark.parametrize("kind", [LightGCNConv, NGCFConv])
@pytest.mark.parametrize("dropout", ["message_dropout", "node_dropout", "edge_dropout"])
@torch.no_grad()
def test_dropout_keeps_the_mean(kind, dropout):
    network = toy(kind, **{dropout: 0.25})
    network.users.abs_(), network.items.abs_()  # so that the activation is linear
    expected = list(network.propagate())[1]
    draws = torch.stack([list(network.train().propagate())[1] for _ in range(1500)])
    np.testing.assert_allclose(draws.mean(dim=0), expected, rtol=0.06)


@torch.no_grad()
def test_a_dropped_node_is_silent_to_all_its_neighbours():
    network = network_of(log_of([(f"u{n}", "hub") for n in range(9)]), (2, 2), node_dropout=0.5).train()
    silent = {int((list(network.propagate())[1][:9, 0] == 0).sum()) for _ in range(30)}
    assert silent == {0, 9}


@pytest.mark.parametrize("normalization", ["symmetric", "mean", "mean with self"])
def test_the_sparse_products_gradient_by_finite_differences(normalization):
    edges = SparseAdjacency.of(adjacency(random_log().matrix, normalization).astype(np.float64), CPU)
    values = torch.randn(11, 2, dtype=torch.float64, generator=torch.Generator(), requires_grad=True)
    uneven = torch.linspace(0, 2, len(edges.weights), dtype=torch.float64)
    assert torch.autograd.gradcheck(lambda v: (edges @ v, edges.scaled(uneven) @ v), values)


@pytest.mark.parametrize("kind", [NGCFConv, NGCFCodeConv])
@pytest.mark.parametrize("dropout", [0, 0.3])
def test_the_compiled_layer_equals_its_definition(kind, dropout):
    generator = torch.Generator()
    layer = kind(7, 19)
    with torch.no_grad():
        layer.reset_parameters(False, generator)
    x, aggregated = (torch.randn(1301, 7, generator=generator, requires_grad=True) for _ in range(2))
    self_weights, upstream = torch.rand(1301, generator=generator), torch.randn(1301, 19, generator=generator)
    fast = layer(x, aggregated, self_weights, dropout, generator)
    assert "Fused" in fast.grad_fn.name()
    assert (fast == 0).float().mean() == pytest.approx(dropout, abs=0.01)
    slow = layer.update(x, aggregated, self_weights) * (fast != 0) / (1 - dropout)
    torch.testing.assert_close(fast, slow)
    inputs = [x, aggregated, *layer.parameters()]
    gradients = [torch.autograd.grad(values, inputs, upstream) for values in (fast, slow)]
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-4)


def test_parameter_counts_on_gowalla():
    with torch.device("meta"):
        counts = [
            sum(p.numel() for p in GraphNetwork(29_858, 40_981, (64,) * n, NGCFConv).parameters())
            for n in (1, 4)
        ]
    assert counts == [4_533_696, 4_533_696 + 24_576]
