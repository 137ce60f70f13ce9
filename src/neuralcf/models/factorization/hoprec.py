"""HOP-Rec (Yang et al., RecSys 2018): the k-th item of a walk from a user is a positive of weight 1/k."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from neuralcf.core.run import Run
from neuralcf.core.settings import Grid, one_of, setting
from neuralcf.data.interactions import Interactions
from neuralcf.models.factorization.bpr import BPR, BPRSettings
from neuralcf.models.graph.walks import step
from neuralcf.nn.network import Network
from neuralcf.training.autograd import AutogradStep
from neuralcf.training.batches import Batch, Examples
from neuralcf.training.defaults import epochs_for
from neuralcf.training.losses import hop_loss
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Step

_HARD_FROM = 10_000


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


class Walks(Examples):
    """Each pair starts a walk, whose later items join its batch."""

    settings: HOPRecSettings

    def batches(
        self, order: np.ndarray, rng: np.random.Generator, epoch: int = 0, own: range | None = None
    ) -> Iterator[Batch]:
        pairs, turned = self.data.matrix, self.data.by_item
        for batch in super().batches(order, rng, epoch, own):
            items = [batch.items]
            for _ in range(1, self.settings.hops):
                met = step(pairs, step(turned, items[-1][:, 0], rng), rng).astype(np.int32)
                negatives = self.sampler.draw(batch.users, met, rng.random(batch.items[:, 1:].shape))
                items.append(np.hstack([met[:, None], negatives]))
            shares = np.repeat(1 / np.arange(1, len(items) + 1, dtype=np.float32), len(batch.users))
            yield batch._replace(
                users=np.tile(batch.users, len(items)),
                items=np.vstack(items),
                weights=np.tile(batch.weights, len(items)) * shares,
                copies=len(items),
                margins=self.settings.margin * shares,
            )


class HOPRec(BPR):
    """Matrix factorisation that also learns from the items of a user's neighbours."""

    name = "hoprec"
    Settings = HOPRecSettings
    decay = 1.2

    def _resolve(self, settings: BPRSettings, data: Interactions) -> BPRSettings:
        if len(data.items) > _HARD_FROM:  # a uniform negative is then nearly always beyond the margin
            settings = settings.filled(sampler="hard")
        negatives = None if settings.mined else 4
        return super()._resolve(
            settings.filled(factors=64, negatives=negatives, epochs=epochs_for(data, 1e7)), data
        )

    def _examples(self, data: Interactions, settings: GradientSettings) -> Examples:
        return Walks(data, settings)

    def _step(self, network: Network, settings: GradientSettings, run: Run) -> Step:
        return AutogradStep(network, settings, loss=hop_loss())
