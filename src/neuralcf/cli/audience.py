"""The command `neuralcf audience`."""

from typing import Annotated, Any

from typer import Option

from neuralcf.cli import flags
from neuralcf.cli.output import tell
from neuralcf.cli.paths import rows_target
from neuralcf.recommender.request import Request


@flags.takes_request
def audience(
    model: flags.ModelFile,
    item: Annotated[
        list[str], Option("--item", metavar="ID", help="The item whose audience to find. Repeatable.")
    ],
    k: Annotated[int, Option("-k", metavar="N", help="The number of users to list for each item.")] = 10,
    output: flags.RowsFile = None,
    table: flags.TableName = None,
    threads: flags.Threads = None,
    as_json: flags.Json = False,
    **fields: Any,
) -> None:
    """List the users who are most likely to want an item.

    Use it to choose the recipients of a campaign. Unlike the scores of 'recommend', these can be compared
    between users.
    """
    target = rows_target(output, table, model)

    from neuralcf.cli.rows import output_lists
    from neuralcf.recommender.executor import Executor
    from neuralcf.recommender.load import load

    executor, request = Executor(load(model).fitted, threads), Request(k=k, **fields)
    if not output_lists(executor.audience(item, request), target, as_json, executor.access(request)):
        tell("The audience is empty, because --seen leaves out every user.")
