"""Write a table to a file, in the format that the file's extension names, or to a database.

The formats are `.csv`, `.csv.gz`, `.tsv`, `.parquet`, `.jsonl` and `.xlsx`. All but xlsx are streamed, so
memory does not grow with the number of rows.

A spreadsheet runs a cell that starts with `=`, `+`, `-` or `@`. In CSV and TSV, such a title therefore gets
an apostrophe before it. Ids are never changed, so the file is refused if a spreadsheet would run an id as a
function or a command, as it would `@SUM(A1)`. The other formats hold every title and id exactly. In the
columns that `predict` and `split` copy, only a cell that starts with `=` or calls something gets the
apostrophe.
"""

import csv
import gzip
import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.access import PUBLIC, Access
from neuralcf.core.errors import NeuralCFError, counted, log, missing_extra
from neuralcf.core.files import atomic_write, check_writable
from neuralcf.data.schema import Schema
from neuralcf.io.tables.databases import DatabaseTable, replace_table

XLSX_ROWS = 1_048_576
XLSX_COLUMNS = 16_384
XLSX_CELL_LENGTH = 32_767
_XLSX_EXACT_INTEGERS = 10**15
# XML forbids these characters or changes them, and Excel decodes text such as _x0041_.
_NOT_IN_XLSX = r"[\x00-\x08\x0b-\x1f\x{fffe}\x{ffff}]|_x[0-9A-Fa-f]{4}_"
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
# A function is a name before a bracket. A command or another file is reached by `program|topic!item` or by
# a quoted address.
_CALL = r"(?s)^\s*[=+\-@].*([\pL_][\pL\pN_.]*\s*\(|\|.*!|['\]].*[!#])"
_DELIMITED = (".csv", ".tsv", ".csv.gz")
_BLOCK_ROWS = 2**17

_Writer = Callable[[list[str], Iterator[pa.Table], Path], None]


def check_output(path: str | Path) -> None:
    """Refuse, before any work is done, a path that `write_table` could not write."""
    if _writer_for(path) is _write_xlsx and find_spec("openpyxl") is None:
        raise missing_extra("excel", "Writing xlsx")
    check_writable(path)


def write_table(
    table: pd.DataFrame | pa.Table | Iterable[pd.DataFrame],
    path: str | Path | DatabaseTable,
    *,
    schema: Schema | None = None,
    access: Access = PUBLIC,
    remedy: str = "Write .xlsx, .parquet or .jsonl, which hold it as text.",
) -> None:
    """Write a table, or a stream of tables with the same columns, completely or not at all.

    Args:
        table: The rows.
        path: The file, or the table of a database.
        schema: For rows that have a log's own columns, the schema that tells its ids from its text.
        access: Who may read a new file.
        remedy: The advice to give if CSV cannot hold an id.
    """
    blocks = _blocks([table] if isinstance(table, pd.DataFrame | pa.Table) else table)
    if isinstance(path, DatabaseTable):
        replace_table(blocks, path)
        return
    check_output(path)
    if Path(path).name.lower().endswith(_DELIMITED):
        blocks = _safe_in_spreadsheets(blocks, schema, path, remedy)
    try:
        with atomic_write(path, access) as temporary:
            first = next(blocks)
            _writer_for(path)(first.column_names, chain([first], blocks), temporary)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeEncodeError) as error:
        raise NeuralCFError(f"Cannot write {path}: a value does not fit this format ({error}).") from error


def _writer_for(path: str | Path) -> _Writer:
    """Return the function that writes the format which the path's extension names."""
    for extension, writer in _WRITERS.items():
        if Path(path).name.lower().endswith(extension):
            return writer
    raise NeuralCFError(f"Cannot tell the format of {path}. End its name with one of: {', '.join(_WRITERS)}.")


