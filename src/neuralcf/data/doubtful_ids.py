r"""Recognise the ids that mean nobody, and refuse those that a spreadsheet or pandas has damaged.

Every table and list of ids goes through these rules. `kept` holds the ids that `keep_id` named as real, or
is None where that option does not apply.

- An id is text without its surrounding spaces. In a typed column, the number 7 or 7.0 is the id `7`, and a
  float that is too large to be exact is an error. A row with an empty id is dropped and counted, unless it is
  a guest's.
- `NA`, `N/A`, `#N/A`, `<NA>`, `NULL`, `(null)`, `\N`, `nan`, `None`, `undefined` and `(not set)` count as
  empty cells, in any letter case.
- `0`, `-1`, `guest`, `anonymous` and `unknown` are real ids. But the log is refused if one of them has five
  times the rows of any other id, and has either a tenth of all rows or 100 rows. `guest_id` turns such a
  user's rows into guests' rows.
- Rounded ids such as `4.71020E+12` are refused, because different ids have merged.
- A log is refused if three ids or more are written in two ways, such as `100` and `100.0`. A later table is
  refused if an id that the model lacks differs from a known one only by `.0`, or if half of them differ only
  by leading zeros.
- A column in which most cells list several items, such as `Tea;Jam;Rye`, is refused. Give each item a row of
  its own.

`keep_id` makes an id a real one, and lifts a refusal if it is given the id that the message shows. A model
remembers these ids for later tables.
"""

import re
import shlex
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from neuralcf.core.errors import NeuralCFError, counted, some
from neuralcf.core.spelling import option
from neuralcf.data.schema import Schema
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary

if TYPE_CHECKING:
    import pyarrow as pa

Ids: TypeAlias = "Sequence[str] | np.ndarray | pa.Array"
_PLACEHOLDER = r"(?i)^(na|#?n/a|<na>|null|\(null\)|\\n|nan|none|undefined|\(not set\))$"
_ROUNDED = r"^-?\d(([.,]\d+)?(E\+\d\d|e\+(1[1-9]|[2-9]\d))|[.,]\d{4,}e\+0?\d\d|[.,]\d+[eE][1-9]\d)$"
"""A number in scientific notation, except for the short forms such as 1e+05 in which R loses no digits."""
_FLOAT = r"^-?\d+\.0+$"
_IDS_TRIED = 1000
_FEWEST_PACKED = 5
_AMOUNT = re.compile(r"^\d+\s*[x×]\s+|\s*([:=*×]|\sx)\s*[\d.,:]+$|\s*\([x×]?\d+\)$")
"""A quantity or a price beside a product, as in `2 x Tea`, `Tea:1.10` and `Tea (2)`."""
_FEWEST_TWINS = 3
"""Fewer pairs such as `7` and `7.0` in one table may be meant as different ids."""


def _matching(ids: Ids, pattern: str) -> list[str]:
    """Return the ids that match a regular expression."""
    if isinstance(ids, Sequence | np.ndarray):
        return list(filter(re.compile(pattern, re.ASCII).match, ids))
    import pyarrow.compute as pc  # it is slow to import, and only the readers of tables need it

    return ids.filter(pc.match_substring_regex(ids, pattern)).to_pylist()


def placeholders(ids: Ids, kept: Collection[str] = ()) -> list[str]:
    """Return the distinct ids, such as `NA` and `null`, that an export writes for a missing value."""
    return [id_ for id_ in dict.fromkeys(_matching(ids, _PLACEHOLDER)) if id_ not in kept]


def is_nobody(user: str, schema: Schema) -> bool:
    """Return whether a user's id is empty, a placeholder or the log's id for guests."""
    user = user.strip()
    return not user or user in schema.guest_ids or bool(placeholders([user], schema.kept_ids))


def keep_option(id_: str) -> str:
    """Return the option that names an id as a real one, as a message's reader would type it."""
    return option("keep_id", id_, shlex.quote(id_))


def placeholder_advice(found: Sequence[str]) -> str:
    """Return the sentences that tell a user how to keep some placeholders, or nothing if there are none."""
    if not found:
        return ""
    return (
        f" {some(found)} {'stands' if len(found) == 1 else 'stand'} for a missing value. "
        f"To read such an id as a real one, give {keep_option(found[0])}."
    )


def _override_advice(id_: str, kept: Collection[str] | None) -> str:
    """Return the sentence that names the option which overrides a refusal, if it applies."""
    return "" if kept is None else f" If they are right as they are, give {keep_option(id_)}."


def refuse_damaged(ids: Ids, source: str, kept: Collection[str] | None) -> None:
    """Refuse ids that were rounded to a form such as 4.71020E+12, or that are there with and without `.0`.

    `source` names their column or their file.
    """
    if not (doubtful := _matching(ids, f"{_ROUNDED}|{_FLOAT}")):
        return
    if not set(kept or ()).isdisjoint(doubtful):
        return
    if rounded := _matching(doubtful, _ROUNDED):
        raise NeuralCFError(
            f"{source} has ids such as {rounded[0]!r}, whose digits were lost in a spreadsheet or a "
            "floating-point column, so different ones have merged. Export them again as text."
            f"{_override_advice(rounded[0], kept)}"
        )
    wholes = set(_matching(ids, r"^-?\d+$"))
    twins = [id_ for id_ in doubtful if id_.partition(".")[0] in wholes]
    if len(twins) >= _FEWEST_TWINS:
        id_ = twins[0]
        raise NeuralCFError(
            f"{source} has {counted(len(twins), 'id')} written in two ways, such as {id_!r} and "
            f"{id_.partition('.')[0]!r}, and each would count as two. Save them all as text in one way."
            f"{_override_advice(id_, kept)}"
        )


def refuse_packed(ids: np.ndarray, rows: int, source: str, kept: Collection[str]) -> None:
    """Refuse a column of items whose cells each list several, such as `Tea;Jam;Rye`.

    `ids` holds the distinct cells of `rows` rows. A title or a compound key may have a separator too, but
    it recurs from row to row, and each of its parts keeps to one position.
    """
    if 4 * len(ids) < rows:
        return
    tried = ids[:: len(ids) // _IDS_TRIED + 1].tolist()
    for separator in ";|,\n\t/+& ":
        packed = [id_ for id_ in tried if separator in id_]
        if separator == " ":
            packed = [id_ for id_ in packed if all(word[-1].isdigit() for word in id_.split())]
        if len(packed) < max(_FEWEST_PACKED, len(tried) / 2) or not set(kept).isdisjoint(ids):
            continue
        lists = [[_AMOUNT.sub("", part.strip(" []{}'\"")) for part in id_.split(separator)] for id_ in tried]
        lists = [[part for part in parts if part] or [""] for parts in lists]
        firsts = {parts[0] for parts in lists}
        later = [part for parts in lists for part in parts[1:]]
        lengths = {len(parts) for parts in lists}
        moves = 3 * sum(part in firsts for part in later) > len(later) and lengths != {2}
        if moves or (separator in ";|" and len(lengths) > 2 and 2 * len(ids) > rows):
            raise NeuralCFError(
                f"{source} has several items in a cell, such as {packed[0][:60]!r}, and each such list would "
                f"count as one item. Give each item a row of its own.{_override_advice(packed[0], kept)}"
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
            f"Save them as text, as they are in that log.{_override_advice(id_, kept)}"
        )
