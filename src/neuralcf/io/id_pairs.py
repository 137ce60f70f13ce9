"""Read the ids of some (user, item) pairs, from a table or from plain Python values."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.data.schema import Schema
from neuralcf.data.vocabulary import as_ids


def read_id_pairs(source: Any, schema: Schema) -> tuple[np.ndarray, np.ndarray]:
    """Return the users and the items of a file, a table, or a list of pairs or of mappings with both keys."""
    if not isinstance(source, list | tuple | set):
        from neuralcf.io.read import read_pairs  # it loads DuckDB

        pairs = read_pairs(source, schema.model_copy(update={"time_col": None, "context": {}}))
        return pairs.users, pairs.items
    rows = [(row.get("user"), row.get("item")) if isinstance(row, Mapping) else row for row in source]
    if not all(isinstance(row, list | tuple) and len(row) == 2 and None not in row for row in rows):
        raise NeuralCFError(f"Give {option('exclude_pairs')} as a table, or as a list of (user, item) pairs.")
    users, items = (np.array(as_ids([row[side] for row in rows]), dtype=object) for side in (0, 1))
    return users, items
