"""Stable sorting of a log's events by integer keys, with little memory beyond the result."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

BLOCK_ROWS = 2**18
"""The number of rows of a long array that are worked on at once, so that temporary arrays stay small."""


class _Digit(NamedTuple):
    """Some adjacent bits of a key, after its least value has been subtracted."""

    key: np.ndarray
    least: int
    lowest_bit: int
    bits: int

    def of(self, rows: np.ndarray) -> np.ndarray:
        return (self.key[rows].astype(np.int64) - self.least) >> self.lowest_bit & (1 << self.bits) - 1


def blocks(rows: int) -> Iterator[slice]:
    """Yield slices of up to BLOCK_ROWS that together cover this many rows."""
    return (slice(start, min(start + BLOCK_ROWS, rows)) for start in range(0, rows, BLOCK_ROWS))


def position_type(rows: int) -> type[np.signedinteger]:
    """Return the narrowest usual integer type for positions among this many rows."""
    return np.int32 if rows < 2**31 else np.int64


def sort_order(*keys: np.ndarray) -> np.ndarray:
    """Return the stable order of rows by integer keys, the most significant first.

    It equals `np.lexsort` on the reversed keys, and is several times quicker. Each pass sorts 63-bit numbers
    that hold as many of the keys' bits as fit beside a row's position, from the least significant up.
    """
    rows = len(keys[0])
    position_bits, order = rows.bit_length(), np.arange(rows)
    for digits in _passes(keys, 63 - position_bits) if rows else ():
        earlier = order.astype(position_type(rows))
        for block in blocks(rows):
            packed, shift = np.arange(block.start, block.stop), position_bits
            for digit in digits:
                packed |= digit.of(order[block]) << shift
                shift += digit.bits
            order[block] = packed
        order.sort()
        for block in blocks(rows):
            order[block] = earlier[order[block] & (1 << position_bits) - 1]
    return order


def _passes(keys: tuple[np.ndarray, ...], room: int) -> list[list[_Digit]]:
    """Share the keys' bits among passes of `room` bits each, from the least significant up."""
    passes: list[list[_Digit]] = []
    free = 0
    for key in reversed(keys):
        least, lowest_bit = int(key.min()), 0
        width = (int(key.max()) - least).bit_length()
        while lowest_bit < width:
            if not free:
                passes.append([])
                free = room
            bits = min(width - lowest_bit, free)
            passes[-1].append(_Digit(key, least, lowest_bit, bits))
            lowest_bit, free = lowest_bit + bits, free - bits
    return passes


def group_numbers(*keys: np.ndarray) -> np.ndarray:
    """Number the distinct combinations of some integer keys from 0, in their order. Return each row's."""
    order, numbers, count = sort_order(*keys), np.empty(len(keys[0]), position_type(len(keys[0]))), 0
    for block in blocks(len(order)):
        rows = np.append(order[max(block.start - 1, 0)], order[block])
        is_new = np.any([(values := key[rows])[1:] != values[:-1] for key in keys], axis=0)
        numbers[rows[1:]] = own = count + np.cumsum(is_new)
        count = own[-1]
    return numbers


def distinct(values: np.ndarray) -> np.ndarray:
    """Return the distinct integers in order. `np.unique` hashes them, which takes many times as long."""
    values = np.sort(values, axis=None)
    return values[np.append(True, values[1:] != values[:-1])[: len(values)]]


def as_key(values: np.ndarray) -> np.ndarray:
    """Return an integer key that sorts as an array of any type does."""
    return values if values.dtype.kind in "bi" else np.unique(values, return_inverse=True)[1]
