"""Context-aware NCF: who asks, what they did lately, when and where, and what kind of item it is."""

from dataclasses import replace

import numpy as np
import torch

from neuralcf.core.errors import log
from neuralcf.core.run import Run
from neuralcf.core.settings import rounded
from neuralcf.data.features.encoder import Encoder
from neuralcf.data.features.trend import span_days
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, require
from neuralcf.models.context.ablation import FEWEST_USERS, is_clear_gain, t_statistic
from neuralcf.models.context.base import ContextAwareScorer, check_inputs, with_training_defaults
from neuralcf.models.context.inputs import ENCODED, TIME_TOKENS, Inputs, available_inputs
from neuralcf.models.context.network import ContextNetwork
from neuralcf.models.context.paper import PaperContextScorer
from neuralcf.models.context.settings import ContextSettings
from neuralcf.models.network.scorer import EncodedQuery
from neuralcf.nn.network import Network
from neuralcf.ranking.protocols import REMOVAL, Attribution, UpdatePlan
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.validation import Validation, whole_log
from neuralcf.training.batches import Examples
from neuralcf.training.requests import RequestExamples
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Step

_RANKING_DROPOUT = {"dropout": 0.2, "history_dropout": 0.3, "user_dropout": 0.3}
_RATING_DROPOUT = {"dropout": 0.3, "history_dropout": 0.5, "user_dropout": 0.0}
_SIGNIFICANT = 2.0  # standard errors
_ENCODER = "encoder."
_USER_INPUTS = {"context": ("situations", TIME_TOKENS), "user_features": ("user_features", 0)}
"""The encoded inputs that tell of users, each with its embedding table and the row where its tokens start."""


def _trains_by_request(settings: GradientSettings, device: torch.device) -> bool:
    """Return whether `RequestStep` covers these settings, as it does the defaults for ranking on a CPU."""
    is_pooled_softmax = settings.loss == "softmax" and bool(settings.shared_negatives)
    return device.type == "cpu" and is_pooled_softmax and settings.sampler != "unconsumed"


