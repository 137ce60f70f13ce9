"""An update: merge new rows into a model's log, remove forgotten users, and fit a new scorer.

- A network's new users and items start at the mean vector. A few short passes then cover all the new rows and
  a sample of the old. A very small update mostly moves its own users and items.
- A solved model, such as `ease` or `ials`, is solved again on all rows, with no search for settings.
  `popular` and `trending` count again.
- A blend first refits its weights to the new rows. It then updates its network, and fits its other members
  again.

The new rows must have the times, weights and ratings that the model learns from. `item_features`,
`user_features`, `title_col` and `text_col` add to the stored values, or replace them. A guest's earlier rows
become a user's when that user logs in within the session.

A row is skipped if the model already has an event with the same user, item, time, rating, weight, session,
type and context. Copies within one file all count, as in training. In a log with no times, a repeat purchase
looks like the first, and is skipped too.

The model's `where`, `min_user_count` and `min_item_count` apply to the new rows:

- A value that is given replaces the stored one, for later updates too. `where="true"`, or a count of 1,
  clears it.
- A stored condition that drops every row, or names a missing column, is refused. So is a log that
  `neuralcf.read` has read without the condition: give the file or the table itself.
- A count covers the model's rows and the new ones together. The rows that it drops are not kept, so let the
  exports overlap if a new item needs several nights to reach the count.

Every setting stays as it was resolved, and the stored validation score remains that of the first training.
"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from neuralcf.core.errors import NeuralCFError, counted, log, warn
from neuralcf.core.report import Forgotten, Lineage, Origin, StoreMark, UpdateReport, release
from neuralcf.core.run import Run
from neuralcf.core.spelling import option
from neuralcf.data.feedback import type_kinds
from neuralcf.data.interactions import Interactions
from neuralcf.data.merging import (
    concatenated,
    extended,
    logged_in_as,
    rows_under_new_ids,
    select_items,
    select_users,
    with_feedback_of,
    with_guests_of,
    without_items,
)
from neuralcf.data.stray_times import warn_of_stray_times
from neuralcf.data.vocabulary import GUEST_PREFIX, UNKNOWN, Vocabulary, as_ids
from neuralcf.io.checks import check_later_log
from neuralcf.io.read import read_item_table
from neuralcf.ranking.protocols import PartialFit, UpdatePlan
from neuralcf.ranking.scorer import Scorer
from neuralcf.recommender.fit import scores_cold_items
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.forgetting import forgotten_users, own_items, with_forgotten, without_forgotten
from neuralcf.recommender.indexing import with_indexes
from neuralcf.recommender.later_rows import read_later_rows, with_minimum_counts
from neuralcf.recommender.live.items import with_put_items


class StoreChanges(NamedTuple):
    """The events, items and deletions that an update reads from a store."""

    mark: StoreMark
    events: Interactions | None
    item_tables: tuple[Interactions, ...]
    removed_items: tuple[str, ...]


_MOST_LATER_ROWS = 50_000


class Changes(NamedTuple):
    """The inputs of an update: new rows, an item table, users to forget and a store's changes."""

    new: Interactions | None = None
    table: Interactions | None = None
    """The log with which a new item table was read."""
    forgotten: Forgotten | None = None
    """The record of forgotten users, with those of this update."""
    forgotten_ids: tuple[str, ...] = ()
    stored: StoreChanges | None = None

    @property
    def removed_items(self) -> tuple[str, ...]:
        return () if self.stored is None else self.stored.removed_items


class MergedLog(NamedTuple):
    """The log that a model is to hold after an update."""

    data: Interactions
    plan: UpdatePlan
    report: UpdateReport
    changed: bool
    """Whether the scorer must be updated. New titles count only for a scorer that reads text."""
    changes: Changes
    first_new: int
    """The position in `data` of the first row that the model does not hold."""


def read_changes(
    model: FittedModel,
    source: Any,
    forget: Any,
    threads: int | None,
    reading: dict[str, Any],
    paths: Iterable[Path],
    has_store: bool = False,
) -> Changes:
    """Read the new rows and the item table, if there are any. `paths` are the model's files.

    With a store, there may be nothing else, and the users to forget are left to it.
    """
    has_table = reading.get("item_features") is not None
    if source is None and not has_table and ((forget is None and not has_store) or reading):
        raise NeuralCFError(
            f"There is nothing to update. Give the new rows or {option('item_features')}. "
            f"{option('forget_user')} and {option('store')} also work alone, but then take no reading "
            "options."
        )
    new = None if source is None else _read_new_rows(model, source, threads, reading)
    table = None
    if has_table:
        table = new if new is not None else read_item_table(model.data, threads=threads, **reading)
    record, ids = model.report.forgotten, list(dict.fromkeys(as_ids(() if forget is None else forget)))
    if ids and not has_store:
        record = with_forgotten(record, ids, [model.data] if new is None else [model.data, new], paths)
    return Changes(new, table, record, tuple(ids))


