"""The reference of the command line: the commands' own help, the papers' studies and the named data sets."""

from collections.abc import Iterable
from typing import Any

import typer

from neuralcf.cli.app import build_app
from neuralcf.core.settings import as_typed
from neuralcf.experiments.papers.recipes import PAPERS
from neuralcf.io.datasets.named import SETS
from neuralcf.io.options import ReadOptions
from reference.markup import code, joined, paragraphs, prose, table


def commands() -> str:
    """Return a section for each command."""
    return joined(*(_section(name, command) for name, command in _commands().items()))


def reading_flags() -> str:
    """Return the table of the flags that every command which reads a log takes."""
    return _flag_table(filter(_is_for_reading, _commands()["train"].params))


def studies() -> str:
    """Return the table of the studies that `reproduce` runs."""
    rows = (
        [code(name), code(study.name), prose(study.question), study.data, _runs(study.runs)]
        for name, paper in PAPERS.items()
        for study in paper.studies
    )
    return table(["Paper", "Study", "Question", "Data", "Runs"], rows)


def data_set_files() -> str:
    """Return the table of the files that each named data set's folder holds."""
    rows = (
        [code(name), code(*filter(None, (one.train, one.test, one.negatives, one.items and one.items.file)))]
        for name, one in SETS.items()
    )
    return table(["Folder", "Files"], rows)


def _commands() -> dict[str, Any]:
    group: Any = typer.main.get_command(build_app())
    return group.commands


def _section(name: str, command: Any) -> str:
    arguments = (_argument(one) for one in command.params if one.param_type_name == "argument")
    reading = [one.opts[0] for one in command.params if _is_for_reading(one)]
    others = [one for one in command.params if not _is_for_reading(one)]
    takes_all = len(reading) == len(ReadOptions.model_fields)
    return joined(
        f"## {name}",
        f"```text\n{' '.join(['neuralcf', name, *arguments, '[OPTIONS]'])}\n```",
        paragraphs(command.help),
        _flag_table(others if takes_all else command.params),
        "It also takes the [reading flags](#reading-flags)." if takes_all else "",
        paragraphs(command.epilog),
    )


def _is_for_reading(parameter: Any) -> bool:
    return parameter.name in ReadOptions.model_fields


def _argument(parameter: Any) -> str:
    name = (parameter.metavar or parameter.name.upper()).strip("[]")
    return name if parameter.required else f"[{name}]"


def _flag_table(parameters: Iterable[Any]) -> str:
    return table(["Flag", "Meaning"], ([_spelling(one), _meaning(one)] for one in parameters))


def _spelling(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return code(_argument(parameter))
    *others, last = (*parameter.opts, *parameter.secondary_opts)
    return code(*others, f"{last} {parameter.metavar or ''}".strip())


def _meaning(parameter: Any) -> str:
    sentences = [prose(parameter.help)]
    if parameter.required and parameter.param_type_name == "option":
        sentences.append("Required.")
    elif parameter.default is not None and not isinstance(parameter.default, bool):
        sentences.append(f"Default: {code(parameter.default)}.")
    if parameter.envvar:
        sentences.append(f"{code(parameter.envvar)} also sets it.")
    return " ".join(sentences)


def _runs(runs: list[Any]) -> str:
    """Return the models of a study, and the values that it tries for each setting."""
    tried: dict[str, dict[str, None]] = {}
    for run in runs:
        for name, value in run.varied.items():
            tried.setdefault(name, {})[as_typed(value)] = None
    models = code(*dict.fromkeys(run.model for run in runs))
    return "; ".join([models, *(f"{code(name)} {', '.join(values)}" for name, values in tried.items())])
