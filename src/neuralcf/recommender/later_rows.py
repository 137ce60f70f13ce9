"""Read the rows of an update or an evaluation with the filters that the model's own log was read with."""

from dataclasses import replace
from typing import Any

from neuralcf.core.errors import NeuralCFError, log
from neuralcf.core.report import ROW_FILTERS
from neuralcf.core.spelling import embedded, option
from neuralcf.data.interactions import Interactions
from neuralcf.data.k_core import later_k_core
from neuralcf.io.options import ReadOptions
from neuralcf.io.read import read_for_model
from neuralcf.recommender.fitted import FittedModel

UNFILTERED: dict[str, Any] = {"where": "true", "min_user_count": 1, "min_item_count": 1}
"""The reading options that clear a model's filters."""


def read_later_rows(
    model: FittedModel, source: Any, part: str, threads: int | None, reading: dict[str, Any]
) -> Interactions:
    """Read rows with the model's columns and `where`, and record the filters in force in their origin.

    A filter in `reading` replaces the stored one. The minimum counts are left to `with_minimum_counts`.
    """
    given = {name: value for name, value in ReadOptions(**reading).given.items() if name in ROW_FILTERS}
    is_read = isinstance(source, Interactions)
    applied = source.origin.row_filters if is_read else {}
    stored = model.report.lineage.row_filters if model.report.lineage else {}
    filters = stored | applied | given
    options = {name: value for name, value in reading.items() if name not in ROW_FILTERS}
    where = filters.get("where", "true")
    if where.strip().lower() != "true" and where != applied.get("where"):
        options["where"] = where
    is_stored = "where" in options and "where" not in given
    remedy = f"Give another {option('where')}, or {option('where', 'true')} to take every row."
    if is_stored and is_read:
        raise NeuralCFError(
            f"The model was trained on the rows where {where}, and that condition cannot be applied to a "
            f"log that is already read. Give the file or the table itself, or {option('where', 'true')} to "
            "take every row."
        )
    if is_stored:
        log.info(f"Reading only the rows where {where}, which is the condition stored in the model.")
    try:
        rows = read_for_model(source, model.data.schema, part=part, threads=threads, **options)
    except NeuralCFError as error:
        if is_stored and str(error).removeprefix("Bad ").startswith("where"):
            raise NeuralCFError(
                f"{embedded(error)}\nThe condition {where!r} is stored in the model. {remedy}"
            ) from None
        raise
    return replace(rows, origin=rows.origin.model_copy(update={"options": rows.origin.options | filters}))


def with_minimum_counts(rows: Interactions, learned: Interactions) -> Interactions:
    """Drop the new rows whose user or item is below a minimum count in the old and new logs together."""
    minimums = [rows.origin.options.get(f"min_{side}_count", 1) for side in ("user", "item")]
    if max(minimums) == 1:
        return rows
    kept = later_k_core(rows, learned, *minimums)
    return rows if kept.all() else rows.take(kept).compact()


def read_test_rows(
    model: FittedModel, source: Any, threads: int | None, reading: dict[str, Any]
) -> Interactions:
    """Read the rows on which a model is to be scored, with all of its filters."""
    test = with_minimum_counts(read_later_rows(model, source, "test", threads, reading), model.data)
    if not len(test):
        raise NeuralCFError(
            "Nothing to score: no test row meets the minimum counts. "
            f"Give {option('min_user_count', 1)} and {option('min_item_count', 1)} to score every row."
        )
    return test