def _blocks(parts: Iterable[pd.DataFrame | pa.Table]) -> Iterator[pa.Table]:
    """Yield the rows in blocks of bounded size, or one empty block if there are no rows."""
    names = None
    table = pa.table({})
    rows = 0
    for part in parts:
        table = _to_arrow(part)
        names = names or table.column_names
        if table.column_names != names:
            raise NeuralCFError(f"The parts of a table differ in columns: {names} and {table.column_names}.")
        rows += len(table)
        for start in range(0, len(table), _BLOCK_ROWS):
            yield table.slice(start, _BLOCK_ROWS)
    if rows == 0:
        yield table


def _to_arrow(part: pd.DataFrame | pa.Table) -> pa.Table:
    """Return a table in Arrow's form, with normalised columns."""
    if isinstance(part, pd.DataFrame):
        columns = [_from_pandas(column) for _, column in part.items()]
        part = pa.table(columns, names=[str(name) for name in part.columns])
    return _map_columns(_normalize_column, part)


def _from_pandas(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):  # mixed types, or huge integers
        return pa.array(column.astype("string"))


def _map_columns(change: Callable[[pa.ChunkedArray], pa.ChunkedArray], table: pa.Table) -> pa.Table:
    return pa.table([change(column) for column in table.columns], names=table.column_names)


def _normalize_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Give every kind of text one type, and make NaN null, so that a missing value has one form."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type in (pa.null(), pa.string(), pa.string_view()):
        return column.cast(pa.large_string())
    return pc.if_else(pc.is_nan(column), None, column) if pa.types.is_floating(column.type) else column


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast to text. A float gets the fewest digits that read back as the same value of its own width."""
    return column.cast(pa.large_string())


def _as_json_values(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert to what both JSON and a worksheet can hold: text, truth values and finite numbers."""
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_finite(column), _as_text(column).cast(pa.float64()), None)
    return column if pa.types.is_integer(column.type) or column.type == pa.bool_() else _as_text(column)


def _text_columns(table: pa.Table) -> list[pa.ChunkedArray]:
    return [column for column in table.columns if column.type == pa.large_string()]


def _header_row(names: list[str]) -> pa.Table:
    return pa.table([pa.array([name], pa.large_string()) for name in names], names=names)


def _write_delimited(
    names: list[str], blocks: Iterator[pa.Table], path: Path, sep: str, compress: bool = False
) -> None:
    """Write CSV or TSV."""
    with (
        path.open("wb") as plain,
        gzip.GzipFile("", "wb", compresslevel=6, fileobj=plain, mtime=0) if compress else plain as file,
    ):
        for block in chain([_header_row(names)], blocks):
            file.write(_encode_delimited(block, sep))


def _encode_delimited(block: pa.Table, sep: str) -> bytes:
    """Return a block's lines as UTF-8.

    Arrow's writer is much the faster, but it quotes either all text or none. So a block in which some value
    needs quotes goes to pandas, which quotes as needed.
    """
    import pyarrow.csv

    text = _map_columns(_as_text, block)
    if text.num_columns > 1:  # a lone empty cell needs quotes, or it would read as a blank line
        buffer = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=sep, quoting_style="none")
        try:
            pyarrow.csv.write_csv(text, buffer, options)
            return buffer.getvalue().to_pybytes()
        except pa.ArrowInvalid:  # some value needs quotes
            pass
    to_csv = partial(text.to_pandas().to_csv, sep=sep, header=False, index=False, lineterminator="\n")
    lines = to_csv()
    if "\r" in lines:  # older Pythons leave a carriage return unquoted, which splits the row
        lines = to_csv(quoting=csv.QUOTE_ALL)
    return lines.encode()


