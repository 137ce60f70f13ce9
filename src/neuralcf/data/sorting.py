"""Stable sorting of a log's events by integer keys."""

import numpy as np


def sort_order(*keys: np.ndarray) -> np.ndarray:
    """Return the stable order of rows by non-negative integer keys, the most significant first.

    It equals `np.lexsort` on the reversed keys. Where a key and a row's position fit in 63 bits, they are
    sorted as one number, which is several times quicker.
    """
    rows = len(keys[0])
    position_bits, order = rows.bit_length(), np.arange(rows)
    for key in reversed(keys):
        if int(key.max(initial=0)).bit_length() + position_bits > 63:
            order = order[np.argsort(key[order], kind="stable")]
            continue
        packed = key[order].astype(np.int64) << position_bits
        packed |= np.arange(rows)
        packed.sort()
        order = order[packed & ((1 << position_bits) - 1)]
    return order
