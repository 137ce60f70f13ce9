"""A table of named columns, which are read only when asked for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, some
from neuralcf.core.spelling import option
from neuralcf.io.tables.cells import TEXT, DictionaryEncoder, joined_cells, plain, sample_texts
from neuralcf.io.tables.engine import BATCH_ROWS, read_errors, reason

MAX_COLUMNS = 1_000
SAMPLE_ROWS = 200


def check_width(name: str, columns: int) -> None:
    """Refuse a table with more than `MAX_COLUMNS` columns."""
    if columns > MAX_COLUMNS:
        raise NeuralCFError(
            f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Give one row per event, with only the columns that are needed, "
            f"or {option('format', 'matrix')} if each column is an item."
        )


def distinct_names(names: Iterable[object]) -> list[str]:
    """Return the names trimmed, with a name made up for a column that has none or repeats another's."""
    by_lower_case: dict[str, str] = {}
    for number, given in enumerate(names, 1):
        name = str(given).strip() or f"column{number}"
        while name.lower() in by_lower_case:
            name = f"{name}_{number}"
        by_lower_case[name.lower()] = name
    return list(by_lower_case.values())


@dataclass(frozen=True, eq=False)
class Part:
    """One file or data frame of a table."""

    name: str
    columns: list[str]
    scan: Callable[[list[int]], Iterator[Sequence[pa.Array]]]
    """Yields the columns at the given positions, in batches of rows."""
    headed: bool = True
    """False where the column names were made up."""
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    """Returns where a row is in the source, such as `line 3`, for a message."""
    first_column: int = 1
    """The number by which a user refers to the first column: 1 in a file, and 0 in pandas."""
    head: Callable[[], Sequence[pa.Array]] | None = None
    """Returns every column's first rows, where that is quicker than taking the first batch of a scan."""
    partitions: dict[str, str] = field(default_factory=dict)
    """The values of the folders above the file that are named `key=value`, by key."""

    def partition(self, key: str) -> str:
        """Return the value of a partition, or the empty string if no folder above the file has that key."""
        return next((value for one, value in self.partitions.items() if one.lower() == key.lower()), "")

    def first_rows(self) -> dict[str, list[str]]:
        """Return the first cells of each column as text. A nested value becomes JSON."""
        try:
            cells = self.head() if self.head else next(self.scan(list(range(len(self.columns)))), None)
        except read_errors() as error:
            raise NeuralCFError(f"Cannot read {self.name}: {reason(error)}.") from None
        return {
            name: [] if cells is None else sample_texts(cells[position][:SAMPLE_ROWS])
            for position, name in enumerate(self.columns)
        }


def text_columns(rows: Sequence[Sequence[str]], positions: Iterable[int]) -> list[pa.Array]:
    """Return some columns of rows of text. A row that ends early has empty cells."""
    return [pa.array([row[at] if at < len(row) else "" for row in rows], TEXT) for at in positions]


def in_batches(columns: Sequence[pa.Array | pa.ChunkedArray]) -> Iterator[Sequence[pa.Array]]:
    """Yield columns that are in memory in batches of rows, as `Part.scan` does."""
    table = pa.table(list(columns), names=[str(number) for number in range(len(columns))])
    return (batch.columns for batch in table.to_batches(BATCH_ROWS))


@dataclass(frozen=True)
class Column:
    """A column's cells, with its name and a way to locate a row, so that an error can point at a cell."""

    name: str
    cells: pa.ChunkedArray
    place: Callable[[int], str]

    def distinct(self) -> tuple["Column", np.ndarray]:
        """Return the distinct cells, each located where it first occurs, and each row's index among them."""
        cells = pc.unique(self.cells)
        codes = pc.index_in(self.cells, cells).to_numpy()

        def first_place(code: int) -> str:
            return self.place(int((codes == code).argmax()))

        return Column(self.name, pa.chunked_array([cells]), first_place), codes

    def error(self, row: int, complaint: str) -> NeuralCFError:
        """Return an error that locates and quotes the cell of a row, followed by the complaint."""
        cell = self.cells[int(row)].cast(TEXT).as_py() or ""
        return NeuralCFError(f"{self.place(int(row))}, column {self.name!r}: {cell[:60]!r} {complaint}")

    def type_error(self, wanted: str, remedy: str) -> NeuralCFError:
        """Return the error for a column whose type is not the `wanted` one."""
        return NeuralCFError(
            f"The column {self.name!r} holds {self.cells.type}, not {wanted}. Convert it{remedy}."
        )


