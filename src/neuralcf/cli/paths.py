"""Output paths are checked before the work starts, and an output never replaces an input."""

import glob
from collections.abc import Iterator
from pathlib import Path

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.files import check_writable


def check_target(output: Path, *inputs: object, flag: str = "-o") -> None:
    """`inputs` are paths, globs and data set names; anything else among them is passed over."""
    check_writable(output)
    if not output.exists():
        return
    for source in inputs:
        if isinstance(source, str | Path) and any(map(output.samefile, _files_of(str(source)))):
            raise NeuralCFError(
                f"Cannot write {output}: this command reads that file. Give {flag} another path."
            )


def check_rows_target(output: Path | None, *inputs: object) -> None:
    """The same for a table, whose format must be known too."""
    from neuralcf.io.write import check_output

    if output is not None:
        check_target(output, *inputs)
        check_output(output)


def paths_in(options: dict[str, object]) -> list[Path]:
    """The files that reading options name."""
    return [value for value in options.values() if isinstance(value, Path)]


def _files_of(source: str) -> Iterator[Path]:
    from neuralcf.io.datasets import named

    path = Path(source).expanduser()
    files = [path, *map(Path, glob.glob(str(path), recursive=True))]  # noqa: PTH207  (it may be absolute)
    if source in named.SETS:
        files += (named.data_folder() / source).glob("*")
    return filter(Path.exists, files)