def merge_log(model: FittedModel, changes: Changes) -> MergedLog:
    """Merge the new rows into the model's log, less the users to forget and the items that only they had."""
    old, new, table, stored = model.data, changes.new, changes.table, changes.stored
    scores_new_items = scores_cold_items(type(model.algorithm), model.settings, old)
    is_forgotten = np.zeros(len(old.users), bool)
    if changes.forgotten_ids:
        is_forgotten = forgotten_users(changes.forgotten, old)
    stays, moved = ~is_forgotten, None
    keeps_item = ~own_items(old, is_forgotten[old.user], scores_new_items)
    if changes.removed_items:
        is_removed = Vocabulary(changes.removed_items).indices(old.items.ids) != UNKNOWN
        old, keeps_item = old.take(~is_removed[old.item]), keeps_item & ~is_removed
    later = [] if new is None else [without_forgotten(changes.forgotten, new)]
    if stored is not None and stored.events is not None:
        old, later = with_guests_of(old, stored.events), [*later, stored.events]
    old_owners = np.full(len(old.users), "", object)
    for number, rows in enumerate(later):
        owners, new_owners = logged_in_as(old, rows)
        old_owners = np.where(is_forgotten | (old_owners != ""), old_owners, owners)
        if new_owners.any():
            rows = concatenated(select_users(rows, new_owners == ""), rows_under_new_ids(rows, new_owners))
        later[number] = without_items(rows, changes.removed_items).compact(keep_items=scores_new_items)
    if old_owners.any():
        stays, moved = stays & (old_owners == ""), rows_under_new_ids(old, old_owners)

    held = retained = select_items(old if stays.all() else select_users(old, stays), keeps_item)
    if moved is not None:
        held = extended(retained, select_items(moved, keeps_item))
    merged, given = held, 0
    for rows in later:
        rows = with_minimum_counts(rows, merged)
        merged, given = extended(with_feedback_of(merged, rows), rows), given + len(rows)
    if new is None and table is not None:
        merged = without_items(_with_new_items(model, merged, table), changes.removed_items)
    if table is not None:
        merged = _with_latest_table(merged, table)
    for put in () if stored is None else stored.item_tables:
        merged = with_put_items(_with_new_items(model, merged, put), put, learns_columns=False)
    if not (len(merged) if model.settings.predicts_ratings else merged.matrix.nnz):
        raise NeuralCFError(
            "Forgetting those users or items would leave the model with nothing. Delete its file instead."
        )

    report = UpdateReport(
        new_events=len(merged) - len(held),
        repeated_events=len(held) + given - len(merged),
        new_users=int((~merged.is_guest[len(retained.users) :]).sum()),
        new_items=len(merged.items) - len(retained.items),
        forgotten_users=sum(not user.startswith(GUEST_PREFIX) for user in changes.forgotten_ids),
    )
    changed = bool(report.new_events or report.new_items) or not (stays.all() and keeps_item.all())
    if new is not None or stored is not None:
        changed = changed or _features_differ(retained, merged)
        changed = changed or (model.algorithm.uses_content and _content_differs(retained, merged))
    warn_of_stray_times(merged, len(held))
    learned = merged.with_usual_times.take(np.arange(len(retained)))
    plan = UpdatePlan(learned, np.flatnonzero(stays), np.flatnonzero(keeps_item), model.report.seed)
    return MergedLog(merged, plan, report, changed, changes, len(held))


def _with_new_items(model: FittedModel, data: Interactions, table: Interactions) -> Interactions:
    """Return the log with those items of a table that are new, if the model can score them."""
    if (
        not scores_cold_items(type(model.algorithm), model.settings, data)
        and not model.algorithm.uses_content
    ):
        return data
    is_new = data.items.indices(table.items.ids) < 0
    return replace(data, catalog=data.catalog.extended(table.catalog.take(is_new))) if is_new.any() else data


def _with_latest_table(data: Interactions, table: Interactions) -> Interactions:
    """Return `data` with the item table of `table` as the one that filters read."""
    if table.item_features is None:
        return data
    catalog = data.catalog.with_latest_table(table.catalog)
    assert catalog.latest_table is not None
    if lacking := int((data.catalog.has_features & ~catalog.latest_table.known).sum()):
        log.info(
            f"The item table has no values for {counted(lacking, 'item')}. An item with no values meets no "
            "filter."
        )
    return replace(data, catalog=catalog).with_schema(item_table=table.schema.item_features)


