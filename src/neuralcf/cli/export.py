"""The command `neuralcf export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from neuralcf.cli import flags
from neuralcf.cli.output import print_json, say
from neuralcf.cli.paths import check_output_path
from neuralcf.core.errors import counted


def export(
    model: flags.ModelFile,
    output: Annotated[Path, Option("-o", "--output", metavar="FILE.onnx", help="The ONNX file to write.")],
    as_json: flags.Json = False,
) -> None:
    """Export a model as an ONNX file.

    The file runs in ONNX Runtime, and holds the user and item ids. 'neuralcf info' shows which models can be
    exported.
    """
    check_output_path(output, model)

    from neuralcf.recommender.load import load

    loaded = load(model)
    summary = loaded.export(output)
    if as_json:
        print_json(summary | {"output": output})
        return
    size = f"{counted(summary['users'], 'user')} and {counted(summary['items'], 'item')}"
    say(f"Exported {summary['model']} with {size} to {output} ({counted(summary['bytes'], 'byte')}).")