class Table:
    """The rows of one or more parts that have the same columns, one part after another."""

    def __init__(self, name: str, parts: list[Part]) -> None:
        self.name = name
        expected = {column.lower() for column in parts[0].columns}
        keys = {key.lower(): key for part in parts for key in part.partitions}
        self.partitions = tuple(key for key in keys.values() if key.lower() not in expected)
        """The columns that come from the names of folders. A file's own column of the same name wins."""
        self.columns = [*parts[0].columns, *self.partitions]
        self._joined: dict[str, tuple[str, str]] = {}
        self.headed = parts[0].headed
        self.first_column = parts[0].first_column
        self._parts = parts
        self._sizes = [0] * len(parts)
        for part in parts:
            check_width(part.name, len(part.columns))
            unshared = sorted({column.lower() for column in part.columns} ^ expected)
            if unshared:
                raise NeuralCFError(
                    f"{parts[0].name} and {part.name} differ in their columns ({some(unshared)}). "
                    "Use a pattern that matches files of one kind."
                )

    @cached_property
    def sample(self) -> dict[str, list[str]]:
        """The first cells of each column as text, from the first part that has any rows."""
        for part in self._parts:
            found = {name.lower(): cells for name, cells in part.first_rows().items()}
            if rows := max(map(len, found.values()), default=0):
                break
        found |= {key.lower(): [part.partition(key)] * rows for key in self.partitions}
        return {name: found[name.lower()] for name in self.columns if name not in self._joined}

    def join(self, first: str, second: str) -> str:
        """Add a column that holds the text of two others, such as a date and a time, and return its name."""
        if (name := f"{first}+{second}") not in self.columns:
            self.columns.append(name)
            self._joined[name] = first, second
        return name

    def load(
        self, columns: Sequence[str] = (), coded: Sequence[str] = ()
    ) -> tuple[dict[str, pa.ChunkedArray], dict[str, pa.DictionaryArray]]:
        """Read some columns in one pass, and return two dictionaries of them by name.

        The first has `columns` as they are. The second has `coded` as trimmed text with a sorted dictionary.
        """
        chunks: dict[str, list[pa.Array]] = {name: [] for name in columns}
        encoders = {name: DictionaryEncoder() for name in coded}
        for batch in self._batches(list(chunks | encoders)):
            for name, column_chunks in chunks.items():
                column_chunks.append(batch[name])
            for name, encoder in encoders.items():
                try:
                    encoder.append(batch[name])
                except NeuralCFError as error:
                    raise NeuralCFError(f"{self.name}, column {name!r}: {error}") from None
        return (
            {name: self._concatenate(name, column_chunks) for name, column_chunks in chunks.items()},
            {name: encoder.finish() for name, encoder in encoders.items()},
        )

    @property
    def listed(self) -> str:
        """The column names, for a message."""
        return some([name[:40] for name in self.columns], 12) or "none"

    def whole(self) -> pa.Table:
        """Read and return every column."""
        return pa.table(self.load([name for name in self.columns if name not in self._joined])[0])

    def place(self, row: int) -> str:
        """Return where a loaded row came from, such as `log.csv, line 3`."""
        for part, size in zip(self._parts, self._sizes, strict=True):
            if row < size:
                return f"{part.name}, {part.place(row)}"
            row -= size
        raise IndexError(row)

    def _batches(self, names: list[str]) -> Iterator[dict[str, pa.Array]]:
        """Yield the named columns of each part in batches, and count each part's rows for `place`."""
        joined = {name: self._joined[name] for name in names if name in self._joined}
        names = list(dict.fromkeys(one for name in names for one in joined.get(name, [name])))
        stored = [name for name in names if name not in self.partitions] or self.columns[:1]
        for index, part in enumerate(self._parts):
            lowered = [name.lower() for name in part.columns]
            self._sizes[index] = 0
            try:
                for batch in part.scan([lowered.index(name.lower()) for name in stored]):
                    self._sizes[index] += len(batch[0])
                    cells = dict(zip(stored, map(plain, batch), strict=True))
                    for key in set(names) - set(stored):
                        cells[key] = pa.repeat(pa.scalar(part.partition(key), TEXT), len(batch[0]))
                    yield cells | {name: joined_cells(*map(cells.get, pair)) for name, pair in joined.items()}
            except read_errors() as error:
                raise NeuralCFError(f"Cannot read {part.name}: {reason(error)}.") from None

    def _concatenate(self, name: str, chunks: list[pa.Array]) -> pa.ChunkedArray:
        """Join a column's chunks. If the files differ in its type, it becomes text."""
        types = {chunk.type for chunk in chunks}
        if len(types) == 1:
            return pa.chunked_array(chunks)
        try:
            return pa.chunked_array([chunk.cast(TEXT) for chunk in chunks], TEXT)
        except pa.ArrowException:
            raise NeuralCFError(f"The files of {self.name} differ in the type of column {name!r}.") from None
