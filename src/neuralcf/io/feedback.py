"""Find and read the columns that say whether a row is a like: types, quantities, labels and statuses.

A column is used only if its values bear out its name. `data.feedback` has the rule that they feed.

- A quantity is named like `quantity`, `qty` or `units`, or `amount` if a few of its first rows are negative.
  A return is written `-1`, `(1)` or `1-`, and is netted against purchases. A row with 0 is ignored.
- In a label such as `label`, `clicked` or `purchased`, 1, `yes` or `true` is a like, and -1 is a dislike. A
  row with 0, `no`, `false` or an empty cell is ignored. Under the names `liked` and `recommended`, 0 or `no`
  is a dislike.
- In a label such as `returned` or `is_cancelled`, a yes gives the row that status.
- In a column such as `status`, `order_status` or `delivery_status`, a row that is `cancelled` or `failed` is
  ignored, and one that is `returned` or `refunded` is a dislike. Any other status, a partial refund included,
  leaves the row as it is.

A log is refused if a quantity or a status would rule out most of its rows, or if two columns fit one role.
"""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
from neuralcf.io.tables.cells import TEXT
from neuralcf.io.tables.table import Column, Table

FEEDBACK_ROLES = ("rating", "event", "quantity", "label", "status")
_OPINION = (
    "((is|user) )?"
    "(liked?|likes it|recommend(ed|s)?|would recommend|voted up|thumbs? up|positive|rating"
    "|좋아요|いいね|喜欢)"
)
_FLAGS = {
    Outcome.REJECTED: "((is|was|has) )?(returned|refunded|disliked?|thumbs? down)|is (return|refund)"
    "|(return|refund)(ed)? flag",
    Outcome.CANCELLED: "((is|was) )?(cancel+ed|voided)|is (cancel+ation|void)|cancel\\w* flag",
}
"""The names of the labels, such as `returned`, in which a yes rules a row out, by the outcome they mean."""
_ACT = (
    "event|action|interaction|activity|behaviou?r|feedback|reaction|engagement|signal|vote|operation|verb"
    "|transaction|txn|order|invoice|line|record|entry|row|doc|document|log"
)
_NAMES = {
    "event": (
        rf"((.* )?({_ACT}) ?)?(type|kind)|(.* )?({_ACT})|label|sentiment|opinion|response|thumbs?|swipe"
        r"|rating|preference"
        r"|(ereignis|aktion)s?(typ|art)?|typ|(type d )?[ée]v[ée]nement|(tipo de )?(evento|acci[oó]n)|tipo"
        r"|(이벤트|행동|イベント|行動|事件|行为) ?(유형|타입|종류|種別|タイプ|类型)?|유형|구분|種別|类型"
    ),
    "quantity": (
        r"(?!.*(stock|availab|hand|left|remain|min|max|per |pack|unit price|refund|return|cancel))"
        r"((.* )?(quantity|qty|units)( .*)?|menge|anzahl|cantidad|unidades|quantit[éeà]|\w*(수량|数量)|個数)"
    ),
    "label": (
        rf"{_OPINION}|{'|'.join(_FLAGS.values())}|label|y|target|relevant|relevance|interacted|vote|feedback"
        r"|((is|has|was|did) )?(click(ed)?|purchased?|bought|convert(ed)?|conversion|watch(ed)?)"
    ),
    "status": (
        r"((order|payment|financial|line|item|transaction|purchase|booking|invoice) ?)?(status|state)"
        r"|(bestell|auftrags)status|(statut|estado)( \w+){0,3}|(주문|注文|订单)? ?(상태|ステータス|状態|状态)"
    ),
}
_LOOSE_NAMES = {
    "event": ".*",
    "quantity": r"pieces|pcs|(num|number of|no of) items|item count|stück(zahl)?|aantal|antal+|quantidade",
    "label": r"\w+ label|outcome|response|responded|accepted|applied|(click|purchase|like) flag",
    "status": (
        r"(?!.*(stock|account|customer|user|member|subscri|product|listing|marital|loyalty|newsletter|mail))"
        r".*(status|state|stato|situa[cç][aã]o)"
    ),
}
"""The names that are tried if no column has one of `_NAMES`."""
_SIGNED = r"count|((net|line|total|sales?) )?(amount|total)"
"""The names of amounts that are taken for quantities only where some are negative, as refunds are."""
_MOST_UNNAMED_TYPES = 8
_DONE = (
    r"not returned|\w*liefert|versendet|versandt|bezahlt|abgeschlossen|livr[ée]e?|exp[ée]di[ée]e?|pay[ée]e?"
    r"|entreg\w+|enviad[oa]|pagad[oa]|completad[oa]|\w*(완료|完了|済み?|完成|发货)"
    r"|complete\w*|delivered|shipped|paid|fulfilled|process\w*|pending|invoiced|approved|created|confirmed|ok"
    r"|succe\w+|placed|open|closed|done|on hold|dispatched|authori[sz]ed|partial\w*"
)
_NOT_DONE = "failed|declined|rejected|expired|unavailable|abandoned|fraud|fraudulent|draft"
_LEAST_SHARE_OF_LABELS = 0.98  # a column of classes 0, 1 and 2 has fewer
_ACCOUNTING_MINUS = r"^\s*(?:\(([\d.,]+)\)|([\d.,]+)-)\s*$"
"""A negative number as ledgers write it: (2) or 2-."""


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
    # A model that has its types from a store alone has no column of them.
    if (
        schema
        and schema.event_col
        and schema.event_types
        and "event" not in names
        and options.event_col is None
    ):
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
    """Return the columns whose names and first cells both fit a role. A loose name gives at most one."""

    def named(pattern: str) -> dict[str, list[str]]:
        names = [name for name in free if re.fullmatch(pattern, name_words(name.rpartition(".")[2]))]
        return {name: cells for name in names if (cells := sample.filled(table.sample[name]))}

    if found := [name for name, cells in named(_NAMES[role]).items() if _fits(role, cells)]:
        plainest = [name for name in found if name_words(name) in (role, "qty", "order status")]
        return plainest if len(plainest) == 1 else found
    loose = named(_LOOSE_NAMES[role])
    if role == "event":
        statuses = _bearing_out("status", table, free)
        loose = {name: cells for name, cells in loose.items() if name not in statuses and _are_types(cells)}
    elif role == "quantity":
        loose |= {name: cells for name, cells in named(_SIGNED).items() if _has_a_few_refunds(cells)}
    found = [name for name, cells in loose.items() if _fits(role, cells)]
    return sorted(found, key=lambda name: not _has_cancellations(loose[name]))[:1]


