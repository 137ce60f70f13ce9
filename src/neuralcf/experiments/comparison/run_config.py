"""Turn model names, settings and sweeps into a labelled list of runs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from neuralcf.core.errors import NeuralCFError, unknown_name
from neuralcf.core.settings import OF_THE_RUN, Settings, as_typed, setting_name, varied_values
from neuralcf.core.spelling import either, embedded, option
from neuralcf.experiments.auto import BLEND
from neuralcf.experiments.train import named_model
from neuralcf.models.ratings import NoResidualScorer
from neuralcf.models.registry import scorer_class
from neuralcf.recommender.recommender import Recommender, recommender_class

BASELINES = {"ranking": "popular", "ratings": "biases"}
"""For each task, the model that every comparison includes."""


@dataclass(frozen=True)
class RunConfig:
    """One run of a comparison: a model, its settings, and its label in tables."""

    label: str
    model: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    varied: Mapping[str, Any] = field(default_factory=dict)
    """The run's value in each sweep that it is part of."""
    preset: str | None = None
    task: str = "ranking"

    @property
    def is_baseline(self) -> bool:
        return self.model == BASELINES[self.task]

    def build(self) -> Recommender[Any]:
        """Return the unfitted model. Raises NeuralCFError if it refuses the settings."""
        if self.model == NoResidualScorer.name:
            return recommender_class(NoResidualScorer)()
        return named_model(self.model, self.task, self.preset, dict(self.settings))

    def for_one_epoch(self) -> "RunConfig":
        """Return the shortest run of the same model and task: its defaults, for one epoch if it has any."""
        settings = {"epochs": 1} if "epochs" in _setting_names(self.model) else {}
        return RunConfig(self.label, self.model, settings, task=self.task)


def expand_sweeps(
    models: Sequence[str], vary: Mapping[str, Any], fixed: Mapping[str, Any], network: str | None = None
) -> list[RunConfig]:
    """Return a run of each model for every combination of the varied settings that it has.

    `fixed` is only checked against `vary`: `complete_configs` applies it. Given the name of the blend's
    `network`, the blend has only that network's settings.
    """
    sweeps = {setting_name(name): varied_values(name, values) for name, values in vary.items()}
    _check_setting_names(sweeps, models, network)
    if both := sorted(set(sweeps) & set(map(setting_name, fixed))):
        raise NeuralCFError(
            f"{both[0]} is both set with {option('settings')} and varied with {option('vary')}. "
            "Give one of the two."
        )
    if "task" in sweeps:
        raise NeuralCFError(f"The two tasks have no metric in common. Give one with {option('task')}.")
    configs = []
    for model in models:
        model_sweeps = {
            name: values for name, values in sweeps.items() if name in _setting_names(model, network)
        }
        for values in product(*model_sweeps.values()):
            varied = dict(zip(model_sweeps, values, strict=True))
            label = " ".join([model, *(f"{name}={as_typed(value)}" for name, value in varied.items())])
            configs.append(RunConfig(label, model, settings=varied, varied=varied))
    return configs


def complete_configs(
    configs: Sequence[RunConfig],
    task: str,
    preset: str | None,
    settings: Mapping[str, Any],
    network: str | None = None,
) -> list[RunConfig]:
    """Return the runs ready to start, with the task's baseline first and with distinct labels.

    The preset and each setting go to the models that have them; a run's own settings take precedence. A bad
    setting is refused here, before any training. `network` is as for `expand_sweeps`.
    """
    baseline = BASELINES[task]
    if not any(config.model == baseline for config in configs):
        configs = [RunConfig(baseline, baseline), *configs]
    settings = {setting_name(name): value for name, value in settings.items()}
    _check_setting_names(settings, [config.model for config in configs], network)
    if preset is not None:
        preset = preset.strip().lower()
        presets = {name for config in configs for name in _settings_class(config.model).presets}
        if preset not in presets:
            raise unknown_name("preset", preset, presets, "" if presets else "None of these models has one.")

    completed = []
    label_counts = Counter[str]()
    for config in configs:
        label_counts[config.label] += 1
        count = label_counts[config.label]
        own = _setting_names(config.model, network)
        shared = {name: value for name, value in settings.items() if name in own}
        config = replace(
            config,
            label=config.label if count == 1 else f"{config.label} ({count})",
            settings=shared | dict(config.settings),
            preset=preset if preset in _settings_class(config.model).presets else None,
            task=task,
        )
        try:
            config.build()
        except NeuralCFError as error:
            names_model = str(error).startswith(config.model)
            raise NeuralCFError(str(error) if names_model else f"{config.label}: {embedded(error)}") from None
        completed.append(config)
    return sorted(completed, key=lambda config: not config.is_baseline)


def lacking_preset(configs: Iterable[RunConfig]) -> list[str]:
    """Return the names of the models that have settings, but whose runs start from no preset."""
    models = (config.model for config in configs if not config.preset and _setting_names(config.model))
    return list(dict.fromkeys(models))


def preset_notes(configs: Iterable[RunConfig], preset: str | None) -> list[str]:
    """Return a note that names the models that have settings but lack this preset, if there are any."""
    lacking = lacking_preset(configs) if preset else []
    return [f"No {preset} preset exists for {', '.join(lacking)}, so our defaults apply."] if lacking else []


def _settings_class(model: str) -> type[Settings]:
    return (NoResidualScorer if model == NoResidualScorer.name else scorer_class(model)).Settings


def _setting_names(model: str, network: str | None = None) -> set[str]:
    return set(_settings_class(network if network and model == BLEND else model).names())


def _check_setting_names(names: Iterable[str], models: Sequence[str], network: str | None) -> None:
    """Refuse a setting that none of the models has."""
    known = sorted({name for model in models for name in _setting_names(model, network)})
    for name in names:
        if name in (*OF_THE_RUN, "preset"):
            raise NeuralCFError(
                f"{name} is not a model's setting. Give {option(name)} as an option of its own."
            )
        if name not in known:
            info = either("neuralcf.info(NAME)", "'neuralcf info NAME'")
            remedy = f"None of {', '.join(dict.fromkeys(models))} has it; {info} lists settings."
            raise unknown_name("setting", name, known, remedy)
