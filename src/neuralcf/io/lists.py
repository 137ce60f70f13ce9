"""Read ready-made lists for an evaluation: another system's rankings, and the NCF authors' negatives."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neuralcf.core.errors import NeuralCFError, log, some
from neuralcf.core.files import read_lines
from neuralcf.data.schema import Schema
from neuralcf.data.vocabulary import Vocabulary
from neuralcf.io.datasets import named
from neuralcf.io.names import match_column
from neuralcf.io.read import read_pairs

_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".parquet", ".jsonl", ".json", ".xlsx", ".gz", ".zst", ".zip"}
_LINE = re.compile(r"\(([^,]+),([^)]+)\)\s(.+)")


class GivenLists(NamedTuple):
    """The entries of some lists, each with its place from 0 in its user's list."""

    users: Vocabulary
    items: Vocabulary
    user: np.ndarray
    item: np.ndarray
    place: np.ndarray

    def top(self, users: np.ndarray, k: int) -> np.ndarray:
        """Return the first k items of some users' lists, padded with -1."""
        lists, shown = np.full((len(self.users), min(k, self.place.max() + 1)), -1), self.place < k
        lists[self.user[shown], self.place[shown]] = self.item[shown]
        return lists[users]


def holds_table(path: str | Path) -> bool:
    """Return whether a path is a folder or is named like a table, and so is not a model file."""
    return Path(path).suffix.lower() in _TABLE_SUFFIXES or Path(path).is_dir()


def read_lists(source: Any, threads: int | None) -> GivenLists:
    """Read lists in order of their `rank` or else of their `score`. An item that is repeated counts once."""
    pairs = read_pairs(source, Schema(), threads=threads)
    columns = [str(name) for name in pairs.table.columns]
    name = match_column("rank", columns) or match_column("score", columns)
    if name is None:
        raise NeuralCFError(f"Lists need the columns user, item and rank. These have {some(columns, 12)}.")
    order = pd.to_numeric(pairs.table.iloc[:, columns.index(name)], errors="coerce").to_numpy(
        float, na_value=np.nan
    )
    filled = (pairs.users != "") & (pairs.items != "")
    if not filled.any() or np.isnan(order[filled]).any():
        raise NeuralCFError(f"Lists need at least one row, and a number in every cell of {name!r}.")
    if not match_column("rank", columns):
        log.info(f"The lists have no rank, so the highest {name} comes first.")
        order = -order
    rows = pd.DataFrame({"user": pairs.users, "item": pairs.items, "order": order})[filled]
    rows = rows.sort_values("order", kind="stable").drop_duplicates(["user", "item"])
    (user, users), (item, items) = (pd.factorize(rows[side]) for side in ("user", "item"))
    place = rows.groupby("user").cumcount().to_numpy()
    return GivenLists(
        Vocabulary(users.to_numpy(object)), Vocabulary(items.to_numpy(object)), user, item, place
    )


def read_negatives(source: str | Path) -> dict[tuple[str, str], list[str]]:
    """Return the negatives of each (user, item), from a file or from a named data set that has one.

    A line of a `.negative` file is `(user,item)` and then that case's negatives.
    """
    path = named.negatives(str(source)) if named.is_name(source) else Path(source)
    cases = {}
    for number, line in enumerate(read_lines(path), 1):
        if match := _LINE.fullmatch(line.strip()):
            cases[match[1].strip(), match[2].strip()] = match[3].split()
        elif line.strip():
            raise NeuralCFError(
                f"{path}, line {number}: expected '(user,item)' and then its negatives, found {line[:40]!r}."
            )
    return cases
