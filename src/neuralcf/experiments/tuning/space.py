"""The search space: the ranges that a model's settings declare, or a grid."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.settings import (
    Grid,
    RequestedSettings,
    Settings,
    as_typed,
    rounded,
    setting_name,
    varied_values,
)
from neuralcf.core.spelling import either, option
from neuralcf.data.interactions import Interactions
from neuralcf.models.closed_form import ClosedFormScorer
from neuralcf.ranking.scorer import Scorer
from neuralcf.recommender.fit import resolve_scorer
from neuralcf.recommender.recommender import Recommender

Point = dict[str, float]
"""A coordinate for each axis, by its key: a number in the axis's range, or the index of a choice."""
_SETTINGS_OF_THE_METRIC = ("task", "stop_on")


def train_command() -> str:
    """Return the call, or on the command line the command, that trains a model without tuning."""
    return either("neuralcf.train", "'neuralcf train'")


@dataclass(frozen=True)
class Axis:
    """One dimension of a search space: a list of choices, or else a range on a log scale."""

    names: tuple[str, ...]
    """The name of one setting, or those of several that move together."""
    choices: tuple[tuple[Any, ...], ...] = ()
    """Each choice holds a value for each of `names`."""
    low: float = 1.0
    high: float = 1.0
    relative: bool = False
    """Whether `low` and `high` are multiples of the setting's default."""

    @property
    def key(self) -> str:
        """The axis's key in a `Point`."""
        return "+".join(self.names)

    @property
    def is_ordinal(self) -> bool:
        """Whether the choices are numbers in rising order, so that neighbours are likely to score alike."""
        values = [choice[0] for choice in self.choices]
        return all(isinstance(value, Real) for value in values) and values == sorted(values)

    def values_at(self, coordinate: float) -> dict[str, Any]:
        """Return the value of each of the axis's settings at a coordinate."""
        values = self.choices[int(coordinate)] if self.choices else (rounded(coordinate),)
        return dict(zip(self.names, values, strict=True))


