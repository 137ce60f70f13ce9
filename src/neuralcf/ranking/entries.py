"""Looking up the entries of a sparse users x items matrix."""

import numpy as np
from scipy import sparse

from neuralcf.data.query import Query


def contains(matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Whether each (row, column) is an entry. The two broadcast, and -1 is in no entry."""
    rows, columns = np.broadcast_arrays(rows, columns)
    real = (rows >= 0) & (columns >= 0)
    found = np.zeros(rows.shape, dtype=bool)
    if real.any():
        found[real] = np.asarray(matrix[rows[real], columns[real]]) != 0
    return found


def entries(matrix: sparse.csr_array, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The entries of some rows, as (position in `rows`, column). A row number of -1 has none."""
    starts = matrix.indptr[rows]
    counts = np.where(rows < 0, 0, matrix.indptr[rows + 1] - starts)
    owner = np.repeat(np.arange(len(rows)), counts)
    return owner, matrix.indices[np.arange(len(owner)) + (starts - (np.cumsum(counts) - counts))[owner]]


def rows_for(matrix: sparse.csr_array, query: Query) -> sparse.csr_array:
    """Each request's row of a users x items matrix, with its fresh history and without its target."""
    if query.history is None and query.target is None and (query.users >= 0).all():
        return matrix[query.users]
    rows = matrix[np.maximum(query.users, 0)]
    rows.data *= np.repeat(query.users >= 0, np.diff(rows.indptr))
    if query.history is not None:
        rows = rows.maximum(query.history.sign().astype(rows.dtype))
    if query.target is not None:
        rows.data *= rows.indices != np.repeat(query.target, np.diff(rows.indptr))
    rows.eliminate_zeros()
    return rows
