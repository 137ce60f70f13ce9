"""Context-aware NCF: who asks, what they did lately, when and where, and what kind of item it is."""

import math
from dataclasses import replace

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.settings import rounded
from neuralcf.core.spelling import option
from neuralcf.data.features.encoder import Encoder
from neuralcf.data.features.trend import span_days
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, require
from neuralcf.models.context.fitted import ENCODER, FittedContext, FittedPaperForm
from neuralcf.models.context.inputs import ENCODED, INPUTS, Inputs, available_inputs
from neuralcf.models.context.settings import ContextSettings
from neuralcf.models.network.fitted import EncodedQuery
from neuralcf.models.network.scorer import NetworkScorer
from neuralcf.models.ratings import RatingScale
from neuralcf.ranking.biases import BiasScorer
from neuralcf.ranking.protocols import REMOVAL, Attribution, Side
from neuralcf.ranking.scorer import Scorer
from neuralcf.training.defaults import with_negatives, with_step_sizes

_EVENTS_IN_ALL, _RATINGS_IN_ALL = 6e6, 4e6
_LONG_TABLE = 2**16
_SOURCES = {"context": "context_col", "user_features": "user_features", "item_features": "item_features"}
_RANKING_DROPOUT = {"dropout": 0.2, "history_dropout": 0.3, "user_dropout": 0.3}
_RATING_DROPOUT = {"dropout": 0.3, "history_dropout": 0.5, "user_dropout": 0.0}


class _ContextAwareScorer(NetworkScorer[ContextSettings]):
    """The base of both forms, which encode each query anew and give each input's share of a score."""

    name = "context-ncf"
    Settings = ContextSettings
    scores_per_sample = 12
    uses_time = uses_context = True
    network: FittedContext | FittedPaperForm

    @property
    def query_fields(self) -> set[str]:
        settings = self.settings
        used = {
            "time": settings.history or settings.trend or settings.repeats,
            "week_hour": settings.weekday or settings.hour,
            "context": settings.context,
        }
        return {name for name, is_used in used.items() if is_used}

    def embeddings(self, side: Side) -> np.ndarray:
        return super().embeddings(side)[:, : self.settings.factors]

    def attribute(self, query: Query, item: int) -> Attribution:
        return replace(self._attribute_to_history(query, item), inputs=self._ablate_inputs(query, item))

    def _attribute_to_history(self, query: Query, item: int) -> Attribution:
        return super().attribute(query, item)

    def _ablate_inputs(self, query: Query, item: int) -> dict[str, float]:
        """Return how much lower the score is with each input hidden. One that the query lacks is left out."""
        folded_in = self.fold_in(query).embeddings - self.network.encode(query)

        def score(network: FittedContext | FittedPaperForm) -> float:
            return network.score(query, folded_in + network.encode(query), np.array([item])).item()

        given = {"weekday": query.week_hour, "hour": query.week_hour, "context": query.context}
        names = [name for name in self.settings.active_inputs if given.get(name, True) is not None]
        whole = score(self.network)
        return {name: whole - score(self.network.without(name)) for name in names}

    def load_state(self, state: Tensors, data: Interactions) -> None:
        available = available_inputs(data)
        require(all(available[name] for name in self.settings.active_inputs), "inputs")
        super().load_state(state, data)


class ContextNCFScorer(_ContextAwareScorer):
    """NCF with time, context, features, recent history and trend.

    A tower encodes the user, their recent history and the context. Its dot product with an item's embedding
    is added to terms for the item's trend and for repeats. `form=paper` selects the published form, whose
    only context is the weekday and the hour.

    It extends He et al., "Neural Collaborative Filtering", WWW 2017.
    """

    learner_path = "context.learners.ContextLearner"
    network: FittedContext

    @classmethod
    def variant(cls, settings: ContextSettings) -> type[Scorer[ContextSettings]]:
        return PaperContextScorer if settings.form == "paper" else cls

    @classmethod
    def resolve_settings(cls, settings: ContextSettings, data: Interactions) -> ContextSettings:
        _check_inputs(settings, data)
        if data.has_dates:
            span = span_days(data)
            settings = settings.filled(half_lives=tuple(rounded(span / part) for part in (128, 24, 3)))
        dropout = _RATING_DROPOUT if settings.predicts_ratings else _RANKING_DROPOUT
        return _with_training_defaults(settings.filled(**available_inputs(data), **dropout, factors=64), data)

    @classmethod
    def uses_item_features(cls, settings: ContextSettings) -> bool:
        return settings.item_features is not False

    @classmethod
    def unused_inputs_warning(cls, inputs: str) -> None:
        return None

    def read_network(self, state: Tensors, data: Interactions) -> FittedContext:
        settings = self.settings
        stored = [name for name in ENCODED if any(key.startswith(f"{ENCODER}{name}.") for key in state)]
        encoders = {name: Encoder.from_tensors(ENCODER + name, state) for name in stored}
        require(all(getattr(data, name) is not None for name in stored), "inputs")
        require(all(name in stored for name in settings.active_inputs if name in ENCODED), "encoders")
        require(not settings.trend or settings.half_lives is not None, "half_lives")
        tensors = {name: array for name, array in state.items() if not name.startswith(ENCODER)}
        return FittedContext(tensors, self.inputs_of(data, encoders), settings)

    def inputs_of(self, data: Interactions, encoders: dict[str, Encoder]) -> Inputs:
        """Return the reader of a log's inputs, given encoders for its context and its features."""
        settings = self.settings
        return Inputs(
            data, encoders, settings.half_lives or (), settings.history_length, settings.predicts_ratings
        )

    def fold_in(self, query: Query) -> EncodedQuery:
        """Just encode the query if the network reads histories, as it can answer from one alone."""
        return self.encode_query(query) if self.settings.history else super().fold_in(query)

    def _attribute_to_history(self, query: Query, item: int) -> Attribution:
        if not self.settings.history:
            return super()._attribute_to_history(query, item)
        likes = self.network.inputs.likes(query)
        taken = likes.events.item[likes.first[0] : likes.stop[0]]
        items = np.union1d(taken[-self.settings.history_length :], taken[taken == item])
        ablated = replace(query.repeated(1 + len(items)), target=np.append(-1, items))
        scores = self.score(self.encode_query(ablated), np.array([item]))[:, 0]
        return Attribution(items, scores[0] - scores[1:], REMOVAL)


