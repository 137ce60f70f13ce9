"""The chain of migrations that brings a file of any earlier format up to the present one.

Each takes a header, as plain JSON values, and the tensors. It is written against the format, not against the
classes of today, so it never has to change.
"""

from collections.abc import Callable
from typing import Any

from pydantic_core import to_json

from neuralcf.data.doubtful_ids import placeholders
from neuralcf.data.tensors import Tensors, pack, unpack

Header = dict[str, Any]


def _from_format_1(header: Header, tensors: Tensors) -> tuple[Header, Tensors]:
    """Make members of the one model and its biases. Format 1 does not say which settings were requested."""
    header = dict(header)
    name, settings = header["model"], header.pop("settings")
    members = {"model": {"scorer": name, "settings": settings}}
    if settings.get("task") == "ratings":
        members["biases"] = {"scorer": "biases", "settings": {}}

    def renamed(tensor: str) -> str:
        if tensor.startswith("model.ratings."):
            return f"members.biases.{tensor.removeprefix('model.ratings.')}"
        return f"members.{tensor}" if tensor.startswith("model.") else tensor

    header |= {"format_version": 2, "requested": None, "members": members}
    return header, {renamed(tensor): array for tensor, array in tensors.items()}


def format_2_columns(columns: dict[str, Any]) -> str:
    """Return the `columns` of a file of format 1 as the JSON of format 2, which its `model_id` hashes."""
    names = (
        "user_col item_col time_col rating_col weight_col title_col session_col event_col time_format "
        "timezone min_rating context item_features user_features item_table text_cols guest_ids "
        "event_types targets dislikes"
    )
    return to_json({name: columns[name] for name in names.split()} | {"learns_from_all": False}).decode()


def _from_format_2(header: Header, tensors: Tensors) -> tuple[Header, Tensors]:
    """Record that every row was a like, that ids such as `NA` were real, and a blend's weighted types."""
    columns = {name: value for name, value in header["columns"].items() if name != "learns_from_all"}
    ids = [unpack(name, tensors) for name in ("users", "items", "sessions") if f"{name}.offsets" in tensors]
    columns["kept_ids"] = sorted({id_ for some_ids in ids for id_ in placeholders(some_ids)})
    if header["model"] == "blend":
        types, named = columns["event_types"], (*columns["targets"], *columns["dislikes"])
        weighed = sorted(types, key=lambda name: name not in named)[:6] if len(types) > 1 else []
        tensors = tensors | pack("members.model.grades", [f"type {name}" for name in weighed])
    members = {  # less `factors`, which named the tensors from which lists were made without PyTorch
        role: {name: value for name, value in member.items() if name != "factors"}
        for role, member in header["members"].items()
    }
    return header | {
        "format_version": 3,
        "columns": columns | {"all_likes": True},
        "members": members,
    }, tensors


_MIGRATIONS: dict[int, Callable[[Header, Tensors], tuple[Header, Tensors]]] = {
    1: _from_format_1,
    2: _from_format_2,
}


def migrate(header: Header, tensors: Tensors) -> tuple[Header, Tensors]:
    """Return a file's header and tensors in the latest format."""
    while header["format_version"] in _MIGRATIONS:
        header, tensors = _MIGRATIONS[header["format_version"]](header, tensors)
    return header, tensors
