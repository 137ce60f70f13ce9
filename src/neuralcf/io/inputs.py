"""Find the files behind a source, so that an output does not replace them or get wider permissions."""

import glob
import os
from functools import reduce
from operator import and_
from pathlib import Path

from neuralcf.core.access import PRIVATE, PUBLIC, Access
from neuralcf.core.urls import is_database, sqlite_file


def input_files(source: object) -> list[Path]:
    """Return the files that a path, a glob, a folder, a SQLite URL or the name of a data set stands for."""
    from neuralcf.io.datasets import named

    if not isinstance(source, str | os.PathLike):
        return []
    name = os.fspath(source)
    if is_database(name):
        database = sqlite_file(name)
        files = [] if database is None else [Path(f"{database}{end}") for end in ("", "-wal", "-journal")]
    else:
        path = Path(os.path.expanduser(name))  # noqa: PTH111  (`Path` raises if `~someone` is no user)
        files = [path, *map(Path, glob.glob(str(path), recursive=True))]  # noqa: PTH207  (it may be absolute)
        if path.is_dir():
            files += path.rglob("*")
        if name in named.SETS:
            files += (named.data_folder() / name).glob("*")
    return [file for file in files if os.path.isfile(file)]  # noqa: PTH113  (it never raises)


def access_of(*sources: object) -> Access:
    """Return who may read all of these sources. A source with no file is private, and None is ignored."""
    each = [
        list(map(Access.of, input_files(source))) or [PRIVATE] for source in sources if source is not None
    ]
    return reduce(and_, (access for accesses in each for access in accesses), PUBLIC)
