"""The command `neuralcf recommend`."""

import atexit
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from neuralcf.cli import flags
from neuralcf.cli.output import tell
from neuralcf.cli.paths import check_output_path, rows_target
from neuralcf.core.device import require_torch
from neuralcf.core.errors import NeuralCFError
from neuralcf.core.urls import is_database
from neuralcf.core.workers import is_distributed, is_main_process
from neuralcf.recommender.request import Request

if TYPE_CHECKING:
    from neuralcf.recommender.executor import Executor
    from neuralcf.recommender.fitted import FittedModel


@flags.takes_request
def recommend(
    model: flags.ModelFile,
    user: Annotated[
        list[str] | None, Option("--user", metavar="ID", help="Recommend for this user. Repeatable.")
    ] = None,
    user_file: Annotated[
        Path | None,
        Option(
            "--user-file",
            metavar="FILE",
            help="Recommend for the users in a file, which has one id on each line.",
        ),
    ] = None,
    everyone: Annotated[bool, Option("--all", help="Recommend for every user that the model knows.")] = False,
    k: Annotated[int, Option("-k", metavar="N", help="The number of items in each list.")] = 10,
    store: Annotated[
        str | None,
        Option(
            "--store",
            metavar="PATH_OR_URL",
            help="Also use the events and items in this store, as its server would. The lists are not "
            "recorded as shown.",
        ),
    ] = None,
    only_file: flags.OnlyFile = None,
    exclude_file: flags.ExcludeFile = None,
    output: flags.RowsFile = None,
    table: flags.TableName = None,
    workers: flags.Workers = None,
    threads: flags.Threads = None,
    device: flags.Device = "auto",
    as_json: flags.Json = False,
    **fields: Any,
) -> None:
    """List the best items for users.

    Say whom the lists are for with --user, --user-file or --all. For a visitor whom the model does not know,
    give --history or --basket. An unknown user gets popular items, which the 'source' column marks. With
    --workers, or under torchrun, --all writes a folder of Parquet files.
    """
    if (bool(user or fields["history"] or fields["basket"]), user_file is not None, everyone).count(
        True
    ) != 1:
        raise NeuralCFError(
            "Say who the lists are for, with exactly one of --user ID, --user-file FILE, --all, "
            "--history ITEM, --basket ITEM. A history or a basket may also go with one --user."
        )
    inputs = model, user_file, only_file, exclude_file, fields["exclude_pairs"], store
    if store is not None and is_distributed(workers):
        raise NeuralCFError("Workers cannot share a --store. Leave --workers out.")
    if not (distributed := is_distributed(workers)):
        target = rows_target(output, table, *inputs)
    elif (
        not everyone
        or output is None
        or table
        or is_database(output)
        or Path(output).suffix.lower() not in ("", ".parquet")
    ):
        raise NeuralCFError(
            "Several workers can only write every user's list, as a folder of Parquet parts. Give --all and "
            "-o FOLDER."
        )
    elif is_main_process():
        for part in Path(output).glob("part-*.parquet"):
            check_output_path(part, *inputs)

    from neuralcf.cli.rows import output_lists, say_written
    from neuralcf.io.id_lists import gather_ids
    from neuralcf.recommender.executor import Executor
    from neuralcf.recommender.storage.members import load_fitted

    loaded = load_fitted(model)
    users = gather_ids(loaded.data, "user", user, user_file)
    for name, path in (("only", only_file), ("exclude", exclude_file)):
        fields[name] = gather_ids(loaded.data, "item", fields[name], path)
    request, executor = Request(user=users, k=k, **fields), Executor(loaded, threads, device)
    if store is not None:
        executor = _following(loaded, store, threads)
    if distributed and output:
        require_torch("Sharing lists among workers")
        from neuralcf.experiments.bulk import write_parts

        rows = write_parts(model, loaded, request, Path(output), workers, threads, device)
        if is_main_process():
            say_written(rows, Path(output), as_json)
    elif not output_lists(executor.recommend(request), target, as_json, executor.access(request)):
        tell("Nothing to recommend: no item is left after --seen, --only, --exclude, --filter and --offset.")


def _following(model: "FittedModel", location: str, threads: int | None) -> "Executor":
    """Return an executor that also uses a store's events and items."""
    from neuralcf.store import open_store

    atexit.register((store := open_store(location, create=False)).close)
    from neuralcf.recommender.live.follower import Follower  # it needs the extra, which has now been checked

    return Follower(model, store).memory.executor(threads)
