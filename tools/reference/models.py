"""The reference of the built-in models: their docstrings, settings, search ranges, presets and grids."""

import inspect
from typing import Any

import neuralcf
from neuralcf.core.settings import Grid, as_typed
from neuralcf.models.registry import BUILT_IN, scorer_class
from reference.markup import code, joined, paragraphs, prose, table


def models() -> str:
    """Return a section for each model."""
    return joined(*(_section(name, class_name) for name, (_, class_name) in BUILT_IN.items()))


def _section(name: str, class_name: str) -> str:
    scorer, described = scorer_class(name), neuralcf.info(name)
    ranges, grids = scorer.Settings.search_ranges(), scorer.Settings.grids
    choices = {one["name"]: one["choices"] for one in described["settings"]}
    rows = (
        [
            code(setting),
            code(as_typed(scorer.Settings.default(setting))),
            prose(field.description)
            + (f" One of {code(*choices[setting])}." if choices.get(setting) else ""),
            _range(ranges.get(setting)),
        ]
        for setting, field in scorer.Settings.model_fields.items()
    )
    abilities = f" Abilities: {code(*described['abilities'])}." if described["abilities"] else ""
    return joined(
        f"## {name}",
        paragraphs(inspect.getdoc(scorer)),
        f"Class: `neuralcf.{class_name}`.{abilities}",
        table(["Setting", "Default", "Meaning", "`tune` tries"], rows),
        *(_preset(preset, values, grids.get(preset)) for preset, values in described["presets"].items()),
    )


def _range(search: dict[str, Any] | None) -> str:
    if search is None:
        return ""
    if "choices" in search:
        return code(*map(as_typed, search["choices"]))
    return f"{search['low']:.2g} to {search['high']:g}{' times the default' if 'relative' in search else ''}"


def _preset(name: str, values: dict[str, Any], grid: Grid | None) -> str:
    settings = code(*(f"{setting}={as_typed(value)}" for setting, value in values.items()))
    axes = "; ".join(_axis(*axis) for axis in (grid or {}).items())
    return f"**Preset `{name}`** sets {settings}." + (f" With it, `tune` tries {axes}." if axes else "")


def _axis(names: str | tuple[str, ...], values: tuple[Any, ...]) -> str:
    """Return one axis of a grid. An axis may move several settings together."""
    if isinstance(names, str):
        return f"{code(names)} at {', '.join(map(as_typed, values))}"
    points = (" and ".join(map(as_typed, point)) for point in values)
    return f"{' and '.join(map(code, names))} at {', '.join(points)}"
