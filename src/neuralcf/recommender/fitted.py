"""A fitted model: a scorer with its log, its baselines and its training report."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from neuralcf.core.device import check_device
from neuralcf.core.report import TrainingReport
from neuralcf.core.run import Run
from neuralcf.core.settings import Settings
from neuralcf.data.interactions import Interactions
from neuralcf.models.fallback import WithFallback
from neuralcf.models.in_context import InContext
from neuralcf.models.popularity import PopularScorer, TrendingScorer, TrendingSettings
from neuralcf.models.ratings import RatingScorer
from neuralcf.ranking.biases import BiasScorer, MeanRatingScorer
from neuralcf.ranking.index import VectorIndex, has_faiss
from neuralcf.ranking.protocols import Composite
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.scores import Reranked, ScoreFunction
from neuralcf.recommender.item_table import ItemTable
from neuralcf.recommender.tasks import Ranking, RatingPrediction

T = TypeVar("T")
LIST_INDEX, SIMILAR_INDEX = "lists", "similar"
_FEWEST_USERS = 10
_ID_LENGTH = 16
_WIDER = {"uint16": np.int32, "float16": np.float32}
"""A table is hashed in 32 bits however it is stored, so that a file of format 1 keeps its id."""


@dataclass(frozen=True, eq=False)
class FittedModel:
    """The result of a fit. It is immutable: `fit` and `update` build a new one and swap it in."""

    name: str
    data: Interactions
    """The log with its times as they were given. The scorer has `data.with_usual_times`."""
    scorer: Scorer[Any]
    """The model's scorer, wrapped in a `RatingScorer` if it predicts ratings."""
    report: TrainingReport
    indexes: Mapping[str, VectorIndex] = field(default_factory=dict, kw_only=True)
    """The vector indexes of a large catalogue, by what they are for."""
    _cache: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the caches that hold functions. They are built again when they are needed."""
        state = {name: value for name, value in vars(self).items() if name != "item_table"}
        return state | {"_cache": {"model_id": self.model_id}}

    @property
    def algorithm(self) -> Scorer[Any]:
        """The named model's own scorer, with no wrapper."""
        return algorithm_of(self.scorer)

    @property
    def learned(self) -> Interactions:
        """The log as the scorer reads it: a blend adds the neutral events, and a regressor all ratings."""
        return self.algorithm.data

    @property
    def popularity(self) -> np.ndarray:
        """Each item's number of users."""
        return self.learned.popularity

    @property
    def trained_items(self) -> int:
        """How many items the model's file has. Any others have come to a live model since."""
        return len(self.data.items)

    @property
    def settings(self) -> Settings:
        """The resolved settings."""
        return self.algorithm.settings

    @property
    def biases(self) -> BiasScorer | None:
        """The biases under a model that predicts ratings, and None for a model that ranks."""
        return self.scorer.biases if isinstance(self.scorer, RatingScorer) else None

    @cached_property
    def task(self) -> Ranking | RatingPrediction:
        """The model's task, ranking or rating prediction, which decides how its scores are shown."""
        return Ranking() if self.biases is None else RatingPrediction(self.biases)

    @property
    def members(self) -> dict[str, Scorer[Any]]:
        """Every scorer that the model's file holds, by its role."""
        scorers: dict[str, Scorer[Any]] = {"model": self.algorithm}
        if self.biases is not None:
            scorers["biases"] = self.biases
        return scorers | (self.algorithm.members() if isinstance(self.algorithm, Composite) else {})

    @property
    def model_id(self) -> str:
        """A hash of everything that decides the model's answers: its log, settings and parameters."""
        return self.cached("model_id", lambda: self.content_hash(self.data.schema.model_dump_json()))

    def content_hash(self, columns: str) -> str:
        """Return the hash of the model, given its schema as JSON."""
        sha256 = hashlib.sha256(columns.encode())
        sha256.update(f"{self.name} {self.report.half_life}".encode())
        parts = [("", self.data.to_tensors())]
        parts += [
            (role + scorer.settings.model_dump_json(), scorer.state())
            for role, scorer in self.members.items()
        ]
        for text, tensors in parts:
            sha256.update(text.encode())
            for name, array in sorted(tensors.items()):
                sha256.update(f"{name} {array.shape}".encode())
                sha256.update(np.ascontiguousarray(array, _WIDER.get(array.dtype.name)).reshape(-1).data)
        return sha256.hexdigest()[:_ID_LENGTH]

    @property
    def last_event(self) -> str | None:
        """The time of the log's last event that is not stray, in ISO 8601, or None if it has no dates."""
        if self.data.usual_span is None:
            return None
        return f"{np.datetime_as_string(np.datetime64(self.data.usual_span[1], 'us'), 's')}+00:00"

    @cached_property
    def baselines(self) -> dict[str, Scorer[Any]]:
        return baselines_for(self.scorer, self.data.with_usual_times, self.report.half_life)

    @cached_property
    def scores(self) -> WithFallback:
        """The score function for any query. The best of the baselines answers for cold users."""
        fallback = list(self.baselines.values())[-1] if self.scorer.personalised else self.scorer
        if self.data.context is not None and self.biases is None and not fallback.personalised:
            in_context = InContext(fallback, self.data.with_usual_times, self.report.half_life)
            return WithFallback(self.scorer, in_context, self.learned, index=self.index(LIST_INDEX))
        return WithFallback(self.scorer, fallback, self.learned, self._is_personal, self.index(LIST_INDEX))

    def index(self, name: str) -> VectorIndex | None:
        """Return one of the model's vector indexes, or None if it has none or Faiss is not installed."""
        return self.indexes[name] if name in self.indexes and has_faiss() else None

    @property
    def _is_personal(self) -> bool:
        """Whether personal results are possible: some user has two items, or there are features or text."""
        data = self.learned
        if self.biases is not None or not self.scorer.personalised or len(data.users) < _FEWEST_USERS:
            return True
        has_more = (
            data.describes_items
            or data.user_features is not None
            or (self.scorer.uses_content and data.catalog.has_content.any())
        )
        return bool(has_more or data.activity.max() > 1)

    @cached_property
    def item_table(self) -> ItemTable:
        """The columns that filters and caps read."""
        schema = self.data.schema
        return ItemTable(self.data.catalog, schema.item_features | schema.item_table)

    def for_lists(self, device: str = "cpu", rows: int = 1) -> ScoreFunction:
        """Return the score function for lists of `rows` users, on a device if the model can use it."""
        check_device(device)
        scorer = self.scorer.on_device(device, rows)
        return (
            self._on_cpu
            if scorer is self.scorer
            else replace(self.scores, scorer=scorer, index=None).for_lists()
        )

    @cached_property
    def _on_cpu(self) -> ScoreFunction:
        return self.scores.for_lists()

    @cached_property
    def shortlist(self) -> int | None:
        """How many items are re-ranked for each list, or None if the whole catalogue is scored."""
        score = self.scorer.for_lists()
        return score.shortlist if isinstance(score, Reranked) else None

    def cached(self, key: str, compute: Callable[[], T]) -> T:
        """Return a value that is derived from this model, computing it only the first time."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def info(self, preset: str | None) -> dict[str, Any]:
        """Return the model's sizes, settings and training report, as plain values."""
        return {
            "model": self.name,
            "model_id": self.model_id,
            "last_event": self.last_event,
            "preset": preset,
            **self.data.sizes,
            "shortlist": self.shortlist,
            "has_index": bool(self.indexes),
            "parameters": self.algorithm.parameter_count,
            "settings": self.settings.model_dump(mode="json"),
            "columns": self.data.schema.model_dump(mode="json"),
            **self.report.model_dump(mode="json", exclude={"forgotten"}),
            "validation_is_current": self.report.validation is not None and self.report.update is None,
        }


def algorithm_of(scorer: Scorer[Any]) -> Scorer[Any]:
    """Return the scorer that a `RatingScorer` wraps, or else the scorer itself."""
    return scorer.regressor if isinstance(scorer, RatingScorer) else scorer


def baselines_for(scorer: Scorer[Any], data: Interactions, half_life: float | None) -> dict[str, Scorer[Any]]:
    """Return the fitted baselines that are shown beside a model, from the simplest to the strongest."""
    if isinstance(scorer, RatingScorer):
        mean = MeanRatingScorer(Settings())
        mean.fit(data, Run(), None)
        return {"mean": mean, "biases": scorer.biases}
    baselines: dict[str, Scorer[Any]] = {"popular": PopularScorer(Settings())}
    if half_life is not None:
        baselines["trending"] = TrendingScorer(TrendingSettings(half_life=half_life))
    for baseline in baselines.values():
        baseline.fit(data, Run(), None)
    return baselines
