"""How the NCF family is trained: by the fused kernel where it applies, with pre-training or random walks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import nn

from neuralcf.core.run import Run
from neuralcf.data.interactions import Interactions
from neuralcf.models.graph.edges import random_neighbours
from neuralcf.models.ncf.family import NCFScorer
from neuralcf.models.ncf.mf import GMFScorer, HOPRecSettings
from neuralcf.models.ncf.network import NCF
from neuralcf.models.ncf.neumf import SGD_RATE, MLPScorer, NeuMFSettings
from neuralcf.models.network.learner import Learner, Pretraining
from neuralcf.training.autograd import AutogradStep
from neuralcf.training.batches import Batch, Examples
from neuralcf.training.losses import hop_loss
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Step


class NCFLearner(Learner[Any, NCF]):
    scorer: NCFScorer[Any]

    def build(self, users: int, items: int) -> NCF:
        architecture = self.scorer.architecture
        names = {"init", "init_scale", "dropout"} if architecture.layers else {"init", "init_scale"}
        return NCF(users, items, **architecture._asdict(), **self.settings.model_dump(include=names))

    def definition(self, module: NCF, data: Interactions) -> nn.Module | None:
        return module.definition()

    def make_step(self, settings: GradientSettings, run: Run) -> Step:
        from neuralcf.models.ncf.fused import FusedStep  # an export need not wait for Numba

        if FusedStep.fits(self.module, settings):
            return FusedStep(self.module, settings, run.threads)
        return super().make_step(settings, run)


class _FineTuningSettings(NeuMFSettings):
    rate_name = "finetune_learning_rate"


class NeuMFLearner(NCFLearner):
    def pretraining(self, data: Interactions) -> Pretraining | None:
        """Train a GMF and an MLP first, as in section 3.4.1 of the paper."""
        settings = self.settings
        if not settings.pretrain:
            return None
        gmf, mlp = NCFLearner(GMFScorer(settings)), NCFLearner(MLPScorer(settings))

        def join(completed: bool) -> None:
            self.module.load_pretrained(gmf.module, mlp.module, settings.alpha if completed else 1.0)

        return Pretraining({"gmf": gmf, "mlp": mlp}, join, self._fine_tuning())

    def _fine_tuning(self) -> GradientSettings:
        """Return the settings of the last stage. Its optimiser starts afresh, with no moments."""
        settings, rate = self.settings, self.settings.finetune_learning_rate
        if settings.finetune_optimizer == "adam":
            layer_rate = settings.layer_learning_rate * rate / settings.learning_rate
            changes = {"optimizer": "adam", "layer_learning_rate": layer_rate}
        else:
            changes = {"optimizer": "sgd", "layer_learning_rate": min(rate, SGD_RATE), "weight_decay": 0.0}
        return _FineTuningSettings.model_construct(**dict(settings) | changes | {"learning_rate": rate})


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


class HOPRecLearner(NCFLearner):
    def make_examples(self, data: Interactions, settings: GradientSettings) -> Examples:
        return WalkExamples(data, settings)

    def make_step(self, settings: GradientSettings, run: Run) -> Step:
        return AutogradStep(self.module, settings, loss=hop_loss())
