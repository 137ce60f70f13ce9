"""A table of named columns, which are read only when asked for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, some
from neuralcf.io.tables.cells import TEXT, Coder, plain
from neuralcf.io.tables.engine import BATCH_ROWS, FAILURES, reason

MAX_COLUMNS = 1_000


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise NeuralCFError(
            f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Give one row per event, with only the columns that are needed."
        )


def distinct_names(names: Iterable[object]) -> list[str]:
    """Trimmed names, with a name made up for a column that has none or repeats another's."""
    made: dict[str, str] = {}
    for number, given in enumerate(names, 1):
        name = str(given).strip() or f"column{number}"
        while name.lower() in made:
            name = f"{name}_{number}"
        made[name.lower()] = name
    return list(made.values())


@dataclass(frozen=True)
class Part:
    """One file or frame."""

    name: str
    columns: list[str]
    scan: Callable[[list[int]], Iterator[Sequence[pa.Array]]]
    """The columns at these positions, in batches of rows."""
    headed: bool = True
    """False where the column names were made up."""
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    first_column: int = 1
    """The number that its user knows the first column by."""


def in_batches(columns: Sequence[pa.Array | pa.ChunkedArray]) -> Iterator[Sequence[pa.Array]]:
    table = pa.table(list(columns), names=[str(number) for number in range(len(columns))])
    return (batch.columns for batch in table.to_batches(BATCH_ROWS))


@dataclass(frozen=True)
class Column:
    """Cells, and what a message needs to point at one of them."""

    name: str
    cells: pa.ChunkedArray
    place: Callable[[int], str]

    def distinct(self) -> tuple["Column", np.ndarray]:
        """The distinct cells, each in the place where it first stands, and each row's number among them."""
        cells = pc.unique(self.cells)
        codes = pc.index_in(self.cells, cells).to_numpy()
        return Column(
            self.name, pa.chunked_array([cells]), lambda n: self.place(int((codes == n).argmax()))
        ), codes

    def error(self, row: int, complaint: str) -> NeuralCFError:
        cell = self.cells[int(row)].cast(TEXT).as_py() or ""
        return NeuralCFError(f"{self.place(int(row))}, column {self.name!r}: {cell[:60]!r} {complaint}")

    def type_error(self, wanted: str, remedy: str) -> NeuralCFError:
        return NeuralCFError(
            f"The column {self.name!r} holds {self.cells.type}, not {wanted}. Convert it{remedy}."
        )


class Table:
    """The rows of one or more parts that have the same columns, one part after another."""

    def __init__(self, name: str, parts: list[Part]) -> None:
        self.name, self.columns, self.headed = name, parts[0].columns, parts[0].headed
        self.first_column = parts[0].first_column
        self._parts, self._sizes = parts, [0] * len(parts)
        for part in parts:
            check_width(part.name, len(part.columns))
            if odd := sorted({c.lower() for c in part.columns} ^ {c.lower() for c in self.columns}):
                raise NeuralCFError(
                    f"{parts[0].name} and {part.name} differ in their columns ({some(odd)}). "
                    "Use a pattern that matches files of one kind."
                )

    def load(
        self, columns: Sequence[str] = (), coded: Sequence[str] = ()
    ) -> tuple[dict[str, pa.ChunkedArray], dict[str, pa.DictionaryArray]]:
        """In one pass: `columns` as they are, and `coded` as trimmed text with a sorted dictionary."""
        chunks: dict[str, list[pa.Array]] = {name: [] for name in columns}
        coders = {name: Coder() for name in coded}
        for batch in self._batches(list(chunks | coders)):
            for name, gathered in chunks.items():
                gathered.append(batch[name])
            for name, coder in coders.items():
                try:
                    coder.append(batch[name])
                except NeuralCFError as error:
                    raise NeuralCFError(f"{self.name}, column {name!r}: {error}") from None
        return (
            {name: self._joined(name, gathered) for name, gathered in chunks.items()},
            {name: coder.finish() for name, coder in coders.items()},
        )

    @property
    def listed(self) -> str:
        """The column names, for a message."""
        return some([name[:40] for name in self.columns], 12) or "none"

    def whole(self) -> pa.Table:
        return pa.table(self.load(self.columns)[0])

    def place(self, row: int) -> str:
        """Where a loaded row came from: `log.csv, line 3`."""
        for part, size in zip(self._parts, self._sizes, strict=True):
            if row < size:
                return f"{part.name}, {part.place(row)}"
            row -= size
        raise IndexError(row)

    def _batches(self, names: list[str]) -> Iterator[dict[str, pa.Array]]:
        for number, part in enumerate(self._parts):
            lowered, self._sizes[number] = [name.lower() for name in part.columns], 0
            try:
                for batch in part.scan([lowered.index(name.lower()) for name in names]):
                    self._sizes[number] += len(batch[0])
                    yield dict(zip(names, map(plain, batch), strict=True))
            except FAILURES as error:
                raise NeuralCFError(f"Cannot read {part.name}: {reason(error)}.") from None

    def _joined(self, name: str, chunks: list[pa.Array]) -> pa.ChunkedArray:
        types = {chunk.type for chunk in chunks}
        if len(types) == 1:
            return pa.chunked_array(chunks)
        try:
            return pa.chunked_array([chunk.cast(TEXT) for chunk in chunks], TEXT)
        except pa.ArrowException:
            raise NeuralCFError(f"The files of {self.name} differ in the type of column {name!r}.") from None
