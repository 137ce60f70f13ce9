"""The command `neuralcf audience`."""

from typing import Annotated

from typer import Option

from neuralcf.cli import flags
from neuralcf.cli.output import tell
from neuralcf.cli.paths import rows_target
from neuralcf.cli.startup import paused_gc


def audience(
    model: flags.ModelFile,
    item: Annotated[
        list[str], Option("--item", metavar="ID", help="The item to tell users about. Repeatable.")
    ],
    k: Annotated[int, Option("-k", metavar="N", help="The most users for each item.")] = 10,
    at: flags.At = None,
    context: flags.Context = None,
    seen: flags.Seen = "exclude",
    output: flags.RowsFile = None,
    table: flags.TableName = None,
    threads: flags.Threads = None,
    as_json: flags.Json = False,
) -> None:
    """List the users who are most likely to take an item."""
    target = rows_target(output, table, model)
    with paused_gc():
        from neuralcf.cli.rows import output_rows
        from neuralcf.recommender.audience import audience_tables
        from neuralcf.recommender.load import load
        from neuralcf.recommender.request import Request

        loaded = load(model).fitted
    request = Request(k=k, at=at, context=flags.key_values("--context", context), seen=seen)
    if not output_rows(
        audience_tables(loaded, item, request, threads), target, as_json, request.access(loaded.data)
    ):
        tell("Nobody to tell: no user is left after --seen.")
