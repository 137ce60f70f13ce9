"""HOP-Rec: matrix factorisation that also learns from the items met on random walks."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import torch

from neuralcf.core.run import Run
from neuralcf.core.settings import Grid, one_of, setting
from neuralcf.data.interactions import Interactions
from neuralcf.models.graph.walks import random_neighbours
from neuralcf.models.ncf.bpr import BPRScorer, BPRSettings
from neuralcf.nn.network import Network
from neuralcf.training.autograd import AutogradStep
from neuralcf.training.batches import Batch, Examples
from neuralcf.training.defaults import epochs_for
from neuralcf.training.losses import hop_loss
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Step


class HOPRecSettings(BPRSettings):
    hops: int = setting(2, "The items met on each walk.", ge=1, le=16, search=one_of(1, 2, 3))
    margin: float = setting(
        8.0, "A positive of order k that leads by this over k is left alone.", gt=0, search=one_of(1, 2, 4, 8)
    )

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": BPRSettings.presets["paper"]
        | {"hops": 3, "margin": 1.0, "negatives": 5, "sampler": "random", "schedule": "linear", "l2": 0.0025}
        | {"optimizer": "sgd", "learning_rate": 0.025 * 3 * 1024, "epochs": 100}  # 0.025 for each positive
    }
    grids: ClassVar[dict[str, Grid]] = {
        "paper": {
            ("hops", "learning_rate"): [
                (hops, round(rate * hops * 1024, 2))
                for hops in (1, 2, 3)
                for rate in (0.01, 0.015, 0.02, 0.025)
            ]
        }
    }


class WalkExamples(Examples):
    """Each pair starts a random walk, whose later items join its batch as further positives."""

    settings: HOPRecSettings

    def batches(
        self, order: np.ndarray, rng: np.random.Generator, epoch: int = 0, own: range | None = None
    ) -> Iterator[Batch]:
        pairs, by_item = self.data.matrix, self.data.by_item
        for batch in super().batches(order, rng, epoch, own):
            items = [batch.items]
            for _ in range(1, self.settings.hops):
                visited = random_neighbours(
                    pairs, random_neighbours(by_item, items[-1][:, 0], rng), rng
                ).astype(np.int32)
                negatives = self.sampler.draw(batch.users, visited, rng.random(batch.items[:, 1:].shape))
                items.append(np.hstack([visited[:, None], negatives]))
            decay = np.repeat(1 / np.arange(1, len(items) + 1, dtype=np.float32), len(batch.users))
            yield batch._replace(
                users=np.tile(batch.users, len(items)),
                items=np.vstack(items),
                weights=np.tile(batch.weights, len(items)) * decay,
                copies=len(items),
                margins=self.settings.margin * decay,
            )


class HOPRecScorer(BPRScorer):
    """Factorisation that also learns from random walks.

    The k-th item of a walk from a user is a positive of weight 1/k.

    Yang et al., "HOP-Rec: High-Order Proximity for Implicit Recommendation", RecSys 2018.
    """

    name = "hoprec"
    Settings = HOPRecSettings
    decay = 1.2

    @classmethod
    def resolve_settings(cls, settings: BPRSettings, data: Interactions) -> BPRSettings:
        negatives = None if settings.mined else 4
        settings = settings.filled(factors=64, negatives=negatives, epochs=epochs_for(data, 1e7))
        return super().resolve_settings(settings, data)

    def make_examples(self, data: Interactions, settings: GradientSettings, device: torch.device) -> Examples:
        return WalkExamples(data, settings)

    def make_step(self, network: Network, settings: GradientSettings, run: Run) -> Step:
        return AutogradStep(network, settings, loss=hop_loss())