class PaperContextScorer(_ContextAwareScorer):
    """y = alpha GMF(p, q) + (1 - alpha) MLP([p ; q ; c]), where the context c is the weekday and the hour."""

    learner_path = "context.learners.PaperLearner"

    @classmethod
    def resolve_settings(cls, settings: ContextSettings, data: Interactions) -> ContextSettings:
        _check_inputs(settings, data)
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
        return _with_training_defaults(settings, data)

    @classmethod
    def unused_inputs_warning(cls, inputs: str) -> str:
        return f"The paper form learns nothing from {inputs}. The default form does."

    def item_vectors(self) -> None:
        return None

    def read_network(self, state: Tensors, data: Interactions) -> FittedPaperForm:
        require(self.settings.layers is not None, "layers")
        return FittedPaperForm(state, *data.shape, self.settings)

    def rating_scale(self, biases: BiasScorer) -> RatingScale:
        """Scale ratings to run from 0 to 1, as the paper does."""
        return RatingScale(biases.low, biases.high - biases.low)


def paper_factors(users: int, items: int) -> int:
    """Return the width of the embeddings that the published rule gives a log of this size."""
    if users + items < 5_000:
        return 16
    return 32 if users + items <= 100_000 else 64


def _check_inputs(settings: ContextSettings, data: Interactions) -> None:
    """Refuse an input that is switched on and that the log lacks."""
    available = available_inputs(data)
    for name in INPUTS:
        if getattr(settings, name) and not available[name]:
            times = f"a column of dates and times, with {option('time_col')}"
            source = option(_SOURCES[name]) if name in _SOURCES else times
            raise NeuralCFError(f"{name}=true needs what this log lacks. Give {source}.")


def _with_training_defaults(settings: ContextSettings, data: Interactions) -> ContextSettings:
    """Fill in the epochs, the negatives and the step sizes."""
    events = len(data)
    budget = _RATINGS_IN_ALL if settings.predicts_ratings else _EVENTS_IN_ALL
    epochs = min(max(round(budget / events / _mean_basket_size(data) ** 0.3), 3), 10)
    settings = with_negatives(
        settings.filled(epochs=epochs), data, per_row=8, temperature=1.0, examples=events
    )
    # What the biases leave of a rating is mostly noise, which a quick tower would learn by heart.
    decay, layer_rate = (3.0, 0.0003) if settings.predicts_ratings else (6.0, 0.002)
    steps = min(max(events // 1024, 24), 64)  # a smaller step takes no less time
    chooses_optimizer = settings.optimizer is None
    settings = with_step_sizes(
        settings,
        data,
        rate=0.15,
        decay=decay,
        layer_rate=layer_rate,
        examples=events,
        steps=steps,
        most_rows=8192,
    )
    has_long_table = max(data.shape) > _LONG_TABLE
    if chooses_optimizer and settings.shared_negatives and has_long_table:  # Adam would pass over it all
        return settings.model_copy(update={"optimizer": "row-adam"})
    return settings


def _mean_basket_size(data: Interactions) -> float:
    """Return the mean number of events in a user's instant. They share a history, so each teaches less."""
    if data.time is None:
        return 1.0
    keys = np.sort(data.time * 1_000_003 + data.user)
    return len(data) / (1 + np.count_nonzero(np.diff(keys)))
