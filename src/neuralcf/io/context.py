"""The context of one request, such as its device or the weather."""

import json
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.data.attributes import Attributes
from neuralcf.data.schema import Schema


def context_of(mapping: Mapping[str, object], schema: Schema) -> Attributes:
    """Return one row of context for a model, from names and values. A column that is not given is unknown.

    The values are parsed exactly as the cells of the model's training log were.
    """
    # The table readers load DuckDB, which a request with no context should not have to wait for.
    from neuralcf.io.context_columns import model_context_name, read_model_context
    from neuralcf.io.tables.cells import TEXT
    from neuralcf.io.tables.table import Column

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


def _cell_text(value: object) -> str:
    """Return a value as a text file would hold it: a collection as JSON, and a missing value as empty."""
    if isinstance(value, list | tuple | set | np.ndarray):
        value = json.dumps([_cell_text(member) for member in value], ensure_ascii=False)
    return "" if value is None or value is pd.NA else str(value).encode(errors="replace").decode()
