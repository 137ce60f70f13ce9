"""The protocol of a comparison: its split into training and test rows, and its rules of scoring."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError, counted, log
from neuralcf.core.spelling import either, option
from neuralcf.core.urls import without_passwords
from neuralcf.data.interactions import Interactions
from neuralcf.data.schema import TEST_SIZE
from neuralcf.data.splits import split_log, split_method
from neuralcf.evaluation.learned import without_learned_rows
from neuralcf.io.checks import check_later_log
from neuralcf.io.datasets import named
from neuralcf.io.read import read_for_model, read_log
from neuralcf.models.ratings import every_rating
from neuralcf.recommender.fit import no_likes

_TEST_READ_OPTIONS = ("where", "sep", "encoding", "format", "quotes", "time_format", "timezone")
"""The reading options that apply to the test rows too. Their columns follow the training part's schema."""
_TEST_ROW_PHRASES = {
    "time": "the latest {:g}% of the rows",
    "last": "each user's last rows",
    "random": "{:g}% of each user's items, drawn at random",
    "row": "{:g}% of the rows, drawn at random",
}
_VALIDATION_PHRASES = {
    "time": "by time",
    "last": "as each user's last",
    "random": "at random",
    "row": "by row",
}


@dataclass(frozen=True)
class Split:
    """A log's training and test rows, and where they came from."""

    name: str
    """The name of the log, for messages."""
    train: Interactions
    test: Interactions
    source: str
    """Where the test rows come from: `split`, `official` or `given`."""
    by: str
    """How the test rows were held out, or seem to have been. Validation rows are held out the same way."""
    description: str


@dataclass(frozen=True)
class Protocol:
    """An evaluation protocol. `seen`, `sampled`, `seed` and `replay` are as in `neuralcf.evaluate`."""

    split: Split
    metric: str
    """The metric that orders the models."""
    ks: tuple[int, ...]
    """The list lengths that were asked for."""
    seen: str = "exclude"
    sampled: int | str | Path | None = None
    seed: int = 0
    replay: bool = False
    has_fixed_split: bool = False
    """Whether a paper fixes the split, so that the user has no option that changes it."""

    @property
    def predicts_ratings(self) -> bool:
        """Whether models are scored by the errors of their ratings, and not by their lists."""
        return "@" not in self.metric

    @cached_property
    def learned(self) -> Interactions:
        """The training rows as the models read them. A model of ratings learns from the low ones too."""
        return every_rating(self.split.train) if self.predicts_ratings else self.split.train

    @cached_property
    def activity(self) -> np.ndarray:
        """Each training user's number of distinct items learned from, and then 0 for a cold user's index."""
        return np.append(self.learned.activity, 0)

    def way_to_more_test_rows(self) -> str | None:
        """Return the advice that gives this comparison more test rows, or None if nothing can."""
        if self.has_fixed_split:
            return None
        if self.split.source == "given":
            return "give test rows for more users"
        if self.split.source == "official" or self.split.by == "last":
            return f"hold out more rows with {option('by', 'random')} and {option('test_size', 0.2)}"
        return f"raise {option('test_size')}"

    @property
    def is_random(self) -> bool:
        """Whether the seed draws the test rows, or the negatives that they are ranked against."""
        draws_rows = self.split.source == "split" and self.split.by in ("random", "row")
        return draws_rows or isinstance(self.sampled, int)


def named_set(data: Any) -> named.NamedSet | None:
    """Return the data set that `data` names, or None if it is a file or a table."""
    return named.SETS.get(data) if named.is_name(data) else None


def read_split(
    data: Any,
    test: Any,
    by: str | None,
    test_size: float | None,
    seed: int,
    threads: int | None,
    reading: Mapping[str, Any],
) -> Split:
    """Read a log, and find its test rows.

    They are `test` if that is given. Otherwise they are a named set's official test part, unless it has none
    or `by` or `test_size` asks for a split: then they are split off the log.
    """
    asks_for_split = by is not None or test_size is not None
    if test is not None and asks_for_split:
        raise NeuralCFError(
            f"Give either {option('test')}, or {option('by')} and {option('test_size')} to split "
            f"{either('data', 'DATA')}, not both."
        )
    name = _display_name(data)
    whole = read_log(data, threads=threads, **reading)
    data_set = named_set(data)
    has_official = test is None and data_set is not None and data_set.test is not None
    if test is not None or (has_official and not asks_for_split):
        options = {key: value for key, value in reading.items() if key in _TEST_READ_OPTIONS}
        if isinstance(test, Interactions):
            options = {}
        train = whole
        test_part = read_for_model(data if has_official else test, whole.schema, threads=threads, **options)
        check_later_log(test_part, train)
        source = "official" if has_official else "given"
        by = _infer_split_method(train, test_part)
        test_rows = f"the official test part of {name}" if has_official else _display_name(test)
    else:
        source = "split"
        by = split_method(whole, by)
        size = TEST_SIZE if test_size is None else test_size
        train, test_part = split_log(whole, by, size, seed)
        test_rows = _TEST_ROW_PHRASES[by].format(100 * size)
        if has_official:
            test_rows += ", and not the official test part"
    if not train.matrix.nnz:
        raise no_likes()
    description = (
        f"Test rows: {test_rows}. Validation rows come from the training part, {_VALIDATION_PHRASES[by]}."
    )
    log.info(description)
    return Split(name, train, test_part, source, by, description)


def without_training_rows(split: Split, *, predicts_ratings: bool, scores_repeats: bool) -> Split:
    """Return the split without those of its given test rows that are training rows too."""
    if split.source != "given":
        return split
    test = without_learned_rows(
        split.test, [split.train], predicts_ratings=predicts_ratings, scores_repeats=scores_repeats
    )
    if len(test) == len(split.test):
        return split
    log.info(
        note
        := f"Left out {counted(len(split.test) - len(test), 'test row')} that the training rows hold too."
    )
    return replace(split, test=test, description=f"{split.description} {note}")


def _display_name(source: Any) -> str:
    return without_passwords(str(source)) if isinstance(source, str | Path) else "the given table"


def _infer_split_method(train: Interactions, test: Interactions) -> str:
    """Return the kind of split that would give these two parts: `time`, `last` or `random`."""
    if train.time is None or test.time is None or not len(train) or not len(test):
        return "random"
    if train.schema.is_order and not train.schema.time_col:
        return "last"  # each file numbers its own rows
    if train.has_dates and test.time.min() >= train.time.max():
        return "time"
    last_train_time = np.full(len(train.users) + 1, np.iinfo(np.int64).min)  # the extra one is for cold users
    np.maximum.at(last_train_time, train.user, train.time)
    test_users = train.users.indices(test.users.ids)[test.user]
    return "last" if (test.time >= last_train_time[test_users]).all() else "random"
