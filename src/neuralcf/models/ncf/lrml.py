"""LRML: latent relational metric learning."""

from typing import Literal

import torch
from torch import Tensor, nn

from neuralcf.core.run import Run
from neuralcf.core.settings import one_of, setting
from neuralcf.data.interactions import Interactions
from neuralcf.models.network.gradient import GradientScorer
from neuralcf.nn.network import Network, PairScoringNetwork
from neuralcf.training.autograd import AutogradStep
from neuralcf.training.defaults import epochs_for, shortlist_for, with_negatives, with_step_sizes
from neuralcf.training.losses import hinge_loss
from neuralcf.training.settings import GradientSettings, ranking_only, shortlist
from neuralcf.training.step import Step


class LRMLSettings(GradientSettings):
    task: Literal["ranking"] = ranking_only()
    loss: Literal["hinge"] = setting("hinge", "max(0, margin - the positive's lead).")  # type: ignore[assignment]
    factors: int = setting(64, "The width of the embeddings.", ge=1, search=one_of(32, 64, 128))
    memories: int = setting(10, "The rows of the memory.", ge=1, search=one_of(5, 10, 20, 50))
    margin: float = setting(
        0.75, "How much nearer a positive must be.", gt=0, search=one_of(0.2, 0.5, 0.75, 1)
    )
    equations: Literal["paper", "code"] = setting(
        "paper", "code trains on plain distances, and gives a negative the r of the row's positive."
    )
    shortlist: int | None = shortlist()

    def lacks_vectors(self) -> str | None:
        return "this model's score is a distance"


class RelationNetwork(PairScoringNetwork):
    """Embeddings in the unit ball, and a memory of relation vectors with a key for each."""

    def __init__(self, users: int, items: int, factors: int, memories: int, as_coded: bool) -> None:
        super().__init__(users, items, factors)
        self.as_coded, self.activations_per_pair = as_coded, 4 * factors + 2 * memories
        self.keys, self.memories = (nn.Parameter(torch.empty(memories, factors)) for _ in range(2))

    def reset_parameters(self) -> None:
        for part, std in ((self.users, 0.01), (self.items, 0.01), (self.keys, 1), (self.memories, 0.01)):
            part.normal_(0, std, generator=self.generator)

    def embed(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        p, q = super().embed(users, items)
        return _in_unit_ball(p), _in_unit_ball(q)

    def embed_all(self) -> tuple[Tensor, Tensor]:
        return _in_unit_ball(self.users.detach()), _in_unit_ball(self.items.detach())

    def distances(self, users: Tensor, items: Tensor, related: Tensor) -> Tensor:
        """Return |p + r - q|^2, where r is the relation between each user and the `related` items."""
        r = ((users[:, None] * related) @ self.keys.T).softmax(dim=-1) @ self.memories
        return (users[:, None] + r - items).square().sum(dim=-1)

    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        return -self.distances(users, items, items)

    def training_scores(self, users: Tensor, items: Tensor) -> Tensor:
        if self.as_coded:
            return -(self.distances(users, items, items[:, :1]) + 0.001).sqrt()
        return self.score_pairs(users, items)


def _in_unit_ball(vectors: Tensor) -> Tensor:
    return vectors / vectors.norm(dim=1, keepdim=True).clamp(min=1)


class LRMLScorer(GradientScorer[LRMLSettings]):
    """Metric learning, with a learned step from user to item.

    s = -|p_u + r - q_i|^2, where attention over a small memory gives the relation r.

    Tay et al., "Latent Relational Metric Learning via Memory-based Attention for Collaborative Ranking",
    WWW 2018.
    """

    name = "lrml"
    Settings = LRMLSettings
    scores_per_sample = 2

    @classmethod
    def resolve_settings(cls, settings: LRMLSettings, data: Interactions) -> LRMLSettings:
        settings = settings.filled(epochs=epochs_for(data, 6e6), shortlist=shortlist_for(data))
        settings = with_negatives(settings, data, per_row=2, temperature=1.0)
        return with_step_sizes(settings, data, rate=0.1, decay=3.0, layer_rate=0.002)

    def build_network(self, users: int, items: int) -> RelationNetwork:
        settings = self.settings
        return RelationNetwork(
            users, items, settings.factors, settings.memories, settings.equations == "code"
        )

    def make_step(self, network: Network, settings: GradientSettings, run: Run) -> Step:
        return AutogradStep(network, settings, loss=hinge_loss(self.settings.margin))
