"""How context-ncf is trained, and how an input that hurts on validation rows is switched off."""

import math
from functools import cached_property

import numpy as np

from neuralcf.core.errors import log
from neuralcf.core.run import Run
from neuralcf.data.features.encoder import Encoder
from neuralcf.data.interactions import Interactions
from neuralcf.models.context.context_ncf import ContextNCFScorer
from neuralcf.models.context.fitted import FittedContext
from neuralcf.models.context.inputs import ENCODED, TIME_TOKENS
from neuralcf.models.context.network import ContextNetwork
from neuralcf.models.context.paper_network import PaperNetwork
from neuralcf.models.context.settings import ContextSettings
from neuralcf.models.network.fitted import FittedNetwork
from neuralcf.models.network.learner import Learner
from neuralcf.models.network.torch_network import TorchNetwork
from neuralcf.ranking.protocols import UpdatePlan
from neuralcf.ranking.validation import Validation, whole_log
from neuralcf.training.batches import Examples, RequestExamples
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Step

_USER_INPUTS = {"context": ("situations", TIME_TOKENS), "user_features": ("user_features", 0)}
"""The encoded inputs that tell of users, each with its embedding table and the row where its tokens start."""
FEWEST_USERS = 100
"""With fewer validation users than this, every input stays on."""
_FEWEST_CHANGED = 30
_STANDARD_ERRORS = 2.5  # up to eight inputs are tried, and each is a chance of a false alarm
_MARGIN = 0.02
_SIGNIFICANT = 2.0  # standard errors


class ContextLearner(Learner[ContextSettings, ContextNetwork]):
    by_event = reads_log = True
    scorer: ContextNCFScorer

    @cached_property
    def encoders(self) -> dict[str, Encoder]:
        """For the context and for each table of features. A new fit replaces the scorer's own."""
        return dict(self.scorer.network.inputs.encoders)

    def build(self, users: int, items: int) -> ContextNetwork:
        sizes = {name: encoder.size for name, encoder in self.encoders.items()}
        options = {"factors", "hidden", "dropout", "history_dropout", "user_dropout"}
        return ContextNetwork(
            users, items, sizes, self.settings.active_inputs, **self.settings.model_dump(include=options)
        )

    def connect(self, data: Interactions) -> None:
        self.module.inputs = self.scorer.inputs_of(data, self.encoders)

    def make_examples(self, data: Interactions, settings: GradientSettings) -> Examples:
        return (
            RequestExamples(data, settings)
            if self._trains_by_request
            else super().make_examples(data, settings)
        )

    def make_step(self, settings: GradientSettings, run: Run) -> Step:
        if not self._trains_by_request:
            return super().make_step(settings, run)
        from neuralcf.models.context.step import RequestStep  # ranking on a GPU need not wait for Numba

        return RequestStep(self.module, settings, run.threads)

    @property
    def _trains_by_request(self) -> bool:
        """Whether `RequestStep` covers the settings, as it does the defaults for ranking on a CPU."""
        settings = self.settings
        is_pooled_softmax = settings.loss == "softmax" and bool(settings.shared_negatives)
        return self.module.users.is_cpu and is_pooled_softmax and settings.sampler != "unconsumed"

    def retained_rows(self, data: Interactions, plan: UpdatePlan) -> dict[str, np.ndarray]:
        """Forget each label or number that only the forgotten users had."""
        retained = {}
        for name, (table, first) in _USER_INPUTS.items():
            if name in self.encoders and len(plan.retained_users) < len(self.scorer.data.users):
                self.encoders[name], tokens = self.encoders[name].pruned(getattr(data, name))
                retained[table] = np.append(np.arange(first), first + tokens)
        return retained

    def fitted(self, data: Interactions) -> FittedContext:
        tensors = self.module.to_tensors()
        if not self.settings.history:  # it may have been switched off since the table was made
            tensors["taken"] = tensors["taken"][:0].copy()
        return FittedContext(tensors, self.module.inputs, self.settings)

    def running(self, data: Interactions) -> FittedContext | TorchNetwork:
        """On a CPU the NumPy network answers, which is several times quicker on a long list of items."""
        return self.fitted(data) if self.module.users.is_cpu else TorchNetwork(self.module)

    def _without(self, network: FittedNetwork, name: str) -> FittedNetwork:
        return (
            network.without(name)
            if isinstance(network, FittedContext)
            else TorchNetwork(self.module.without(name))
        )

    def start(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        whole = whole_log(data, validation)
        counts = {"item_features": whole.popularity}
        names = [name for name in ENCODED if name in self.settings.active_inputs]
        self.encoders = {name: Encoder.fit(getattr(whole, name), counts.get(name)) for name in names}
        super().start(data, run, validation)

    def fit(self, data: Interactions, run: Run, validation: Validation | None) -> int | None:
        best_epoch = super().fit(data, run, validation)
        if validation is not None:
            self._drop_harmful_inputs(data, validation)
        return best_epoch

    def _drop_harmful_inputs(self, data: Interactions, validation: Validation) -> None:
        """Ablate each automatic input, and drop it if validation is clearly better without it.

        A user is asked once for all of their later rows, where a true effect of the weekday or the hour
        only misleads. So those two stay if they significantly help at the time that is asked about.
        """
        names = [name for name in self.settings.active_inputs if name in self.scorer.automatic]
        if "item_features" in names and not validation.data.popularity.all():
            names.remove("item_features")  # they are all that is known of an item with no events
        if not names or validation.users < FEWEST_USERS:
            return
        whole = self.scorer.with_network(self.running(data), data)
        scores, group = validation.per_user_scores(whole), validation.run.group
        for name in names:
            ablated = self.scorer.with_network(self._without(whole.network, name), data)
            ablated_scores = validation.per_user_scores(ablated)
            is_harmful = is_clear_gain(ablated_scores, scores)
            if is_harmful and name in ("weekday", "hour"):
                at_once = validation.first_instants()
                gains = at_once.per_user_scores(whole) - at_once.per_user_scores(ablated)
                is_harmful = t_statistic(gains) <= _SIGNIFICANT
            if not (group.from_main(is_harmful) if group else is_harmful):  # all workers keep the same inputs
                continue
            log.info(f"Switched {name} off: the validation {validation.metric} is better without it.")
            self.scorer.settings = self.settings.model_copy(update={name: False})
            self.module.active.remove(name)
            whole, scores = ablated, ablated_scores


class PaperLearner(Learner[ContextSettings, PaperNetwork]):
    by_event = reads_log = True

    def build(self, users: int, items: int) -> PaperNetwork:
        settings = self.settings
        uses = bool(settings.weekday), bool(settings.hour)
        return PaperNetwork(users, items, settings.layers or (), settings.alpha, settings.dropout or 0, uses)


def t_statistic(gains: np.ndarray) -> float:
    """Return the mean of some paired differences, in standard errors."""
    return float(gains.mean() * math.sqrt(len(gains)) / (gains.std() or 1))


def is_clear_gain(new: np.ndarray, old: np.ndarray) -> bool:
    """Return whether the `new` scores beat the same users' `old` ones by more than chance or a trifle.

    Most users score 0 either way, so the test also counts those whose score differs.
    """
    gains = new - old
    return bool(
        np.count_nonzero(gains) >= _FEWEST_CHANGED
        and t_statistic(gains) > _STANDARD_ERRORS
        and gains.mean() > _MARGIN * abs(old.mean())
    )
