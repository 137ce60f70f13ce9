"""Lists for every user, written by several processes as the parts of one Parquet data set."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neuralcf.core.errors import NeuralCFError, file_error
from neuralcf.core.files import atomic_write, remove_leftovers
from neuralcf.core.sealed import checksum
from neuralcf.data.writing import write_table
from neuralcf.models.lists import list_tables
from neuralcf.models.recommender import Recommender
from neuralcf.models.registry import load
from neuralcf.training.joining import team_for
from neuralcf.training.team import Team

_PARTS = "part-?????-of-?????.parquet"


def write_parts(
    path: Path, model: Recommender[Any], folder: Path, workers: int | None, device: str, **asked: Any
) -> int:
    """`model` is the one at `path`; `asked` are the options of `recommend`. Returns the count of rows."""
    if folder.exists() and not folder.is_dir():
        raise NeuralCFError(
            f"Workers write a folder of Parquet parts, and {folder} is a file. Give -o another path."
        )
    remove_leftovers(folder / _PARTS, is_pattern=True)  # no worker writes before all have agreed
    try:
        with team_for(workers, device, _load_and_write, path, folder, asked) as team:
            return _write(team, model, folder, asked)
    finally:
        if workers:  # after an error or Ctrl-C, the others were killed as they wrote
            remove_leftovers(folder / _PARTS, is_pattern=True)


def _load_and_write(team: Team, path: Path, folder: Path, asked: dict[str, Any]) -> None:
    _write(team, load(path), folder, asked)


def _write(team: Team, model: Recommender[Any], folder: Path, asked: dict[str, Any]) -> int:
    """No part takes its place until all are written. Then an earlier run's parts go."""
    options = {name: str(value) for name, value in asked.items() if name != "threads"}
    team.agree({"model": checksum(model.data.digest, model._state()), "options": checksum(str(options), {})})
    users, rows = np.array_split(model.data.users.ids, team.size)[team.rank], 0
    asked = asked | {"threads": team.place.threads(asked["threads"]), "device": str(team.device)}

    def counted() -> Iterator[pd.DataFrame]:
        nonlocal rows
        for table in list_tables(model, users, **asked):
            rows += len(table)
            yield table

    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise file_error("write", folder, error) from None
    ending = f"-of-{team.size:05}.parquet"
    with atomic_write(folder / f"part-{team.rank:05}{ending}") as temporary:
        write_table(counted(), temporary)
        total = sum(team.gather(rows))
    for part in folder.glob(_PARTS):
        if not part.name.endswith(ending):
            part.unlink(missing_ok=True)
    team.gather(None)
    return total
