"""The base of the models with no gradient loop. It chooses their unset settings on validation rows.

`ease` chooses `l2`. `itemknn` chooses `neighbours` and then `shrink`. `ials` and `eals` choose `l2` and then
`negative_weight`. The search is skipped where a solve is costly: for a large catalogue or, with `ials` and
`eals`, where pairs x `factors` x `epochs` is large.

Each setting starts from a value that follows the data. It is tripled while NDCG@10 rises, or else cut to a
third while that helps, for a few moves at most. The model is then solved again on all rows. A value that the
user or a preset gave is never changed, and with no validation rows the starting values stand.

Ctrl-C during `ials` or `eals` keeps the best solve that finished, or the sweeps so far of the first. The
other solved models leave nothing.
"""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from neuralcf.core.errors import NeuralCFError, log
from neuralcf.core.run import Run
from neuralcf.core.settings import rounded
from neuralcf.data.interactions import Interactions
from neuralcf.ranking.scorer import S, Scorer
from neuralcf.ranking.validation import Validation

_FACTOR, _MOST_MOVES = 3.0, 4


class ClosedFormScorer(Scorer[S]):
    """A model that is solved directly. A subclass defines `solve`, and names the settings worth searching."""

    @abstractmethod
    def solve(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        """Learn from `data` with the present settings. `validation` serves only to record progress."""

    def tuned_settings(self, data: Interactions) -> tuple[str, ...]:
        """Return the settings to search on validation rows if unset. There are none if solving is slow."""
        return ()

    def validation_budget(self, data: Interactions) -> float:
        return 2e7

    def fit(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        self.data = data
        self.solve(data, run, validation)
        names = [name for name in self.tuned_settings(data) if name in self.automatic]
        if validation is not None and names:
            self._search(names, run, validation)
            chosen = ", ".join(f"{name}={getattr(self.settings, name):g}" for name in names)
            log.info(f"{self.name} chose {chosen} on validation rows.")

    def _search(self, names: list[str], run: Run, validation: Validation) -> None:
        """Search by coordinate ascent. This scorer holds the best solution so far, even after Ctrl-C."""
        best_score = validation.score(self)[0]
        for name in names:
            start = getattr(self.settings, name)
            for direction in search_directions(start):
                for value in direction:
                    score = self._adopt_if_better({name: value}, best_score, run, validation)
                    if score is None:
                        break
                    best_score = score
                if getattr(self.settings, name) != start:
                    break

    def _adopt_if_better(
        self, changes: dict[str, Any], to_beat: float, run: Run, validation: Validation
    ) -> float | None:
        """Solve with other settings. If they score better, take that solution and return its score."""
        trial_run = replace(run, epochs=[])
        try:
            trial = type(self)(type(self.settings).model_validate(dict(self.settings) | changes))
            trial.fit(self.data, trial_run, validation)
            score = validation.score(trial)[0]
        except (ValidationError, NeuralCFError):  # out of bounds, too large for memory, or ill-conditioned
            return None
        if score <= to_beat:
            return None
        self.settings = trial.settings
        self.load_state(trial.state(), self.data)
        run.epochs[len(run.epochs) - len(trial_run.epochs) :] = trial_run.epochs
        return score


def search_directions(start: float) -> list[list[float]]:
    """Return two series of values, rising and falling from `start`. Each is tried while it helps."""
    return [
        [type(start)(rounded(start * factor**move)) or start for move in range(1, _MOST_MOVES + 1)]
        for factor in (_FACTOR, 1 / _FACTOR)
    ]
