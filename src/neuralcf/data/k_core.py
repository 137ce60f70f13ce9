"""K-core filtering: drop the users with too few items and the items with too few users."""

import numpy as np
from scipy import sparse

from neuralcf.core.errors import NeuralCFError, counted, log
from neuralcf.core.spelling import option
from neuralcf.data.interactions import Interactions


def k_core(data: Interactions, min_user_count: int | None, min_item_count: int | None) -> np.ndarray:
    """Return a mask of the events that are left once both minimum counts hold.

    The counts are of distinct (user, item) pairs, liked or not. Dropping a user can take an item below its
    minimum, and the reverse, so both are applied in turn until nothing changes.
    """
    # Each of these has the users' entry first, and the items' second.
    minimums = (min_user_count or 1, min_item_count or 1)
    options = (option("min_user_count", minimums[0]), option("min_item_count", minimums[1]))
    survivors = [np.ones(size, dtype=bool) for size in data.shape]
    pairs = sparse.coo_array((np.ones(len(data), bool), (data.user, data.item)), data.shape).tocsr().tocoo()
    endpoints = [pairs.row, pairs.col]

    previous_count = None
    while len(endpoints[0]) != previous_count:
        previous_count = len(endpoints[0])
        for side in (0, 1):
            survivors[side] = np.bincount(endpoints[side], minlength=data.shape[side]) >= minimums[side]
            pair_mask = survivors[side][endpoints[side]]
            if not pair_mask.any():
                other = f", together with {options[1 - side]}," if len(pair_mask) < pairs.nnz else ""
                raise NeuralCFError(
                    f"{options[side]}{other} removed all {counted(len(data), 'row')}. Lower it."
                )
            endpoints = [indices[pair_mask] for indices in endpoints]

    mask = survivors[0][data.user] & survivors[1][data.item]
    _log_removed(mask, minimums)
    return mask


def later_k_core(
    new: Interactions, old: Interactions, min_user_count: int, min_item_count: int
) -> np.ndarray:
    """Return a mask of the new events that meet both minimum counts, in the two logs together.

    Every old event counts, and none is dropped.
    """
    users, items = old.users.extended(new.users), old.items.extended(new.items)
    user, item = users.indices(new.users.ids)[new.user], items.indices(new.items.ids)[new.item]
    old_pairs = np.unique(old.user.astype(np.int64) * len(items) + old.item)
    new_pairs = np.setdiff1d(user.astype(np.int64) * len(items) + item, old_pairs)
    sizes, minimums = (len(users), len(items)), (min_user_count, min_item_count)
    needed = [
        minimum - np.bincount(indices, minlength=size)
        for indices, size, minimum in zip(np.divmod(old_pairs, len(items)), sizes, minimums, strict=True)
    ]
    while True:
        endpoints = np.divmod(new_pairs, len(items))
        survivors = [np.bincount(endpoints[side], minlength=sizes[side]) >= needed[side] for side in (0, 1)]
        if (pair_mask := survivors[0][endpoints[0]] & survivors[1][endpoints[1]]).all():
            break
        new_pairs = new_pairs[pair_mask]
    mask = survivors[0][user] & survivors[1][item]
    _log_removed(mask, minimums)
    return mask


def _log_removed(mask: np.ndarray, minimums: tuple[int, int]) -> None:
    named = zip(("min_user_count", "min_item_count"), minimums, strict=True)
    if applied := " and ".join(option(name, minimum) for name, minimum in named if minimum > 1):
        log.info(f"{applied} removed {len(mask) - np.count_nonzero(mask):,} of {counted(len(mask), 'row')}.")
