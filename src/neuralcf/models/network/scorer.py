"""The scorer of a model with a network. It answers from arrays, and leaves training to a `Learner`."""

from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from neuralcf.core import device as devices
from neuralcf.core.own_code import require_code
from neuralcf.core.run import Run
from neuralcf.core.threads import limit_threads
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors
from neuralcf.models.network.fitted import EncodedQuery, FittedNetwork
from neuralcf.models.network.fold_in import HistoryEncoder
from neuralcf.models.network.shortlist import LinearSurrogate
from neuralcf.models.ratings import RatingScale
from neuralcf.ranking.biases import BiasScorer
from neuralcf.ranking.protocols import Attribution, Side, UpdatePlan
from neuralcf.ranking.scorer import Scorer, encode
from neuralcf.ranking.scores import Reranked, Scale, ScoreFunction
from neuralcf.ranking.validation import Validation
from neuralcf.training.settings import GradientSettings

G = TypeVar("G", bound=GradientSettings)
_SCORES_WORTH_A_GPU = 1e8
_BLOCK_USERS = 2**14
_VALIDATION_SHARE, _MOST_VALIDATION_SCORES = 0.15, 4e7
_SHARED_NEGATIVE_COST = 1 / 32  # against a negative of a row's own


class NetworkScorer(Scorer[G]):
    """Answers from a `FittedNetwork`. A subclass resolves settings, names its learner and reads tensors."""

    distributes = True
    learner_path: ClassVar[str]
    """The class that trains it, within `neuralcf.models`. It needs PyTorch, so it is imported late."""
    scores_per_sample: ClassVar[float] = 8
    """How many scores can be computed and ranked in the time of training on one labelled pair."""
    needs_surrogate: ClassVar[bool] = False
    """Whether its score is no inner product of embeddings, so that an index needs a linear surrogate."""

    network: FittedNetwork
    _learner: Any = None
    """Kept from `fit` to `refit`, so that the finishing passes go on with the optimiser's moments."""

    def read_network(self, state: Tensors, data: Interactions) -> FittedNetwork:
        """Return the network that these tensors describe. By default, its PyTorch module answers."""
        return self.learner(f"Answering with {self.name}").read_with_torch(state, data)

    def with_network(self, network: FittedNetwork, data: Interactions) -> Self:
        """Return a scorer like this one that answers from another network, such as one being trained."""
        other = self.clone()
        other.network, other.data = network, data
        return other

    def learner(self, job: str) -> Any:
        """Return a new `Learner` for this model, or refuse the job if PyTorch is not installed."""
        devices.require_torch(job)
        module, _, name = self.learner_path.rpartition(".")
        return getattr(import_module(f"neuralcf.models.{module}"), name)(self.clone())

    # Fitting

    @property
    def validation_metric(self) -> str:
        return self.settings.stop_on

    def validation_budget(self, data: Interactions) -> float:
        """Allow validation a fixed share of the time of an epoch, up to what is enough to choose by."""
        negatives = self.settings.draws or _SHARED_NEGATIVE_COST * (self.settings.negatives or 0)
        pairs = data.matrix.nnz * (1 + negatives)
        return min(_VALIDATION_SHARE * pairs * self.scores_per_sample, _MOST_VALIDATION_SCORES)

    def rating_scale(self, biases: BiasScorer) -> RatingScale:
        """Learn the residuals of the bias model, in units of their standard deviation."""
        return RatingScale(biases, biases.residual_std)

    def fit(self, data: Interactions, run: Run, validation: Validation | None) -> int | None:
        require_code(self.settings, f"Training {self.name}")
        learner = self._learner = self.learner(f"Training {self.name}")
        with limit_threads(run.threads):  # PyTorch may have been imported since the caller set its limit
            learner.start(data, run, validation)
            try:
                return learner.fit(data, run, validation)
            finally:  # after Ctrl-C too, when the module holds the best state reached
                self._adopt(learner, data)

    def refit(self, data: Interactions, run: Run, validation: Validation) -> None:
        try:
            self._learner.refit(data, validation)
        finally:
            self._adopt(self._learner, data)

    def partial_fit(self, data: Interactions, run: Run, plan: UpdatePlan) -> Self:
        if len(data) > len(plan.learned):  # forgetting a user takes no step
            require_code(self.settings, f"Updating this {self.name} model")
        learner = self.learner(f"Updating {self.name}")
        with limit_threads(run.threads):
            learner.update(data, run, plan)
            return self.with_network(learner.fitted(data), data)

    @property
    def score_scale(self) -> Scale:
        """These two losses fit logits. The others fit distances, or cosines over a temperature."""
        return Scale.LOGITS if self.settings.loss in ("log", "bpr") else Scale.OTHER

    def finalize(self, data: Interactions) -> None:
        if len(data) != len(self.data):  # after Ctrl-C, the network has not read the held-out rows
            self.load_state(self.state(), data)
        self.data, self._learner = data, None

    def _adopt(self, learner: Any, data: Interactions) -> None:
        """Answer from the learner's module as it is now, with any settings that training has changed."""
        self.settings, self.network, self.data = learner.settings, learner.fitted(data), data
        self.clear_caches()

    # Answering

    def encode_query(self, query: Query) -> EncodedQuery:
        return EncodedQuery(query, self.network.encode(query))

    def fold_in(self, query: Query) -> EncodedQuery:
        return EncodedQuery(query, self._history_encoder.encode(query))

    def score(self, encoded: EncodedQuery, items: np.ndarray | None) -> np.ndarray:
        return self.network.score(*encoded, items)

    def attribute(self, query: Query, item: int) -> Attribution:
        return self._history_encoder.attribute(query, item, self.score)

    def embeddings(self, side: Side) -> np.ndarray:
        if side == "item":
            return self.network.items
        users = len(self.data.users)
        blocks = np.array_split(np.arange(users), users // _BLOCK_USERS + 1)
        return np.concatenate([self.network.encode(Query(block)) for block in blocks])

    def for_lists(self) -> ScoreFunction:
        if 0 < (shortlist := getattr(self.settings, "shortlist", None) or 0) < len(self.data.items):
            return Reranked(self, self._approximate_scores, shortlist)
        return self.network.for_lists(self)

    def item_vectors(self) -> np.ndarray | None:
        if getattr(self.settings, "shortlist", None) == 0:  # its user wants every item scored
            return None
        return self._surrogate.item_vectors() if self.needs_surrogate else self.network.item_vectors()

    def query_vectors(self, encoded: EncodedQuery) -> np.ndarray:
        return self._surrogate.weights(*encoded) if self.needs_surrogate else encoded.embeddings

    def on_device(self, device: str, rows: int) -> Self:
        if device == "auto" and rows * len(self.data.items) < _SCORES_WORTH_A_GPU:
            return self
        if (gpu := devices.chosen_gpu(device)) is None:
            return self
        return self.with_network(self.learner("Ranking on a GPU").on_device(gpu), self.data)

    def _approximate_scores(self, query: Query, items: np.ndarray | None) -> np.ndarray:
        return self._surrogate.score(query, encode(self, query).embeddings, items)

    @cached_property
    def _history_encoder(self) -> HistoryEncoder:
        return HistoryEncoder(self.network, self.data)

    @cached_property
    def _surrogate(self) -> LinearSurrogate:
        return LinearSurrogate(self.network)

    # State

    def state(self) -> Tensors:
        return self.network.state()

    def load_state(self, state: Tensors, data: Interactions) -> None:
        self.network, self.data = self.read_network(state, data), data
        self.clear_caches()

    @property
    def parameter_count(self) -> int:
        return sum(
            array.size for name, array in self.network.tensors.items() if name not in self.network.buffers
        )
