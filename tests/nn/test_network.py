"""What every network shares: `forward`, its tensors in the model file, and scoring in tiles."""

import numpy as np
import pytest
import torch
from logs import of_table

from neuralcf.models.context.network import ContextNetwork
from neuralcf.models.context.paper_network import PaperNetwork
from neuralcf.models.graph.bilinear import BilinearNetwork
from neuralcf.models.graph.layers import GCMCConv, NGCFCodeConv, PinSageConv, SpectralConv
from neuralcf.models.graph.network import GraphNetwork
from neuralcf.models.ncf.network import NCF
from neuralcf.nn.network import PairScoringNetwork, add_tile_scores

DATA = of_table(np.array([[1.0, 0, 3, 2], [0, 2, 1, 0], [3, 3, 0, 1]]), "rating")
LEVELS = np.float32([1, 2, 3])


class Distance(PairScoringNetwork):
    activations_per_pair = 2**20  # two pairs to a tile

    def reset_parameters(self):
        for table in self.parameters():
            table.normal_(generator=self.generator)

    def score_pairs(self, users, items):
        return -(users[:, None] - items).square().sum(dim=-1)


def bilinear():
    dropouts = {"node_dropout": 0, "message_dropout": 0}
    return BilinearNetwork(3, 4, LEVELS, hidden=6, factors=2, accumulate="sum", **dropouts)


def context():
    return ContextNetwork(3, 4, {}, [], factors=2, hidden=3, dropout=0, history_dropout=0, user_dropout=0)


NETWORKS = {
    "ncf": (lambda: NCF(3, 4, factors=2, layers=(4, 2)), "h b weights.0 weights.1 weights.2 offsets.0"),
    "ngcf": (
        lambda: GraphNetwork(3, 4, (2, 2), NGCFCodeConv, combine="weighted"),
        "shares layers.0.weights layers.0.offsets",
    ),
    "gcmc": (
        lambda: GraphNetwork(3, 4, (2, 2), GCMCConv),
        "layers.0.inner.weight layers.0.inner.offset layers.0.outer.weight layers.0.outer.offset",
    ),
    "pinsage": (
        lambda: GraphNetwork(3, 4, (2, 2), PinSageConv),
        "layers.0.message.weight layers.0.message.offset layers.0.joined.weight layers.0.joined.offset",
    ),
    "spectral": (
        lambda: GraphNetwork(3, 4, (2, 2), SpectralConv, combine="lstm"),
        "layers.0.weight lstm.weight_ih_l0 lstm.weight_hh_l0 lstm.bias_ih_l0 lstm.bias_hh_l0",
    ),
    "bilinear": (bilinear, "dense bases shares levels"),
    "context": (
        context,
        "taken situations user_features item_features gains first first_offset second level trend "
        "repeat_in repeat_out",
    ),
    "paper": (
        lambda: PaperNetwork(3, 4, (6, 3), 0.5, 0, (True, True)),
        "h usual weights.0 weights.1 offsets.0 offsets.1",
    ),
    "distance": (lambda: Distance(3, 4, 2), ""),
}
"""How to build each network, and the names that format 1 stores beside "users" and "items"."""


def built(name):
    network = NETWORKS[name][0]().eval().requires_grad_(False)
    network.reset_parameters()
    network.set_data(DATA)
    return network


def all_scores(network):
    return network(*torch.cartesian_prod(torch.arange(3), torch.arange(4)).T).view(3, 4)


@pytest.mark.parametrize("name", NETWORKS)
def test_tensors_keep_their_stored_names_and_load_without_a_copy(name):
    build, stored = NETWORKS[name]
    original = built(name)
    tensors = original.to_tensors()
    assert set(tensors) == {"users", "items", *stored.split()}
    with torch.device("meta"):
        loaded = build().eval()
    loaded.load_tensors(tensors)
    torch.testing.assert_close(loaded.state_dict(), original.state_dict(), rtol=0, atol=0)
    assert np.shares_memory(loaded.to_tensors()["users"], tensors["users"])
    if name != "context":  # which needs its owner's inputs
        loaded.set_data(DATA)
        torch.testing.assert_close(all_scores(loaded), all_scores(original))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda t: t.pop("offsets.0"), "'offsets.0' is missing"),
        (lambda t: t.update(more=t["h"]), "'more' does not belong"),
        (lambda t: t.update(h=t["h"][:1]), r"'h' has the shape \(1,\), not \(2,\)"),
        (lambda t: t.update(h=t["h"].astype(float)), "'h' is float64"),
    ],
)
def test_tensors_that_do_not_fit_are_refused(damage, message):
    tensors = built("ncf").to_tensors()
    damage(tensors)
    with pytest.raises(ValueError, match=message):
        built("ncf").load_tensors(tensors)


@pytest.mark.parametrize("name", ["ngcf", "bilinear", "distance"])
def test_forward_scores_pairs_of_indices(name):
    network = built(name)
    users, items = network.embed_all()
    torch.testing.assert_close(all_scores(network), network.score_pairs(users, items.expand(3, -1, -1)))


def test_only_a_plain_dot_product_has_factors():
    graph = built("ngcf")
    tables = graph.embed_all()
    assert all(
        found is table for found, table in zip(graph.dot_product_factors(*tables), tables, strict=True)
    )
    for name in ("bilinear", "context", "paper", "distance"):
        assert built(name).dot_product_factors(*tables) is None


@pytest.mark.parametrize("shape", [(5, 7), (1, 30), (0, 4), (4, 0)], ids=str)
@pytest.mark.parametrize("max_pairs", [0, 1, 3, 15, 1000])
def test_each_pair_is_added_once_in_a_bounded_tile(shape, max_pairs):
    expected = torch.arange(shape[0] * shape[1], dtype=torch.float32).view(shape)

    def score_tile(rows, columns):
        assert 0 < expected[rows, columns].numel() <= max(max_pairs, 1)
        return expected[rows, columns]

    assert add_tile_scores(torch.ones(shape), max_pairs, score_tile).equal(1 + expected)
