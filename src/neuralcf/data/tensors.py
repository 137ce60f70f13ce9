"""Store strings and sparse matrices as the plain arrays of a model file, and check arrays read from one.

Every function that reads raises ValueError if an array is missing or unsound.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from neuralcf.data.vocabulary import Vocabulary

Tensors = dict[str, np.ndarray]


def pack(name: str, texts: Sequence[str] | np.ndarray) -> Tensors:
    """Return strings as two arrays: their UTF-8 bytes end to end, and the offsets that part them."""
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return {f"{name}.offsets": offsets, f"{name}.utf8": np.frombuffer(b"".join(encoded), np.uint8)}


def unpack(name: str, tensors: Tensors) -> np.ndarray:
    """Return the strings that `pack` stored under `name`."""
    offsets = vector(tensors, f"{name}.offsets", np.int64)
    content = vector(tensors, f"{name}.utf8", np.uint8)
    require(len(offsets) > 0 and offsets[0] == 0 and offsets[-1] == len(content), name)
    require((np.diff(offsets) >= 0).all(), name)
    joined = content.tobytes()
    try:
        texts = [joined[start:stop].decode() for start, stop in pairwise(offsets.tolist())]
    except UnicodeDecodeError as error:
        raise UnsoundTensors(f"the tensor {name!r} does not hold texts") from error
    return np.array(texts, dtype=object)


def unpack_distinct(name: str, tensors: Tensors) -> Vocabulary:
    """Return the strings that `pack` stored under `name` as a vocabulary. They must be distinct."""
    texts = Vocabulary(unpack(name, tensors))
    require(texts.distinct, name)
    return texts


def vector(tensors: Tensors, name: str, dtype: type) -> np.ndarray:
    """Return the named array, which must have one dimension and this type."""
    require(name in tensors and tensors[name].dtype == dtype and tensors[name].ndim == 1, name)
    return tensors[name]


def matrix(tensors: Tensors, name: str, rows: int, columns: int) -> np.ndarray:
    """Return the named array, which must be float32 and have this shape."""
    require(
        name in tensors and tensors[name].dtype == np.float32 and tensors[name].shape == (rows, columns), name
    )
    return tensors[name]


def pack_square(name: str, table: sparse.csr_array) -> Tensors:
    """Return a square sparse matrix as its three CSR arrays, in 16 bits where that loses nothing."""
    with np.errstate(over="ignore"):
        halves = table.data.astype(np.float16)
    return {
        f"{name}.starts": table.indptr.astype(np.int64),
        f"{name}.columns": table.indices.astype(np.uint16 if table.shape[1] <= 2**16 else np.int32),
        f"{name}.values": halves if np.array_equal(halves, table.data) else table.data,
    }


def unpack_square(name: str, tensors: Tensors, size: int) -> sparse.csr_array:
    """Return the `size` x `size` sparse matrix that `pack_square` stored under `name`."""
    values = _widened(tensors, f"{name}.values", np.float16, np.float32)
    columns = _widened(tensors, f"{name}.columns", np.uint16, np.int32)
    starts = vector(tensors, f"{name}.starts", np.int64)
    require(len(starts) == size + 1 and starts[0] == 0 and (np.diff(starts) >= 0).all(), name)
    require(starts[-1] == len(columns) == len(values) and ((columns >= 0) & (columns < size)).all(), name)
    index_type = np.int32 if len(values) < 2**31 else np.int64
    return sparse.csr_array((values, columns, starts.astype(index_type)), (size, size))


def _widened(tensors: Tensors, name: str, narrow: type, wide: type) -> np.ndarray:
    is_narrow = name in tensors and tensors[name].dtype == narrow
    return vector(tensors, name, narrow if is_narrow else wide).astype(wide, copy=False)


class UnsoundTensors(ValueError):
    """The tensors of a file are missing or damaged, or do not fit its settings."""


def require(sound: object, name: str) -> None:
    """Raise `UnsoundTensors`, blaming the named tensor, unless `sound` is true."""
    if not sound:
        raise UnsoundTensors(f"the tensor {name!r} is missing or damaged")
