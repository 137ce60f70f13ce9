"""Harder negatives: choosing among drawn candidates by the network's own scores.

Vectors here have a layer axis: users are [B, L, d], and a row's items [B, K, L, d]. L is 1 unless the
miner works layer by layer.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from neuralcf.data.query import Query
from neuralcf.nn.network import Network
from neuralcf.training.settings import GradientSettings


class Miner:
    """Takes the negatives as they were drawn."""

    def __init__(self, network: Network, settings: GradientSettings) -> None:
        self.network, self.settings = network, settings
        self.parameters: dict[str, Tensor] = {}
        """What the miner itself learns. It serves training alone, and is not saved."""

    def embed(self, query: Query, items: Tensor) -> tuple[Tensor, Tensor]:
        of_users, of_items = self.network.embed_query(query, items)
        return of_users[:, None], of_items[:, None]

    def choose(self, users: Tensor, vectors: Tensor, slots: Tensor, epoch: int) -> Tensor:
        """From each row's places in `vectors`, those of its positive and its negatives in each layer."""
        return slots[..., None]

    def training_scores(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor | float]:
        """The scores to train on, and each row's loss of the miner's own."""
        return self.network.training_scores(self.network.pool(users), self.network.pool(items)), 0.0

    def scores(self, users: Tensor, items: Tensor) -> Tensor:
        return self.network.score_pairs(users[:, 0], items[:, :, 0])


class Hard(Miner):
    """Dynamic negative sampling (Zhang et al., 2013): the candidate with the highest score."""

    @torch.no_grad()
    def choose(self, users: Tensor, vectors: Tensor, slots: Tensor, epoch: int) -> Tensor:
        items = vectors.index_select(0, slots.flatten()).unflatten(0, slots.shape)
        groups = (self.settings.negatives or 1, -1)
        best = self.hardness(users, items[:, :1], items[:, 1:], epoch).unflatten(1, groups).argmax(dim=2)
        negatives = slots[:, 1:].unflatten(1, groups).gather(2, best)
        return torch.cat([slots[:, :1, None].expand(-1, 1, best.shape[2]), negatives], dim=1)

    def hardness(self, users: Tensor, positives: Tensor, candidates: Tensor, epoch: int) -> Tensor:
        """[B, candidates, L]"""
        return self.scores(users, candidates)[..., None]


class ByLayer(Hard):
    """The hardest candidate in each layer, pooled into one negative."""

    def embed(self, query: Query, items: Tensor) -> tuple[Tensor, Tensor]:
        return self.network.embed_layers(torch.as_tensor(query.users, device=items.device).long(), items)

    def hardness(self, users: Tensor, positives: Tensor, candidates: Tensor, epoch: int) -> Tensor:
        return (self.network.query(users)[:, None] * candidates).sum(dim=-1)

    def scores(self, users: Tensor, items: Tensor) -> Tensor:
        return self.network.score_pairs(self.network.pool(users), self.network.pool(items))


class MixGCF(ByLayer):
    """Huang et al., KDD 2021. Mixing in the positive changes no choice, so only the winners are mixed."""

    def training_scores(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor | float]:
        shape = (*items.shape[:-1], 1)
        share = torch.rand(shape, generator=self.network.generator, device=items.device, dtype=items.dtype)
        return super().training_scores(users, items.lerp(items[:, :1], share))


class DENS(ByLayer):
    """Lai et al., WSDM 2023. Gates split an item into what is relevant to the user's choice, and the rest."""

    def __init__(self, network: Network, settings: GradientSettings) -> None:
        super().__init__(network, settings)
        nobody = torch.zeros(1, dtype=torch.long, device=network.generator.device)
        with torch.no_grad():
            example = network.embed_layers(nobody, nobody)[0]
        width = example.shape[-1]
        gates = example.new_empty(4, width + 1, width)  # four affine maps, each with its offset last
        gates.uniform_(-1 / math.sqrt(width), 1 / math.sqrt(width), generator=network.generator)
        self.parameters = {"gates": nn.Parameter(gates)}

    def _gated(self, values: Tensor, by: Tensor, first: int) -> Tensor:
        one, two = self.parameters["gates"][first : first + 2]
        return values * (values @ one[:-1] + (by @ two[:-1] + one[-1] + two[-1])).sigmoid()

    def relevant(self, users: Tensor, positives: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
        of_positives = self._gated(positives, users[:, None], 0)
        return of_positives, self._gated(others, of_positives, 2)

    def hardness(self, users: Tensor, positives: Tensor, candidates: Tensor, epoch: int) -> Tensor:
        beta = min(epoch / (self.settings.warmup or 1), 1)
        criterion = (1 - beta) * candidates - self.relevant(users, positives, candidates)[1]
        return super().hardness(users, positives, criterion, epoch)

    def training_scores(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor | float]:
        relevant = torch.cat(self.relevant(users, items[:, :1], items[:, 1:]), dim=1)
        r, o = self.scores(users, relevant), self.scores(users, items - relevant)
        r_i, o_i, r_j, o_j = r[:, :1], o[:, :1], r[:, 1:], o[:, 1:]
        apart = softplus(o_i - r_i) + softplus(r_j - o_j) + softplus(r_j - r_i) + softplus(o_i - o_j)
        return self.scores(users, items), self.settings.disentangle / 4 * apart.mean(dim=1)


MINERS = {"hard": Hard, "mixgcf": MixGCF, "dens": DENS}
