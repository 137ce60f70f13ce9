"""Select the rows of a table to read: those that meet `where`, less those dropped with a warning."""

import numpy as np
import pyarrow as pa

from neuralcf.core.errors import NeuralCFError, counted, log, warn
from neuralcf.core.spelling import option
from neuralcf.data.schema import Schema
from neuralcf.data.zones import zone_name
from neuralcf.io.options import ReadOptions
from neuralcf.io.tables.cells import TEXT, present
from neuralcf.io.tables.table import Column, Table
from neuralcf.io.where import matching_rows


class RowFilter:
    """A mask of the rows of a table that are still selected. It warns of every row that it drops."""

    def __init__(self, table: Table, mask: np.ndarray) -> None:
        self.table = table
        self.mask = mask

    def drop(self, rows: np.ndarray, reason: str, remedy: str = "") -> None:
        """Deselect the rows in a mask, with a warning. It is an error if that leaves none."""
        rows = rows & self.mask
        count = int(np.count_nonzero(rows))
        if not count:
            return
        self.mask &= ~rows
        dropped = f"{counted(count, 'row')} {reason}"
        if not self.mask.any():
            raise NeuralCFError(f"No rows are left in {self.table.name} after dropping {dropped}.{remedy}")
        warn(f"Dropped {dropped}.{remedy}")

    def codes(self, coded: pa.DictionaryArray) -> np.ndarray:
        """Return the selected rows' indices in the dictionary of a coded column."""
        codes = coded.indices.to_numpy()
        return codes.copy() if self.mask.all() else codes[self.mask]

    def column(self, name: str, cells: pa.ChunkedArray) -> Column:
        """Return the selected cells as a column whose errors still point at the right line of the source."""
        selected = cells if self.mask.all() else cells.filter(self.mask)
        return Column(name, selected, lambda row: self.table.place(int(np.flatnonzero(self.mask)[row])))


def where_mask(
    table: Table, options: ReadOptions, model_schema: Schema | None, threads: int
) -> np.ndarray | None:
    """Return a mask of the rows that meet the `where` option, or None if it is not given."""
    if options.where is None:
        return None
    time_format = options.time_format or (model_schema.time_format if model_schema else None)
    timezone = resolve_timezone(options, model_schema) if is_zone_settled(options, model_schema) else None
    mask = matching_rows(table, options.where, time_format, timezone, threads)
    all_rows = counted(len(mask), "row")
    if len(mask) and not mask.any():
        raise NeuralCFError(f"{option('where')} {options.where!r} removed all {all_rows}. Loosen it.")
    log.info(f"{option('where')} removed {len(mask) - np.count_nonzero(mask):,} of {all_rows}.")
    return mask


def resolve_timezone(options: ReadOptions, model_schema: Schema | None) -> str:
    """Return the zone of times that have no offset: the option's, or else the model's, or else UTC."""
    return zone_name(options.timezone or (model_schema.timezone if model_schema else "UTC"))


def is_zone_settled(options: ReadOptions, model_schema: Schema | None) -> bool:
    """Return whether an option or a model gives the time zone. Otherwise the offsets in the data give it."""
    return bool(options.timezone or model_schema)


def time_cells(column: Column) -> pa.ChunkedArray:
    """Return the cells of a column of times, with the marks for a missing value, such as `NA`, made null."""
    cells = column.cells
    if pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType):
        raise column.type_error("times", f", or give {option('time_col', 'none')}")
    return pa.chunked_array(map(present, cells.chunks), TEXT) if cells.type == TEXT else cells
