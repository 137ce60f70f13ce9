"""The situation of an event or a request, such as the device or the weather."""

import json
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from neuralcf.core.errors import NeuralCFError, log, some, warn
from neuralcf.data.attributes import Attributes
from neuralcf.data.schema import Schema, Written
from neuralcf.io.columns import match, position
from neuralcf.io.kinds import listed, missing, read_attribute
from neuralcf.io.tables.cells import TEXT
from neuralcf.io.tables.table import Column, Table


def context_columns(table: Table, asked: Sequence[str] | None, like: Schema | None) -> dict[str, str]:
    """Context name -> column: those of a model's log that the table has, or else those asked for."""
    found = {}
    for given in asked or ():
        for name in [given] if match(given.strip(), table.columns) else given.split(","):
            if not (column := match(name.strip(), table.columns) or position(table, name)):
                raise NeuralCFError(
                    f"{table.name} has no column {name!r} for --context-col. "
                    f"Choose from: {some(table.columns, 30)}."
                )
            found[column] = column
    if like is None:
        return found
    for name in found:
        _known_name(name, like)
    return {name: column for name in like.context if (column := match(name, table.columns))}


def read_context(
    columns: Mapping[str, Column], rows: int, like: Schema | None
) -> tuple[Attributes | None, dict[str, Written]]:
    """The context of `rows` rows, and how its columns are written. It has all those of a model's log."""
    if like is not None:
        return _as_for(like, columns, rows) if like.context else None, like.context
    read = {name: read_attribute(column, None) for name, column in columns.items()}
    if kinds := {name: written for name, (_, written) in read.items()}:
        log.info(f"Context: {listed(kinds)}.")
    return Attributes({name: values for name, (values, _) in read.items()}, rows) if read else None, kinds


def warn_of_absent(source: str, present: Collection[str], like: Schema) -> None:
    if absent := [name for name in like.context if not match(name, list(present))]:
        warn(f"{source} lacks the model's context {some(absent, 12)}, which counts as unknown in every row.")


def context_of(mapping: Mapping[str, object], schema: Schema) -> Attributes:
    """One row of context for a model, from names and values. What is not given is unknown."""
    if not isinstance(mapping, Mapping):
        raise NeuralCFError("Give the context as names with values, such as {'weather': 'sunny'}.")
    given = {_known_name(str(name), schema): value for name, value in mapping.items()}
    columns = {
        name: Column(name, pa.chunked_array([[_text(value)]], TEXT), lambda _: "Bad --context")
        for name, value in given.items()
    }
    return _as_for(schema, columns, 1)


def _known_name(name: str, schema: Schema) -> str:
    if found := match(name, list(schema.context)):
        return found
    remedy = (
        f"Choose from: {some(schema.context, 30)}."
        if schema.context
        else "The model has no context columns: leave it out, or train with --context-col."
    )
    raise NeuralCFError(f"Unknown context {name[:60]!r}. {remedy}")


def _text(value: object) -> str:
    if isinstance(value, list | tuple | set | np.ndarray):
        value = json.dumps([_text(member) for member in value], ensure_ascii=False)
    return "" if value is None or value is pd.NA else str(value).encode(errors="replace").decode()


def _as_for(schema: Schema, columns: Mapping[str, Column], rows: int) -> Attributes:
    values = {
        name: read_attribute(columns[name], written)[0] if name in columns else missing(written, rows)
        for name, written in schema.context.items()
    }
    return Attributes(values, rows)
