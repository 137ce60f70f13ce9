"""The model file: one safetensors file that stands alone. docs/model-file.md gives the format."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError

from neuralcf.core.checksummed import ChecksumError, read_checksummed, write_checksummed
from neuralcf.core.errors import NeuralCFError, file_error
from neuralcf.core.report import TrainingReport
from neuralcf.core.resources import require_memory
from neuralcf.data.interactions import Interactions
from neuralcf.data.schema import Schema
from neuralcf.data.tensors import Tensors

FORMAT_VERSION = 1
_KEY = "neuralcf"
_MODEL = "model."


class Header(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    format_version: int = FORMAT_VERSION
    model: str
    preset: str | None
    settings: dict[str, Any]
    columns: Schema
    training: TrainingReport


def write(path: str | Path, header: Header, data: Interactions, state: Tensors) -> None:
    if not _finite(state):
        raise NeuralCFError("The model holds numbers that are not finite, so it was not saved.")
    tensors = {_MODEL + name: array for name, array in state.items()} | data.to_tensors()
    # Without timings, the same data, settings and seed give the same bytes.
    text = header.model_dump_json(
        exclude={"training": {"seconds": True, "epochs": {"__all__": {"seconds", "exchange_seconds"}}}}
    )
    write_checksummed(path, _KEY, text, tensors)


def read(path: str | Path) -> tuple[Header, Interactions, Tensors]:
    """Read and check a file. Nothing is allocated but the bytes that the file really has."""
    try:
        size = Path(path).stat().st_size
        if not Path(path).is_file():
            raise invalid(path, "it is not a regular file")
        require_memory(size, f"Loading {path}", "Use a machine with more.")
        text, tensors = read_checksummed(path, _KEY, partial(_check_version, path))
        header = Header.model_validate_json(text)
        state = {name.removeprefix(_MODEL): a for name, a in tensors.items() if name.startswith(_MODEL)}
        if not _finite(state):
            raise invalid(path, "it holds numbers that are not finite")
        return header, Interactions.from_tensors(tensors, header.columns), state
    except NeuralCFError:
        raise
    except ChecksumError:
        raise invalid(path, "its checksum does not match, so it was damaged or edited") from None
    except OSError as error:
        raise file_error("read", path, error) from None
    except (SafetensorError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise invalid(path, "it is damaged, or was not written by neuralcf") from None


def _check_version(path: str | Path, text: str) -> None:
    if (version := json.loads(text)["format_version"]) > FORMAT_VERSION:
        raise NeuralCFError(
            f"{path} has format version {version}, and this release reads up to version {FORMAT_VERSION}. "
            "Upgrade neuralcf."
        )


def invalid(path: str | Path, reason: str) -> NeuralCFError:
    return NeuralCFError(f"{path} is not a valid model file: {reason}.")


def _finite(state: Tensors) -> bool:
    return all(np.isfinite(array).all() for array in state.values())
