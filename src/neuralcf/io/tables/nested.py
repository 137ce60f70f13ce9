"""Open a log's nested values. An object gives columns such as `device.category`, and a list gives rows.

This happens if the plain columns have no user or item, or if an option names a nested column. A list of
objects that holds the item gives a row for each object, with columns such as `items.item_id`. Only one level
is opened, and an item table's nested objects are skipped.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import repeat

import numpy as np
import pyarrow as pa

from neuralcf.core.errors import NeuralCFError, log, some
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
    parents = {name.lower() for name, _ in members.values()}
    plain = [name for name in part.columns if name.lower() not in parents]
    positions = {name.lower(): position for position, name in enumerate(part.columns)}
    sources = [
        (positions.get(name.lower(), -1), key) for name, key in [*zip(plain, repeat(None)), *members.values()]
    ]
    listed = [positions.get(unnested.lower(), -1)] if unnested else []
    if missing := parents - set(positions):
        raise NeuralCFError(f"{part.name} lacks {some(sorted(missing))}, which the other files have.")

    def scan(wanted: list[int]) -> Iterator[Sequence[pa.Array]]:
        chosen = [sources[position] for position in wanted]
        nested = sorted({at for at, key in chosen if key is not None}.union(listed))
        needed = sorted({at for at, _ in chosen}.union(listed))
        selected = ", ".join(["row", *(json_member(f"c{at}", key) for at, key in chosen if key is not None)])
        with connect(1, files=False) as connection:
            for batch in part.scan(needed):
                cells = dict(zip(needed, batch, strict=True))
                values = ", ".join(["row", *(_json(f"c{at}", cells[at].type, at in listed) for at in nested)])
                connection.register(
                    "batch",
                    pa.table({"row": np.arange(len(batch[0]))} | {f"c{at}": cells[at] for at in nested}),
                )
                for rows in stream(connection, f"SELECT {selected} FROM (SELECT {values} FROM batch)"):
                    found = iter(rows.columns[1:])
                    yield [cells[at].take(rows[0]) if key is None else next(found) for at, key in chosen]

    place = part.place if unnested is None else lambda row: f"object {row + 1} of {unnested!r}"
    return replace(part, columns=distinct_names([*plain, *members]), scan=scan, place=place, head=None)


def _json(column: str, dtype: pa.DataType, is_unnested: bool) -> str:
    """Return the SQL for a column as JSON: whole, or with a row for each object of its list."""
    value = f"to_json({column})" if pa.types.is_nested(dtype) else f"nullif({column}::VARCHAR, '')::JSON"
    return f"unnest({value}->'$[*]') AS {column}" if is_unnested else f"{value} AS {column}"
