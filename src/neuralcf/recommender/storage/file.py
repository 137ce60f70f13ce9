"""The model file: one safetensors file that stands alone. This package's docstring gives the format."""

import json
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from safetensors import SafetensorError, safe_open

from neuralcf.core.access import Access
from neuralcf.core.checksummed import ChecksumError, read_checksummed, write_checksummed
from neuralcf.core.errors import NeuralCFError, file_error
from neuralcf.core.files import MODEL_KEY
from neuralcf.core.report import TrainingReport
from neuralcf.core.resources import require_memory
from neuralcf.data.interactions import Interactions
from neuralcf.data.schema import Schema
from neuralcf.data.tensors import Tensors
from neuralcf.recommender.storage.migrations import migrate

FORMAT_VERSION = 3
_MEMBERS, _INDEXES = "members.", "indexes."
_INDICES = ("events.user", "events.item")
"""The tensors of indices, which are stored in 16 bits where they fit."""


class Member(BaseModel):
    """One scorer of a model. Its tensors are named `members.<member>.<tensor>`."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    scorer: str
    """A name in the registry, never a module or a class."""
    settings: dict[str, Any]
    """Every setting, as resolved."""


class Header(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    format_version: Literal[3] = 3
    model: str
    model_id: str | None = Field(default=None, pattern="^[0-9a-f]{16}$")
    """None in format 1, where it is computed on loading."""
    preset: str | None
    requested: dict[str, Any] | None
    """The settings that the user gave, from which a new fit starts. None if format 1 did not record them."""
    members: dict[str, Member]
    columns: Schema
    training: TrainingReport


@dataclass(frozen=True)
class StoredModel:
    """The content of a model file."""

    header: Header
    data: Interactions
    states: dict[str, Tensors]
    """Each member's tensors."""
    indexes: dict[str, Tensors] = field(default_factory=dict)
    """Each vector index's tensors."""


def write(path: str | Path, stored: StoredModel) -> None:
    """Write a file whole, or not at all."""
    if not _is_finite(stored.states):
        raise NeuralCFError("The model holds numbers that are not finite, so it was not saved.")
    tensors = {
        f"{prefix}{owner}.{name}": array
        for prefix, states in ((_MEMBERS, stored.states), (_INDEXES, stored.indexes))
        for owner, state in states.items()
        for name, array in state.items()
    }
    # Without timings, the same data, settings and seed give the same bytes.
    timings = {"seconds": True, "epochs": {"__all__": {"seconds", "exchange_seconds"}}}
    text = stored.header.model_dump_json(exclude={"training": timings})  # type: ignore[arg-type]
    tensors |= stored.data.to_tensors()
    tensors |= {name: tensors[name].astype(np.uint16) for name in _INDICES if tensors[name].max() < 2**16}
    write_checksummed(path, MODEL_KEY, text, tensors, stored.data.access)


def read(path: str | Path) -> StoredModel:
    """Read and check a file of any known format. Memory use is bounded by the file's real size."""
    try:
        size = Path(path).stat().st_size
        if not Path(path).is_file():
            raise invalid(path, "it is not a regular file")
        require_memory(size, f"Loading {path}", "Use a machine with more memory.")
        text, tensors = read_checksummed(path, MODEL_KEY, partial(_check_version, path))
        fields, tensors = migrate(json.loads(text), tensors)
        header = Header.model_validate(fields)
        states = {member: _with_prefix(tensors, f"{_MEMBERS}{member}.") for member in header.members}
        names = {name.split(".")[1] for name in tensors if name.startswith(_INDEXES)}
        indexes = {name: _with_prefix(tensors, f"{_INDEXES}{name}.") for name in names}
        if not (_is_finite(states) and _is_finite(indexes)):
            raise invalid(path, "it holds numbers that are not finite")
        tensors |= {
            name: tensors[name].astype(np.int32) for name in _INDICES if tensors[name].dtype == np.uint16
        }
        data = Interactions.from_tensors(tensors, header.columns)
        return StoredModel(header, replace(data, access=Access.of(path)), states, indexes)
    except NeuralCFError:
        raise
    except ChecksumError:
        raise invalid(path, "its checksum does not match, so it was damaged or edited") from None
    except OSError as error:
        raise file_error("read", path, error) from None
    except (SafetensorError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise invalid(path, "it is damaged, or was not written by neuralcf") from None


def stored_id(path: str | Path) -> str | None:
    """Return the `model_id` of a file without loading it, or None if there is no such file or id."""
    try:
        with safe_open(path, framework="numpy", backend="pread") as opened:
            return json.loads(opened.metadata()[MODEL_KEY])["model_id"]
    except (OSError, SafetensorError, ValueError, LookupError, TypeError):
        return None


def invalid(path: str | Path, reason: str) -> NeuralCFError:
    """Return the error for a file that cannot be loaded."""
    return NeuralCFError(f"{path} is not a valid model file: {reason}.")


def _check_version(path: str | Path, text: str) -> None:
    if (version := json.loads(text)["format_version"]) > FORMAT_VERSION:
        raise NeuralCFError(
            f"{path} has format version {version}, and this release reads up to version {FORMAT_VERSION}. "
            "Upgrade neuralcf."
        )


def _with_prefix(tensors: Tensors, prefix: str) -> Tensors:
    return {name.removeprefix(prefix): array for name, array in tensors.items() if name.startswith(prefix)}


def _is_finite(states: dict[str, Tensors]) -> bool:
    return all(np.isfinite(array).all() for state in states.values() for array in state.values())
