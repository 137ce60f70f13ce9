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
from neuralcf.data.attributes import Attributes
from neuralcf.data.clocks import WEEK_MINUTES
from neuralcf.data.interactions import Interactions
from neuralcf.data.schema import Schema
from neuralcf.data.tensors import Tensors, require, unpack, unpack_distinct, vector
from neuralcf.data.zones import is_zone
from neuralcf.io.parse.times import in_range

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
        return header, _interactions(tensors, header.columns), state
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


def _interactions(tensors: Tensors, schema: Schema) -> Interactions:
    """The training log. Kernels index with these numbers unchecked, so they are checked here."""
    events: dict[str, Any] = {
        name: vector(tensors, f"events.{name}", dtype)
        for name, dtype in Interactions.EVENT_FIELDS.items()
        if f"events.{name}" in tensors
    }
    users, items = unpack_distinct("users", tensors), unpack_distinct("items", tensors)
    titles = unpack("titles", tensors) if "titles.offsets" in tensors else None
    described: dict[str, Any] = {
        name: Attributes.from_tensors(name, tensors, len(rows))
        for name, rows in zip(Interactions.ATTRIBUTES, (events["user"], items, users), strict=True)
        if f"{name}.names.offsets" in tensors or getattr(schema, name)
    }
    data = Interactions(users, items, titles=titles, schema=schema, **events, **described)
    sound = (
        all(len(array) == len(data) for array in events.values())
        and 0 <= data.user.min() <= data.user.max() < len(users)
        and 0 <= data.item.min() <= data.item.max() < len(items)
        and (titles is None or len(titles) == len(items))
        and (data.time is None or (data.clock is None and in_range(data.time).all()))
        and (data.clock is None or 0 <= data.clock.min() <= data.clock.max() < WEEK_MINUTES)
        and is_zone(schema.timezone)
    )
    require(sound, "events")
    return data
