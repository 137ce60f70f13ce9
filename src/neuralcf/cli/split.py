"""The command `neuralcf split`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from neuralcf.cli import flags
from neuralcf.cli.output import print_json, print_table, say
from neuralcf.cli.paths import check_output_path, paths_in
from neuralcf.core.errors import NeuralCFError, file_error
from neuralcf.core.files import atomic_write
from neuralcf.data.schema import TEST_SIZE

_COUNTS = ("rows", "users", "items")
_REMEDY = "Leave its rows out with --where, or call neuralcf.split in Python and write Parquet."


@flags.reads_tables()
def split(
    data: flags.Data,
    output: Annotated[
        Path, Option("-o", "--output", metavar="DIR", help="The folder for train.csv and test.csv.")
    ],
    by: Annotated[str | None, flags.split_option("--by", "Which rows go to test.csv.")] = None,
    test_size: Annotated[
        float,
        Option(
            "--test-size", metavar="X", help="The share to hold out for testing. '--by last' does not use it."
        ),
    ] = TEST_SIZE,
    seed: flags.Seed = 0,
    threads: flags.Threads = None,
    as_json: flags.Json = False,
    **reading: Any,
) -> None:
    """Split a log into train.csv and test.csv.

    Train on the first file, and give the second to 'neuralcf evaluate'. Both keep the log's columns and its
    order of rows.
    """
    from neuralcf.data.splits import split_mask, split_method
    from neuralcf.io.inputs import access_of
    from neuralcf.io.read import read_with_rows
    from neuralcf.io.write import write_table

    paths = {part: output / f"{part}.csv" for part in ("train", "test")}
    parts: dict[str, dict[str, Any]] = {}
    with _output_folder(output), ExitStack() as files:  # neither file takes its place until both are written
        for path in paths.values():
            check_output_path(path, data, *paths_in(reading))
        log, rows = read_with_rows(data, threads=threads, **reading)
        access = access_of(data)
        by = split_method(log, by)
        test = split_mask(log, by, test_size, seed)
        for (part, path), mask in zip(paths.items(), (~test, test), strict=True):
            temporary = files.enter_context(atomic_write(path, access))
            write_table(rows.filter(mask), temporary, schema=log.schema, remedy=_REMEDY)
            events = log.take(mask).compact(keep_items=False)
            users, items = events.shape
            parts[part] = {"output": path, "rows": len(events), "users": users, "items": items}
    if as_json:
        print_json({"by": by} | parts)
        return
    say(f"Split by {by}.")
    table = [[str(part["output"]), *(f"{part[count]:,}" for count in _COUNTS)] for part in parts.values()]
    print_table(["file", *_COUNTS], table, figures=True)


@contextmanager
def _output_folder(path: Path) -> Iterator[None]:
    """Create a folder and its parents, and afterwards remove those new ones that are still empty."""
    if path.exists() and not path.is_dir():
        raise NeuralCFError(f"{path} is a file. Give -o a folder, for train.csv and test.csv.")
    created = [folder for folder in (path, *path.parents) if not folder.exists()]
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise file_error("create", path, error) from None
    try:
        yield
    finally:
        with suppress(OSError):
            for folder in created:
                folder.rmdir()
