"""Find the test rows that a model has already learned, which would flatter it if they were scored.

A test row counts as learned if a training row has the same user, item and type of event, and also:

- the same time, if the logs have times or a column of positions;
- or else the same rating and context, if ratings are predicted;
- or else the same session and context, if the logs have sessions.

With none of these, a learned row looks like a repeat of its pair, which matters only where repeats are
targets. Such rows are scored, unless they are far more common than repeats within the training rows. In that
case they are left out if one log holds nearly all of the other, and otherwise the evaluation is refused.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from neuralcf.core.errors import NeuralCFError, counted
from neuralcf.core.spelling import either, option
from neuralcf.data.interactions import Interactions
from neuralcf.data.vocabulary import UNKNOWN

_FEWEST_EXCESS_ROWS, _LEAST_EXCESS_SHARE, _LEAST_ODDS_RATIO = 20, 0.05, 4
"""How far a test log's repeats must exceed those expected, before they are taken for learned rows."""
_NEARLY_ALL = 0.95


def without_learned_rows(
    test: Interactions, logs: Sequence[Interactions], *, predicts_ratings: bool, scores_repeats: bool
) -> Interactions:
    """Return the test rows that are in none of these training logs, and refuse if there are none.

    `scores_repeats` says whether a pair that a model has already would be a target.
    """
    learned = np.any([_learned_rows(train, test, predicts_ratings, scores_repeats) for train in logs], axis=0)
    if not learned.any():
        return test
    if learned.all():
        split = either("neuralcf.split", "'neuralcf split'")
        holder = "the model" if len(logs) == 1 else "one model or the other"
        raise NeuralCFError(
            f"Nothing to score: every test row is already in {holder}. "
            f"Train on one part of {split} and evaluate on the other."
        )
    return test.take(~learned)


def _learned_rows(
    train: Interactions, test: Interactions, predicts_ratings: bool, scores_repeats: bool
) -> np.ndarray:
    """Return a mask of the rows of `test` that `train` holds too.

    A row is identified by its user, its item and its time, or else the rating to predict or its session.
    Without any of these it looks just like a repeat of its pair, and is judged with all the other rows.
    """
    fields = {
        "user": (train.user, train.users.indices(test.users.ids)[test.user]),
        "item": (train.item, train.items.indices(test.items.ids)[test.item]),
    }
    if train.event is not None and test.event is not None:
        fields["event"] = train.event, test.event
    if _has_stated_times(train) and _has_stated_times(test):
        assert train.time is not None and test.time is not None
        overlapping = train.time >= test.time.min(initial=np.iinfo(np.int64).max)
        own, asked = _row_numbers(fields | {"time": (train.time, test.time)}, overlapping)
        return np.isin(asked, own)

    fields |= _situation(train, test)
    if predicts_ratings and train.rating is not None and test.rating is not None:
        own, asked = _row_numbers(fields | {"rating": (train.rating, test.rating)})
        return np.isin(asked, own)
    if train.sessions is not None and test.sessions is not None:
        assert train.session is not None
        sessions = np.append(train.sessions.indices(test.sessions.ids), UNKNOWN)[test.session]
        own, asked = _row_numbers(fields | {"session": (train.session, sessions)})
        return np.isin(asked, own) & (sessions != UNKNOWN)
    if not scores_repeats:
        return np.zeros(len(test), bool)
    is_known = (fields["user"][1] != UNKNOWN) & (fields["item"][1] != UNKNOWN)
    return _copied_rows(*_row_numbers(fields), int(is_known.sum()))


def _has_stated_times(data: Interactions) -> bool:
    """Return whether a log's times are its own, and not just the numbers of its rows."""
    return data.time is not None and not (data.schema.is_order and data.schema.time_col is None)


def _situation(train: Interactions, test: Interactions) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the clock times and the context columns that both logs have."""
    fields = {}
    if train.clock is not None and test.clock is not None:
        fields["clock"] = train.clock, test.clock
    if train.context is not None and test.context is not None:
        for name in train.context.columns.keys() & test.context.columns.keys():
            fields[f"context {name}"] = train.context.columns[name].values, test.context.columns[name].values
    return fields


def _row_numbers(
    fields: dict[str, tuple[np.ndarray, np.ndarray]], training_rows: np.ndarray | slice = slice(None)
) -> tuple[np.ndarray, np.ndarray]:
    """Number the training rows and the test rows, so that rows which agree in all fields share a number."""
    table = pd.DataFrame(
        {name: np.concatenate([own[training_rows], asked]) for name, (own, asked) in fields.items()}
    )
    numbers = table.groupby(list(table), dropna=False, sort=False).ngroup().to_numpy()
    first_asked = len(numbers) - len(fields["user"][1])
    return numbers[:first_asked], numbers[first_asked:]


def _copied_rows(own: np.ndarray, asked: np.ndarray, known_rows: int) -> np.ndarray:
    """Return a mask of the test rows that copy training rows, judged by the counts of equal rows.

    By Good and Turing's estimate, a held-out row repeats a training row about as often as one training row
    repeats another. With far more repeats than that, the logs share rows. If either log holds nearly all of
    the other, the shared rows are clear. Otherwise they are not, and the test log is refused.
    """
    copies = np.bincount(own, minlength=asked.max(initial=0) + 1)
    repeats, expected = int((copies[asked] > 0).sum()), float((copies[own] > 1).mean())
    excess = repeats - expected * known_rows
    if excess < max(_FEWEST_EXCESS_ROWS, _LEAST_EXCESS_SHARE * known_rows) or (
        repeats * (1 - expected) < _LEAST_ODDS_RATIO * expected * (known_rows - repeats)
    ):
        return np.zeros(len(asked), bool)
    is_copy = pd.Series(asked).groupby(asked).cumcount().to_numpy() < copies[asked]
    if is_copy.sum() < _NEARLY_ALL * min(known_rows, len(own)):
        raise NeuralCFError(
            f"The model has the user and item of {repeats:,} of the {counted(len(asked), 'test row')}, far "
            "more than its own log repeats. With no times, a row that it has learned cannot be told from a "
            f"repeat. Give both logs a {option('time_col')}, or score new pairs alone with "
            f"{option('seen', 'exclude')}."
        )
    return is_copy
