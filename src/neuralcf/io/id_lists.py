"""Files with one id on each line, as editors, spreadsheets and shells save them."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from neuralcf.core.errors import NeuralCFError, log, warn
from neuralcf.core.files import read_lines
from neuralcf.data.interactions import Interactions
from neuralcf.data.vocabulary import Vocabulary

_HEADER = re.compile(r"(user|customer|item|product|movie|sku|stock)s?[ _-]?(ids?|code)?|ids?", re.IGNORECASE)
_SEPARATOR = re.compile(r"[,;\t]")
_LONGEST = 2**17
_MOST_ABOVE = 20


def gather_ids(
    data: Interactions, kind: str, given: Sequence[str] | None, path: Path | None
) -> list[str] | None:
    """The "user" or "item" ids that were given directly and in a file; None if there is neither."""
    if path is None:
        return list(given) if given else None
    known, column = (
        (data.users, data.schema.user_col) if kind == "user" else (data.items, data.schema.item_col)
    )
    return [*(given or ()), *read_ids(path, known, column)]


def read_ids(path: str | Path, known: Vocabulary, column: str = "") -> list[str]:
    """The ids in a file, in order, without blank lines, titles, a header, quotes or empty cells.

    A line that is a `known` id is always taken as it stands, whatever it looks like.
    """
    numbered = [(number, line.strip()) for number, line in enumerate(read_lines(path), 1) if line.strip()]
    if above := _through_header([line for _, line in numbered[:_MOST_ABOVE]], known, column):
        number, line = numbered[above - 1]
        log.info(f"Took {line!r} in {path} for a header. The ids start after line {number}.")
        del numbered[:above]
    ids = [line for _, line in numbered]
    for at in np.flatnonzero(known.indices(ids) < 0):
        ids[at] = _lone_cell(path, *numbered[at])
    if not (ids := [one for one in ids if one]):
        warn(f"{path} holds no ids.")
    return ids


def _through_header(lines: list[str], known: Vocabulary, column: str) -> int:
    """How many of the first lines are a header and the titles above it. None of them is a known id."""
    for count, line in enumerate(lines, 1):
        cell = line.strip('",; \t')
        if known.indices([line, cell]).max() >= 0:
            break
        if cell and (cell.casefold() == column.casefold() or _HEADER.fullmatch(cell)):
            return count
    return 0


def _lone_cell(path: str | Path, number: int, line: str) -> str:
    """What a spreadsheet meant by a line: it quotes some values, and may add empty cells."""
    if "\0" in line:
        raise NeuralCFError(f"{path} is not UTF-8 text: line {number} holds a NUL byte. Save it as UTF-8.")
    separator = _SEPARATOR.search(line, line.rfind('"') + 1) or _SEPARATOR.search(line)
    if not separator and not line.startswith('"'):
        return line
    try:
        row = next(csv.reader([line], delimiter=separator[0] if separator else ",", skipinitialspace=True))
        if len(cells := [cell.strip() for cell in row if cell.strip()]) <= 1 and len(line) < _LONGEST:
            return "".join(cells)
    except csv.Error:  # a cell too long to be an id
        pass
    raise NeuralCFError(
        f"{path}, line {number}: expected one id, found {line[:40]!r}. "
        "Keep a single column, and put quotes around an id that holds a separator."
    )
