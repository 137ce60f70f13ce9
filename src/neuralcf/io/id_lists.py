"""Read the ids that a request lists: files with one on each line, and (user, item) pairs.

A file of ids is UTF-8. Blank lines, surrounding spaces, quotes and empty cells are dropped, and so is a
header with any lines above it. A header is the model's column name, or a word such as `user` or `item_id`,
within the first 20 lines and before any known id. A second column is an error.
"""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError, log, warn
from neuralcf.core.files import read_lines
from neuralcf.core.spelling import option
from neuralcf.data.doubtful_ids import placeholders, refuse_damaged, refuse_respelt
from neuralcf.data.interactions import Interactions
from neuralcf.data.schema import Schema
from neuralcf.data.vocabulary import Vocabulary, as_ids

_HEADER = re.compile(r"(user|customer|item|product|movie|sku|stock)s?[ _-]?(ids?|code)?|ids?", re.IGNORECASE)
_SEPARATOR = re.compile(r"[,;\t]")
_MAX_ID_LENGTH = 2**17
_MAX_HEADER_LINES = 20


def gather_ids(
    data: Interactions, kind: str, given: Sequence[str] | None, path: Path | None
) -> list[str] | None:
    """Return the ids given directly and then those in a file, or None if there are neither.

    `kind` is "user" or "item".
    """
    if path is None:
        return list(given) if given else None
    known, column = (
        (data.users, data.schema.user_col) if kind == "user" else (data.items, data.schema.item_col)
    )
    return [*(given or ()), *read_ids(path, known, column)]


def read_ids(path: str | Path, known: Vocabulary, column: str = "") -> list[str]:
    """Return a file's ids in order, without titles, a header, quotes, placeholders or empty cells.

    A line that is a `known` id is always taken as it stands, whatever it looks like. `column` is the name of
    the log's id column, which is recognised as a header.
    """
    numbered = [(number, line.strip()) for number, line in enumerate(read_lines(path), 1) if line.strip()]
    header_lines = _count_header_lines([line for _, line in numbered[:_MAX_HEADER_LINES]], known, column)
    if header_lines:
        number, line = numbered[header_lines - 1]
        log.info(f"Read {line!r} in {path} as a header. The ids start after line {number}.")
        del numbered[:header_lines]
    ids = [line for _, line in numbered]
    for position in np.flatnonzero(known.indices(ids) < 0):
        ids[position] = _single_cell(path, *numbered[position])
    unknown = np.array(ids, dtype=object)[known.indices(ids) < 0]
    missing = {"", *placeholders(unknown)}
    ids = [id_ for id_ in ids if id_ not in missing]
    if not ids:
        warn(f"{path} holds no ids.")
    refuse_damaged(unknown, str(path), None)
    refuse_respelt(unknown, known, "id")
    return ids


def _count_header_lines(lines: list[str], known: Vocabulary, column: str) -> int:
    """Return how many leading lines are a header and the titles above it. None may be a known id."""
    for count, line in enumerate(lines, 1):
        cell = line.strip('",; \t')
        if known.indices([line, cell]).max() >= 0:
            break
        if cell and (cell.casefold() == column.casefold() or _HEADER.fullmatch(cell)):
            return count
    return 0


def _single_cell(path: str | Path, number: int, line: str) -> str:
    """Return the one value on a line from a spreadsheet, which quotes some values and adds empty cells."""
    if "\0" in line:
        raise NeuralCFError(f"{path} is not UTF-8 text: line {number} holds a NUL byte. Save it as UTF-8.")
    separator = _SEPARATOR.search(line, line.rfind('"') + 1) or _SEPARATOR.search(line)
    if not separator and not line.startswith('"'):
        return line
    try:
        row = next(csv.reader([line], delimiter=separator[0] if separator else ",", skipinitialspace=True))
        cells = [cell.strip() for cell in row if cell.strip()]
        if len(cells) <= 1 and len(line) < _MAX_ID_LENGTH:
            return "".join(cells)
    except csv.Error:  # a cell too long to be an id
        pass
    raise NeuralCFError(
        f"{path}, line {number}: expected one id, found {line[:40]!r}. "
        "Keep a single column, and put quotes around an id that holds a separator."
    )


def read_id_pairs(source: Any, schema: Schema) -> tuple[np.ndarray, np.ndarray]:
    """Return the users and the items of a file, a table, or a list of pairs or of mappings with both keys."""
    if not isinstance(source, list | tuple | set):
        from neuralcf.io.read import read_pairs  # it loads DuckDB

        pairs = read_pairs(source, schema.model_copy(update={"time_col": None, "context": {}}))
        return pairs.users, pairs.items
    rows = [(row.get("user"), row.get("item")) if isinstance(row, Mapping) else row for row in source]
    if not all(isinstance(row, list | tuple) and len(row) == 2 and None not in row for row in rows):
        raise NeuralCFError(f"Give {option('exclude_pairs')} as a table, or as a list of (user, item) pairs.")
    users, items = (np.array(as_ids([row[side] for row in rows]), dtype=object) for side in (0, 1))
    return users, items
