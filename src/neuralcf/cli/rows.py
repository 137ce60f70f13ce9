"""Print or save rows. Each distinct text is formatted once, so millions of rows are quick.

Printing needs neither pandas nor Arrow, which take longer to import than one list takes to make.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from operator import add
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from neuralcf.cli.output import print_json, printable, say
from neuralcf.core.access import PUBLIC, Access
from neuralcf.core.errors import counted
from neuralcf.recommender.ranked import Ranked, Texts, as_frame

if TYPE_CHECKING:
    import pandas as pd

    from neuralcf.data.schema import Schema
    from neuralcf.io.tables.databases import DatabaseTable

_BLOCK_ROWS = 2**17
_DECIMALS = 4
_MAX_COLUMN_WIDTH = 60  # a longer value is shown whole, but the other rows are not padded to match it

Column = np.ndarray | Texts
"""Numbers or booleans, or else texts. NaN and None are empty cells."""
Columns = Mapping[str, Column]


def output_lists(
    parts: Iterable[Ranked], output: "Path | DatabaseTable | None", as_json: bool, access: Access = PUBLIC
) -> int:
    """Write a row for each entry of the lists to `output`, or else print them. Return the number of rows."""
    rows = 0

    def tables() -> Iterator[Columns]:
        nonlocal rows
        for part in parts:
            columns = part.columns()
            rows += len(columns["rank"])
            yield columns

    if output is None:
        (print_json_rows if as_json else print_rows)(tables())
        return rows
    from neuralcf.io.write import write_table

    write_table(map(as_frame, tables()), output, access=access)
    say_written(rows, output, as_json)
    return rows


def output_table(
    table: "pd.DataFrame",
    output: "Path | DatabaseTable | None",
    as_json: bool,
    access: Access,
    schema: "Schema",
) -> None:
    """Write a pandas table to `output`, or else print it. `access` and `schema` are as for `write_table`."""
    if output is None:
        (print_json_rows if as_json else print_rows)([columns_of(table)])
        return
    from neuralcf.io.write import write_table

    write_table([table], output, schema=schema, access=access)
    say_written(len(table), output, as_json)


def columns_of(table: "pd.DataFrame") -> Columns:
    """Return the columns of a pandas table in the form in which they are printed."""

    def plain(column: "pd.Series") -> Column:
        if column.dtype.kind in "iufb":
            if column.dtype.kind == "f" or not column.hasnans:
                return column.to_numpy()
            return np.where(column.isna(), np.array(None), column.to_numpy(object))  # no integer is NaN
        if column.dtype == object:  # lists and the like cannot be hashed
            column = column.map(str, na_action="ignore")
        codes, values = column.factorize()
        return Texts(np.array([None, *map(str, values.tolist())], dtype=object), codes + 1)

    return {str(name): plain(column) for name, column in table.items()}


def say_written(rows: int, output: "Path | DatabaseTable", as_json: bool) -> None:
    """Say how many rows were written, and where."""
    if as_json:
        print_json({"output": str(output), "rows": rows})
    else:
        say(f"Wrote {counted(rows, 'row')} to {output}.")


def print_json_rows(parts: Iterable[Columns]) -> None:
    """Print the rows as one JSON list, with an object on each line."""
    started = False
    for block in _blocks(parts):
        pieces: list[str | np.ndarray] = []
        for name, column in block.items():
            opening = ", " if pieces else ",\n{"
            pieces += [f"{opening}{json.dumps(name)}: ", _json_cells(column)]
        rows = _joined([*pieces, "}"])
        print(rows if started else "[" + rows.removeprefix(","), end="")
        started = True
    print("\n]" if started else "[]")


def print_rows(parts: Iterable[Columns]) -> None:
    """Print the rows as aligned columns under one header. A column widens if a later block needs it to."""
    widths: dict[int, int] = {}
    for block_index, block in enumerate(_blocks(parts)):
        columns = [_align_column(block, position, widths) for position in range(len(block))]
        if not block_index:
            print("".join(name for name, _ in columns))
        print(_joined([*(cells for _, cells in columns), "\n"]), end="")


def _align_column(block: Columns, position: int, widths: dict[int, int]) -> tuple[str, np.ndarray]:
    """Return a column's name and cells, padded to its width so far, which is updated in `widths`.

    Numbers are aligned right, and text left.
    """
    name, column = list(block.items())[position]
    texts, codes = _displayed(column)
    texts.append(printable(name))
    lengths = _display_widths(texts)
    widths[position] = max(widths.get(position, 0), min(lengths.max(), _MAX_COLUMN_WIDTH))
    pads = [" " * spare for spare in (widths[position] - lengths).tolist()]
    if not isinstance(column, Texts) and column.dtype != bool:
        texts = list(map(add, pads, texts))
    elif position < len(block) - 1:
        texts = list(map(add, texts, pads))
    cells = ["  " + text for text in texts] if position else texts
    return cells[-1], np.array(cells, dtype=object)[codes]


def _display_widths(texts: list[str]) -> np.ndarray:
    """Return the number of terminal cells that each text takes. Rich is imported only if one is not ASCII."""
    if all(map(str.isascii, texts)):
        return np.array(list(map(len, texts)))
    from rich.cells import cell_len

    return np.array([len(text) if text.isascii() else cell_len(text) for text in texts])


def _blocks(parts: Iterable[Columns]) -> Iterator[Columns]:
    """Cut the tables into blocks of bounded size."""
    for part in parts:
        first = next(iter(part.values()))
        for start in range(0, len(first.codes if isinstance(first, Texts) else first), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            yield {name: _take(column, rows) for name, column in part.items()}


def _take(column: Column, rows: slice) -> Column:
    """Return some rows of a column, without the texts that none of them has."""
    return Texts.of(column.values, column.codes[rows]) if isinstance(column, Texts) else column[rows]


def _displayed(column: Column) -> tuple[list[str], np.ndarray]:
    """Return a column's distinct cells as a terminal shows them, and each row's index among those."""
    if isinstance(column, Texts) or column.dtype.kind != "f":
        values, codes = _distinct(column)
        return ["" if value is None else printable(str(value)) for value in values], codes
    is_whole = all(map(float.is_integer, np.unique(column[~np.isnan(column)]).tolist()))
    values, codes = _distinct(column.astype(float).round(_DECIMALS) + 0.0)  # adding zero turns -0.0 into 0.0
    decimals = 0 if is_whole else _DECIMALS
    return [f"{value:.{decimals}f}" if value == value else "" for value in values], codes


def _json_cells(column: Column) -> np.ndarray:
    """Return each cell as JSON text."""
    if not isinstance(column, Texts) and column.dtype.kind == "f":
        # NumPy writes a float32 with the fewest digits that tell it from its neighbours.
        return np.where(np.isfinite(column), column.astype(str), "null")
    values, codes = _distinct(column)
    return np.array(list(map(json.dumps, values)), dtype=object)[codes]


def _distinct(column: Column) -> tuple[list, np.ndarray]:
    """Return a column's distinct values, and each row's index among them."""
    if isinstance(column, Texts):
        return column.values.tolist(), column.codes
    if column.dtype == object:  # None cannot be sorted among numbers
        return column.tolist(), np.arange(len(column))
    values, codes = np.unique(column, return_inverse=True)
    return values.tolist(), codes


def _joined(pieces: list[str | np.ndarray]) -> str:
    """Concatenate the pieces of each row, and then the rows. A piece is a column, or a text for every row."""
    cells = np.empty((next(len(one) for one in pieces if not isinstance(one, str)), len(pieces)), object)
    for position, piece in enumerate(pieces):
        cells[:, position] = piece
    return "".join(cells.ravel().tolist())
