"""The log that a model is to hold after an update, and how it relates to the one before."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from neuralcf.core.errors import NeuralCFError, counted, some, warn
from neuralcf.core.report import UpdateReport
from neuralcf.data.interactions import Interactions
from neuralcf.data.merging import extended, without_users
from neuralcf.data.vocabulary import Vocabulary, as_ids
from neuralcf.io.read import read_like

if TYPE_CHECKING:
    from neuralcf.recommender.recommender import Recommender


@dataclass(frozen=True)
class Before:
    data: Interactions
    """The events learned already, numbered like the new log, which starts with them."""
    users: np.ndarray
    """The old numbers of the users who stay. They come first in the new log, as do all the old items."""
    report: UpdateReport
    changed: bool
    """Whether there is anything to learn or to forget. New titles are not that."""


def next_log(
    model: Recommender[Any], source: Any, forget: Any, threads: int | None, reading: dict[str, Any]
) -> tuple[Interactions, Before]:
    if source is None and (forget is None or reading):
        raise NeuralCFError("Give DATA with the new rows, or --forget-user ID with no reading options.")
    old, gone = model.data, Vocabulary(list(dict.fromkeys(as_ids(() if forget is None else forget))))
    new = None if source is None else _new_rows(model, source, threads, reading)
    known = old.users if new is None else old.users.plus(new.users)
    if len(unknown := gone.ids[known.indices(gone.ids) < 0]):
        warn(f"Nothing to forget of {counted(len(unknown), 'unknown user')}: {some(unknown)}.")
    stays = gone.indices(old.users.ids) < 0
    whole = rest = old if stays.all() else without_users(old, stays)
    if new is not None:
        new = without_users(new, gone.indices(new.users.ids) < 0)
        new = new.compact(keep_items=old.item_features is not None and model._uses_features(model.settings))
        whole = extended(rest, new)
    if not whole.matrix.nnz:
        raise NeuralCFError(
            "Forgetting those users would leave the model with nothing. Delete its file instead."
        )
    report = UpdateReport(
        new_events=len(whole) - len(rest),
        repeated_events=0 if new is None else len(rest) + len(new) - len(whole),
        new_users=len(whole.users) - len(rest.users),
        new_items=len(whole.items) - len(old.items),
        forgotten_users=len(gone) - len(unknown),
    )
    changed = bool(report.new_events or report.new_items) or not stays.all() or _redescribed(rest, whole)
    return whole, Before(whole.take(np.arange(len(rest))), np.flatnonzero(stays), report, changed)


def _new_rows(
    model: Recommender[Any], source: Any, threads: int | None, reading: dict[str, Any]
) -> Interactions:
    old = model.data
    new = read_like(source, old.schema, part="train", threads=threads, **reading)
    if new.schema.min_rating not in (None, old.schema.min_rating):
        raise NeuralCFError("An update keeps the model's --min-rating. To change it, train again.")
    if new.rating is None and (model._rates or old.schema.min_rating is not None):
        raise NeuralCFError("The model learns from ratings, and the new rows have none. Give --rating-col.")
    for name in ("weight", *old.ATTRIBUTES):
        if getattr(new, name) is not None and getattr(old, name) is None:
            what = "weights" if name == "weight" else name.replace("_", " ")
            warn(f"The model has no {what}. To use them, train again.")
    return new


def _redescribed(old: Interactions, new: Interactions) -> bool:
    """Whether any feature differs. Labels keep their numbers, so numbers can be compared."""
    return any(
        not np.array_equal(column.values, later.columns[name].values, equal_nan=True)
        for earlier, later in ((old.item_features, new.item_features), (old.user_features, new.user_features))
        if earlier is not None and later is not None
        for name, column in earlier.columns.items()
    )
