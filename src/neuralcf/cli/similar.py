"""neuralcf similar"""

from typing import Annotated

from typer import Option

from neuralcf.cli import flags
from neuralcf.cli.paths import rows_target
from neuralcf.cli.startup import paused_gc
from neuralcf.core.errors import NeuralCFError


def similar(
    model: flags.ModelFile,
    item: Annotated[
        list[str] | None, Option("--item", metavar="ID", help="Items like this one. Repeatable.")
    ] = None,
    user: Annotated[
        list[str] | None, Option("--user", metavar="ID", help="Users like this one. Repeatable.")
    ] = None,
    all_items: Annotated[bool, Option("--all", help="For every item.")] = False,
    all_users: Annotated[bool, Option("--all-users", help="For every user.")] = False,
    k: Annotated[int, Option("-k", metavar="N", help="The most in a list.")] = 10,
    only: flags.Only = None,
    exclude: flags.Exclude = None,
    only_file: flags.OnlyFile = None,
    exclude_file: flags.ExcludeFile = None,
    filter: flags.Filter = None,
    max_per: flags.MaxPer = None,
    output: flags.RowsFile = None,
    table: flags.TableName = None,
    threads: flags.Threads = None,
    as_json: flags.Json = False,
) -> None:
    """List the items most like an item, or the users most like a user."""
    if (bool(item), bool(user), all_items, all_users).count(True) != 1:
        raise NeuralCFError(
            "Say what to compare, with exactly one of --item ID, --user ID, --all, --all-users."
        )
    target = rows_target(output, table, model, only_file, exclude_file)

    with paused_gc():
        from neuralcf.cli.rows import output_rows
        from neuralcf.io.id_lists import gather_ids
        from neuralcf.recommender.load import load
        from neuralcf.recommender.request import Request
        from neuralcf.recommender.similar import similar_tables

        loaded = load(model).fitted
    request = Request(
        k=k,
        only=gather_ids(loaded.data, "item", only, only_file),
        exclude=gather_ids(loaded.data, "item", exclude, exclude_file),
        filter=filter or None,
        max_per=max_per or None,
    )
    output_rows(
        similar_tables(loaded, item or None, user or None, all_users, request, threads), target, as_json
    )
