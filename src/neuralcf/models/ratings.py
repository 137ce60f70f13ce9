"""Rating prediction as a wrapper: biases are fitted first, and another scorer learns their residuals."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from neuralcf.core.run import Run
from neuralcf.core.settings import Settings
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors
from neuralcf.ranking.biases import BiasScorer
from neuralcf.ranking.protocols import Attributable, Attribution, PartialFit, UpdatePlan
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.scores import Reranked, ScoreFunction
from neuralcf.ranking.validation import Validation, whole_log


class RatingScale(NamedTuple):
    """A predicted rating is `offset` plus `factor` times the score."""

    offset: ScoreFunction | float
    factor: float

    def offsets(self, query: Query, items: np.ndarray | None) -> np.ndarray | float:
        return self.offset(query, items) if callable(self.offset) else self.offset


@runtime_checkable
class Regressor(Protocol):
    """A scorer that, under the task `ratings`, regresses its scores on the ratings of the log it is given."""

    def rating_scale(self, biases: BiasScorer) -> RatingScale:
        """Return the affine map from this scorer's scores to ratings."""


def every_rating(data: Interactions) -> Interactions:
    """Return the log with every rated row as an example, since a regressor learns from low ratings too."""
    return data if data.schema.all_likes else data.with_schema(all_likes=True)


class RatingScorer(Scorer[Settings]):
    """Predicts ratings with a `Regressor`, which sees only logs whose ratings are on its own scale."""

    def __init__(self, regressor: Scorer[Any], biases: BiasScorer | None = None) -> None:
        super().__init__(Settings())
        self.regressor, self.biases = regressor, biases or BiasScorer()

    @property
    def scale(self) -> RatingScale:
        assert isinstance(self.regressor, Regressor)
        return self.regressor.rating_scale(self.biases)

    def residual_log(self, data: Interactions) -> Interactions:
        """Return the log with each rating replaced by the score that stands for it."""
        assert data.rating is not None
        scale = self.scale
        residuals = data.rating[:, None] - scale.offsets(Query(data.user), data.item[:, None])
        return every_rating(data).with_ratings((residuals / (scale.factor or 1))[:, 0].astype(np.float32))

    # Fitting

    @property
    def validation_metric(self) -> str:
        return "rmse"

    def fit(self, data: Interactions, run: Run, validation: Validation | None) -> int | None:
        self.data = data
        self.biases.solve(data, whole_log(data, validation))
        validation = validation and validation.wrapping(partial(RatingScorer, biases=self.biases))
        return self.regressor.fit(self.residual_log(data), run, validation)

    def refit(self, data: Interactions, run: Run, validation: Validation) -> None:
        self.data = data
        self.biases.solve(data, data)
        self.regressor.refit(self.residual_log(data), run, validation)

    def partial_fit(self, data: Interactions, run: Run, plan: UpdatePlan) -> Self:
        assert isinstance(self.regressor, PartialFit)
        updated = type(self)(self.regressor)
        updated.data = data
        updated.biases.solve(data, data)
        updated.regressor = self.regressor.partial_fit(updated.residual_log(data), run, plan)
        return updated

    def finalize(self, data: Interactions) -> None:
        self.data = data
        self.regressor.finalize(self.residual_log(data))

    def load_state(self, state: Tensors, data: Interactions) -> None:
        """Load the regressor. The biases are a member of the file too, and must be loaded first."""
        self.data = data
        self.regressor.load_state(state, self.residual_log(data))

    # Scoring

    def fold_in(self, query: Query) -> Query:
        """Leave a fresh history to the regressor, which encodes the query as it scores."""
        return query

    def score(self, encoded: Query, items: np.ndarray | None) -> np.ndarray:
        return self._as_ratings(self.regressor, encoded, items)

    def for_lists(self) -> ScoreFunction:
        score = self.regressor.for_lists()
        if isinstance(score, Reranked):
            return score.wrapped(lambda stage: partial(self._as_ratings, stage))
        return self

    def on_device(self, device: str, rows: int) -> "RatingScorer":
        moved = RatingScorer(self.regressor.on_device(device, rows), self.biases)
        moved.data = self.data
        return moved

    def attribute(self, query: Query, item: int) -> Attribution:
        assert isinstance(self.regressor, Attributable)
        found = self.regressor.attribute(self._with_residuals(query).on(self.regressor.data), item)
        factor = self.scale.factor
        inputs = {name: factor * lift for name, lift in found.inputs.items()}
        found = replace(found, lifts=factor * found.lifts.astype(float), inputs=inputs)
        if self.scale.offset is not self.biases:
            return found
        return replace(found, topics={"approval": float(self.biases.item_biases[item])})

    def _as_ratings(self, score: ScoreFunction, query: Query, items: np.ndarray | None) -> np.ndarray:
        scale = self.scale
        return scale.offsets(query, items) + scale.factor * score(self._with_residuals(query), items)

    def _with_residuals(self, query: Query) -> Query:
        """Return the query with each new event's rating replaced by the score that stands for it."""
        new, scale = query.new_events, self.scale
        if new is None or "rating" not in new.details:
            return query
        offsets = scale.offsets(Query(query.users[new.rows]), new.items[:, None])
        residuals = ((new.details["rating"][:, None] - offsets) / (scale.factor or 1))[:, 0].astype(
            np.float32
        )
        return replace(query, new_events=replace(new, details={**new.details, "rating": residuals}))


class _RatingsOnly(Settings):
    @property
    def predicts_ratings(self) -> bool:
        return True


class NoResidualScorer(Scorer[Settings]):
    """The biases alone, as a model: the baseline of a comparison of ratings models."""

    name = "biases"
    Settings = _RatingsOnly

    def rating_scale(self, biases: BiasScorer) -> RatingScale:
        return RatingScale(biases, 0.0)

    def fit(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        self.data = data

    def score(self, encoded: Query, items: np.ndarray | None) -> np.ndarray:
        return np.zeros(
            (len(encoded), len(self.data.items) if items is None else items.shape[-1]), np.float32
        )

    @property
    def parameter_count(self) -> int:
        return 1 + sum(self.data.shape)
