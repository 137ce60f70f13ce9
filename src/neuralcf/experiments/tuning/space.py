"""The settings that a search may try: the ranges declared beside a model, or a grid."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.settings import Grid, Settings, as_typed, rounded, setting_name, varied_values
from neuralcf.data.interactions import Interactions
from neuralcf.models.closed_form import Solved
from neuralcf.recommender.recommender import Recommender

Point = dict[str, float]
"""For each axis, a number in its range, or the position of one of its choices."""
_OF_THE_SCORE = ("task", "stop_on")


@dataclass(frozen=True)
class Axis:
    names: tuple[str, ...]
    """One setting, or several that move together."""
    choices: tuple[tuple[Any, ...], ...] = ()
    low: float = 1.0
    high: float = 1.0
    relative: bool = False
    """Whether `low` and `high` are multiples of the default."""

    @property
    def key(self) -> str:
        return "+".join(self.names)

    @property
    def ordered(self) -> bool:
        values = [choice[0] for choice in self.choices]
        return all(isinstance(value, Real) for value in values) and values == sorted(values)

    def values(self, place: float) -> dict[str, Any]:
        chosen = self.choices[int(place)] if self.choices else (rounded(place),)
        return dict(zip(self.names, chosen, strict=True))


class Space:
    """Turns points into settings for one model and one log."""

    def __init__(
        self,
        model: Recommender[Any],
        data: Interactions,
        fixed: Mapping[str, Any],
        vary: Mapping[str, Sequence[Any]],
    ) -> None:
        self.kind, self.preset, self.data, self.fixed = type(model), model.preset, data, dict(fixed)
        self.defaults, self.is_grid = self.resolved({}), bool(vary or self.preset)
        if vary:
            self.axes = [self._given(name, values) for name, values in vary.items()]
            self._check_given()
            return
        axes = self._of_grid() if self.preset else self._of_ranges()
        self.axes = [axis for axis in axes if not self.fixed.keys() & axis.names]
        self.axes = [axis for axis in self.axes if self._can_matter(axis)]
        if not self.axes:
            why = "-s fixes all that it would search" if axes else "it has no setting to search"
            raise NeuralCFError(f"There is nothing to tune in {model.name}: {why}. Use 'neuralcf train'.")

    def model(self, values: Mapping[str, Any]) -> Recommender[Any]:
        return self.kind(preset=self.preset, **self.fixed | dict(values))

    def resolved(self, values: Mapping[str, Any]) -> Settings:
        """Every setting, as training on these values would have it."""
        model = self.kind()
        model.settings = self.kind.Settings.make(self.fixed | dict(values), self.preset, optional=values)
        return model._resolve(model.settings, self.data)

    def values(self, point: Point | None) -> dict[str, Any]:
        """The settings to give for a point, or for the defaults. Raises if the model refuses them."""
        values: dict[str, Any] = {}
        if point is not None:
            for axis in self.axes:
                values |= {} if axis.relative else axis.values(point[axis.key])
            derived = self.resolved(values)
            for name in (axis.key for axis in self.axes if axis.relative):
                if usual := getattr(derived, name):
                    value = rounded(usual * point[name])
                    values[name] = max(round(value), 1) if isinstance(usual, int) else value
        settings = self.resolved(values)
        plain = settings.model_dump(mode="json")
        names = [*values, *self.dials(settings)]
        return {name: plain[name] for name in names if name not in settings.unused()}

    def dials(self, settings: Settings) -> tuple[str, ...]:
        """The settings that the model would search by itself, were a trial to leave them open."""
        model = self.kind()
        model.settings = settings
        return model._dials(self.data) if isinstance(model, Solved) else ()

    def origin(self) -> Point:
        """Where the defaults lie, on the axes that reach them."""
        point: Point = {}
        for axis in self.axes:
            usual = [getattr(self.defaults, name) for name in axis.names]
            if axis.choices:
                with suppress(ValueError):
                    point[axis.key] = list(map(_texts, axis.choices)).index(_texts(usual))
            elif axis.relative or (usual[0] and axis.low <= usual[0] <= axis.high):
                point[axis.key] = 1.0 if axis.relative else usual[0]
        return point

    @property
    def size(self) -> int:
        """How many points there are; 0 if an axis is continuous."""
        return math.prod(len(axis.choices) for axis in self.axes)

    def points(self) -> Iterator[Point]:
        for places in itertools.product(*(range(len(axis.choices)) for axis in self.axes)):
            yield {axis.key: place for axis, place in zip(self.axes, places, strict=True)}

    def _of_ranges(self) -> list[Axis]:
        axes = []
        for name, search in self.kind.Settings.search_ranges().items():
            if "choices" not in search:
                axes.append(Axis((name,), (), search["low"], search["high"], "relative" in search))
                continue
            choices, usual = list(search["choices"]), getattr(self.defaults, name)
            if usual is not None and as_typed(usual) not in map(as_typed, choices):
                choices = sorted([*choices, usual]) if isinstance(usual, Real) else [*choices, usual]
            axes.append(Axis((name,), tuple(zip(choices))))
        return axes

    def _of_grid(self) -> list[Axis]:
        grid: Grid | None = self.kind.Settings.grids.get(self.preset or "")
        if grid is None:
            raise NeuralCFError(
                f"The {self.preset} preset of {self.kind.name} has no grid. "
                "Give one with --vary KEY=A,B,C, or leave out --preset."
            )
        return [
            Axis((key,), tuple(zip(values))) if isinstance(key, str) else Axis(key, tuple(values))
            for key, values in grid.items()
        ]

    def _can_matter(self, axis: Axis) -> bool:
        """Whether it has an effect under the defaults, or under some other choice for one setting."""
        others = [other.values(place) for other in self.axes for place in range(len(other.choices))]
        for values in [{}, *others]:
            with suppress(NeuralCFError):
                settings = self.resolved(values)
                if axis.names[0] not in settings.unused() and (
                    not axis.relative or getattr(settings, axis.key)
                ):
                    return True
        return False

    def _given(self, typed: str, values: Sequence[Any]) -> Axis:
        name = setting_name(typed)
        if name in self.fixed or name in _OF_THE_SCORE:
            why = "-s fixes it" if name not in _OF_THE_SCORE else "all trials must be scored in one way"
            raise NeuralCFError(f"Cannot vary {name}: {why}.")
        return Axis((name,), tuple(zip(varied_values(name, values))))

    def _check_given(self) -> None:
        """Refuse a value that no combination accepts, and a setting that has an effect in none."""
        untried = {(axis.key, place): None for axis in self.axes for place in range(len(axis.choices))}
        idle = dict.fromkeys((axis.key for axis in self.axes), "")
        errors: dict[tuple[str, float], NeuralCFError] = {}
        for point in self.points():
            values = {axis.key: axis.values(point[axis.key])[axis.key] for axis in self.axes}
            try:
                unused = self.kind.Settings.make(self.fixed | values, self.preset, optional=values).unused()
            except NeuralCFError as error:
                errors = dict.fromkeys(point.items(), error) | errors
                continue
            untried = {choice: None for choice in untried if choice not in point.items()}
            idle = {name: unused[name] for name in idle if name in unused}
            if not untried and not idle:
                return
        for choice in untried:
            raise errors[choice]
        for name, reason in idle.items():
            raise NeuralCFError(f"The setting {name} would have no effect: {reason}.")


def _texts(values: Sequence[Any]) -> list[str]:
    return [as_typed(value) for value in values]
