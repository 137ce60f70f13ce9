"""Hard negative mining: choosing each row's negatives among drawn candidates, by the network's own scores.

Vectors here have a layer axis: users are [B, L, d], and the rows' items are [B, K, L, d]. L is 1 unless the
miner works layer by layer. A slot is a position among the vectors of a batch's distinct items.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from neuralcf.core.device import upload
from neuralcf.data.query import Query
from neuralcf.nn.network import Network
from neuralcf.training.settings import GradientSettings


class Miner:
    """The base of the miners, which takes the negatives as they were drawn."""

    def __init__(self, network: Network, settings: GradientSettings) -> None:
        self.network = network
        self.settings = settings
        self.parameters: dict[str, Tensor] = {}
        """The miner's own parameters. They serve training alone, and are not in the model file."""

    def embed(self, query: Query, items: Tensor) -> tuple[Tensor, Tensor]:
        """Return the vectors of the query's users and of these items, each with a layer axis."""
        user_vectors, item_vectors = self.network.embed_query(query, items)
        return user_vectors[:, None], item_vectors[:, None]

    def choose(self, users: Tensor, item_vectors: Tensor, slots: Tensor, epoch: int) -> Tensor:
        """Return the slots [B, 1 + negatives, L] of each row's positive and negatives, in each layer.

        `slots` holds those of each row's positive and candidates in `item_vectors`.
        """
        return slots[..., None]

    def training_scores(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor | float]:
        """Return the scores to take the loss of, and the miner's auxiliary loss for each row."""
        return self.network.training_scores(
            self.network.combine_layers(users), self.network.combine_layers(items)
        ), 0.0

    def scores(self, users: Tensor, items: Tensor) -> Tensor:
        """Return the network's scores [B, K] of each row's items."""
        return self.network.score_pairs(users[:, 0], items[:, :, 0])


class HardMiner(Miner):
    """Dynamic negative sampling (Zhang et al., 2013): each negative is the best scored of its candidates."""

    @torch.no_grad()
    def choose(self, users: Tensor, item_vectors: Tensor, slots: Tensor, epoch: int) -> Tensor:
        items = item_vectors.index_select(0, slots.flatten()).unflatten(0, slots.shape)
        by_negative = (self.settings.negatives or 1, -1)
        hardness = self.hardness(users, items[:, :1], items[:, 1:], epoch)
        hardest = hardness.unflatten(1, by_negative).argmax(dim=2)
        negatives = slots[:, 1:].unflatten(1, by_negative).gather(2, hardest)
        positives = slots[:, :1, None].expand(-1, 1, hardest.shape[2])
        return torch.cat([positives, negatives], dim=1)

    def hardness(self, users: Tensor, positives: Tensor, candidates: Tensor, epoch: int) -> Tensor:
        """Return how hard a negative each candidate is, in each layer: [B, candidates, L]."""
        return self.scores(users, candidates)[..., None]


class LayerwiseMiner(HardMiner):
    """Takes the hardest candidate in each layer, and combines those layers into one negative."""

    def embed(self, query: Query, items: Tensor) -> tuple[Tensor, Tensor]:
        return self.network.embed_layers(upload(query.users, items.device).long(), items)

    def hardness(self, users: Tensor, positives: Tensor, candidates: Tensor, epoch: int) -> Tensor:
        return (self.network.layer_queries(users)[:, None] * candidates).sum(dim=-1)

    def scores(self, users: Tensor, items: Tensor) -> Tensor:
        return self.network.score_pairs(
            self.network.combine_layers(users), self.network.combine_layers(items)
        )


class MixGCF(LayerwiseMiner):
    """MixGCF (Huang et al., KDD 2021), which mixes a random part of the positive into each negative.

    Mixing does not change which candidate is the hardest, so only the chosen ones are mixed.
    """

    def training_scores(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor | float]:
        shape = (*items.shape[:-1], 1)
        mix = torch.rand(shape, generator=self.network.generator, device=items.device, dtype=items.dtype)
        return super().training_scores(users, items.lerp(items[:, :1], mix))


def _gate_gain(settings: GradientSettings) -> float:
    """Return the gain that makes Adam move DENS's gates at the geometric mean of the two learning rates.

    The gates start at random, and at the layers' small rate they would still be random when training ends.
    """
    if settings.optimizer == "sgd" or not (settings.learning_rate and settings.layer_learning_rate):
        return 1.0
    return math.sqrt(settings.learning_rate / settings.layer_learning_rate)


class DENS(LayerwiseMiner):
    """Disentangled negative sampling (Lai et al., WSDM 2023).

    Learned gates split an item's vector into the part that is relevant to the user's choice, and the rest.
    """

    def __init__(self, network: Network, settings: GradientSettings) -> None:
        super().__init__(network, settings)
        first_index = torch.zeros(1, dtype=torch.long, device=network.generator.device)
        with torch.no_grad():
            example = network.embed_layers(first_index, first_index)[0]
        width = example.shape[-1]
        gates = example.new_empty(4, width + 1, width)  # four affine maps, each with its bias as the last row
        gates.uniform_(-1 / math.sqrt(width), 1 / math.sqrt(width), generator=network.generator)
        # Past half-way the choice favours easy negatives, from which a short run has no time to recover.
        self.warmup = min(settings.warmup, 2 * (settings.epochs or settings.warmup))
        self._gain = _gate_gain(settings)
        self.parameters = {"gates": nn.Parameter(gates / self._gain)}

    def _gated(self, values: Tensor, condition: Tensor, first_map: int) -> Tensor:
        """Return values * sigmoid(A(values) + B(condition)), for the affine maps from `first_map` on."""
        a, b = self._gain * self.parameters["gates"][first_map : first_map + 2]
        return values * (values @ a[:-1] + (condition @ b[:-1] + a[-1] + b[-1])).sigmoid()

    def relevant_parts(self, users: Tensor, positives: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
        """Return the relevant part of the positives, gated by the user, and of the others, gated by that."""
        positive_part = self._gated(positives, users[:, None], 0)
        return positive_part, self._gated(others, positive_part, 2)

    def hardness(self, users: Tensor, positives: Tensor, candidates: Tensor, epoch: int) -> Tensor:
        beta = min(epoch / self.warmup, 1)
        criterion = (1 - beta) * candidates - self.relevant_parts(users, positives, candidates)[1]
        return super().hardness(users, positives, criterion, epoch)

    def training_scores(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor | float]:
        relevant = torch.cat(self.relevant_parts(users, items[:, :1], items[:, 1:]), dim=1)
        # r scores the relevant parts and o the rest, of the positive i and the negatives j.
        r, o = self.scores(users, relevant), self.scores(users, items - relevant)
        r_i, o_i, r_j, o_j = r[:, :1], o[:, :1], r[:, 1:], o[:, 1:]
        disentangling = softplus(o_i - r_i) + softplus(r_j - o_j) + softplus(r_j - r_i) + softplus(o_i - o_j)
        return self.scores(users, items), self.settings.disentangle / 4 * disentangling.mean(dim=1)


MINERS = {"hard": HardMiner, "mixgcf": MixGCF, "dens": DENS}
"""The miner for each value of the `sampler` setting that has one."""
