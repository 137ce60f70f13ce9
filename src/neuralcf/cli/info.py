"""The command `neuralcf info`."""

from collections.abc import Mapping
from typing import Annotated, Any

from typer import Argument, Option

from neuralcf.cli import flags, reports
from neuralcf.cli.output import print_json, print_table, say
from neuralcf.core.errors import NeuralCFError, counted
from neuralcf.core.settings import as_typed
from neuralcf.models.overview import overview


def info(
    subject: Annotated[
        str | None, Argument(metavar="MODEL|NAME", help="A model file, or a model's name such as neumf.")
    ] = None,
    as_config: Annotated[
        bool,
        Option(
            "--as-config",
            help="Print a TOML file with which 'neuralcf train --config' repeats a saved model's training.",
        ),
    ] = False,
    as_json: flags.Json = False,
) -> None:
    """Describe the available models, or a model file.

    With no argument, it lists the models. Given a model's name, it lists that model's settings. Given a file,
    it shows the model's data, settings and validation scores.
    """
    if as_config:
        from neuralcf.recommender.load import info

        if subject is None or as_json:
            raise NeuralCFError("--as-config needs a saved model, and cannot be combined with --json.")
        print(info(subject, as_config=True), end="")
        return
    if subject is None:
        description = overview()
    else:
        from neuralcf.recommender.load import info

        description = info(subject)
    if as_json:
        print_json(description)
    elif "models" in description:
        _print_models(description["models"])
    elif "networks" in description:
        _print_blend(description)
    elif "presets" in description:
        _print_settings(description)
    else:
        _print_saved(description)


def _print_models(models: list[dict[str, Any]]) -> None:
    """Print the table of all models."""
    rows = [[model["name"], model["summary"], ", ".join(model["abilities"])] for model in models]
    print_table(["model", "what it is", "abilities"], rows)
    say()
    say("The default, auto, is blend. With --task ratings or a preset, it is the blend's network alone.")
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
    say("Change a setting with -s KEY=VALUE. A value of auto is chosen from the data during training.")
    for name, values in description["presets"].items():
        say(f"--preset {name}: {_format_assignments(values)}")


def _print_blend(description: Mapping[str, Any]) -> None:
    """Print the blend's own setting, and the names of those that it passes to its network."""
    members = next(setting for setting in description["settings"] if setting["name"] == "members")
    say(f"{description['name']}: {description['summary']}.")
    say()
    print_table(["setting", "default", "meaning"], [["members", "auto", members["help"]]])
    say()
    examples = {
        "-s members=auto,sasrec": "adds sasrec to the members that are chosen for the log",
        "-s members=trend,next": "blends the network with only these two members",
        "-s trend=false": (
            "removes trend from both the network and the blend; repeats=false does the same for repeats"
        ),
    }
    print_table(["", ""], examples.items())
    say()
    say("The network is context-ncf if the log has times, context or features, and otherwise neumf.")
    say("Every other setting is passed to the network. 'neuralcf info NETWORK' describes those settings.")
    say()
    networks = description["networks"]
    shared = [name for name in next(iter(networks.values())) if all(name in own for own in networks.values())]
    rows = {"either": shared} | {
        network: [name for name in own if name not in shared] for network, own in networks.items()
    }
    print_table(["network", "settings"], [[network, ", ".join(names)] for network, names in rows.items()])


def _print_saved(description: Mapping[str, Any]) -> None:
    """Print a saved model's data, settings and validation scores."""
    preset = f" (preset {description['preset']})" if description["preset"] else ""
    stopped = ", interrupted" if description["interrupted"] else ""
    meanings = [f"{name}:{meaning}" for name, meaning in description["columns"]["event_meanings"].items()]
    columns = description["columns"] | {"event_meanings": meanings}
    facts = {
        "model": description["model"] + preset,
        "model_id": description["model_id"],
        "data": f"{reports.size_of(description)}, {counted(description['events'], 'event')}",
        "columns": _format_assignments(
            {name: v for name, v in columns.items() if v not in (None, {}, []) and v is not False}
        ),
        "parameters": f"{description['parameters']:,}",
        "settings": _format_assignments(description["settings"]) or "none",
        "training": f"{counted(len(description['epochs']), 'epoch')}, seed {description['seed']}{stopped}",
    }
    lineage = description["lineage"] or {"training": {"options": {}}}
    filters = lineage["training"]["options"] | (lineage.get("update") or {}).get("options", {})
    known = {
        "last event": description["last_event"],
        "source": lineage["training"].get("source"),
        "where": filters.get("where"),
        "release": lineage.get("release"),
        "updates": description["update"] and f"{description['update']['number']:,}",
        "updated from": lineage.get("updated_from"),
    }
    facts |= {name: str(value) for name, value in known.items() if value}
    print_table(["", ""], facts.items())
    reports.print_validation(description)


def _format_assignments(values: Mapping[str, Any]) -> str:
    """Return the values as KEY=VALUE words, as -s takes them."""
    return " ".join(f"{name}={as_typed(value)}" for name, value in values.items())
