"""The Typer app, and the dispatch of a command line to its command."""

from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from typing import Annotated, Any

import typer

from neuralcf.cli.config import config_path, read_config
from neuralcf.cli.paths import configured_by
from neuralcf.core.errors import NeuralCFError
from neuralcf.core.workers import torchrun_worker

COMMANDS = (
    "demo",
    "inspect",
    "train",
    "recommend",
    "predict",
    "similar",
    "audience",
    "explain",
    "update",
    "split",
    "evaluate",
    "compare",
    "reproduce",
    "tune",
    "serve",
    "results",
    "export",
    "info",
)
"""Each command is the function NAME of the module `neuralcf.cli.NAME`. To add one, list it here."""

_DISTRIBUTED_COMMANDS = ("train", "recommend")
_COMMANDS_WITH_SETTINGS = ("train", "compare", "tune")
_COMMANDS_WITH_DATA = ("inspect", "train", "update", "split", "evaluate", "compare", "tune")
_UsageError: Any = typer.BadParameter.__base__  # Click's, of which some releases of Typer carry a copy


def build_app(commands: Iterable[str] = COMMANDS) -> typer.Typer:
    """Return an app with these commands. Only their modules are imported."""
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,  # plain help: Rich's takes as long to import as everything else together
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_root)
    for name in commands:
        command = getattr(import_module(f"neuralcf.cli.{name}"), name)
        # Click wraps a summary that it is given, and cuts short one that it derives.
        app.command(short_help=(command.__doc__ or "").partition("\n")[0])(command)
    return app


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print(f"neuralcf {version('neuralcf')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Train a recommender on a log of user-item events, and use it.

    Start with 'neuralcf demo', which needs no data. 'neuralcf COMMAND --help' describes a command.

    \b
    neuralcf demo
    neuralcf train purchases.csv -o shop.ncf
    neuralcf recommend shop.ncf --user 12347
    """


def _command_named(name: str) -> Any:
    group: Any = typer.main.get_command(build_app([name]))
    return group.commands[name]


def dispatch(args: list[str]) -> None:
    """Parse the arguments and run the command.

    Typer's own entry point is not used, since it would choose how errors end.
    """
    command = args[0]
    if torchrun_worker() is not None and command not in _DISTRIBUTED_COMMANDS:
        raise NeuralCFError(
            f"Only 'train' and 'recommend --all' can run on several workers. Run {command} without torchrun."
        )
    # The general help, and the suggestion for a misspelt command, need every command.
    group = typer.main.get_command(build_app([command] if command in COMMANDS else COMMANDS))
    defaults = {} if (path := config_path(args)) is None else read_config(path, command, _command_named)
    # Settings are merged one by one, and the last value of each wins.
    args = [command, *(f"--set={setting}" for setting in defaults.pop("settings", ())), *args[1:]]
    try:
        with (
            suppress(typer.Exit),
            configured_by(path),
            group.make_context("neuralcf", args, default_map={command: defaults}) as context,
        ):
            group.invoke(context)
    except _UsageError as error:
        path = f"neuralcf {command}" if command in COMMANDS else "neuralcf"
        hint = _usage_hint(command, error)
        raise NeuralCFError(f"{error.format_message()}\n{hint}See '{path} --help'.") from None


def _usage_hint(command: str, error: Exception) -> str:
    """Return advice on the two commonest slips: a setting given as a flag, and a glob the shell expanded."""
    if command in _COMMANDS_WITH_SETTINGS and type(error).__name__ == "NoSuchOption":
        return "A model's settings are given as -s KEY=VALUE. "
    if command in _COMMANDS_WITH_DATA and "extra argument" in str(error):
        return "To read several files, give their folder, or one pattern in quotes such as 'logs/*.csv'. "
    return ""
