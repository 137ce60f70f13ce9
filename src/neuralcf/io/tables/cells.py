"""Convert Arrow cells of any type to text, and dictionary-encode long columns in little memory."""

import json
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.vocabulary import as_id

TEXT = pa.large_string()
MISSING_MARKERS = ("", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n")
_LEAST_MERGE = 2**22
"""The number of pending distinct texts below which `DictionaryEncoder` does not merge."""


def is_numeric(dtype: pa.DataType) -> bool:
    """Return whether an Arrow type is an integer, a float or a decimal."""
    return pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or pa.types.is_decimal(dtype)


def is_dated(dtype: pa.DataType) -> bool:
    """Return whether an Arrow type is a timestamp or a date."""
    return pa.types.is_timestamp(dtype) or pa.types.is_date(dtype)


def is_list(dtype: pa.DataType) -> bool:
    """Return whether an Arrow type is any kind of list."""
    return pa.types.is_list(dtype) or pa.types.is_large_list(dtype) or pa.types.is_fixed_size_list(dtype)


def plain(cells: pa.Array) -> pa.Array:
    """Return the cells with any dictionary decoded, and with every kind of text as `TEXT`."""
    if pa.types.is_dictionary(cells.type):
        return plain(cells.dictionary).take(cells.indices)
    return cells.cast(TEXT) if cells.type in (pa.null(), pa.string(), pa.string_view()) else cells


def trimmed(cells: pa.Array) -> pa.Array:
    """Return the cells as text without surrounding white space. A null becomes the empty string."""
    return pc.utf8_trim_whitespace(cells.cast(TEXT)).fill_null("")


def present(cells: pa.Array) -> pa.Array:
    """Return a column of numbers or times as trimmed text, with markers such as `n/a` made null."""
    text = trimmed(cells)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(MISSING_MARKERS, TEXT)), None, text)


def id_text(cells: pa.Array) -> pa.Array:
    """Return what `as_id` gives for each cell, and the empty string for an empty cell."""
    if pa.types.is_floating(cells.type):
        values = cells.to_numpy(zero_copy_only=False)
        exact_limit = 2.0 ** (np.finfo(values.dtype).nmant + 1)
        large = values[np.abs(values) >= exact_limit]
        if len(large):
            raise NeuralCFError(f"the float id {float(large[0])!r} may have lost digits. Give ids as text.")
        return pa.array(["" if value != value else as_id(value) for value in values.tolist()], TEXT)
    if isinstance(cells.type, pa.BaseExtensionType) or cells.type == pa.bool_():
        return pa.array(["" if value is None else as_id(value) for value in cells.to_pylist()], TEXT)
    try:
        return trimmed(cells)
    except pa.ArrowException:
        raise NeuralCFError(f"values of type {cells.type} cannot be read as text. Convert them.") from None


def sample_texts(cells: pa.Array) -> list[str]:
    """Return a few cells of any type as text. A nested value becomes JSON."""
    cells = plain(cells)
    if not pa.types.is_nested(cells.type):
        with suppress(pa.ArrowException):
            return trimmed(cells).to_pylist()
    return ["" if value is None else json.dumps(value, default=str) for value in cells.to_pylist()]


def joined_cells(dates: pa.Array, clocks: pa.Array) -> pa.Array:
    """Return each date followed by its clock time. A cell with no date is empty."""
    if is_dated(dates.type):
        dates = dates.cast(pa.date32(), safe=False)
    dates = pc.replace_substring_regex(present(dates), " 00:00:00$", "")  # as a spreadsheet's dates have
    return pc.binary_join_element_wise(dates, present(clocks).fill_null(""), pa.scalar(" ", TEXT))


def joined_texts(columns: list[np.ndarray]) -> np.ndarray | None:
    """Return each row's texts, with a line for each that is not empty. None if there are no columns."""
    rows = ["\n".join(filter(None, texts)) for texts in zip(*columns, strict=True)]
    return np.array(rows, dtype=object) if columns else None


class DictionaryEncoder:
    """Encodes a column, batch by batch, in 4 bytes a row and one copy of each distinct text."""

    def __init__(self) -> None:
        self._dictionary = pa.array([], TEXT)
        self._codes: list[np.ndarray] = []
        self._pending: list[tuple[pa.Array, np.ndarray]] = []

    def append(self, cells: pa.Array) -> None:
        """Add a batch of cells. It has its own dictionary until enough are pending to merge."""
        try:
            encoded = pc.dictionary_encode(cells, null_encoding="encode")
        except pa.ArrowNotImplementedError:
            encoded = pc.dictionary_encode(id_text(cells))
        self._pending.append((id_text(encoded.dictionary), encoded.indices.to_numpy()))
        if sum(len(texts) for texts, _ in self._pending) > max(_LEAST_MERGE, 2 * len(self._dictionary)):
            self._merge()

    def _merge(self) -> None:
        """Merge the pending dictionaries into the main one.

        Texts are indexed by first appearance, so those that are already there keep their indices.
        """
        merged = pa.concat_arrays(
            [self._dictionary, *(texts for texts, _ in self._pending)]
        ).dictionary_encode()
        indices = merged.indices.to_numpy()[len(self._dictionary) :]
        for texts, codes in self._pending:
            self._codes.append(indices[codes])
            indices = indices[len(texts) :]
        self._dictionary = merged.dictionary
        self._pending = []

    def finish(self) -> pa.DictionaryArray:
        """Return the whole column, with its dictionary in sorted order."""
        self._merge()
        order = pc.sort_indices(self._dictionary).to_numpy()
        rank = np.empty(len(order), dtype=np.int32)
        rank[order] = np.arange(len(order))
        codes = np.empty(sum(map(len, self._codes)), dtype=np.int32)
        end = len(codes)
        while self._codes:
            last = self._codes.pop()
            codes[end - len(last) : end] = rank[last]
            end -= len(last)
        return pa.DictionaryArray.from_arrays(codes, self._dictionary.take(order), safe=False)
