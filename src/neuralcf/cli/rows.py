"""Print or save a stream of tables. Each distinct value is formatted once, so millions of rows are quick."""

import json
from collections.abc import Callable, Iterable, Iterator
from operator import add
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.cli.output import print_json, printable, say
from neuralcf.core.access import PUBLIC, Access
from neuralcf.core.errors import counted

if TYPE_CHECKING:
    from neuralcf.data.schema import Schema
    from neuralcf.io.tables.databases import DatabaseTable

_BLOCK_ROWS = 2**17
_DECIMALS = 4
_MAX_COLUMN_WIDTH = 60  # a longer value is shown whole, but the other rows are not padded to match it


def output_rows(
    parts: Iterable[pd.DataFrame],
    output: "Path | DatabaseTable | None",
    as_json: bool,
    access: Access = PUBLIC,
    schema: "Schema | None" = None,
) -> int:
    """Write the rows to `output`, or else print them. Return the number of rows.

    `access` and `schema` are as for `write_table`.
    """
    rows = 0

    def counted_parts() -> Iterator[pd.DataFrame]:
        nonlocal rows
        for part in parts:
            rows += len(part)
            yield part

    if output is None:
        (print_json_rows if as_json else print_rows)(counted_parts())
        return rows
    from neuralcf.io.write import write_table

    write_table(counted_parts(), output, schema=schema, access=access)
    say_written(rows, output, as_json)
    return rows


def say_written(rows: int, output: "Path | DatabaseTable", as_json: bool) -> None:
    """Report that the rows were written to a file."""
    if as_json:
        print_json({"output": str(output), "rows": rows})
    else:
        say(f"Wrote {counted(rows, 'row')} to {output}.")


def print_json_rows(parts: Iterable[pd.DataFrame]) -> None:
    """Print the rows as one JSON list, with an object on each line."""
    started = False
    for block in _blocks(parts):
        pieces: list[str | pa.Array] = []
        for name, column in block.items():
            opening = ", " if pieces else "{"
            pieces += [f"{opening}{json.dumps(str(name))}: ", _json_cells(column)]
        print(",\n" if started else "[\n", _join_rows([*pieces, "}"], ",\n"), sep="", end="")
        started = True
    print("\n]" if started else "[]")


def print_rows(parts: Iterable[pd.DataFrame]) -> None:
    """Print the rows as aligned columns under one header. A column widens if a later block needs it to."""
    widths: dict[int, int] = {}
    for block_index, block in enumerate(_blocks(parts)):
        columns = [_align_column(block, position, widths) for position in range(block.shape[1])]
        if not block_index:
            print("".join(name for name, _ in columns))
        print(_join_rows([cells for _, cells in columns], "\n"))


def _align_column(block: pd.DataFrame, position: int, widths: dict[int, int]) -> tuple[str, pa.Array]:
    """Return a column's name and cells, padded to its width so far, which is updated in `widths`.

    Numbers are aligned right, and text left.
    """
    column = block.iloc[:, position]
    codes, texts = _format_distinct(*_display_format(column), missing="")
    texts.append(printable(str(column.name)))
    lengths = _display_widths(texts)
    widths[position] = max(widths.get(position, 0), min(lengths.max(), _MAX_COLUMN_WIDTH))
    pads = [" " * spare for spare in (widths[position] - lengths).tolist()]
    if column.dtype.kind in "iuf":
        texts = list(map(add, pads, texts))
    elif position < block.shape[1] - 1:
        texts = list(map(add, texts, pads))
    cells = ["  " + text for text in texts] if position else texts
    return cells[-1], pa.array(cells, pa.large_string()).take(codes)


def _display_widths(texts: list[str]) -> np.ndarray:
    """Return the number of terminal cells that each text takes. Rich is imported only if one is not ASCII."""
    if all(map(str.isascii, texts)):
        return np.array(list(map(len, texts)))
    from rich.cells import cell_len

    return np.array([len(text) if text.isascii() else cell_len(text) for text in texts])


def _blocks(parts: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Cut the tables into blocks of bounded size."""
    for part in parts:
        for start in range(0, len(part), _BLOCK_ROWS):
            yield part.iloc[start : start + _BLOCK_ROWS]


def _display_format(column: pd.Series) -> tuple[pd.Series, Callable[..., str]]:
    """Return a column's values as they are shown, and the function that turns one into text."""
    if column.dtype.kind != "f":
        return column, lambda value: printable(str(value))
    rounded = column.astype("float64").round(_DECIMALS) + 0.0  # adding zero turns -0.0 into 0.0
    whole = (column.dropna() % 1 == 0).all()
    return rounded, f"{{:.{0 if whole else _DECIMALS}f}}".format


def _json_cells(column: pd.Series) -> pa.Array:
    """Return each cell as JSON text."""
    if column.dtype.kind in "iufb":
        values = pa.array(column)
        if column.dtype.kind == "f":
            values = pc.if_else(pc.is_finite(values), values, None)
        return values.cast(pa.large_string()).fill_null("null")
    codes, texts = _format_distinct(column, lambda value: json.dumps(str(value)), missing="null")
    return pa.array(texts, pa.large_string()).take(codes)


def _format_distinct(
    column: pd.Series, formatter: Callable[..., str], missing: str
) -> tuple[np.ndarray, list[str]]:
    """Return each row's index into a list of texts, and that list: `missing`, then each distinct value."""
    if column.dtype == object:  # lists and the like cannot be hashed
        column = column.map(str, na_action="ignore")
    codes, values = pd.factorize(column)
    return codes + 1, [missing, *map(formatter, values.tolist())]


def _join_rows(pieces: list[str | pa.Array], between_rows: str) -> str:
    """Concatenate the pieces of each row, and then the rows. A piece is a column, or a text for every row."""

    def text(piece: str | pa.Array) -> pa.Scalar | pa.Array:
        return pa.scalar(piece, pa.large_string()) if isinstance(piece, str) else piece

    lines = pc.binary_join_element_wise(*map(text, [*pieces, ""]))
    if isinstance(lines, pa.ChunkedArray):
        lines = lines.combine_chunks()
    one_list = pa.LargeListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(one_list, text(between_rows))[0].as_py()
