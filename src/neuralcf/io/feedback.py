"""Find and read the columns that say whether a row is a like: types, quantities, labels and statuses.

A column is used only if its values bear out its name. `data.feedback` has the rule that they feed.
"""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa

from neuralcf.core.errors import NeuralCFError, counted, log, some
from neuralcf.core.spelling import option
from neuralcf.data.event_meanings import meaning_of
from neuralcf.data.feedback import Kind, Outcome, has_meaning, type_kinds
from neuralcf.data.interactions import Interactions
from neuralcf.data.schema import RATING_SCALES, Schema
from neuralcf.io import sample
from neuralcf.io.columns import require_column
from neuralcf.io.event_types import with_event_types
from neuralcf.io.names import match_column, name_words
from neuralcf.io.options import ReadOptions
from neuralcf.io.parse.numbers import as_array, parse_numbers
from neuralcf.io.rating_scales import with_rating_scale
from neuralcf.io.tables.table import Column, Table

FEEDBACK_ROLES = ("rating", "event", "quantity", "label", "status")
_OPINION = "(is )?(liked?|likes it|recommend(ed|s)?|would recommend|voted up|thumbs? up|positive)"
_NAMES = {
    "event": r"(.* )?(type|kind|verb|feedback|event|action|interaction|activity)",
    "quantity": (
        r"(?!.*(stock|availab|hand|left|remain|min|max|per |pack|unit price|refund|return|cancel))"
        r"((.* )?(quantity|qty|units)( .*)?|menge|anzahl|cantidad|quantit[éeà]|수량|数量|個数)"
    ),
    "label": (
        rf"{_OPINION}|label|y|target|relevant|relevance|interacted"
        r"|((is|has|was|did) )?(click(ed)?|purchased?|bought|convert(ed)?|conversion|watch(ed)?)"
    ),
    "status": r"((order|payment|financial|line|item|transaction|purchase|booking|invoice) ?)?(status|state)",
}
_YES, _NO = r"1(\.0)?|true|yes|y|t", r"-1(\.0)?|0(\.0)?|false|no|n|f"
_DONE = (
    r"complete\w*|delivered|shipped|paid|fulfilled|process\w*|pending|invoiced|approved|created|confirmed|ok"
    r"|success\w*|placed|open|closed|new|done|active|on hold|dispatched|authori[sz]ed|partial\w*( \w+)?"
)
_CANCELLED = r"cancel\w*|void\w*|failed|declined|rejected|expired|unavailable|abandoned|fraud\w*|draft"
_RETURNED = r"return\w*|refund\w*|charge ?back"


def find_feedback_columns(
    table: Table, names: dict[str, str], used: Collection[str], options: ReadOptions, schema: Schema | None
) -> dict[str, str]:
    """Return `names`, the column of each role, with the roles event, quantity, label and status settled.

    `used` are the columns that serve as context or text.
    """
    names, all_likes = dict(names), options.all_likes or (schema is not None and schema.all_likes)
    free = [name for name in table.sample if name not in used]
    ignored = ignored_roles(options, schema)
    names = {role: name for role, name in names.items() if role not in ignored}
    is_settled = all_likes or (schema is not None and schema.event_col) or "event" in ignored
    if options.event_col is None and not is_settled:
        others = [name for role, name in names.items() if role != "event"]
        typed = _bearing_out("event", table, [name for name in free if name not in others])
        if len(typed) == 1 or (typed and names.get("event") not in typed):
            names["event"] = max(typed, key=lambda name: len(set(table.sample[name])))
    if schema is not None and schema.event_col and "event" not in names and options.event_col is None:
        raise NeuralCFError(
            f"The model reads types of event from {schema.event_col!r}, and {table.name} has no such column. "
            f"Name it with {option('event_col')}, or give {option('event_col', 'none')} "
            "if every row is a like."
        )
    for role in ("quantity", "label", "status"):
        given = getattr(options, f"{role}_col")
        if role in ignored or (all_likes and not given):
            continue
        if all_likes:
            raise NeuralCFError(f"{option(f'{role}_col')} would have no effect, as every row is a like.")
        remembered = getattr(schema, f"{role}_col", None)
        taken = [name for other, name in names.items() if (other, role) != ("weight", "quantity")]
        if given:
            found = [require_column(table, role, given)]
        elif name := match_column(remembered, table.columns):
            found = [name]
        else:
            found = _bearing_out(role, table, [name for name in free if name not in taken])
        if len(found) > 1:
            raise NeuralCFError(
                f"{table.name} has more than one column that could be the {role}: {some(found, 6)}. "
                f"Choose with {option(f'{role}_col')}, or give {option(f'{role}_col', 'none')}."
            )
        if found:
            names[role] = found[0]
    return names


