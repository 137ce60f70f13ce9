"""Check output paths before the work starts, so that an output never replaces an input."""

import glob
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.files import check_writable
from neuralcf.core.urls import is_database

if TYPE_CHECKING:
    from neuralcf.io.tables.databases import DatabaseTable


def check_output_path(output: Path, *inputs: object, flag: str = "-o") -> None:
    """Refuse an output that cannot be written, or that is one of the inputs.

    `inputs` are paths, globs and names of data sets. Anything else among them is ignored.
    """
    check_writable(output)
    if not output.exists():
        return
    for source in inputs:
        if (
            isinstance(source, str | Path)
            and not is_database(source)
            and any(map(output.samefile, _input_files(str(source))))
        ):
            raise NeuralCFError(
                f"Cannot write {output}: this command reads that file. Give {flag} another path."
            )


def rows_target(output: str | None, table: str | None, *inputs: object) -> "Path | DatabaseTable | None":
    """Return where rows are to be written, if anywhere. What can be is checked before the work."""
    if is_database(output) != bool(table):
        raise NeuralCFError(
            "A database needs both -o URL and --table NAME. The URL starts with postgresql:// or sqlite:///."
        )
    if output is None:
        return None
    from neuralcf.io.tables.databases import DatabaseTable
    from neuralcf.io.write import check_output

    if table:
        return DatabaseTable(output, table)
    check_output_path(Path(output), *inputs)
    check_output(output)
    return Path(output)


def paths_in(options: dict[str, object]) -> list[object]:
    """Return the tables that the reading options name."""
    return [options.get("item_features"), options.get("user_features")]


def _input_files(source: str) -> Iterator[Path]:
    """Return the existing files that a path, a glob or the name of a data set stands for."""
    from neuralcf.io.datasets import named

    path = Path(source).expanduser()
    files = [path, *map(Path, glob.glob(str(path), recursive=True))]  # noqa: PTH207  (it may be absolute)
    if path.is_dir():
        files += path.rglob("*")
    if source in named.SETS:
        files += (named.data_folder() / source).glob("*")
    return filter(Path.exists, files)