def update_model(model: FittedModel, merged: MergedLog, run: Run) -> FittedModel:
    """Return a new model that has learned the merged log. The old one does not change."""
    scorer = _updated_scorer(model, merged, run) if merged.changed else model.scorer
    report = model.report.for_update(merged.report)
    report.epochs += run.epochs
    lineage = report.lineage or Lineage(release=release(), training=Origin(), fit_options={})
    origin = lineage.update if merged.changes.new is None else merged.changes.new.origin
    report.lineage = lineage.model_copy(
        update={"release": release(), "update": origin, "updated_from": model.model_id}
    )
    report.forgotten = merged.changes.forgotten
    if merged.changes.stored is not None:
        report.store = merged.changes.stored.mark
    elif report.store is not None and merged.changes.new is not None:
        report.store = report.store.with_export(merged.changes.new.usual_span)
    return with_indexes(FittedModel(model.name, merged.data, scorer, report), run)


def updated_with(
    model: FittedModel, merged: MergedLog, live: FittedModel, run: Run, rows: Interactions
) -> FittedModel | None:
    """Return the model updated with only `rows` of the merged log, or None if that would equal `live`."""
    learned = merged.plan.learned
    if len(rows) <= len(learned) or model.model_id != live.model_id:
        return None if model.model_id == live.model_id else model
    return update_model(model, merged._replace(data=rows, changed=True), run)


def _updated_scorer(model: FittedModel, merged: MergedLog, run: Run) -> Scorer[Any]:
    """Update a scorer incrementally if it supports that, or else refit it with the same settings."""
    updated: Scorer[Any]
    scorer, data = model.scorer, merged.data.with_usual_times
    if isinstance(scorer, PartialFit):
        updated = scorer.partial_fit(data, run, replace(merged.plan, later=_later_rows(model.data, merged)))
    else:
        scorer.resolve_settings(scorer.settings, data)  # it refuses a log that has outgrown the memory
        updated = type(scorer)(scorer.settings)
        updated.fit(data, run, None)
    updated.finalize(data)
    return updated


def _later_rows(old: Interactions, merged: MergedLog) -> Interactions | None:
    """Return the first of the new rows that can validate the old model, or None if there are none.

    With dates, only rows after the end of the old log qualify, since the model has seen events later than the
    others. Rows with stray dates are left out.
    """
    data, rows = merged.data, np.arange(merged.first_new, len(merged.data))
    if data.time is not None and data.usual_span is not None and old.usual_span is not None:
        rows = rows[(data.time[rows] > old.usual_span[1]) & (data.time[rows] <= data.usual_span[1])]
        rows = rows[np.argsort(data.time[rows], kind="stable")]
    return data.take(rows[:_MOST_LATER_ROWS]) if len(rows) else None


def _read_new_rows(
    model: FittedModel, source: Any, threads: int | None, reading: dict[str, Any]
) -> Interactions:
    old = model.data
    new = read_later_rows(model, source, "train", threads, reading)
    check_later_log(new, old)
    if new.is_guest.any() and old.session is None and not old.schema.guest_ids:
        rows = counted(int(new.is_guest[new.user].sum()), "row")
        warn(f"Dropped {rows} with no user, as the model has no guests. To learn from guests, train again.")
        new = select_users(new, ~new.is_guest)
    if new.schema.min_rating not in (None, old.schema.min_rating):
        raise NeuralCFError(f"An update keeps the model's {option('min_rating')}. To change it, train again.")
    if new.schema.all_likes != old.schema.all_likes:
        raise NeuralCFError(
            f"An update keeps the model's rule for what counts as a like. To change {option('all_likes')}, "
            "train again."
        )
    if old.event is not None and new.event is not None:
        count = len(old.schema.event_types)
        if (type_kinds(new.schema)[:count] != type_kinds(old.schema)[:count]).any():
            raise NeuralCFError(
                f"An update keeps the model's {option('target')} and {option('dislike')}. To change them, "
                "train again."
            )
    if new.rating is None and (model.settings.predicts_ratings or old.schema.min_rating is not None):
        raise NeuralCFError(
            f"The model learns from ratings, and the new rows have none. Give {option('rating_col')}."
        )
    for name in ("weight", "sessions", "context", "user_features"):
        if getattr(new, name) is not None and getattr(old, name) is None:
            what = "weights" if name == "weight" else name.replace("_", " ")
            warn(f"The model has no {what}. To use them, train again.")
    if new.item_features is not None and old.item_features is None:
        warn(
            "The model has no item features, so only filters will read them. To learn from them, train again."
        )
    if new.catalog.vectors is not None and old.catalog.vectors is None:
        warn("The model has no item vectors. To use them, train again.")
    return new


def _content_differs(old: Interactions, new: Interactions) -> bool:
    """Return whether any item's text or vector differs."""
    names = ("titles", "descriptions", "vectors")
    return not all(np.array_equal(getattr(old.catalog, name), getattr(new.catalog, name)) for name in names)


def _features_differ(old: Interactions, new: Interactions) -> bool:
    """Return whether any feature differs. Labels keep their indices, so indices can be compared."""
    return any(
        not np.array_equal(column.values, later.columns[name].values, equal_nan=True)
        for earlier, later in ((old.item_features, new.item_features), (old.user_features, new.user_features))
        if earlier is not None and later is not None
        for name, column in earlier.columns.items()
    )
