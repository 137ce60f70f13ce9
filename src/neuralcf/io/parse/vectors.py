"""Recognise a column of float vectors, such as an embedding model makes, and parse it.

A vector is a list, a tuple or an array, or text such as `[0.1, -0.2]`, and is read as float32. An item has no
vector if its cell is empty or all zeros, or, with a warning, if a number in it is missing or not finite. A
vector of another length is an error.

Lists of whole numbers, and short lists of uneven length that share their members, are lists of categories.
Several columns of vectors are each scaled to a length of 1, and then joined. Vectors in the user table are
skipped with a warning.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, counted, warn
from neuralcf.io.tables.cells import TEXT, is_list, present, trimmed
from neuralcf.io.tables.table import Column

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"
_VECTOR_TEXT = rf"(?i)^\[([\s,]*({_NUMBER}|-?inf(inity)?|nan|null|none|\.\.\.))*[\s,]*\]$"
_FRACTION = r"\d\.|\.\d|\de-"
_SAMPLE_ROWS = 200
_LONGEST_GAP = len("null")
"""A cell of up to this length may mark a missing value, and is too short to be a vector."""
_FEW_MEMBERS = 20
"""Lists that are this long on average are vectors, whatever their values."""


def holds_vectors(column: Column) -> bool:
    """Return whether most cells are lists of floats, as Arrow lists or as text such as `[0.1, 0.2]`.

    Lists of whole numbers are categories. So are lists that differ in length and share their members, as
    shoe sizes do.
    """
    cells = column.cells
    if cells.type == TEXT:
        rows = np.flatnonzero(pc.binary_length(cells).fill_null(0).to_numpy() > _LONGEST_GAP)
        sample = trimmed(cells.take(rows[:_SAMPLE_ROWS]).combine_chunks())
        matching = sample.filter(pc.match_substring_regex(sample, _VECTOR_TEXT))
        if 2 * len(matching) <= len(sample) or not pc.match_substring_regex(matching, _FRACTION).true_count:
            return False
        lists = _split(matching).drop_null()
    elif is_list(cells.type) and pa.types.is_floating(cells.type.value_type):
        lists = cells.drop_null().slice(0, _SAMPLE_ROWS).combine_chunks()
    else:
        return False
    lengths = pc.list_value_length(lists).to_numpy()
    members = lists.flatten().to_numpy(zero_copy_only=False).tolist()
    is_ragged = len(np.unique(lengths[lengths > 0])) > 1
    return lengths.max(initial=0) > 1 and not (
        is_ragged and 2 * len(set(members)) <= len(members) < _FEW_MEMBERS * len(lists)
    )


def parse_vectors(column: Column) -> np.ndarray:
    """Return a float32 row for each cell. An empty cell, or one with a value that is missing, gives zeros."""
    cells = column.cells.combine_chunks()
    lists = _parse_texts(column) if cells.type == TEXT else cells
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    filled = lengths > 0
    width = int(np.bincount(lengths[filled]).argmax())
    if (wrong := filled & (lengths != width)).any():
        row = int(wrong.argmax())
        raise NeuralCFError(
            f"{column.place(row)}, column {column.name!r}: the vector's length is {lengths[row]}, "
            f"and that of others is {width}. Make every vector with the same embedding model."
        )
    vectors = np.zeros((len(lists), width), np.float32)
    values = lists.flatten().cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
    vectors[filled] = values.reshape(-1, width)
    if (unsound := ~np.isfinite(vectors).all(axis=1)).any():
        warn(
            f"The column {column.name!r} has {counted(int(unsound.sum()), 'vector')} with a number that is "
            f"missing or not finite, first at {column.place(int(unsound.argmax()))}. "
            "Such a vector counts as unknown."
        )
        vectors[unsound] = 0
    return vectors


def _split(texts: pa.Array) -> pa.Array:
    """Split bracketed texts into their members, which commas or spaces separate. `[]` gives a null."""
    inner = pc.ascii_trim(texts, "[], \t\r\n")
    inner = pc.if_else(pc.equal(inner, ""), None, pc.replace_substring(inner, ",", " "))
    return pc.ascii_split_whitespace(inner)


def _parse_texts(column: Column) -> pa.Array:
    """Parse cells as JSON, Python and NumPy write lists of numbers."""
    texts = present(column.cells.combine_chunks())
    if (row := pc.index(pc.match_substring(texts, "..."), True).as_py()) >= 0:
        raise column.error(
            row, "was cut short when it was written. Write each vector as a list, or use Parquet."
        )
    lists = _split(pc.replace_substring_regex(texts, "(?i)null|none", "nan"))
    try:
        return lists.cast(pa.large_list(pa.float32()))
    except pa.ArrowInvalid:
        row = next(row for row in range(len(lists)) if not _is_numbers(lists.slice(row, 1).flatten()))
        raise column.error(row, "is not a vector. Write it like [0.1, -0.2], or empty it.") from None


def _is_numbers(texts: pa.Array) -> bool:
    try:
        texts.cast(pa.float32())
    except pa.ArrowInvalid:
        return False
    return True
