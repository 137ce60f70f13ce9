"""A safetensors file with one text and a checksum: what a model file and a checkpoint both are."""

import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.files import atomic_write

_CHECKSUM = "checksum"


class ChecksumError(ValueError):
    """The checksum does not match."""


def checksum(text: str, tensors: Mapping[str, np.ndarray]) -> int:
    total = zlib.crc32(text.encode())
    for name, array in sorted(tensors.items()):
        total = zlib.crc32(np.ascontiguousarray(array).reshape(-1).data, zlib.crc32(name.encode(), total))
    return total


def write_checksummed(path: str | Path, key: str, text: str, tensors: Mapping[str, np.ndarray]) -> None:
    """`text` goes into the metadata, under `key`."""
    arrays = {name: np.require(array, requirements="C") for name, array in tensors.items()}
    arrays[_CHECKSUM] = np.array([checksum(text, arrays)], dtype=np.int64)
    with atomic_write(path) as temporary:
        try:
            save_file(arrays, temporary, {key: text})
        except SafetensorError as error:
            raise NeuralCFError(f"Cannot write {path}: {error}") from None


def read_checksummed(
    path: str | Path, key: str, check: Callable[[str], None] = lambda text: None
) -> tuple[str, dict[str, np.ndarray]]:
    """`check` sees the text before any tensor is read."""
    with safe_open(path, framework="numpy") as file:
        check(text := (file.metadata() or {})[key])
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if tensors.pop(_CHECKSUM).tolist() != [checksum(text, tensors)]:
        raise ChecksumError
    return text, tensors
