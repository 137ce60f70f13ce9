"""Read `--config FILE.toml`, whose values stand in for flags that the command line does not give."""

import tomllib
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

from neuralcf.core.errors import NeuralCFError, unknown_name
from neuralcf.core.files import read_lines

COMMANDS = ("train", "update", "tune", "evaluate", "compare")
_ASSIGNMENTS = ("settings", "vary")


def config_path(args: list[str]) -> str | None:
    """Return the file that a command line's last `--config` names, if any."""
    if args[0] not in COMMANDS:
        return None
    following = [after for before, after in pairwise(args) if before == "--config"]
    return next(
        reversed(following + [arg.partition("=")[2] for arg in args if arg.startswith("--config=")]), None
    )


def read_config(path: str, name: str, command_named: Callable[[str], Any]) -> dict[str, Any]:
    """Return a file's values for one command's parameters: its top-level keys, and then that command's table.

    Every key is checked, those in the tables of other commands too.
    """
    try:
        document = tomllib.loads("\n".join(read_lines(path)))
    except tomllib.TOMLDecodeError as error:
        raise NeuralCFError(f"{path} is not valid TOML: {error}.") from None
    tables = {key: document.pop(key) for key in COMMANDS if isinstance(document.get(key), dict)}
    values = _by_parameter(path, document, name, command_named(name))
    for other, table in tables.items():
        own = _by_parameter(path, table, other, command_named(other))
        if other == name:
            if "settings" in values and "settings" in own:
                own["settings"] = values["settings"] + own["settings"]
            values |= own
    return values


def _by_parameter(path: str, table: Mapping[str, Any], name: str, command: Any) -> dict[str, Any]:
    parameters = {
        spelling.lstrip("-").replace("_", "-"): parameter
        for parameter in command.params
        for spelling in (
            parameter.name,
            *(flag for flag in (*parameter.opts, *parameter.secondary_opts) if flag.startswith("--")),
        )
        if parameter.name != "config"
    }
    values = {}
    for key, value in table.items():
        name_of_flag = key.lower().replace("_", "-")
        if (parameter := parameters.get(name_of_flag)) is None:
            remedy = (
                f"'neuralcf {name} --help' lists the flags. Put a flag of another command under that "
                "command's table, such as [train]."
            )
            raise NeuralCFError(f"{path}, for {name}: {unknown_name('key', key, parameters, remedy)}")
        if f"--{name_of_flag}" in parameter.secondary_opts and isinstance(value, bool):
            if not value:
                continue
            value = False  # `no-gate = true` switches `gate` off
        if isinstance(value, dict) and parameter.name in _ASSIGNMENTS:
            value = [f"{setting}={_as_text(one)}" for setting, one in value.items()]
        entries = value if isinstance(value, list) else [value]
        if any(isinstance(one, dict | list) for one in entries) or (
            isinstance(value, list) and not parameter.multiple
        ):
            raise NeuralCFError(
                f"{path}: {key} takes {'a list of values' if parameter.multiple else 'one value'}."
            )
        values[parameter.name] = list(map(_as_text, entries)) if parameter.multiple else _as_text(value)
    return values


def _as_text(value: Any) -> str:
    """Return a value as it would be typed."""
    if isinstance(value, list):
        return ",".join(map(_as_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
