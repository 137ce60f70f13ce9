"""Look up the entries of a sparse users x items matrix, where an index of -1 stands for an unknown id."""

import numpy as np
from scipy import sparse


def contains(matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return whether each (row, column) is an entry of the matrix. The two arrays are broadcast together."""
    rows, columns = np.broadcast_arrays(rows, columns)
    known = (rows >= 0) & (columns >= 0)
    found = np.zeros(rows.shape, dtype=bool)
    if known.any():
        found[known] = np.asarray(matrix[rows[known], columns[known]]) != 0
    return found


def entries(matrix: sparse.csr_array, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the entries of some rows as two arrays: each entry's position in `rows`, and its column."""
    if len(rows) == 1:  # as for most requests, and a fifth of the time
        columns = matrix.indices[matrix.indptr[rows[0]] : matrix.indptr[rows[0] + 1]]
        return np.zeros(len(columns), np.int64), columns.copy()
    starts = matrix.indptr[rows]
    counts = np.where(rows < 0, 0, matrix.indptr[rows + 1] - starts)
    return np.repeat(np.arange(len(rows)), counts), matrix.indices[concatenated_ranges(starts, counts)]


def concatenated_ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return `range(start, start + count)` for each start and count, joined end to end."""
    if len(starts) == 1:
        return np.arange(starts[0], starts[0] + counts[0], dtype=np.int64)
    return np.arange(counts.sum()) + (starts - (counts.cumsum() - counts)).repeat(counts)


def places_in(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return each wanted number's position in a sorted array, or -1 if it is not there."""
    if not len(known):
        return np.full(wanted.shape, -1)
    places = known.searchsorted(wanted.astype(known.dtype, copy=False))  # or all of `known` is converted
    return np.where(known.take(places, mode="clip") == wanted, places, -1)


def in_rows(owners: np.ndarray, items: np.ndarray, rows: int, width: int = 0) -> np.ndarray:
    """Return entries that are sorted by their rows as a matrix, padded with -1 to at least this width."""
    places = np.arange(len(owners)) - owners.searchsorted(owners)
    found = np.full((rows, places.max(initial=width - 1) + 1), -1, np.int32)
    found[owners, places] = items
    return found


def padded(matrix: sparse.csr_array, shape: tuple[int, int]) -> sparse.csr_array:
    """Return a matrix with empty rows and columns added at its ends.

    It shares its entries with the given one.
    """
    if matrix.shape == shape:
        return matrix
    starts = np.pad(matrix.indptr, (0, shape[0] - matrix.shape[0]), "edge")
    return sparse.csr_array((matrix.data, matrix.indices, starts), shape)
