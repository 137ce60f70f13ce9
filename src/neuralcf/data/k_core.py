"""Drop the users and items that have too few partners."""

import numpy as np

from neuralcf.core.errors import NeuralCFError, counted, log
from neuralcf.data.interactions import Interactions


def frequent(data: Interactions, min_user_count: int | None, min_item_count: int | None) -> np.ndarray:
    """A mask of the events left when both limits, on distinct pairs, are applied until nothing changes."""
    pairs = data.seen.tocoo()
    ends, least = [pairs.row, pairs.col], (min_user_count or 1, min_item_count or 1)
    flags = [f"--min-{side}-count {count}" for side, count in zip(("user", "item"), least, strict=True)]
    alive = [np.ones(size, dtype=bool) for size in data.shape]
    before = None
    while before != (before := len(ends[0])):
        for side in (0, 1):
            alive[side] = np.bincount(ends[side], minlength=data.shape[side]) >= least[side]
            kept = alive[side][ends[side]]
            if not kept.any():
                company = f", together with {flags[1 - side]}," if len(kept) < pairs.nnz else ""
                raise NeuralCFError(
                    f"{flags[side]}{company} removed all {counted(len(data), 'row')}. Lower it."
                )
            ends = [end[kept] for end in ends]
    mask = alive[0][data.user] & alive[1][data.item]
    asked = " and ".join(flag for flag, count in zip(flags, least, strict=True) if count > 1)
    if asked:
        log.info(f"{asked} removed {len(data) - np.count_nonzero(mask):,} of {counted(len(data), 'row')}.")
    return mask
