"""Make one table of several files, so that no row is lost or read twice.

The files of a glob, a folder or an archive are read in order of name, and must have the same columns. A
folder named `key=value` adds a column. In a folder or an archive, these are skipped: hidden files,
documentation, Spark's markers and temporary files, and tables of other things, such as the items.

The source is refused if it holds any of these. Remove the file, or give a glob that leaves it out.

- A file or a sheet that seems to hold rows of the log under another header, or under none.
- An empty file, unless a `_SUCCESS` marker is beside it.
- A copy of another file. A copy is known by its name, such as `log.csv.bak`, or because nine in ten of its
  first 200 rows are among the other file's.

A Delta, Iceberg or Hudi table is refused too, because its files still hold removed rows. Export its current
rows to Parquet.
"""

import glob
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from neuralcf.core.errors import NeuralCFError, some, warn
from neuralcf.io.tables.containers import SourceFile
from neuralcf.io.tables.header import HeaderHints
from neuralcf.io.tables.table import Part

_REMEDY = "Remove it, or give a pattern that matches only the files to read, such as 'logs/*.csv'."
_ENDINGS = (
    r"(\.(csv|tsv|txt|jsonl?|parquet|xlsx|gz|bz2|xz|zst|zip|tmp|old|save)"
    r"|[ ._-]+(bak|backup|orig|copy)([ ._-]?\d)*|~)+$"
)
"""The endings by which a file's name differs from that of its backup, or of its copy in another format."""
_LEAST_IDS, _LEAST_ROWS = 20, 8
"""The number of distinct ids in a column, or of rows shared by two files, that cannot be a coincidence."""


def table_parts(
    name: str, files: list[SourceFile], opened: Callable[[SourceFile], Part], expected: HeaderHints
) -> list[Part]:
    """Open those of a source's files that belong to its table."""
    if len(files) == 1 and files[0].name == str(Path(name)):
        return [opened(files[0])]
    for file in files:
        if len(files) > 1 and not file.is_finished and not file.path.stat().st_size:
            raise NeuralCFError(f"{file.name} is empty, as after a failed export. {_REMEDY}")
    parts = [replace(opened(one), partitions=_partitions(one)) for one in files if one.path.stat().st_size]
    if not parts:
        raise NeuralCFError(f"{files[0].name if len(files) == 1 else name} has no rows.")
    wanted = [part for part in parts if part.headed and expected.is_header(part.columns)]
    if 0 < len(wanted) < len(parts) and not glob.has_magic(name):
        others, main = [part for part in parts if part not in wanted], wanted[0]
        if part := next((part for part in others if _may_continue(part, main, expected)), None):
            raise NeuralCFError(
                f"{part.name} has {f'the columns {some(part.columns)}' if part.headed else 'no header'}, "
                f"but {main.name} has {some(main.columns)}. "
                f"If it is part of the same table, give it the same header. Otherwise {_REMEDY.lower()}"
            )
        warn(
            f"Skipped {some([part.name for part in others])}, because the columns that are needed are "
            "missing there."
        )
        parts = wanted
    _refuse_copies(parts)
    return parts


def _partitions(file: SourceFile) -> dict[str, str]:
    """Return the values of the folders above a file that are named `key=value`, as Hive writes them.

    DuckDB's `hive_partitioning` would overwrite a file's own column, and sees only a working copy's path.
    """
    pairs = re.findall(r"([^/=]+)=([^/]*)/", Path(file.name).as_posix())
    return {unquote(key): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs}


def _may_continue(part: Part, main: Part, expected: HeaderHints) -> bool:
    """Return whether a file without the expected header may be a part of the table, or a failed part."""
    cells, main_cells = part.first_rows(), main.first_rows()
    if Path(part.name).suffix == Path(main.name).suffix and not (part.headed and any(cells.values())):
        return True
    needed = [name for name in main.columns if not expected.is_header([*set(main.columns) - {name}])]
    shared = [name for name in cells if name in main_cells]
    if len(shared) == 1 and shared[0] in needed:  # a table with a row for each id describes users or items
        ids, least = cells[shared[0]], _LEAST_IDS * (len(cells) == len(main_cells))
        if least <= len(set(ids)) == len(ids):
            return False
    return Counter(_kind(main_cells[name]) for name in needed) <= Counter(map(_kind, cells.values()))


def _kind(cells: list[str]) -> tuple[bool, ...]:
    """Return whether most of a column's cells have a digit, a letter and a space."""
    filled = [cell for cell in cells if cell]
    found = (sum(bool(re.search(mark, cell)) for cell in filled) for mark in (r"\d", r"[^\W\d]", " "))
    return tuple(2 * count > len(filled) for count in found)


def _refuse_copies(parts: list[Part]) -> None:
    """Refuse a file that is named as another's copy, or whose first rows are nearly all another's too."""
    by_stem: dict[str, int] = {}
    by_row: dict[int, int] = {}
    sizes = []
    for at, part in enumerate(parts):
        cells = {name.lower(): column for name, column in part.first_rows().items()}
        counts = Counter(zip(*(cells[name] for name in sorted(cells)), strict=True))
        rows = [hash((*part.partitions.items(), row, n)) for row in counts for n in range(counts[row])]
        sizes.append(len(rows))
        twin = by_stem.setdefault(re.sub(_ENDINGS, "", part.name, flags=re.IGNORECASE), at)
        for other, shared in Counter(by_row.setdefault(row, at) for row in rows).items():
            fewer, more = sorted((sizes[at], sizes[other]))
            if other != at and shared >= 0.9 * fewer and (shared >= _LEAST_ROWS or shared == more > 1):
                twin = other
        if twin != at:
            raise NeuralCFError(
                f"{part.name} looks like a copy of {parts[twin].name}: rows would count twice. {_REMEDY}"
            )