def ignored_roles(options: ReadOptions, schema: Schema | None) -> tuple[str, ...]:
    """Return the roles that bear on likes and whose option is `none`, now or when the model was trained."""
    earlier = schema.ignored_roles if schema else ()
    given = {role: getattr(options, f"{role}_col") for role in FEEDBACK_ROLES}
    return tuple(
        role for role, name in given.items() if (name.lower() == "none" if name else role in earlier)
    )


def _bearing_out(role: str, table: Table, free: list[str]) -> list[str]:
    """Return the columns whose names and first cells both fit a role."""

    def fits(cells: list[str]) -> bool:
        if role == "quantity":
            return sample.holds_numbers([cell.replace("\u2212", "-") for cell in cells])
        if role == "label":
            return all(re.fullmatch(f"{_YES}|{_NO}", cell.strip().lower()) for cell in cells)
        if role == "event":
            return 2 * sum(meaning_of(cell) != "unknown" for cell in cells) > len(cells)
        statuses = rf"\b({_DONE}|{_CANCELLED}|{_RETURNED})\b"
        return 2 * sum(bool(re.search(statuses, name_words(cell))) for cell in cells) > len(cells)

    named = [name for name in free if re.fullmatch(_NAMES[role], name_words(name.rpartition(".")[2]))]
    found = [name for name in named if (cells := sample.filled(table.sample[name])) and fits(cells)]
    plainest = [name for name in found if name_words(name) in (role, "qty", "order status")]
    return plainest if len(plainest) == 1 else found


def read_quantities(column: Column) -> np.ndarray:
    """Parse quantities as float32. An empty cell is one unit."""
    remedy = f", or give {option('quantity_col', 'none')}"
    return np.nan_to_num(as_array(parse_numbers(column, remedy), np.float32), nan=1, posinf=1, neginf=-1)


def with_outcomes(data: Interactions, role: str, codes: np.ndarray, texts: pa.Array) -> Interactions:
    """Return the log with what a column of labels or statuses says. `codes` index each event's text."""
    column = getattr(data.schema, f"{role}_col")

    def of_label(text: str) -> Outcome:
        if re.fullmatch(_NO, text.lower()):
            is_opinion = re.fullmatch(_OPINION, name_words(column)) or text.startswith("-")
            return Outcome.REJECTED if is_opinion else Outcome.SKIPPED
        if re.fullmatch(_YES, text.lower()):
            return Outcome.DONE
        if sample.filled([text]):
            raise NeuralCFError(
                f"The column {column!r} holds labels of yes and no, and also {text[:40]!r}. "
                f"Correct that, or give {option('label_col', 'none')}."
            )
        return Outcome.SKIPPED

    def of_status(text: str) -> Outcome:
        words = name_words(text)
        if re.search(rf"\b({_CANCELLED})\b", words) and "partial" not in words:
            return Outcome.CANCELLED
        is_returned = re.search(rf"\b({_RETURNED})\b", words) and not re.search(r"partial|\bnot?\b", words)
        return Outcome.REJECTED if is_returned else Outcome.DONE

    is_used = np.bincount(codes, minlength=len(texts)) > 0
    read = of_label if role == "label" else of_status
    of_texts = [
        read(text) if used else Outcome.DONE for text, used in zip(texts.to_pylist(), is_used, strict=True)
    ]
    outcome = np.array(of_texts, np.int8)[codes]
    return replace(data, outcome=outcome if data.outcome is None else np.maximum(data.outcome, outcome))