def _safe_in_spreadsheets(
    blocks: Iterator[pa.Table], schema: Schema | None, path: str | Path, remedy: str
) -> Iterator[pa.Table]:
    """Put an apostrophe before text that a spreadsheet would run, and refuse an id that is a formula."""

    def refuse_calls(cells: pa.ChunkedArray, place: str) -> None:
        if len(calls := cells.filter(pc.match_substring_regex(cells, _CALL))):
            raise NeuralCFError(
                f"Cannot write {path}: a spreadsheet would run {calls[0].as_py()[:60]!r}, in {place}, and "
                f"an id cannot be changed. {remedy}"
            )

    marked = 0
    for block in blocks:
        columns = block.columns
        refuse_calls(pa.chunked_array([block.column_names], pa.large_string()), "the header")
        for position, (name, cells) in enumerate(zip(block.column_names, block.columns, strict=True)):
            if cells.type != pa.large_string():
                continue
            if (pattern := _pattern_to_mark(name, schema)) is None:
                refuse_calls(cells, f"the column {name!r}")
            elif count := pc.sum(is_formula := pc.match_substring_regex(cells, pattern)).as_py():
                columns[position] = pc.if_else(is_formula, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
                marked += count
        yield pa.table(columns, names=block.column_names)
    if marked:
        log.info(
            f"Put an apostrophe before {counted(marked, 'cell')} that a spreadsheet would run as a formula."
        )


def _pattern_to_mark(column: str, schema: Schema | None) -> str | None:
    """Return the pattern of a column's cells that get an apostrophe, or None for a column of ids.

    A log's unread columns may hold numbers such as -12, so only a call or an = is marked there.
    """

    def is_among(*names: str | None) -> bool:
        return column.lower() in {name.lower() for name in names if name}

    if schema is None:
        return _FORMULA if is_among("title") else None
    if is_among(schema.user_col, schema.item_col, schema.session_col, schema.event_col, *schema.context):
        return None
    return _FORMULA if is_among("title", schema.title_col, *schema.text_cols) else rf"{_CALL}|^\s*="


def _write_parquet(names: list[str], blocks: Iterator[pa.Table], path: Path) -> None:
    import pyarrow.parquet

    first = next(blocks)
    with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
        for block in chain([first], blocks):
            writer.write_table(block.cast(first.schema))


def _write_json_lines(names: list[str], blocks: Iterator[pa.Table], path: Path) -> None:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for block in blocks:
            file.writelines(f"{encode(row)}\n" for row in _map_columns(_as_json_values, block).to_pylist())


def _write_xlsx(names: list[str], blocks: Iterator[pa.Table], path: Path) -> None:
    """Write one worksheet. Text is never a formula, and an integer too long for Excel is stored as text."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def cell(value: object) -> object:
        if isinstance(value, str) or (isinstance(value, int) and abs(value) >= _XLSX_EXACT_INTEGERS):
            text = WriteOnlyCell(sheet, str(value))
            text.data_type = "s"  # or "=1+1" would be a formula and "#N/A" an error
            return text
        return value

    checked = list(_checked_for_xlsx(chain([_header_row(names)], blocks)))  # refuse before the slow part
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()
    for block in checked:
        for row in zip(*(column.to_pylist() for column in block.columns), strict=True):
            sheet.append([cell(value) for value in row])
    workbook.save(path)


def _checked_for_xlsx(blocks: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Yield the blocks as worksheet values, or raise an error at the first that a sheet cannot hold."""

    def refuse(what: str) -> NeuralCFError:
        return NeuralCFError(f"An xlsx sheet cannot hold {what}. Write .csv or .parquet instead.")

    rows = 0
    for block in blocks:
        rows += len(block)
        if rows > XLSX_ROWS:
            raise refuse(f"more than {XLSX_ROWS:,} rows, the header included")
        if block.num_columns > XLSX_COLUMNS:
            raise refuse(f"more than {XLSX_COLUMNS:,} columns")
        values = _map_columns(_as_json_values, block)
        for text in _text_columns(values):
            found = text.filter(pc.match_substring_regex(text, _NOT_IN_XLSX))
            if len(found):
                raise refuse(f"the control character or escape code in {found[0].as_py()[:60]!r}")
            if (pc.max(pc.utf8_length(text)).as_py() or 0) > XLSX_CELL_LENGTH:
                raise refuse(f"text of more than {XLSX_CELL_LENGTH:,} characters in one cell")
        yield values


_WRITERS: dict[str, _Writer] = {
    ".csv": partial(_write_delimited, sep=","),
    ".tsv": partial(_write_delimited, sep="\t"),
    ".csv.gz": partial(_write_delimited, sep=",", compress=True),
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".xlsx": _write_xlsx,
}
