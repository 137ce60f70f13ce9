"""The command `neuralcf similar`."""

from typing import Annotated, Any

from typer import Option

from neuralcf.cli import flags
from neuralcf.cli.paths import rows_target
from neuralcf.core.errors import NeuralCFError
from neuralcf.recommender.request import Request


@flags.takes_request
def similar(
    model: flags.ModelFile,
    item: Annotated[
        list[str] | None,
        Option("--item", metavar="ID", help="List the items most similar to this item. Repeatable."),
    ] = None,
    user: Annotated[
        list[str] | None,
        Option("--user", metavar="ID", help="List the users most similar to this user. Repeatable."),
    ] = None,
    all_items: Annotated[bool, Option("--all", help="List similar items for every item.")] = False,
    all_users: Annotated[bool, Option("--all-users", help="List similar users for every user.")] = False,
    k: Annotated[int, Option("-k", metavar="N", help="The number of entries in each list.")] = 10,
    only_file: flags.OnlyFile = None,
    exclude_file: flags.ExcludeFile = None,
    output: flags.RowsFile = None,
    table: flags.TableName = None,
    threads: flags.Threads = None,
    as_json: flags.Json = False,
    **fields: Any,
) -> None:
    """List similar items, or similar users."""
    if (bool(item), bool(user), all_items, all_users).count(True) != 1:
        raise NeuralCFError(
            "Say what to compare, with exactly one of --item ID, --user ID, --all, --all-users."
        )
    target = rows_target(output, table, model, only_file, exclude_file)

    from neuralcf.cli.rows import output_lists
    from neuralcf.io.id_lists import gather_ids
    from neuralcf.recommender.executor import Executor
    from neuralcf.recommender.load import load

    loaded = load(model).fitted
    for name, path in (("only", only_file), ("exclude", exclude_file)):
        fields[name] = gather_ids(loaded.data, "item", fields[name], path)
    lists = Executor(loaded, threads).similar(
        "user" if user or all_users else "item", user or item or None, Request(k=k, **fields)
    )
    output_lists(lists, target, as_json)
