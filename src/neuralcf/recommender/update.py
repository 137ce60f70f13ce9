"""An update: merge new rows into a model's log, remove forgotten users, and fit a new scorer."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from neuralcf.core.errors import NeuralCFError, counted, log, some, warn
from neuralcf.core.report import Lineage, Origin, UpdateReport, release
from neuralcf.core.run import Run
from neuralcf.core.spelling import option
from neuralcf.data.feedback import type_kinds
from neuralcf.data.interactions import Interactions
from neuralcf.data.merging import extended, select_users, with_feedback_of
from neuralcf.data.stray_times import without_stray_times
from neuralcf.data.vocabulary import Vocabulary, as_ids
from neuralcf.io.checks import check_later_log
from neuralcf.io.read import read_for_model, read_item_table
from neuralcf.ranking.protocols import PartialFit, UpdatePlan
from neuralcf.ranking.scorer import Scorer
from neuralcf.recommender.fit import scores_cold_items
from neuralcf.recommender.fitted import FittedModel


class MergedLog(NamedTuple):
    """The log that a model is to hold after an update."""

    data: Interactions
    plan: UpdatePlan
    report: UpdateReport
    changed: bool
    """Whether there is anything to learn or to forget. New titles are that only for a scorer of text."""
    origin: Origin | None


def merge_log(
    model: FittedModel, source: Any, forget: Any, threads: int | None, reading: dict[str, Any]
) -> MergedLog:
    """Read the new rows, if there are any, and merge them into the log, less the users to forget."""
    has_table = reading.get("item_features") is not None
    if source is None and not has_table and (forget is None or reading):
        raise NeuralCFError(
            f"Give the new rows, or {option('item_features')}, "
            f"or {option('forget_user')} with no reading options."
        )
    old, table = model.data, None
    new = None if source is None else _read_new_rows(model, source, threads, reading)
    origin = None if new is None else new.origin
    if has_table:
        table = new if new is not None else read_item_table(old, threads=threads, **reading)
    forgotten = Vocabulary(list(dict.fromkeys(as_ids(() if forget is None else forget))))
    known = old.users if new is None else old.users.extended(new.users)
    unknown = forgotten.ids[known.indices(forgotten.ids) < 0]
    if len(unknown):
        warn(f"Nothing to forget of {counted(len(unknown), 'unknown user')}: {some(unknown)}.")

    stays = forgotten.indices(old.users.ids) < 0
    merged = retained = old if stays.all() else select_users(old, stays)
    if new is not None:
        scores_new_items = scores_cold_items(type(model.algorithm), model.settings, old)
        new = select_users(new, forgotten.indices(new.users.ids) < 0).compact(keep_items=scores_new_items)
        merged = extended(with_feedback_of(retained, new), new)
    elif table is not None:
        merged = _with_new_items(model, retained, table)
    if not merged.matrix.nnz:
        raise NeuralCFError(
            "Forgetting those users would leave the model with nothing. Delete its file instead."
        )

    report = UpdateReport(
        new_events=len(merged) - len(retained),
        repeated_events=0 if new is None else len(retained) + len(new) - len(merged),
        new_users=int((~merged.is_guest[len(retained.users) :]).sum()),
        new_items=len(merged.items) - len(old.items),
        forgotten_users=len(forgotten) - len(unknown),
    )
    changed = bool(report.new_events or report.new_items) or not stays.all()
    if new is not None:
        changed = changed or _features_differ(retained, merged)
        changed = changed or (model.algorithm.uses_content and _content_differs(retained, merged))
    if table is not None:
        merged = _with_latest_table(merged, table)
    plan = UpdatePlan(merged.take(np.arange(len(retained))), np.flatnonzero(stays), model.report.seed)
    return MergedLog(merged, plan, report, changed, origin)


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
    """Return the log whose filters read the item table that another log was read with."""
    if table.item_features is None:
        return data
    catalog = data.catalog.with_latest_table(table.catalog)
    assert catalog.latest_table is not None
    if lacking := int((data.catalog.has_features & ~catalog.latest_table.known).sum()):
        log.info(f"The item table has no values for {counted(lacking, 'item')}, which now meet no filter.")
    return replace(data, catalog=catalog).with_schema(item_table=table.schema.item_features)


def update_model(model: FittedModel, merged: MergedLog, run: Run) -> FittedModel:
    """Return a new model that has learned the merged log. The old one does not change."""
    scorer = _updated_scorer(model.scorer, merged, run) if merged.changed else model.scorer
    report = model.report.for_update(merged.report)
    report.epochs += run.epochs
    lineage = report.lineage or Lineage(release=release(), training=Origin(), fit_options={})
    report.lineage = lineage.model_copy(
        update={"release": release(), "update": merged.origin, "updated_from": model.model_id}
    )
    return FittedModel(model.name, merged.data, scorer, report)


def updated_with(
    model: FittedModel, merged: MergedLog, live: FittedModel, run: Run, rows: Interactions
) -> FittedModel | None:
    """Return the model as it would be with only some merged rows, or None if that is `live`."""
    learned = merged.plan.learned
    if len(rows) <= len(learned) or model.model_id != live.model_id:
        return None if model.model_id == live.model_id else model
    return update_model(model, merged._replace(data=rows, changed=True), run)


def _updated_scorer(scorer: Scorer[Any], merged: MergedLog, run: Run) -> Scorer[Any]:
    """Go on from what a scorer has learned if it can, and otherwise fit it afresh with the same settings."""
    updated: Scorer[Any]
    if isinstance(scorer, PartialFit):
        updated = scorer.partial_fit(merged.data, run, merged.plan)
    else:
        scorer.resolve_settings(scorer.settings, merged.data)  # it refuses a log that has outgrown the memory
        updated = type(scorer)(scorer.settings)
        updated.fit(merged.data, run, None)
    updated.finalize(merged.data)
    return updated


def _read_new_rows(
    model: FittedModel, source: Any, threads: int | None, reading: dict[str, Any]
) -> Interactions:
    old = model.data
    new = read_for_model(source, old.schema, part="train", threads=threads, **reading)
    check_later_log(new, old)
    new, lineage = without_stray_times(new, old), model.report.lineage
    if lineage and (where := lineage.training.options.get("where")) and "where" not in new.origin.options:
        warn(
            f"The model was trained on the rows where {where[:300]}, and this update learns every row. "
            f"Give that {option('where')} again, or {option('where', 'true')} if every row is wanted."
        )
    if new.schema.min_rating not in (None, old.schema.min_rating):
        raise NeuralCFError(f"An update keeps the model's {option('min_rating')}. To change it, train again.")
    if new.schema.all_likes != old.schema.all_likes:
        raise NeuralCFError(
            f"An update keeps the model's rule for likes. For {option('all_likes', True)}, train again."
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
