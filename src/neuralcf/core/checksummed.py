"""Safetensors files with one text and a checksum, such as model files and checkpoints."""

import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from neuralcf.core.access import PRIVATE, Access
from neuralcf.core.errors import NeuralCFError
from neuralcf.core.files import atomic_write

_CHECKSUM_TENSOR = "checksum"


class ChecksumError(ValueError):
    """The checksum does not match."""


def checksum(text: str, tensors: Mapping[str, np.ndarray]) -> int:
    """Return the CRC-32 of the text, and of each tensor's name and bytes in order of name."""
    crc = zlib.crc32(text.encode())
    for name, array in sorted(tensors.items()):
        crc = zlib.crc32(np.ascontiguousarray(array).reshape(-1).data, zlib.crc32(name.encode(), crc))
    return crc


def write_checksummed(
    path: str | Path, key: str, text: str, tensors: Mapping[str, np.ndarray], access: Access = PRIVATE
) -> None:
    """Write the tensors and their checksum atomically, with `text` in the metadata under `key`."""
    arrays = {name: np.require(array, requirements="C") for name, array in tensors.items()}
    arrays[_CHECKSUM_TENSOR] = np.array([checksum(text, arrays)], dtype=np.int64)
    with atomic_write(path, access) as temporary:
        try:
            save_file(arrays, temporary, {key: text})
        except SafetensorError as error:
            raise NeuralCFError(f"Cannot write {path}: {error}") from None


def read_checksummed(
    path: str | Path, key: str, check: Callable[[str], None] = lambda text: None
) -> tuple[str, dict[str, np.ndarray]]:
    """Return a file's text and tensors, or raise `ChecksumError` if they are damaged.

    `check` is called with the text before any tensor is read, and may raise to refuse the file.
    """
    Path(path).open("rb").close()  # safetensors reports a file that may not be read as one that is missing
    # A mapped file that is overwritten in place, as `cp` does, would kill the process with SIGBUS.
    with safe_open(path, framework="numpy", backend="pread") as file:
        text = (file.metadata() or {})[key]
        check(text)
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if tensors.pop(_CHECKSUM_TENSOR).tolist() != [checksum(text, tensors)]:
        raise ChecksumError
    return text, tensors
