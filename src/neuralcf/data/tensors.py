"""Texts and sparse tables as plain arrays for the model file, and the checks that arrays from a file need."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from scipy import sparse

from neuralcf.data.vocabulary import Vocabulary

Tensors = dict[str, np.ndarray]


def pack(name: str, texts: Sequence[str] | np.ndarray) -> Tensors:
    _, offsets, content = pa.array(texts, type=pa.large_string()).buffers()
    ends = np.frombuffer(offsets, dtype=np.int64, count=len(texts) + 1)
    return {f"{name}.offsets": ends, f"{name}.utf8": np.frombuffer(content, dtype=np.uint8, count=ends[-1])}


def unpack(name: str, tensors: Tensors) -> np.ndarray:
    offsets, content = (
        vector(tensors, f"{name}.offsets", np.int64),
        vector(tensors, f"{name}.utf8", np.uint8),
    )
    require(len(offsets) > 0 and offsets[0] == 0 and offsets[-1] == len(content), name)
    texts = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(content))
    texts.validate(full=True)
    return texts.to_numpy(zero_copy_only=False)


def unpack_distinct(name: str, tensors: Tensors) -> Vocabulary:
    texts = Vocabulary(unpack(name, tensors))
    require(texts.distinct, name)
    return texts


def vector(tensors: Tensors, name: str, dtype: type) -> np.ndarray:
    require(name in tensors and tensors[name].dtype == dtype and tensors[name].ndim == 1, name)
    return tensors[name]


def matrix(tensors: Tensors, name: str, rows: int, columns: int) -> np.ndarray:
    require(
        name in tensors and tensors[name].dtype == np.float32 and tensors[name].shape == (rows, columns), name
    )
    return tensors[name]


def pack_square(name: str, table: sparse.csr_array) -> Tensors:
    parts = table.indptr.astype(np.int64), table.indices.astype(np.int32), table.data
    return dict(zip((f"{name}.starts", f"{name}.columns", f"{name}.values"), parts, strict=True))


def unpack_square(name: str, tensors: Tensors, size: int) -> sparse.csr_array:
    kinds = {"values": np.float32, "columns": np.int32, "starts": np.int64}
    values, columns, starts = (vector(tensors, f"{name}.{part}", kind) for part, kind in kinds.items())
    require(len(starts) and starts[-1] == len(columns) and (np.diff(starts) >= 0).all(), name)
    table = sparse.csr_array(
        (values, columns, starts.astype(np.int32 if len(values) < 2**31 else np.int64)), (size, size)
    )
    table.check_format()
    return table


def require(sound: object, name: str) -> None:
    if not sound:
        raise ValueError(f"the tensor {name!r} is missing or damaged")
