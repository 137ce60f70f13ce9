"""neuralcf recommend"""

from pathlib import Path
from typing import Annotated

from typer import Option

from neuralcf.cli import flags
from neuralcf.cli.output import tell
from neuralcf.cli.paths import check_rows_output
from neuralcf.cli.startup import paused_gc
from neuralcf.core.errors import NeuralCFError
from neuralcf.core.workers import is_distributed, is_main_process


def recommend(
    model: flags.ModelFile,
    user: Annotated[
        list[str] | None, Option("--user", metavar="ID", help="For this user. Repeatable.")
    ] = None,
    user_file: Annotated[
        Path | None,
        Option("--user-file", metavar="FILE", help="For the users in a file, one id on each line."),
    ] = None,
    everyone: Annotated[bool, Option("--all", help="For every user that the model knows.")] = False,
    history: flags.History = None,
    k: Annotated[int, Option("-k", metavar="N", help="The most items in a list.")] = 10,
    at: flags.At = None,
    context: flags.Context = None,
    seen: flags.Seen = "exclude",
    only: Annotated[
        list[str] | None, Option("--only", metavar="ITEM", help="Choose among these items alone. Repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option("--exclude", metavar="ITEM", help="Never list this item. Repeatable.")
    ] = None,
    only_file: Annotated[
        Path | None, Option("--only-file", metavar="FILE", help="Items for --only, one id on each line.")
    ] = None,
    exclude_file: Annotated[
        Path | None,
        Option("--exclude-file", metavar="FILE", help="Items for --exclude, one id on each line."),
    ] = None,
    output: flags.RowsFile = None,
    workers: flags.Workers = None,
    threads: flags.Threads = None,
    device: flags.Device = "auto",
    as_json: flags.Json = False,
) -> None:
    """List the best items for some users, or for all.

    An unknown user gets popular items, marked as such in the 'source' column. With --workers, or under
    torchrun, --all writes a folder of Parquet parts.
    """
    if (bool(user or history), user_file is not None, everyone).count(True) != 1:
        raise NeuralCFError(
            "Say who the lists are for, with exactly one of --user ID, --user-file FILE, --all, "
            "--history ITEM. A history may also go with one --user."
        )
    if not (distributed := is_distributed(workers)):
        check_rows_output(output, model, user_file, only_file, exclude_file)
    elif not everyone or output is None or output.suffix.lower() not in ("", ".parquet"):
        raise NeuralCFError("Workers write every user's list as Parquet parts. Give --all and -o FOLDER.")

    with paused_gc():
        from neuralcf.cli.rows import output_rows, say_written
        from neuralcf.io.id_lists import gather_ids
        from neuralcf.recommender.recommend import recommendation_tables
        from neuralcf.recommender.request import Request
        from neuralcf.recommender.storage.members import load_for_lists

        loaded = load_for_lists(
            model, known_users_only=bool(user) and not history and device in ("auto", "cpu")
        )
    request = Request(
        user=gather_ids(loaded.data, "user", user, user_file),
        history=history or None,
        k=k,
        at=at,
        context=flags.key_values("--context", context),
        seen=seen,
        only=gather_ids(loaded.data, "item", only, only_file),
        exclude=gather_ids(loaded.data, "item", exclude, exclude_file),
    )
    if distributed and output:
        from neuralcf.experiments.bulk import write_parts

        rows = write_parts(model, loaded, request, output, workers, threads, device)
        if is_main_process():
            say_written(rows, output, as_json)
    elif not output_rows(recommendation_tables(loaded, request, threads, device), output, as_json):
        tell("Nothing to recommend: no item is left after --seen, --only and --exclude.")
