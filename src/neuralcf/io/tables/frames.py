"""Tables that are already in memory: pandas, Polars, Arrow and SciPy sparse."""

import json
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from neuralcf.core.errors import NeuralCFError, counted, warn
from neuralcf.data.vocabulary import as_id
from neuralcf.io.tables.cells import TEXT
from neuralcf.io.tables.header import Expected
from neuralcf.io.tables.table import Part, distinct_names, in_batches


def frame_part(source: Any, expected: Expected, name: str) -> Part:
    if isinstance(source, pd.DataFrame):
        return _pandas_part(name, flat(source), expected)
    if sparse.issparse(source):
        return _arrow_part("the matrix", _entries(source))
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
    """The frame with its named index levels as columns."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def _arrow_part(name: str, table: pa.Table) -> Part:
    return Part(name, distinct_names(table.column_names), lambda at: in_batches([table[n] for n in at]))


def _pandas_part(name: str, frame: pd.DataFrame, expected: Expected) -> Part:
    names, width = distinct_names(frame.columns), frame.shape[1]
    headed = not frame.columns.equals(pd.RangeIndex(width))
    if not headed:
        names = expected.names([[str(cell) for cell in row] for row in frame.head().to_numpy(object)], width)
    return Part(
        name,
        names,
        lambda at: in_batches([_cells(frame.iloc[:, n]) for n in at]),
        headed,
        first_column=0,
    )


def _cells(column: pd.Series) -> pa.Array:
    """Arrow would force a column of mixed objects into one type, so that is read as text."""
    if column.dtype != object or pd.api.types.infer_dtype(column) in ("string", "integer", "floating"):
        try:
            return pa.array(column)
        except (pa.ArrowException, OverflowError, TypeError):
            pass
    try:
        cells = [None if gap else _text(cell) for cell, gap in zip(column, column.isna(), strict=True)]
    except NeuralCFError as error:
        raise NeuralCFError(f"The table, column {column.name!r}: {error}") from None
    return pa.array(cells, TEXT)


def _text(value: object) -> str:
    if isinstance(value, list | set | np.ndarray):
        return json.dumps([_text(member) for member in value if member is not None], ensure_ascii=False)
    return str(value) if isinstance(value, float) and np.isinf(value) else as_id(value)


def _entries(matrix: Any) -> pa.Table:
    """Rows are users and columns are items, each named by its number."""
    if matrix.ndim != 2 or matrix.dtype.kind == "c":
        raise NeuralCFError("A sparse matrix must be users x items, with real values.")
    entries = matrix.tocoo()
    table = pa.table({"user": entries.row, "item": entries.col, "value": entries.data})
    if zeros := len(table) - np.count_nonzero(entries.data):
        warn(f"Dropped {counted(int(zeros), 'stored zero')} of the matrix.")
        return table.filter(entries.data != 0)
    return table
