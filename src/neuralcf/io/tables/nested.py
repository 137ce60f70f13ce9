"""Open a log's nested values. An object gives columns such as `device.category`, and a list gives rows."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from neuralcf.core.errors import log
from neuralcf.io.tables.cells import TEXT
from neuralcf.io.tables.engine import connect, json_member, stream
from neuralcf.io.tables.header import HeaderHints
from neuralcf.io.tables.table import Part, distinct_names


def holds_objects(cells: Sequence[str]) -> bool:
    """Return whether some of a column's first cells are JSON objects, or lists of them."""
    return any(
        cell.lstrip("[ \n").startswith('{"') or cell.lstrip("[ \n").startswith("{\n") for cell in cells
    )


def with_nested_columns(parts: list[Part], expected: HeaderHints) -> list[Part]:
    """Return the parts with their nested values opened, if the plain columns lack what is wanted."""
    if expected.has_item is None or not parts[0].headed:
        return parts
    objects, lists = _nested_keys(parts[0].first_rows())
    if not objects and not lists:
        return parts
    plain = [name for name in parts[0].columns if name not in objects and name not in lists]
    named = {name.lower().partition(".")[0] for name in expected.named if "." in name}
    if expected.is_header(plain) and not any(name.lower() in named for name in objects | lists):
        return parts
    members = {f"{name}.{key}": (name, key) for name, keys in objects.items() for key in keys}
    unnested = next((name for name in lists if name.lower() in named), None)
    if unnested is None and not expected.has_item([*plain, *members]):
        unnested = next(
            (name for name, keys in lists.items() if expected.has_item([f"{name}.{key}" for key in keys])),
            None,
        )
    if unnested is not None:
        log.info(f"Each object in the list {unnested!r} is a row.")
        members |= {f"{unnested}.{key}": (unnested, key) for key in lists[unnested]}
    return [_opened(part, members, unnested) for part in parts]


def _nested_keys(sample: dict[str, list[str]]) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Return the keys found in each column of objects, and in each column of lists of objects."""
    objects: dict[str, list[str]] = {}
    lists: dict[str, list[str]] = {}
    for name, cells in sample.items():
        if holds_objects(cells):
            with suppress(ValueError, RecursionError):  # text that only starts like JSON
                values = [json.loads(cell) for cell in cells if cell]
                inner = [one for value in values for one in (value if isinstance(value, list) else [value])]
                keys = list(dict.fromkeys(key for one in inner if isinstance(one, dict) for key in one))
                (lists if any(isinstance(value, list) for value in values) else objects)[name] = keys
    return objects, lists


def _opened(part: Part, members: dict[str, tuple[str, str]], unnested: str | None) -> Part:
    """Return a part in which each nested column is replaced by its `members`: a column's name and a key."""
    positions = {name.lower(): position for position, name in enumerate(part.columns)}
    parents = {name.lower() for name, _ in members.values()}
    sources: list[tuple[str, str | None]] = [
        (name, None) for name in part.columns if name.lower() not in parents
    ]
    names = [*(name for name, _ in sources), *members]
    sources += members.values()

    def scan(wanted: list[int]) -> Iterator[Sequence[pa.Array]]:
        chosen = [sources[position] for position in wanted]
        needed = list(dict.fromkeys([*(name for name, _ in chosen), *filter(None, [unnested])]))
        for batch in part.scan([positions[name.lower()] for name in needed]):
            yield from _open_batch(dict(zip(needed, batch, strict=True)), chosen, unnested)

    place = part.place if unnested is None else lambda row: f"object {row + 1} of {unnested!r}"
    return replace(part, columns=distinct_names(names), scan=scan, place=place, head=None)


def _open_batch(
    cells: dict[str, pa.Array], chosen: list[tuple[str, str | None]], unnested: str | None
) -> Iterator[list[pa.Array]]:
    """Yield the chosen columns and members of one batch, with a row for each object of the list."""
    aliases = {
        name: f"c{number}"
        for number, name in enumerate(cells)
        if name == unnested or (name, None) not in chosen
    }
    values = ["row"]
    for name, alias in aliases.items():
        value = (
            f"to_json({alias})"
            if pa.types.is_nested(cells[name].type)
            else f"nullif({alias}::VARCHAR, '')::JSON"
        )
        values.append(
            f"unnest(json_extract({value}, '$[*]')) AS {alias}" if name == unnested else f"{value} AS {alias}"
        )
    selected = ["row", *(json_member(aliases[name], key) for name, key in chosen if key is not None)]
    rows = np.arange(len(next(iter(cells.values()))))
    with connect(1, files=False) as connection:
        connection.register(
            "batch", pa.table({"row": rows} | {alias: cells[name] for name, alias in aliases.items()})
        )
        for batch in stream(
            connection, f"SELECT {', '.join(selected)} FROM (SELECT {', '.join(values)} FROM batch)"
        ):
            found = iter(batch.columns[1:])
            yield [
                cells[name].take(batch["row"]) if key is None else next(found).cast(TEXT)
                for name, key in chosen
            ]
