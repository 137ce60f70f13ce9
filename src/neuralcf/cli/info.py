"""The command `neuralcf info`."""

from collections.abc import Mapping
from typing import Annotated, Any

from typer import Argument

from neuralcf.cli import flags, reports
from neuralcf.cli.output import print_json, print_table, say
from neuralcf.core.errors import counted
from neuralcf.core.settings import as_typed
from neuralcf.models.overview import overview


def info(
    subject: Annotated[
        str | None, Argument(metavar="MODEL|NAME", help="A saved model, or a model's name.")
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Describe all models, one model's settings, or a saved model."""
    if subject is None:
        description = overview()
    else:
        from neuralcf.recommender.load import info

        description = info(subject)
    if as_json:
        print_json(description)
    elif "models" in description:
        _print_models(description["models"])
    elif "presets" in description:
        _print_settings(description)
    else:
        _print_saved(description)


def _print_models(models: list[dict[str, Any]]) -> None:
    """Print the table of all models."""
    rows = [[model["name"], model["summary"], ", ".join(model["abilities"])] for model in models]
    print_table(["model", "what it is", "abilities"], rows)
    say()
    say("Train one with 'neuralcf train DATA -o MODEL -m NAME'. 'neuralcf info NAME' lists its settings.")


def _print_settings(description: Mapping[str, Any]) -> None:
    """Print one model's settings and presets."""
    say(f"{description['name']}: {description['summary']}.")
    say()
    if not description["settings"]:
        say("It has no settings.")
        return
    rows = []
    for setting in description["settings"]:
        choices = f" One of: {', '.join(map(as_typed, setting['choices']))}." if setting["choices"] else ""
        rows.append([setting["name"], as_typed(setting["default"]), setting["help"] + choices])
    print_table(["setting", "default", "meaning"], rows)
    say()
    say("Change one with -s KEY=VALUE. A value of auto follows the data.")
    for name, values in description["presets"].items():
        say(f"--preset {name}: {_format_assignments(values)}")


def _print_saved(description: Mapping[str, Any]) -> None:
    """Print a saved model's data, settings and validation scores."""
    preset = f" (preset {description['preset']})" if description["preset"] else ""
    stopped = ", interrupted" if description["interrupted"] else ""
    facts = {
        "model": description["model"] + preset,
        "data": f"{reports.size_of(description)}, {counted(description['events'], 'event')}",
        "columns": _format_assignments(
            {name: v for name, v in description["columns"].items() if v not in (None, {}, [])}
        ),
        "parameters": f"{description['parameters']:,}",
        "settings": _format_assignments(description["settings"]) or "none",
        "training": f"{counted(len(description['epochs']), 'epoch')}, seed {description['seed']}{stopped}",
    }
    if description["update"]:
        facts["updates"] = f"{description['update']['number']:,}"
    print_table(["", ""], facts.items())
    reports.print_validation(description)


def _format_assignments(values: Mapping[str, Any]) -> str:
    """Return the values as KEY=VALUE words, as -s takes them."""
    return " ".join(f"{name}={as_typed(value)}" for name, value in values.items())
