"""What all the models of a comparison share: the two parts of the data, and the rules of scoring."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError, log
from neuralcf.data.interactions import Interactions
from neuralcf.data.schema import TEST_SIZE
from neuralcf.data.splits import split, split_method
from neuralcf.io.datasets import named
from neuralcf.io.read import read, read_like

_FOR_BOTH_PARTS = ("where", "sep", "encoding", "format", "time_format", "timezone")
_HELD_OUT = {
    "time": "the latest {:g}% of the rows",
    "last": "each user's last rows",
    "random": "{:g}% of each user's items, drawn at random",
    "row": "{:g}% of the rows, drawn at random",
}
_VALIDATED = {"time": "by time", "last": "as each user's last", "random": "at random", "row": "by row"}


@dataclass(frozen=True)
class Parts:
    name: str
    train: Interactions
    test: Interactions
    source: str
    """Where the test rows come from: `split`, `official` or `given`."""
    by: str
    """How they were held out, or seem to have been. Validation rows are held out the same way."""
    description: str


@dataclass(frozen=True)
class Contest:
    parts: Parts
    metric: str
    """The one that orders the models."""
    ks: tuple[int, ...]
    seen: str = "exclude"
    sampled: int | str | Path | None = None
    seed: int = 0

    @property
    def rates(self) -> bool:
        return "@" not in self.metric

    @cached_property
    def activity(self) -> np.ndarray:
        """For each user of the training part, their distinct positives; last, a 0 for an unknown user."""
        return np.append(self.parts.train.activity, 0)


def named_set(data: Any) -> named.NamedSet | None:
    return named.SETS.get(data) if named.is_name(data) else None


def read_parts(
    data: Any,
    test: Any,
    by: str | None,
    test_size: float | None,
    seed: int,
    threads: int | None,
    reading: Mapping[str, Any],
) -> Parts:
    """The test rows are `test`, or a named set's own unless a split is asked for, or else split off."""
    splits = by is not None or test_size is not None
    if test is not None and splits:
        raise NeuralCFError("Give either --test, or --by and --test-size to split DATA, not both.")
    name, whole = _name(data), read(data, threads=threads, **reading)
    official = test is None and (entry := named_set(data)) is not None and entry.test is not None
    if test is not None or (official and not splits):
        options = {} if isinstance(test, Interactions) else reading
        options = {option: value for option, value in options.items() if option in _FOR_BOTH_PARTS}
        train, later = whole, read_like(data if official else test, whole.schema, threads=threads, **options)
        source, by = "official" if official else "given", _seeming_method(train, later)
        rows = f"the official test part of {name}" if official else _name(test)
    else:
        source, by, size = "split", split_method(whole, by), TEST_SIZE if test_size is None else test_size
        train, later = split(whole, by, size, seed=seed)
        rows = _HELD_OUT[by].format(100 * size) + (", and not the official test part" if official else "")
    if not train.matrix.nnz:
        raise NeuralCFError("No training row counts as a like. Lower --min-rating, or check the weights.")
    description = f"Test rows: {rows}. Validation rows come from the training part, {_VALIDATED[by]}."
    log.info(description)
    return Parts(name, train, later, source, by, description)


def _name(source: Any) -> str:
    return str(source) if isinstance(source, str | Path) else "the given table"


def _seeming_method(train: Interactions, test: Interactions) -> str:
    """The kind of split that would give these two parts."""
    if train.time is None or test.time is None or not len(train) or not len(test):
        return "random"
    if test.time.min() >= train.time.max():
        return "time"
    latest = np.full(len(train.users) + 1, np.iinfo(np.int64).min)
    np.maximum.at(latest, train.user, train.time)
    return "last" if (test.time >= latest[train.users.indices(test.users.ids)[test.user]]).all() else "random"
