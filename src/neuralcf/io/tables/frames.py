"""Read tables that are already in memory: pandas, Polars, Arrow and SciPy sparse."""

import json
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from neuralcf.core.errors import NeuralCFError, counted, warn
from neuralcf.data.vocabulary import as_id
from neuralcf.io.tables.cells import TEXT
from neuralcf.io.tables.header import HeaderHints
from neuralcf.io.tables.table import SAMPLE_ROWS, Part, distinct_names, in_batches


def frame_part(source: Any, expected: HeaderHints, name: str) -> Part:
    """Wrap a table that is in memory. `name` is what messages call it."""
    if isinstance(source, pd.DataFrame):
        return _pandas_part(name, flat(source), expected)
    if sparse.issparse(source):
        return _arrow_part("the matrix", _sparse_table(source))
    if hasattr(source, "collect_schema") and hasattr(source, "collect"):  # a lazy Polars frame
        source = source.collect()
    if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.Series):
        try:
            return _arrow_part(name, pa.table(source))
        except pa.ArrowException:
            pass
    raise NeuralCFError(
        f"Cannot read a value of type {type(source).__name__}. Give a path, the name of a data set, "
        "a pandas, Polars or Arrow table, or a SciPy sparse matrix."
    )


def flat(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the frame with its named index levels as columns."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def _arrow_part(name: str, table: pa.Table) -> Part:
    return Part(
        name,
        distinct_names(table.column_names),
        lambda positions: in_batches([table[position] for position in positions]),
    )


def _pandas_part(name: str, frame: pd.DataFrame, expected: HeaderHints) -> Part:
    """Wrap a pandas frame. One whose columns are named 0, 1, ... counts as having no header."""
    names = distinct_names(frame.columns)
    width = frame.shape[1]
    headed = not frame.columns.equals(pd.RangeIndex(width))
    if not headed:
        names = expected.names([[str(cell) for cell in row] for row in frame.head().to_numpy(object)], width)
    return Part(
        name,
        names,
        lambda positions: in_batches([_to_arrow(frame.iloc[:, position]) for position in positions]),
        headed,
        first_column=0,
        head=lambda: [_head_texts(column) for _, column in frame.head(SAMPLE_ROWS).items()],
    )


def _head_texts(column: pd.Series) -> pa.Array:
    """Convert a few cells, of a column that may never be read and so may hold anything."""
    try:
        return _to_arrow(column)
    except NeuralCFError:
        return pa.array(column.astype(str), TEXT)


def _to_arrow(column: pd.Series) -> pa.Array:
    """Convert a column to Arrow. Mixed objects become text, since Arrow would force them into one type."""
    if column.dtype != object or pd.api.types.infer_dtype(column) in ("string", "integer", "floating"):
        try:
            return pa.array(column)
        except (pa.ArrowException, OverflowError, TypeError):
            pass
    if (vectors := _float_lists(column)) is not None:
        return vectors
    try:
        cells = [
            None if is_missing else _object_text(cell)
            for cell, is_missing in zip(column, column.isna(), strict=True)
        ]
    except NeuralCFError as error:
        raise NeuralCFError(f"The table, column {column.name!r}: {error}") from None
    return pa.array(cells, TEXT)


def _float_lists(column: pd.Series) -> pa.Array | None:
    """Return a column of lists, tuples or arrays of floats as Arrow lists, or None if it is anything else."""
    missing, rows = column.isna().to_numpy(), []
    for cell in column[~missing]:
        if not isinstance(cell, list | tuple) and not (hasattr(cell, "__array__") and np.ndim(cell) == 1):
            return None
        try:
            rows.append(np.asarray(cell))
        except ValueError:
            return None
        if rows[-1].dtype == object and all(value is None or isinstance(value, float) for value in cell):
            rows[-1] = rows[-1].astype(float)
        if rows[-1].ndim != 1 or rows[-1].dtype.kind not in "fiu":
            return None
    if not any(row.size and row.dtype.kind == "f" for row in rows):
        return None
    lengths = np.zeros(len(column) + 1, np.int64)
    lengths[1:][~missing] = [len(row) for row in rows]
    return pa.LargeListArray.from_arrays(lengths.cumsum(), np.concatenate(rows), mask=pa.array(missing))


def _object_text(value: object) -> str:
    """Return a Python object as text: a collection as JSON, and anything else as an id."""
    if isinstance(value, dict) or (
        isinstance(value, list | np.ndarray) and any(isinstance(one, dict) for one in value)
    ):
        return json.dumps(
            value,
            ensure_ascii=False,
            default=lambda one: one.tolist() if hasattr(one, "tolist") else str(one),
        )
    if isinstance(value, list | set | np.ndarray):
        return json.dumps(
            [_object_text(member) for member in value if member is not None], ensure_ascii=False
        )
    return str(value) if isinstance(value, float) and np.isinf(value) else as_id(value)


def _sparse_table(matrix: Any) -> pa.Table:
    """Return a sparse matrix's entries as a table. Its rows are users and its columns items, by index."""
    if matrix.ndim != 2 or matrix.dtype.kind == "c":
        raise NeuralCFError("A sparse matrix must be users x items, with real values.")
    entries = matrix.tocoo()
    table = pa.table({"user": entries.row, "item": entries.col, "value": entries.data})
    zeros = len(table) - np.count_nonzero(entries.data)
    if zeros:
        warn(f"Dropped {counted(int(zeros), 'stored zero')} of the matrix.")
        return table.filter(entries.data != 0)
    return table
