"""The chain of migrations that brings a file of any earlier format up to the present one.

Each takes a header, as plain JSON values, and the tensors. It is written against the format, not against the
classes of today, so it never has to change.
"""

from collections.abc import Callable
from typing import Any

from neuralcf.data.tensors import Tensors

Header = dict[str, Any]


def _from_format_1(header: Header, tensors: Tensors) -> tuple[Header, Tensors]:
    """Make members of the one model and its biases. Format 1 does not say which settings were requested."""
    header = dict(header)
    name, settings = header["model"], header.pop("settings")
    members = {"model": {"scorer": name, "settings": settings}}
    if settings.get("task") == "ratings":
        members["biases"] = {"scorer": "biases", "settings": {}}
    elif "model.cache.users" in tensors:
        members["model"]["factors"] = ["cache.users", "cache.items"]
    elif name in ("bpr", "hoprec") or (name == "mf" and _is_plain_mf(settings)):
        members["model"]["factors"] = ["users", "items"]

    def renamed(tensor: str) -> str:
        if tensor.startswith("model.ratings."):
            return f"members.biases.{tensor.removeprefix('model.ratings.')}"
        return f"members.{tensor}" if tensor.startswith("model.") else tensor

    header |= {"format_version": 2, "requested": None, "members": members}
    return header, {renamed(tensor): array for tensor, array in tensors.items()}


def _is_plain_mf(settings: dict[str, Any]) -> bool:
    return not settings.get("biases") and settings.get("loss") not in ("softmax", "bsl")


_MIGRATIONS: dict[int, Callable[[Header, Tensors], tuple[Header, Tensors]]] = {1: _from_format_1}


def migrate(header: Header, tensors: Tensors) -> tuple[Header, Tensors]:
    """Return a file's header and tensors in the latest format."""
    while header["format_version"] in _MIGRATIONS:
        header, tensors = _MIGRATIONS[header["format_version"]](header, tensors)
    return header, tensors