def _fits(role: str, cells: list[str]) -> bool:
    """Return whether some non-empty cells look like the values of a column with this role."""
    if role == "quantity":
        numbers = sum(sample.holds_numbers([re.sub(r"[()\u2212-]", "", cell)]) for cell in cells)
        return 2 * numbers > len(cells)
    if role == "label":
        labels = [re.fullmatch(f"{sample.YES}|{sample.NO}", cell.strip().lower()) for cell in cells]
        return sum(map(bool, labels)) >= _LEAST_SHARE_OF_LABELS * len(cells)
    if role == "event":
        return 2 * sum(meaning_of(cell) != "unknown" for cell in cells) > len(cells)
    done = sum(bool(re.search(rf"\b({_DONE})\b", name_words(cell))) for cell in cells)
    return 2 * done > len(cells) or _has_cancellations(cells)


def _has_cancellations(cells: list[str]) -> bool:
    return any(meaning_of(cell) in ("undo purchase", "return") for cell in set(cells))


def _are_types(cells: list[str]) -> bool:
    """Return whether cells are plainly types of event, whatever their column is called."""
    if len(names := {cell.lower() for cell in cells}) > _MOST_UNNAMED_TYPES:
        return False
    meanings = set(map(meaning_of, set(cells)))
    is_mixed = len(meanings) > 1 and "unknown" not in meanings and bool(meanings & {"purchase", "like"})
    return is_mixed or names <= {"purchase", "purchased", "buy", "like", "liked", "dislike", "refund"}


def _has_a_few_refunds(cells: list[str]) -> bool:
    """Return whether a minority of amounts are negative, and none is 0, which would mark a gift."""
    negative = sum(cell.startswith("-") for cell in cells)
    return 0 < negative < len(cells) / 3 and all(re.search("[1-9]", cell) for cell in cells)


