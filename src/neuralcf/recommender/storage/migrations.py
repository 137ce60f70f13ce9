"""The chain of migrations that brings a file of any earlier format up to the present one.

Each takes a header, as plain JSON values, and the tensors. It is written against the format, not against the
classes of today, so it never has to change.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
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
        tensors = _with_named_weights(header, tensors, [f"type {name}" for name in weighed])
    members = {  # less `factors`, which named the tensors from which lists were made without PyTorch
        role: {name: value for name, value in member.items() if name != "factors"}
        for role, member in header["members"].items()
    }
    return header | {
        "format_version": 3,
        "columns": columns | {"all_likes": True},
        "members": members,
    }, tensors


def _with_named_weights(header: Header, tensors: Tensors, grades: list[str]) -> Tensors:
    """Name the rows and the columns of a blend's weights, which format 2 holds by position."""
    prefix, columns, tensors = "members.model.", header["columns"], dict(tensors)
    members, has_times = header["members"]["model"]["settings"]["members"], "events.time" in tensors
    models = [f"model {name}" for name in members if name in ("context-ncf", "neumf", "sasrec")]
    solved = [name for name in ("ease", "graph-filter", "ials") if name in header["members"]]
    sets = ["every request", "idle", "cold user"]
    sets += [f"{users} {length}" for users in ("known", "cold") for length in (1, 4, 16, 128)] + [
        "seen items"
    ]

    of_items = []
    if "popular" in members:
        of_items += ["popularity", "new item", *["popularity of likes"] * bool(columns["targets"])]
        of_items += ["latest popularity 0.5", "latest popularity 3"] * (columns["time_format"] == "order")
    of_items += [f"trend 1/{speed}" for speed in (1000, 200, 40, 8) if "trend" in members]
    of_items += ["age"] * ("age" in members)

    def rename(old: str, new: str, first: list[str], affinities: list[str], repeats: list[str]) -> None:
        weights, seen = (tensors.pop(f"{prefix}{old}{name}") for name in ("weights", "seen_weights"))
        weights = np.vstack([np.pad(weights, [(0, 0), (0, seen.shape[1] - weights.shape[1])]), seen])
        names = [*first, *of_items, *affinities, *(f"log {name}" for name in affinities)]
        texts = stored("words", "vectors")
        shared = weights[:, len(names) : len(names) + bool(texts)] / max(
            len(texts), 1
        )  # one weight served both
        of_repeats = weights[:, len(names) + bool(texts) :][:, : len(repeats)]
        tensors[f"{prefix}{new}.weights"] = np.hstack(
            [weights[:, : len(names)], *[shared] * len(texts), of_repeats]
        )
        names += [f"new item {table}" for table in texts] + repeats
        tensors.update(pack(f"{prefix}{new}.features", names) | pack(f"{prefix}{new}.sets", sets))

    def stored(*tables: str) -> list[str]:
        return [name for name in tables if f"{prefix}{name}.values" in tensors]

    weightings = ["all", *["recent", "last"] * has_times, *grades]
    tables = stored("cooccurrence", "after", "before", "ease", "words", "vectors")
    affinities = [f"{table} {way}" for way in weightings for table in tables] + [
        f"{name} all" for name in solved
    ]
    statistics = "seen,count,share,recent count,last count,slow count,instants ago,time ago"
    repeats = [f"repeat {name}" for name in (*statistics.split(","), *grades) if "repeats" in members]
    rename("", "ranker", models, affinities, repeats)
    if "baskets" in members:
        tables = stored("basket cooccurrence", "basket ease", "cooccurrence", "words", "vectors")
        rename(
            "basket_",
            "basket_ranker",
            ["model personal"],
            [f"{name} all" for name in (*tables, "baskets")],
            [],
        )
    return tensors | {f"{prefix}model_scales": np.ones(len(models), np.float32)}


_MIGRATIONS: dict[int, Callable[[Header, Tensors], tuple[Header, Tensors]]] = {
    1: _from_format_1,
    2: _from_format_2,
}


def migrate(header: Header, tensors: Tensors) -> tuple[Header, Tensors]:
    """Return a file's header and tensors in the latest format."""
    while header["format_version"] in _MIGRATIONS:
        header, tensors = _MIGRATIONS[header["format_version"]](header, tensors)
    return header, tensors
