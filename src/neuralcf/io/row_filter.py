"""Which rows of a table are read: those that meet --where, less those that are dropped with a warning."""

import numpy as np
import pyarrow as pa

from neuralcf.core.errors import NeuralCFError, counted, log, warn
from neuralcf.data.schema import Schema
from neuralcf.data.zones import zone_name
from neuralcf.io.options import ReadOptions
from neuralcf.io.tables.cells import TEXT, present
from neuralcf.io.tables.table import Column, Table
from neuralcf.io.where import meeting


class Kept:
    """Which rows of a table are still in. None goes out uncounted."""

    def __init__(self, table: Table, mask: np.ndarray) -> None:
        self.table, self.mask = table, mask

    def drop(self, rows: np.ndarray, why: str, remedy: str = "") -> None:
        rows = rows & self.mask
        if count := int(np.count_nonzero(rows)):
            self.mask &= ~rows
            if not self.mask.any():
                dropped = f"{counted(count, 'row')} {why}"
                raise NeuralCFError(
                    f"No rows are left in {self.table.name} after dropping {dropped}.{remedy}"
                )
            warn(f"Dropped {counted(count, 'row')} {why}.{remedy}")

    def codes(self, coded: pa.DictionaryArray) -> np.ndarray:
        codes = coded.indices.to_numpy()
        return codes.copy() if self.mask.all() else codes[self.mask]

    def column(self, name: str, cells: pa.ChunkedArray) -> Column:
        kept = cells if self.mask.all() else cells.filter(self.mask)
        return Column(name, kept, lambda row: self.table.place(int(np.flatnonzero(self.mask)[row])))


def rows_where(table: Table, options: ReadOptions, like: Schema | None, threads: int) -> np.ndarray | None:
    """A mask of the rows that meet the `where` option, if there is one."""
    if options.where is None:
        return None
    time_format = options.time_format or (like.time_format if like else None)
    mask = meeting(table, options.where, time_format, zone_of(options, like), threads)
    if len(mask) and not mask.any():
        raise NeuralCFError(f"--where {options.where!r} removed all {counted(len(mask), 'row')}. Loosen it.")
    log.info(f"--where removed {len(mask) - np.count_nonzero(mask):,} of {counted(len(mask), 'row')}.")
    return mask


def zone_of(options: ReadOptions, like: Schema | None) -> str:
    return zone_name(options.timezone or (like.timezone if like else "UTC"))


def time_cells(column: Column) -> pa.ChunkedArray:
    """The cells of a column of times, with the marks for a gap made null."""
    cells = column.cells
    if pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType):
        raise column.type_error("times", ", or give --time-col none")
    return pa.chunked_array(map(present, cells.chunks), TEXT) if cells.type == TEXT else cells