class ContextNCFScorer(ContextAwareScorer):
    """NCF with time, context, features, recent history and trend.

    A tower encodes the user, their recent history and the context. Its dot product with an item's embedding
    is added to terms for the item's trend and for repeats. docs/context.md has its formula, and that of the
    published form that `form=paper` selects.

    It extends He et al., "Neural Collaborative Filtering", WWW 2017.
    """

    network: ContextNetwork
    encoders: dict[str, Encoder]
    """For the context and for each table of features."""

    @classmethod
    def variant(cls, settings: ContextSettings) -> type[Scorer[ContextSettings]]:
        return PaperContextScorer if settings.form == "paper" else cls

    @classmethod
    def resolve_settings(cls, settings: ContextSettings, data: Interactions) -> ContextSettings:
        check_inputs(settings, data)
        if data.has_dates:
            span = span_days(data)
            settings = settings.filled(half_lives=tuple(rounded(span / part) for part in (128, 24, 3)))
        dropout = _RATING_DROPOUT if settings.predicts_ratings else _RANKING_DROPOUT
        return with_training_defaults(settings.filled(**available_inputs(data), **dropout, factors=64), data)

    @classmethod
    def uses_item_features(cls, settings: ContextSettings) -> bool:
        return settings.item_features is not False

    @classmethod
    def unused_inputs_warning(cls, inputs: str) -> None:
        return None

    def build_network(self, users: int, items: int) -> ContextNetwork:
        sizes = {name: encoder.size for name, encoder in self.encoders.items()}
        options = {"factors", "hidden", "dropout", "history_dropout", "user_dropout"}
        return ContextNetwork(
            users, items, sizes, self.active_inputs, **self.settings.model_dump(include=options)
        )

    def connect(self, network: Network, data: Interactions) -> None:
        assert isinstance(network, ContextNetwork)
        settings = self.settings
        network.inputs = Inputs(
            data, self.encoders, settings.half_lives or (), settings.history_length, settings.predicts_ratings
        )

    # Fitting

    def make_examples(self, data: Interactions, settings: GradientSettings, device: torch.device) -> Examples:
        if _trains_by_request(settings, device):
            return RequestExamples(data, settings)
        return super().make_examples(data, settings, device)

    def make_step(self, network: Network, settings: GradientSettings, run: Run) -> Step:
        assert isinstance(network, ContextNetwork)
        if not _trains_by_request(settings, network.generator.device):
            return super().make_step(network, settings, run)
        from neuralcf.models.context.step import RequestStep

        return RequestStep(network, settings, run.threads)

    def fit(self, data: Interactions, run: Run, validation: Validation | None) -> int | None:
        whole = whole_log(data, validation)
        counts = {"item_features": whole.popularity}
        self.encoders = {
            name: Encoder.fit(getattr(whole, name), counts.get(name))
            for name in ENCODED
            if name in self.active_inputs
        }
        best_epoch = super().fit(data, run, validation)
        if validation is not None:
            self._drop_harmful_inputs(validation)
        return best_epoch

    def _drop_harmful_inputs(self, validation: Validation) -> None:
        """Ablate each automatic input, and drop it if validation is clearly better without it.

        A user is asked once for all of their later rows, where a true effect of the weekday or the hour
        only misleads. So those two stay if they significantly help at the time that is asked about.
        """
        names = [name for name in self.active_inputs if name in self.automatic]
        if "item_features" in names and not validation.data.popularity.all():
            names.remove("item_features")  # they are all that is known of an item with no events
        if not names or validation.users < FEWEST_USERS:
            return
        scores, group = validation.per_user_scores(self), validation.run.group
        for name in names:
            ablated = self.with_network(self.network.without(name), self.data)
            ablated_scores = validation.per_user_scores(ablated)
            is_harmful = is_clear_gain(ablated_scores, scores)
            if is_harmful and name in ("weekday", "hour"):
                at_once = validation.first_instants()
                gains = at_once.per_user_scores(self) - at_once.per_user_scores(ablated)
                is_harmful = t_statistic(gains) <= _SIGNIFICANT
            if not (group.from_main(is_harmful) if group else is_harmful):  # all workers keep the same inputs
                continue
            log.info(f"Switched {name} off: the validation {validation.metric} is better without it.")
            self.settings = self.settings.model_copy(update={name: False})
            self.network.active.remove(name)
            self.set_network(self.network, self.data)
            scores = ablated_scores

    def prepare_update(self, data: Interactions, plan: UpdatePlan) -> dict[str, np.ndarray]:
        """Also forget each label or number that only the forgotten users had."""
        retained = super().prepare_update(data, plan)
        if len(plan.retained_users) < len(self.network.users):
            self.encoders = dict(self.encoders)
            for name, (table, first) in _USER_INPUTS.items():
                if name in self.encoders:
                    self.encoders[name], tokens = self.encoders[name].pruned(getattr(data, name))
                    retained[table] = np.append(np.arange(first), first + tokens)
        return retained

    def finalize(self, data: Interactions) -> None:
        super().finalize(data)
        if not self.settings.history:
            self.network.taken.data = self.network.taken.data[:0]

    # Scoring

    def fold_in(self, query: Query) -> EncodedQuery:
        """Just encode the query if the network reads histories, as it can answer from one alone."""
        return self.encode_query(query) if self.settings.history else super().fold_in(query)

    def attribute_to_history(self, query: Query, item: int) -> Attribution:
        if not self.settings.history:
            return super().attribute_to_history(query, item)
        likes = self.network.inputs.likes(query)
        taken = likes.events.item[likes.first[0] : likes.stop[0]]
        items = np.union1d(taken[-self.settings.history_length :], taken[taken == item])
        ablated = replace(query.repeated(1 + len(items)), target=np.append(-1, items))
        scores = self.score(self.encode_query(ablated), np.array([item]))[:, 0]
        return Attribution(items, scores[0] - scores[1:], REMOVAL)

    # State

    def state(self) -> Tensors:
        state = super().state()
        for name, encoder in self.encoders.items():
            state |= encoder.to_tensors(_ENCODER + name)
        return state

    def load_state(self, state: Tensors, data: Interactions) -> None:
        stored = [name for name in ENCODED if any(key.startswith(f"{_ENCODER}{name}.") for key in state)]
        self.encoders = {name: Encoder.from_tensors(_ENCODER + name, state) for name in stored}
        require(all(getattr(data, name) is not None for name in stored), "inputs")
        require(all(name in stored for name in self.active_inputs if name in ENCODED), "encoders")
        require(not self.settings.trend or self.settings.half_lives is not None, "half_lives")
        super().load_state(
            {name: array for name, array in state.items() if not name.startswith(_ENCODER)}, data
        )