def report_feedback(data: Interactions, is_for_training: bool) -> None:
    """Say how the rows were read, and refuse a training log in which that reading cannot be right."""
    schema = data.schema
    if schema.all_likes:
        return
    if data.quantity is not None:
        counted_rows = (
            data.quantity
            if data.event is None
            else data.quantity[has_meaning(data.event, schema, "purchase")]
        )
        what = "a quantity of 0 or less"
        _report_ruled_out(counted_rows <= 0, what, "quantity", schema, is_for_training)
    if data.outcome is not None and schema.status_col:
        what = "a status of cancelled or returned"
        _report_ruled_out(data.outcome >= Outcome.REJECTED, what, "status", schema, is_for_training)
    if data.outcome is not None and schema.label_col:
        labelled = counted(int(np.count_nonzero(data.outcome == Outcome.DONE)), "row")
        log.info(f"The labels in {schema.label_col!r} make likes of {labelled} of {len(data):,}.")
    if not is_for_training:
        return
    if data.rating is not None and schema.min_rating is None:
        _report_ratings(schema)
    if data.event is not None and data.rating is None and Kind.POSITIVE not in type_kinds(schema):
        raise NeuralCFError(
            f"None of the types of event in {schema.event_col!r} is known to be a like: "
            f"{some(schema.event_types, 10)}. Name the likes with {option('target')}, "
            f"or give {option('all_likes', True)}."
        )


def _report_ruled_out(is_out: np.ndarray, what: str, role: str, schema: Schema, may_refuse: bool) -> None:
    if not (count := int(np.count_nonzero(is_out))):
        return
    found = f"{getattr(schema, f'{role}_col')!r} has {what} in {count:,} of {counted(len(is_out), 'row')}"
    if may_refuse and 2 * count > len(is_out):
        raise NeuralCFError(
            f"{found}, so it may not be the {role} of an order. To ignore it, give "
            f"{option(f'{role}_col', 'none')}. Otherwise choose the rows with {option('where')}."
        )
    log.info(f"{found}. They are no purchases{', and returns are netted' * (role == 'quantity')}.")


def _report_ratings(schema: Schema) -> None:
    remedy = f"{option('min_rating')} or {option('all_likes', True)} changes that."
    if schema.ratings_are_counts:
        log.info(f"The values of {schema.rating_col!r} look like counts, so all but 0 are likes. {remedy}")
    elif schema.rating_scale is not None:
        scale = RATING_SCALES[schema.rating_scale]
        reading = f"{scale.least_like:g} or more is a like, and {scale.highest_dislike:g} or less a dislike"
        if schema.rating_scale in ("0 or 1", "below or above 0"):
            reading = "the higher ones are likes, and the lower ones dislikes"
        log.info(f"Ratings are {schema.rating_scale}: {reading}. {remedy}")


def read_as_model_does(data: Interactions, options: ReadOptions, schema: Schema) -> Interactions:
    """Return a log that was read by itself under a model's rule for likes."""
    if schema.event_col and data.event is None:
        raise NeuralCFError(
            f"The model reads types of event from {schema.event_col!r}, and this log has none."
        )
    data = data.with_schema(all_likes=schema.all_likes)
    if data.rating is not None and data.schema.min_rating is None:
        data = data.with_schema(min_rating=schema.min_rating)
    if schema.event_types and data.event is not None:
        names = pa.array([*data.schema.event_types, ""])
        data = with_event_types(data, data.event % len(names), names, options, schema)
    return with_rating_scale(data, schema, is_named=False)
