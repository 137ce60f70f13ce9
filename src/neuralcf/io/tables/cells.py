"""Cells of any type as text, and long columns of repeated text in little memory."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.vocabulary import as_id

TEXT = pa.large_string()
_MISSING = pa.array(["", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"], TEXT)
_LEAST_MERGE = 2**22


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_dated(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def plain(cells: pa.Array) -> pa.Array:
    """One type for all kinds of text, and no dictionaries."""
    if pa.types.is_dictionary(cells.type):
        return plain(cells.dictionary).take(cells.indices)
    return cells.cast(TEXT) if cells.type in (pa.null(), pa.string(), pa.string_view()) else cells


def trimmed(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(cells.cast(TEXT)).fill_null("")


def present(cells: pa.Array) -> pa.Array:
    """Trimmed text of a column of numbers or times, with the usual marks for a gap made null."""
    text = trimmed(cells)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), _MISSING), None, text)


def id_text(cells: pa.Array) -> pa.Array:
    """What `as_id` gives for each cell, and "" for an empty one."""
    if pa.types.is_floating(cells.type):
        values = cells.to_numpy(zero_copy_only=False)
        exact = 2.0 ** (np.finfo(values.dtype).nmant + 1)
        if len(large := values[np.abs(values) >= exact]):
            raise NeuralCFError(f"the float id {float(large[0])!r} may have lost digits. Give ids as text.")
        return pa.array(["" if value != value else as_id(value) for value in values.tolist()], TEXT)
    if isinstance(cells.type, pa.BaseExtensionType) or cells.type == pa.bool_():
        return pa.array(["" if value is None else as_id(value) for value in cells.to_pylist()], TEXT)
    try:
        return trimmed(cells)
    except pa.ArrowException:
        raise NeuralCFError(f"values of type {cells.type} cannot be read as text. Convert them.") from None


class Coder:
    """Gathers a column, batch by batch, as 4 bytes a row and one copy of each distinct text."""

    def __init__(self) -> None:
        self._known = pa.array([], TEXT)
        self._codes: list[np.ndarray] = []
        self._waiting: list[tuple[pa.Array, np.ndarray]] = []

    def append(self, cells: pa.Array) -> None:
        try:
            coded = pc.dictionary_encode(cells, null_encoding="encode")
        except pa.ArrowNotImplementedError:
            coded = pc.dictionary_encode(id_text(cells))
        self._waiting.append((id_text(coded.dictionary), coded.indices.to_numpy()))
        if sum(len(texts) for texts, _ in self._waiting) > max(_LEAST_MERGE, 2 * len(self._known)):
            self._merge()

    def _merge(self) -> None:
        """Texts are numbered by first appearance, so the known ones keep their numbers."""
        merged = pa.concat_arrays([self._known, *(texts for texts, _ in self._waiting)]).dictionary_encode()
        numbers = merged.indices.to_numpy()[len(self._known) :]
        for texts, codes in self._waiting:
            self._codes.append(numbers[codes])
            numbers = numbers[len(texts) :]
        self._known, self._waiting = merged.dictionary, []

    def finish(self) -> pa.DictionaryArray:
        """The column, with its distinct texts in sorted order."""
        self._merge()
        order = pc.sort_indices(self._known).to_numpy()
        rank = np.empty(len(order), dtype=np.int32)
        rank[order] = np.arange(len(order))
        codes = np.empty(sum(map(len, self._codes)), dtype=np.int32)
        end = len(codes)
        while self._codes:
            last = self._codes.pop()
            codes[end - len(last) : end] = rank[last]
            end -= len(last)
        return pa.DictionaryArray.from_arrays(codes, self._known.take(order), safe=False)
