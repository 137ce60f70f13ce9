"""Print or save a stream of tables. Each distinct value is formatted once, so millions of rows are quick."""

import json
from collections.abc import Callable, Iterable, Iterator
from operator import add
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from rich.cells import cell_len

from neuralcf.cli.output import print_json, printable, say
from neuralcf.core.errors import counted
from neuralcf.io.write import write_table

_BLOCK_ROWS = 2**17
_DECIMALS = 4
_WIDEST_COLUMN = 60  # a longer value is shown whole, but the other rows are not padded to match it


def deliver(parts: Iterable[pd.DataFrame], output: Path | None, as_json: bool) -> int:
    """Write the rows to `output`, or else print them. Returns how many there were."""
    rows = 0

    def counting() -> Iterator[pd.DataFrame]:
        nonlocal rows
        for part in parts:
            rows += len(part)
            yield part

    if output is None:
        (print_json_rows if as_json else print_rows)(counting())
        return rows
    write_table(counting(), output)
    say_written(rows, output, as_json)
    return rows


def say_written(rows: int, output: Path, as_json: bool) -> None:
    if as_json:
        print_json({"output": output, "rows": rows})
    else:
        say(f"Wrote {counted(rows, 'row')} to {output}.")


def print_json_rows(parts: Iterable[pd.DataFrame]) -> None:
    """One JSON list, with an object on each line."""
    started = False
    for block in _blocks(parts):
        pieces: list[str | pa.Array] = []
        for name, column in block.items():
            pieces += [f"{', ' if pieces else '{'}{json.dumps(str(name))}: ", _json_cells(column)]
        print(",\n" if started else "[\n", _join([*pieces, "}"], ",\n"), sep="", end="")
        started = True
    print("\n]" if started else "[]")


def print_rows(parts: Iterable[pd.DataFrame]) -> None:
    """Aligned columns under one header. A column widens if a later block needs it to."""
    widths: dict[int, int] = {}
    for number, block in enumerate(_blocks(parts)):
        columns = [_aligned(block, at, widths) for at in range(block.shape[1])]
        if not number:
            print("".join(name for name, _ in columns))
        print(_join([cells for _, cells in columns], "\n"))


def _aligned(block: pd.DataFrame, at: int, widths: dict[int, int]) -> tuple[str, pa.Array]:
    """A column's name and cells, padded to its width so far: numbers to the right, text to the left."""
    column = block.iloc[:, at]
    codes, texts = _distinct(*_for_display(column), missing="")
    texts.append(printable(str(column.name)))
    lengths = np.array([len(text) if text.isascii() else cell_len(text) for text in texts])
    widths[at] = max(widths.get(at, 0), min(lengths.max(), _WIDEST_COLUMN))
    pads = [" " * spare for spare in (widths[at] - lengths).tolist()]
    if column.dtype.kind in "iuf":
        texts = list(map(add, pads, texts))
    elif at < block.shape[1] - 1:
        texts = list(map(add, texts, pads))
    cells = ["  " + text for text in texts] if at else texts
    return cells[-1], pa.array(cells, pa.large_string()).take(codes)


def _blocks(parts: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    for part in parts:
        for start in range(0, len(part), _BLOCK_ROWS):
            yield part.iloc[start : start + _BLOCK_ROWS]


def _for_display(column: pd.Series) -> tuple[pd.Series, Callable[..., str]]:
    if column.dtype.kind != "f":
        return column, lambda value: printable(str(value))
    rounded = column.astype("float64").round(_DECIMALS) + 0.0
    whole = (column.dropna() % 1 == 0).all()
    return rounded, f"{{:.{0 if whole else _DECIMALS}f}}".format


def _json_cells(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "iufb":
        values = pa.array(column)
        if column.dtype.kind == "f":
            values = pc.if_else(pc.is_finite(values), values, None)
        return values.cast(pa.large_string()).fill_null("null")
    codes, texts = _distinct(column, lambda value: json.dumps(str(value)), missing="null")
    return pa.array(texts, pa.large_string()).take(codes)


def _distinct(column: pd.Series, spell: Callable[..., str], missing: str) -> tuple[np.ndarray, list[str]]:
    """The text of each distinct value, and for each row the number of its text."""
    if column.dtype == object:  # lists and the like cannot be hashed
        column = column.map(str, na_action="ignore")
    codes, values = pd.factorize(column)
    return codes + 1, [missing, *map(spell, values.tolist())]


def _join(pieces: list[str | pa.Array], between_rows: str) -> str:
    def text(piece: str | pa.Array) -> pa.Scalar | pa.Array:
        return pa.scalar(piece, pa.large_string()) if isinstance(piece, str) else piece

    lines = pc.binary_join_element_wise(*map(text, [*pieces, ""]))
    if isinstance(lines, pa.ChunkedArray):
        lines = lines.combine_chunks()
    return pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), text(between_rows))[
        0
    ].as_py()
