"""The commands. To add one, write its function and list it here."""

from contextlib import suppress
from typing import Annotated, Any

import typer

from neuralcf.cli import (
    compare,
    demo,
    evaluate,
    explain,
    export,
    info,
    predict,
    recommend,
    reproduce,
    serve,
    similar,
    split,
    train,
    tune,
    update,
)
from neuralcf.core.errors import NeuralCFError
from neuralcf.core.workers import torchrun_worker

COMMANDS = (
    demo.demo,
    train.train,
    recommend.recommend,
    predict.predict,
    similar.similar,
    explain.explain,
    update.update,
    split.split,
    evaluate.evaluate,
    compare.compare,
    reproduce.reproduce,
    tune.tune,
    serve.serve,
    export.export,
    info.info,
)
_UsageError: Any = typer.BadParameter.__base__  # Click's, of which some releases of Typer carry a copy

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,  # plain help: Rich's takes as long to import as everything else together
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in COMMANDS:
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"neuralcf {version('neuralcf')}")
        raise typer.Exit


@app.callback()
def neuralcf(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Turn a log of who did what into recommendations.

    \b
    neuralcf demo
    neuralcf train purchases.csv -o shop.ncf
    neuralcf recommend shop.ncf --user 12347
    """


def run(args: list[str]) -> None:
    """Parse and run. Typer's own entry point is not used, since it would choose how errors end."""
    if torchrun_worker() is not None and args[0] not in ("train", "recommend"):
        raise NeuralCFError(
            f"Only train and recommend --all are shared among workers. Run {args[0]} without torchrun."
        )
    group = typer.main.get_command(app)
    try:
        with suppress(typer.Exit), group.make_context("neuralcf", args) as context:
            group.invoke(context)
    except _UsageError as error:
        path = f"neuralcf {args[0]}" if args[0] in (command.__name__ for command in COMMANDS) else "neuralcf"
        raise NeuralCFError(
            f"{error.format_message()}\n{_hint(args[0], error)}See '{path} --help'."
        ) from None


def _hint(command: str, error: Exception) -> str:
    """For the two commonest slips: a setting given as a flag, and a glob that the shell expanded."""
    if command in ("train", "compare", "tune") and type(error).__name__ == "NoSuchOption":
        return "A model's settings are given as -s KEY=VALUE. "
    if command in ("train", "update", "split", "evaluate", "compare", "tune") and "extra argument" in str(
        error
    ):
        return "To read several files, give one pattern in quotes, such as 'logs/*.csv'. "
    return ""
