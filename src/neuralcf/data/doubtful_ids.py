"""Recognise the ids that mean nobody, and refuse those that a spreadsheet or pandas has damaged.

Every table and list of ids goes through these rules. `kept` holds the ids that `keep_id` named as real, or
is None where that option does not apply.
"""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, counted, some
from neuralcf.core.spelling import option
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary

Ids = Sequence[str] | np.ndarray | pa.Array
_PLACEHOLDERS = (
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "null",
    "(null)",
    "\\n",
    "nan",
    "none",
    "undefined",
    "(not set)",
)
_ROUNDED = r"^-?\d([.,]\d+)?[eE]\+\d\d$"
_FLOAT = r"^-?\d+\.0+$"
_IDS_TRIED = 1000
_FEWEST_TWINS = 3
"""Fewer pairs such as `7` and `7.0` in one table may be meant as different ids."""


def _as_arrow(ids: Ids) -> pa.Array:
    return ids if isinstance(ids, pa.Array) else pa.array(ids, pa.large_string())


def _matching(ids: Ids, pattern: str) -> list[str]:
    """Return the ids that match a regular expression."""
    texts = _as_arrow(ids)
    return texts.filter(pc.match_substring_regex(texts, pattern)).to_pylist()


def placeholders(ids: Ids, kept: Collection[str] = ()) -> list[str]:
    """Return the distinct ids, such as `NA` and `null`, that an export writes for a missing value."""
    texts = _as_arrow(ids)
    found = texts.filter(pc.is_in(pc.ascii_lower(texts), pa.array(_PLACEHOLDERS, texts.type)))
    return [id_ for id_ in pc.unique(found).to_pylist() if id_ not in kept]


def placeholder_advice(found: Sequence[str]) -> str:
    """Return the sentences that tell a user how to keep some placeholders, or nothing if there are none."""
    if not found:
        return ""
    return (
        f" {some(found)} {'stands' if len(found) == 1 else 'stand'} for a missing value. "
        f"To read such an id as a real one, give {option('keep_id', found[0])}."
    )


def _override(id_: str, kept: Collection[str] | None) -> str:
    """Return the sentence that names the option which overrides a refusal, if it applies."""
    return "" if kept is None else f" If they are right as they are, give {option('keep_id', id_)}."


def refuse_damaged(ids: Ids, source: str, kept: Collection[str] | None) -> None:
    """Refuse ids that were rounded to a form such as 4.71020E+12, or that are there with and without `.0`.

    `source` names their column or their file.
    """
    texts = _as_arrow(ids)
    if not (doubtful := _matching(texts, f"{_ROUNDED}|{_FLOAT}")):
        return
    if not set(kept or ()).isdisjoint(doubtful):
        return
    if rounded := _matching(doubtful, _ROUNDED):
        raise NeuralCFError(
            f"{source} has ids such as {rounded[0]!r}, whose digits were lost in a spreadsheet, so different "
            f"ones have merged. Export them again as text.{_override(rounded[0], kept)}"
        )
    wholes = _as_arrow([id_.partition(".")[0] for id_ in doubtful])
    twins = np.flatnonzero(pc.is_in(wholes, texts))
    if len(twins) >= _FEWEST_TWINS:
        id_ = doubtful[twins[0]]
        raise NeuralCFError(
            f"{source} has {counted(len(twins), 'id')} written in two ways, such as {id_!r} and "
            f"{id_.partition('.')[0]!r}, and each would count as two. Save them all as text in one way."
            f"{_override(id_, kept)}"
        )


def refuse_respelt(
    ids: Sequence[str] | np.ndarray, known: Vocabulary, side: str, kept: Collection[str] | None = None
) -> None:
    """Refuse later ids that match `known` ones only after a `.0` or leading zeros are added or taken away.

    A difference in zeros may be meant, so it counts only if half of the unknown ids show it.
    """
    ids = np.asarray(ids, dtype=object)
    unknown = list(dict.fromkeys(ids[known.indices(ids) == UNKNOWN]))
    unknown = unknown[:: len(unknown) // _IDS_TRIED + 1]
    numbers = {id_: match[1] for id_ in unknown if (match := re.fullmatch(r"0*(-?\d+)(\.0+)?", id_))}
    widths = {len(id_) for id_ in known.ids[:_IDS_TRIED] if id_.startswith("0")} if numbers else ()
    twins = {
        id_: twin
        for id_, number in numbers.items()
        for twin in (f"{number}.0", *map(number.zfill, widths), number)
        if twin in known
    }
    if 2 * len(twins) < len(unknown):
        twins = {id_: twin for id_, twin in twins.items() if "." in id_ + twin}
    if twins and twins.keys().isdisjoint(kept or ()):
        id_, twin = next(iter(twins.items()))
        raise NeuralCFError(
            f"The training log has no {side} {id_!r}, but has {twin!r}, and ids are compared as text. "
            f"A spreadsheet or pandas may have changed {counted(len(twins), 'such id')} or more. "
            f"Save them as text, as they are in that log.{_override(id_, kept)}"
        )
