"""The time budget, which decides how far down the list of default models a comparison goes."""

from neuralcf.experiments.comparison.run_config import BASELINES, RunConfig

DEFAULT_SECONDS = 400.0
_MARGIN = 2
_NON_PERSONALISED = (*BASELINES.values(), "trending")


class TimeBudget:
    """Admits models, which must come cheapest first, for as long as their measured times allow.

    A model that has started is never interrupted, so on a large log one could overrun the budget many times
    over. To prevent that, a model starts only if the time left is at least twice that of the slowest model
    so far: the cheap models show how large the log is. Until one personalised model has finished, every
    model is admitted.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.left_out: dict[str, str] = {}
        """The reason for each model that was not admitted."""
        self._seconds_by_model: dict[str, float] = {}
        self._has_personalised_result = False

    def admit(self, config: RunConfig) -> bool:
        """Return whether a run may start, and note the reason if not. A model's sweep is never cut short."""
        if not self._has_personalised_result or config.model in self._seconds_by_model:
            return True
        spent = sum(self._seconds_by_model.values())
        slowest, slowest_seconds = max(self._seconds_by_model.items(), key=lambda entry: entry[1])
        if spent >= self.seconds:
            reason = f"the time budget of {self.seconds:.0f} s was used up"
        elif self.seconds - spent < _MARGIN * slowest_seconds:
            reason = (
                f"only {self.seconds - spent:.0f} s of the time budget were left, "
                f"and {slowest} had taken {slowest_seconds:.0f} s"
            )
        else:
            return True
        self.left_out[config.model] = reason
        return False

    def charge(self, config: RunConfig, seconds: float, finished: bool) -> None:
        """Count the time of a run, whether it finished or failed."""
        self._seconds_by_model[config.model] = self._seconds_by_model.get(config.model, 0.0) + seconds
        if finished and config.model not in _NON_PERSONALISED:
            self._has_personalised_result = True
