"""Lists for every user, written by several processes as the parts of one Parquet data set."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from neuralcf.core.checksummed import checksum
from neuralcf.core.errors import NeuralCFError, file_error
from neuralcf.core.files import atomic_write, remove_leftovers
from neuralcf.core.spelling import option
from neuralcf.io.write import write_table
from neuralcf.recommender.executor import Executor
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.load import load
from neuralcf.recommender.ranked import as_frame
from neuralcf.recommender.request import Request
from neuralcf.recommender.storage import members
from neuralcf.training.distributed.group import ProcessGroup
from neuralcf.training.distributed.launch import process_group

_PARTS = "part-?????-of-?????.parquet"


def write_parts(
    path: Path,
    model: FittedModel,
    request: Request,
    folder: Path,
    workers: int | None,
    threads: int | None,
    device: str,
) -> int:
    """Write every user's list into a folder, and return the number of rows. `model` is the one at `path`."""
    if folder.exists() and not folder.is_dir():
        raise NeuralCFError(
            f"Workers write a folder of Parquet parts, and {folder} is a file. "
            f"Give {option('output')} another path."
        )
    remove_leftovers(folder / _PARTS, is_pattern=True)  # no worker writes before all have agreed
    try:
        with process_group(workers, device, _load_and_write, path, request, folder, threads) as group:
            return _write(group, model, request, folder, threads)
    finally:
        if workers:  # after an error or Ctrl-C, the others were killed as they wrote
            remove_leftovers(folder / _PARTS, is_pattern=True)


def _load_and_write(
    group: ProcessGroup, path: Path, request: Request, folder: Path, threads: int | None
) -> None:
    _write(group, load(path).fitted, request, folder, threads)


def _write(
    group: ProcessGroup, model: FittedModel, request: Request, folder: Path, threads: int | None
) -> int:
    """Write this worker's part. Once all parts are written, they replace those of an earlier run."""
    states = members.store(model, None, None).states
    learned = [checksum(model.data.digest, state) for state in states.values()]
    group.require_same({"model": learned, "options": checksum(repr(request), {})})
    own = replace(
        request, user=np.array_split(model.data.users.ids[~model.data.is_guest], group.size)[group.rank]
    )
    executor, rows = Executor(model, group.worker.threads(threads), str(group.device)), 0

    def counted() -> Iterator[pd.DataFrame]:
        nonlocal rows
        for part in executor.recommend(own):
            table = as_frame(part.columns())
            rows += len(table)
            yield table

    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise file_error("write", folder, error) from None
    ending = f"-of-{group.size:05}.parquet"
    with atomic_write(folder / f"part-{group.rank:05}{ending}", executor.access(request)) as temporary:
        write_table(counted(), temporary)
        total = sum(group.all_gather(rows))
    for part in folder.glob(_PARTS):
        if not part.name.endswith(ending):
            part.unlink(missing_ok=True)
    group.all_gather(None)
    return total
