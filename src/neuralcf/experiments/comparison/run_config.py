"""What is to be compared: from model names, settings and sweeps to a labelled list of runs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError, unknown_name
from neuralcf.core.run import Run
from neuralcf.core.settings import OF_THE_RUN, Settings, as_typed, setting_name, varied_values
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.evaluation.validation import Validation
from neuralcf.experiments.train import named_model
from neuralcf.models.registry import model_class
from neuralcf.recommender.recommender import Recommender

BASELINES = {"ranking": "popular", "ratings": "biases"}


class _Biases(Recommender[Settings]):
    """The baseline for ratings as a model: it adds nothing to the biases that all such models start from."""

    name = "biases"

    @property
    def _rates(self) -> bool:
        return True

    def _learn(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        pass

    def _encode(self, query: Query) -> Query:
        return query

    def _score(self, state: Query, items: np.ndarray | None) -> np.ndarray:
        return np.zeros((len(state), len(self._data.items) if items is None else items.shape[-1]), np.float32)

    def _parameter_count(self) -> int:
        return 1 + sum(self._data.shape)


@dataclass(frozen=True)
class Candidate:
    label: str
    model: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    varied: Mapping[str, Any] = field(default_factory=dict)
    """Its place in each sweep that it is part of."""
    preset: str | None = None
    task: str = "ranking"

    @property
    def is_baseline(self) -> bool:
        return self.model == BASELINES[self.task]

    def build(self) -> Recommender[Any]:
        if self.model == _Biases.name:
            return _Biases()
        return named_model(self.model, self.task, self.preset, dict(self.settings))


def swept(names: Sequence[str], vary: Mapping[str, Any], given: Mapping[str, Any]) -> list[Candidate]:
    """Each model once for every combination of the varied settings that it has."""
    sweeps = {setting_name(name): varied_values(name, values) for name, values in vary.items()}
    _check_known(sweeps, names)
    if both := sorted(set(sweeps) & set(map(setting_name, given))):
        raise NeuralCFError(f"{both[0]} is both set with -s and varied with --vary. Give one of the two.")
    if "task" in sweeps:
        raise NeuralCFError("The two tasks have no metric in common. Give one with --task.")
    candidates = []
    for name in names:
        own = {key: values for key, values in sweeps.items() if key in _fields(name)}
        for values in product(*own.values()):
            varied = dict(zip(own, values, strict=True))
            label = " ".join([name, *(f"{key}={as_typed(value)}" for key, value in varied.items())])
            candidates.append(Candidate(label, name, varied, varied))
    return candidates


def completed(
    candidates: Sequence[Candidate], task: str, preset: str | None, settings: Mapping[str, Any]
) -> list[Candidate]:
    """With the baseline first, distinct labels, and the preset and settings wherever a model has them.

    A bad setting is refused here, before any training.
    """
    if not any(one.model == BASELINES[task] for one in candidates):
        candidates = [Candidate(BASELINES[task], BASELINES[task]), *candidates]
    settings = {setting_name(name): value for name, value in settings.items()}
    _check_known(settings, [one.model for one in candidates])
    presets = {name for one in candidates for name in _settings_of(one.model).presets}
    if preset is not None and (preset := preset.strip().lower()) not in presets:
        raise unknown_name("preset", preset, presets, "" if presets else "None of these models has one.")
    ready, labels = [], Counter[str]()
    for one in candidates:
        labels[one.label] += 1
        one = replace(
            one,
            label=one.label if labels[one.label] == 1 else f"{one.label} ({labels[one.label]})",
            settings={k: v for k, v in settings.items() if k in _fields(one.model)} | dict(one.settings),
            preset=preset if preset in _settings_of(one.model).presets else None,
            task=task,
        )
        try:
            one.build()
        except NeuralCFError as error:
            named = str(error).startswith(one.model)
            raise NeuralCFError(str(error) if named else f"{one.label}: {error}") from None
        ready.append(one)
    return sorted(ready, key=lambda one: not one.is_baseline)


def preset_notes(candidates: Iterable[Candidate], preset: str | None) -> list[str]:
    """Says which models have settings, and none from this preset."""
    lacking = dict.fromkeys(
        one.model for one in candidates if preset and not one.preset and _fields(one.model)
    )
    return [f"No {preset} preset exists for {', '.join(lacking)}, so our defaults apply."] if lacking else []


def _settings_of(model: str) -> type[Settings]:
    return (_Biases if model == _Biases.name else model_class(model)).Settings


def _fields(model: str) -> set[str]:
    return set(_settings_of(model).model_fields)


def _check_known(settings: Iterable[str], models: Sequence[str]) -> None:
    known = sorted(set().union(*map(_fields, models)))
    for name in settings:
        if name in (*OF_THE_RUN, "preset"):
            raise NeuralCFError(f"{name} is not a model's setting. Give --{name}.")
        if name not in known:
            remedy = (
                f"None of {', '.join(dict.fromkeys(models))} has it; 'neuralcf info NAME' lists settings."
            )
            raise unknown_name("setting", name, known, remedy)
