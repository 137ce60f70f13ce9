"""The published form of context-aware NCF, which `form=paper` selects."""

import math

from neuralcf.data.interactions import Interactions
from neuralcf.data.tensors import Tensors, require
from neuralcf.models.context.base import ContextAwareScorer, check_inputs, with_training_defaults
from neuralcf.models.context.inputs import INPUTS, available_inputs
from neuralcf.models.context.paper_network import PaperNetwork, paper_factors
from neuralcf.models.context.settings import ContextSettings
from neuralcf.models.ratings import RatingScale
from neuralcf.ranking.biases import BiasScorer


class PaperContextScorer(ContextAwareScorer):
    """y = alpha GMF(p, q) + (1 - alpha) MLP([p ; q ; c]), where the context c is the weekday and the hour."""

    @classmethod
    def resolve_settings(cls, settings: ContextSettings, data: Interactions) -> ContextSettings:
        check_inputs(settings, data)
        factors = settings.factors or (
            settings.layers[0] // 2 - 1 if settings.layers else paper_factors(*data.shape)
        )
        steps_per_epoch = math.ceil(len(data) / (settings.batch_size or 256))
        settings = settings.filled(
            factors=factors,
            layers=(2 * factors + 2, 2 * factors + 2, factors + 1),
            epochs=max(20, math.ceil(1000 / steps_per_epoch)),
            **available_inputs(data) | dict.fromkeys(INPUTS[2:], False),
        )
        return with_training_defaults(settings, data)

    @classmethod
    def unused_inputs_warning(cls, inputs: str) -> str:
        return f"The paper form learns nothing from {inputs}. The default form does."

    def build_network(self, users: int, items: int) -> PaperNetwork:
        settings = self.settings
        uses = bool(settings.weekday), bool(settings.hour)
        return PaperNetwork(users, items, settings.layers or (), settings.alpha, settings.dropout or 0, uses)

    def load_state(self, state: Tensors, data: Interactions) -> None:
        require(self.settings.layers is not None, "layers")
        super().load_state(state, data)

    def rating_scale(self, biases: BiasScorer) -> RatingScale:
        """Scale ratings to run from 0 to 1, as the paper does."""
        return RatingScale(biases.low, biases.high - biases.low)
