"""The opponent `trending`, which is made from the model that it is tried against."""

from typing import Any

from neuralcf.core.run import Run
from neuralcf.core.settings import Settings
from neuralcf.models.popularity import PopularScorer, TrendingScorer, TrendingSettings, unvalidated_half_life
from neuralcf.ranking.scorer import Scorer
from neuralcf.recommender.fitted import FittedModel


def trending_control(model: FittedModel) -> FittedModel:
    """Return the model that lists what is trending in a model's log, or with no dates what is popular."""
    data = model.data.with_usual_times
    scorer: Scorer[Any] = PopularScorer(Settings())
    if data.has_dates:
        half_life = model.report.half_life or unvalidated_half_life(data)
        scorer = TrendingScorer(TrendingSettings(half_life=half_life))
    scorer.fit(data, Run(), None)
    return FittedModel(scorer.name, model.data, scorer, model.report)
