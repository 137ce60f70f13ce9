"""Popularity with decay: an item's score is its number of users, each counting for less as time passes."""

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.run import Run
from neuralcf.core.settings import Settings, log_range, setting
from neuralcf.data.interactions import Interactions
from neuralcf.evaluation.validation import Validation
from neuralcf.models.popularity import SameForAll


class TrendingSettings(Settings):
    half_life: float | None = setting(
        None, "In days. By default it is chosen on validation rows.", gt=0, search=log_range(0.1, 1000)
    )


class Trending(SameForAll[TrendingSettings]):
    """The items that most users have taken lately."""

    name = "trending"
    Settings = TrendingSettings
    uses_time = True

    def _resolve(self, settings: TrendingSettings, data: Interactions) -> TrendingSettings:
        if data.time is None:
            raise NeuralCFError(
                "trending needs dates and times. Name their column with --time-col, or use -m popular."
            )
        return settings

    def _choose_half_life(self, data: Interactions, run: Run, validation: Validation | None) -> float:
        half_life = self.settings.half_life or super()._choose_half_life(data, run, validation)
        self.settings = self.settings.filled(half_life=half_life)
        return half_life
