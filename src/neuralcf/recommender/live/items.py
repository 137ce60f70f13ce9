"""Items as a caller gives them, read as an item table."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from neuralcf.data.attributes import Attributes
from neuralcf.data.catalog import Catalog
from neuralcf.data.interactions import Interactions
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary, as_ids


def item_rows(table: Any, model: Interactions) -> Interactions:
    """Read an item table, or a list of mappings, as a log with no events and only those items."""
    import pandas as pd

    from neuralcf.io.read import read_item_table

    if isinstance(table, Mapping | list | tuple):
        rows: Iterable[Any] = [table] if isinstance(table, Mapping) else table
        table = pd.DataFrame(list(rows), dtype=object).rename(columns={"item": model.schema.item_col})
    if isinstance(table, pd.DataFrame) and len(table.columns) == 1:  # ids alone, as when an item comes back
        return replace(model, catalog=Catalog(Vocabulary(list(dict.fromkeys(as_ids(table.iloc[:, 0]))))))
    return read_item_table(replace(model, catalog=Catalog(Vocabulary([]))), item_features=table)


def with_cells(old: Catalog, new: Catalog) -> Catalog:
    """Return the items and the columns of two tables. A cell of the new one counts unless it is empty."""
    both = old.extended(new)
    vectors = both.vectors if old.vectors is not None else new.reindexed(both.ids).vectors
    return replace(both, features=_overlaid(both.features, new, both.ids), vectors=vectors)


def with_filter_cells(catalog: Catalog, table: Catalog) -> Catalog:
    """Return a catalogue whose filters read a table's cells over its own. No input of a model changes."""
    own = catalog.features if catalog.latest_table is None else catalog.latest_table
    return replace(catalog, latest_table=_overlaid(own, table, catalog.ids))


def _overlaid(columns: Attributes | None, table: Catalog, ids: Vocabulary) -> Attributes | None:
    """Return some columns, which have a row for each id, with a table's cells and its other columns."""
    if table.features is None:
        return columns
    given = table.features.reindexed(table.ids, ids)
    kept = {} if columns is None else columns.columns
    kinds = {name.lower(): column.kind for name, column in kept.items()}
    fitting = {
        name: column for name, column in given.columns.items() if kinds.get(name.lower()) == column.kind
    }
    kept = (
        Attributes(kept, len(ids))
        .overlaid(Attributes(fitting, len(ids)), np.arange(len(ids)), len(ids))
        .columns
    )
    added = {name: column for name, column in given.columns.items() if name.lower() not in kinds}
    return Attributes(kept | added, len(ids))


def with_put_items(data: Interactions, table: Interactions, learns_columns: bool) -> Interactions:
    """Return a log with the text and the cells of a table, which `item_rows` read, over its own.

    With `learns_columns` the table's items and columns join the log. Otherwise it gains no item, and only
    filters read a new column.
    """
    items, formats = table.catalog, table.schema.item_features
    if learns_columns:
        return replace(data, catalog=with_cells(data.catalog, items)).with_schema(
            item_features=formats | data.schema.item_features
        )
    catalog = data.catalog.extended(items.take(data.items.indices(items.ids.ids) != UNKNOWN))
    if items.features is None:
        return replace(data, catalog=catalog)
    own = data.schema.item_features | data.schema.item_table
    return replace(data, catalog=with_filter_cells(catalog, items)).with_schema(item_table=formats | own)