class SearchSpace:
    """The axes to search for one model on one log, and the mapping from points to settings.

    The axes are those of `vary` if it is given, or else the grid of the model's preset, or else the ranges
    that its settings declare. The `fixed` settings are never searched. `recorded` has the defaults of a
    resumed study, which stay in force even if this release has different defaults.
    """

    def __init__(
        self,
        model: Recommender[Any],
        data: Interactions,
        fixed: Mapping[str, Any],
        vary: Mapping[str, Sequence[Any]],
        recorded: Mapping[str, Any] | None = None,
    ) -> None:
        self.model_class = type(model)
        self.preset = model.preset
        self.data = data
        self.fixed = dict(fixed)
        self.earlier_defaults: dict[str, Any] = {}
        current = self.resolve({}).model_dump(mode="json") if recorded else {}
        self.earlier_defaults = {
            name: value
            for name, value in (recorded or {}).items()
            if name not in fixed and current.get(name, value) != value
        }
        self.defaults = self.resolve({})
        self.is_grid = bool(vary or self.preset)
        if vary:
            self.axes = [self._varied_axis(name, values) for name, values in vary.items()]
            self._check_varied_axes()
            return
        declared = self._preset_axes() if self.preset else self._range_axes()
        self.axes = [axis for axis in declared if not self.fixed.keys() & axis.names]
        self.axes = [axis for axis in self.axes if self._can_have_effect(axis)]
        if not self.axes:
            reason = "it has no setting to search"
            if declared:
                reason = f"every setting that could be searched is fixed by {option('settings')}"
            raise NeuralCFError(f"There is nothing to tune in {model.name}: {reason}. Use {train_command()}.")

    def build_scorer(self, values: Mapping[str, Any]) -> Scorer[Any]:
        """Return an unfitted scorer with these values, and the other settings resolved against the log."""
        return resolve_scorer(self.model_class.scorer_class, self._requested_settings(values), self.data)

    def resolve(self, values: Mapping[str, Any]) -> Settings:
        """Return every setting as training with these values would have it, the derived ones included."""
        return self.build_scorer(values).settings

    def _requested_settings(self, values: Mapping[str, Any]) -> RequestedSettings[Any]:
        """Validate these values on top of the preset and the fixed settings. Some may have no effect."""
        optional = self.earlier_defaults | dict(values)
        return RequestedSettings.parse(
            self.model_class.Settings, self.fixed | optional, self.preset, optional
        )

    def settings_at(self, point: Point | None) -> dict[str, Any]:
        """Return the settings to give the model at a point, or for None at the defaults.

        Settings that would have no effect are left out. Those that the model would tune by itself are
        given a value, so that a trial is a single fit. Raises NeuralCFError if the model refuses them.
        """
        values = {} if point is None else self._values_at(point)
        settings = self.resolve(values)
        dumped = settings.model_dump(mode="json")
        names = [*values, *self.self_tuned_settings(settings)]
        used = (name for name in names if name not in settings.unused())
        return {name: dumped.get(name, getattr(settings, name)) for name in used}

    def _values_at(self, point: Point) -> dict[str, Any]:
        """Return the axes' values. A relative axis scales the default that the other axes lead to."""
        values: dict[str, Any] = {}
        for axis in self.axes:
            if not axis.relative:
                values |= axis.values_at(point[axis.key])
        derived = self.resolve(values)
        for name in (axis.key for axis in self.axes if axis.relative):
            if default := getattr(derived, name):
                value = rounded(default * point[name])
                values[name] = max(round(value), 1) if isinstance(default, int) else value
        return values

    def self_tuned_settings(self, settings: Settings) -> tuple[str, ...]:
        """Return the names of the settings that the model would search by itself if they were left open."""
        scorer = self.model_class.scorer_class(settings)
        return scorer.tuned_settings(self.data) if isinstance(scorer, ClosedFormScorer) else ()

    @property
    def searched_settings(self) -> list[str]:
        """The names of the settings on all axes."""
        return [name for axis in self.axes for name in axis.names]

    def point_of(self, values: Mapping[str, Any]) -> Point:
        """Return the coordinates of the defaults with these values, on those axes that include them."""
        settings = self.resolve(values)
        point: Point = {}
        for axis in self.axes:
            own = [getattr(settings, name) for name in axis.names]
            if axis.choices:
                choices = [_as_typed(choice) for choice in axis.choices]
                if _as_typed(own) in choices:
                    point[axis.key] = choices.index(_as_typed(own))
                continue
            coordinate = own[0]
            if axis.relative:
                default = getattr(self.defaults, axis.key)
                coordinate = coordinate / default if default else 1.0
            if coordinate and axis.low <= coordinate <= axis.high:
                point[axis.key] = coordinate
        return point

    @property
    def size(self) -> int:
        """The number of points, or 0 if an axis is continuous."""
        return math.prod(len(axis.choices) for axis in self.axes)

    def grid_points(self) -> Iterator[Point]:
        """Yield every combination of choices in order, or nothing if an axis is continuous."""
        for indices in itertools.product(*(range(len(axis.choices)) for axis in self.axes)):
            yield {axis.key: index for axis, index in zip(self.axes, indices, strict=True)}

    def _range_axes(self) -> list[Axis]:
        """Return an axis for each setting that declares a range. Its default is added to its choices."""
        axes = []
        for name, search in self.model_class.Settings.search_ranges().items():
            if "choices" not in search:
                axes.append(Axis((name,), (), search["low"], search["high"], relative="relative" in search))
                continue
            choices = list(search["choices"])
            default = getattr(self.defaults, name)
            if default is not None and as_typed(default) not in _as_typed(choices):
                choices.append(default)
                if isinstance(default, Real):
                    choices.sort()
            axes.append(_choice_axis(name, choices))
        return axes

    def _preset_axes(self) -> list[Axis]:
        """Return the axes of the grid that the preset's authors searched."""
        grid: Grid | None = self.model_class.Settings.grids.get(self.preset or "")
        if grid is None:
            example = either("vary={KEY: [A, B, C]}", "--vary KEY=A,B,C")
            raise NeuralCFError(
                f"The {self.preset} preset of {self.model_class.name} has no grid. "
                f"Give one with {example}, or leave out {option('preset')}."
            )
        return [
            _choice_axis(key, values) if isinstance(key, str) else Axis(key, tuple(values))
            for key, values in grid.items()
        ]

    def _can_have_effect(self, axis: Axis) -> bool:
        """Return whether an axis matters under the defaults, or under another choice on any one axis."""
        alternatives = [other.values_at(index) for other in self.axes for index in range(len(other.choices))]
        for values in [{}, *alternatives]:
            with suppress(NeuralCFError):
                settings = self.resolve(values)
                is_used = axis.names[0] not in settings.unused()
                scales_zero = axis.relative and not getattr(settings, axis.key)
                if is_used and not scales_zero:
                    return True
        return False

    def _varied_axis(self, typed_name: str, values: Sequence[Any]) -> Axis:
        """Return the axis for one entry of `vary`."""
        name = setting_name(typed_name)
        if name in _SETTINGS_OF_THE_METRIC:
            raise NeuralCFError(f"Cannot vary {name}: all trials must be scored in the same way.")
        if name in self.fixed:
            raise NeuralCFError(f"Cannot vary {name}: it is fixed by {option('settings')}.")
        if any(map(callable, values := varied_values(name, values))):
            raise NeuralCFError(
                f"Cannot vary {name} over classes or functions, because a study cannot record code. Use "
                "compare instead."
            )
        return _choice_axis(name, values)

    def _check_varied_axes(self) -> None:
        """Refuse a value that no combination accepts, and a setting that has an effect in none."""
        unaccepted = [(axis.key, index) for axis in self.axes for index in range(len(axis.choices))]
        without_effect = dict.fromkeys((axis.key for axis in self.axes), "")  # the reason, by setting
        first_errors: dict[tuple[str, float], NeuralCFError] = {}
        for point in self.grid_points():
            values = {axis.key: axis.values_at(point[axis.key])[axis.key] for axis in self.axes}
            try:
                unused = self._requested_settings(values).values.unused()
            except NeuralCFError as error:
                first_errors = dict.fromkeys(point.items(), error) | first_errors
                continue
            unaccepted = [choice for choice in unaccepted if choice not in point.items()]
            without_effect = {name: unused[name] for name in without_effect if name in unused}
            if not unaccepted and not without_effect:
                return
        if unaccepted:
            raise first_errors[unaccepted[0]]
        name, reason = next(iter(without_effect.items()))
        raise NeuralCFError(f"The setting {name} would have no effect: {reason}.")


def _choice_axis(name: str, values: Sequence[Any]) -> Axis:
    return Axis((name,), tuple((value,) for value in values))


def _as_typed(values: Sequence[Any]) -> list[str]:
    return [as_typed(value) for value in values]
