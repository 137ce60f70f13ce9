"""Check output paths before the work starts, so that an output never replaces an input."""

import glob
from collections.abc import Iterator
from pathlib import Path

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.files import check_writable


def check_output_path(output: Path, *inputs: object, flag: str = "-o") -> None:
    """Refuse an output that cannot be written, or that is one of the inputs.

    `inputs` are paths, globs and names of data sets. Anything else among them is ignored.
    """
    check_writable(output)
    if not output.exists():
        return
    for source in inputs:
        if isinstance(source, str | Path) and any(map(output.samefile, _input_files(str(source)))):
            raise NeuralCFError(
                f"Cannot write {output}: this command reads that file. Give {flag} another path."
            )


def check_rows_output(output: Path | None, *inputs: object) -> None:
    """Check a table's output path, if there is one: as `check_output_path` does, and for a known format."""
    if output is None:
        return
    from neuralcf.io.write import check_output

    check_output_path(output, *inputs)
    check_output(output)


def paths_in(options: dict[str, object]) -> list[Path]:
    """Return the files that the reading options name."""
    return [value for value in options.values() if isinstance(value, Path)]


def _input_files(source: str) -> Iterator[Path]:
    """Return the existing files that a path, a glob or the name of a data set stands for."""
    from neuralcf.io.datasets import named

    path = Path(source).expanduser()
    files = [path, *map(Path, glob.glob(str(path), recursive=True))]  # noqa: PTH207  (it may be absolute)
    if source in named.SETS:
        files += (named.data_folder() / source).glob("*")
    return filter(Path.exists, files)
