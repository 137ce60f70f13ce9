"""Read the context of events, such as the device or the weather: a table's columns, or a request's values."""

import json
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from neuralcf.core.errors import NeuralCFError, log, some, warn
from neuralcf.core.spelling import option
from neuralcf.data.attributes import Attributes
from neuralcf.data.schema import ColumnFormat, Schema
from neuralcf.io.columns import column_at_position
from neuralcf.io.kinds import describe_formats, empty_attribute, parse_values, read_attribute
from neuralcf.io.names import match_column
from neuralcf.io.tables.cells import TEXT
from neuralcf.io.tables.table import Column, Table


def context_of(mapping: Mapping[str, object], schema: Schema) -> Attributes:
    """Return one row of context for a model, from names and values. A column that is not given is unknown.

    The values are parsed exactly as the cells of the model's training log were.
    """
    if not isinstance(mapping, Mapping):
        raise NeuralCFError("Give the context as names with values, such as {'weather': 'sunny'}.")
    given = {model_context_name(str(name), schema): value for name, value in mapping.items()}
    columns = {
        name: Column(
            name, pa.chunked_array([[_cell_text(value)]], TEXT), lambda _: f"Bad {option('context')}"
        )
        for name, value in given.items()
    }
    return read_model_context(schema, columns, 1)


def contexts_of(mappings: Sequence[Mapping[str, object]], schema: Schema) -> Attributes:
    """Return a row of context for each mapping of names to values. An invalid value counts as unknown."""
    columns = {}
    for name, column_format in schema.context.items():
        texts = [_cell_text(mapping.get(name)) for mapping in mappings]
        if not _can_read(texts, column_format):
            good = {text for text in set(texts) if _can_read([text], column_format)}
            texts = [text if text in good else "" for text in texts]
        columns[name] = Column(name, pa.chunked_array([texts], TEXT), str)
    return read_model_context(schema, columns, len(mappings))


def _can_read(texts: list[str], column_format: ColumnFormat) -> bool:
    try:
        parse_values(texts, column_format)
    except NeuralCFError:
        return False
    return True


def _cell_text(value: object) -> str:
    """Return a value as a text file would hold it: a collection as JSON, and a missing value as empty."""
    if isinstance(value, list | tuple | set | np.ndarray):
        value = json.dumps([_cell_text(member) for member in value], ensure_ascii=False)
    return "" if value is None or value is pd.NA else str(value).encode(errors="replace").decode()


def find_context_columns(
    table: Table, requested: Sequence[str] | None, model_schema: Schema | None
) -> dict[str, str]:
    """Return the table's column for each context name.

    With a model, these are the model's context columns that the table has. Otherwise they are the requested
    ones, where an entry that names no column is taken for a comma-separated list of names.
    """
    found = {}
    for entry in requested or ():
        names = [entry] if match_column(entry.strip(), table.columns) else entry.split(",")
        for name in names:
            column = match_column(name.strip(), table.columns) or column_at_position(table, name)
            if not column:
                raise NeuralCFError(
                    f"{table.name} has no column {name!r} for {option('context_col')}. "
                    f"Choose from: {some(table.columns, 30)}."
                )
            found[column] = column
    if model_schema is None:
        return found
    for name in found:
        model_context_name(name, model_schema)  # refuses a column that the model does not know
    return {name: column for name in model_schema.context if (column := match_column(name, table.columns))}


def read_context(
    columns: Mapping[str, Column], rows: int, model_schema: Schema | None
) -> tuple[Attributes | None, dict[str, ColumnFormat]]:
    """Return the context of `rows` rows, or None if there is none, and the format of each column."""
    if model_schema is not None:
        context = read_model_context(model_schema, columns, rows) if model_schema.context else None
        return context, model_schema.context
    if not columns:
        return None, {}
    attributes, formats = {}, {}
    for name, column in columns.items():
        attributes[name], formats[name] = read_attribute(column, None)
    log.info(f"Context: {describe_formats(formats)}.")
    return Attributes(attributes, rows), formats


def read_model_context(schema: Schema, columns: Mapping[str, Column], rows: int) -> Attributes:
    """Read every context column of a model in its remembered format. An absent one is unknown throughout."""
    attributes = {}
    for name, column_format in schema.context.items():
        if name in columns:
            attributes[name], _ = read_attribute(columns[name], column_format)
        else:
            attributes[name] = empty_attribute(column_format, rows)
    return Attributes(attributes, rows)


def warn_of_absent_context(source: str, present: Collection[str], model_schema: Schema) -> None:
    """Warn if some of the model's context columns are not among those `present` in `source`."""
    absent = [name for name in model_schema.context if not match_column(name, list(present))]
    if absent:
        warn(f"{source} lacks the model's context {some(absent, 12)}, which counts as unknown in every row.")


def model_context_name(name: str, schema: Schema) -> str:
    """Return the model's own spelling of a context name, or raise an error if it has no such context."""
    if found := match_column(name, list(schema.context)):
        return found
    if schema.context:
        remedy = f"Choose from: {some(schema.context, 30)}."
    else:
        remedy = f"The model has no context columns: leave it out, or train with {option('context_col')}."
    raise NeuralCFError(f"Unknown context {name[:60]!r}. {remedy}")