def read_quantities(column: Column) -> np.ndarray:
    """Parse quantities as float32. An empty cell is one unit."""
    remedy = f", or give {option('quantity_col', 'none')}"
    if column.cells.type == TEXT and pc.any(pc.match_substring_regex(column.cells, r"\)|\d-")).as_py():
        column = replace(column, cells=pc.replace_substring_regex(column.cells, _ACCOUNTING_MINUS, r"-\1\2"))
    return np.nan_to_num(as_array(parse_numbers(column, remedy), np.float32), nan=1, posinf=1, neginf=-1)


def _flag_outcome(column: str) -> Outcome | None:
    """Return the outcome that a yes means in a column such as `returned`, or None if a yes is a like."""
    words = name_words(column.rpartition(".")[2])
    return next((outcome for outcome, names in _FLAGS.items() if re.fullmatch(names, words)), None)


def with_outcomes(data: Interactions, role: str, codes: np.ndarray, texts: pa.Array) -> Interactions:
    """Return the log with the outcomes from a column of labels or statuses. `codes` index the texts."""
    column = getattr(data.schema, f"{role}_col")

    against = _flag_outcome(column)

    def of_label(text: str) -> Outcome:
        is_yes, is_no = (re.fullmatch(words, text.lower()) for words in (sample.YES, sample.NO))
        if not is_yes and not is_no and sample.filled([text]):
            raise NeuralCFError(
                f"The column {column!r} holds labels of yes and no, and also {text[:40]!r}. "
                f"Correct that, or give {option('label_col', 'none')}."
            )
        if against is not None:
            return against if is_yes else Outcome.DONE
        if is_no and (re.fullmatch(_OPINION, name_words(column)) or text.startswith("-")):
            return Outcome.REJECTED
        return Outcome.DONE if is_yes else Outcome.SKIPPED

    def of_status(text: str) -> Outcome:
        words, meaning = name_words(text), meaning_of(text)
        if re.search("partial|partiel|parcial|teil|부분|一部|部分", words):
            return Outcome.DONE
        if meaning == "return":
            return Outcome.REJECTED
        has_failed = re.search(rf"\b({_NOT_DONE})\b", words) and not re.search("return|refund|cancel", words)
        return Outcome.CANCELLED if meaning == "undo purchase" or has_failed else Outcome.DONE

    is_used = np.bincount(codes, minlength=len(texts)) > 0
    read = of_label if role == "label" else of_status
    of_texts = [
        read(text) if used else Outcome.DONE for text, used in zip(texts.to_pylist(), is_used, strict=True)
    ]
    outcome = np.array(of_texts, np.int8)[codes]
    return replace(data, outcome=outcome if data.outcome is None else np.maximum(data.outcome, outcome))


def report_feedback(data: Interactions, is_for_training: bool) -> None:
    """Log which rows count as likes, and refuse a training log in which that reading cannot be right."""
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
    if data.outcome is not None and schema.label_col and _flag_outcome(schema.label_col) is not None:
        _report_ruled_out(data.outcome >= Outcome.REJECTED, "a yes", "label", schema, is_for_training)
    elif data.outcome is not None and schema.label_col:
        labelled = counted(int(np.count_nonzero(data.outcome == Outcome.DONE)), "row")
        log.info(f"The labels in {schema.label_col!r} mark {labelled} of {len(data):,} as likes.")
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
    log.info(
        f"{found}. Such rows do not count as "
        f"likes{', and a return cancels a purchase' * (role == 'quantity')}."
    )


def _report_ratings(schema: Schema) -> None:
    remedy = f"To change that, give {option('min_rating')} or {option('all_likes', True)}."
    if schema.ratings_are_counts:
        log.info(f"The values of {schema.rating_col!r} look like counts, so all but 0 are likes. {remedy}")
    elif schema.rating_scale is not None:
        scale = RATING_SCALES[schema.rating_scale]
        reading = f"{scale.least_like:g} or more is a like, and {scale.highest_dislike:g} or less a dislike"
        if schema.rating_scale in ("0 or 1", "below or above 0"):
            reading = "the higher ones are likes, and the lower ones dislikes"
        log.info(f"Ratings are {schema.rating_scale}: {reading}. {remedy}")


def read_as_model_does(data: Interactions, options: ReadOptions, schema: Schema) -> Interactions:
    """Apply a model's rule for likes to a log that was read without the model."""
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
