"""Scoring many user-item pairs in tiles, so that a network's activations take bounded memory."""

from collections.abc import Callable

from torch import Tensor


def add_tile_scores(scores: Tensor, max_pairs: int, score_tile: Callable[[slice, slice], Tensor]) -> Tensor:
    """Add `score_tile(rows, columns)` to each tile of `scores` [B, N] in place, and return `scores`.

    A tile holds at most `max_pairs` pairs, and at least one. It spans as many columns as fit. The tiles of
    one span of columns come one after another, so that those items' vectors stay in cache.
    """
    user_count, item_count = scores.shape
    tile_width = max(min(max_pairs, item_count), 1)
    tile_height = max(max_pairs // tile_width, 1)
    for left in range(0, item_count, tile_width):
        columns = slice(left, left + tile_width)
        for top in range(0, user_count, tile_height):
            rows = slice(top, top + tile_height)
            scores[rows, columns].add_(score_tile(rows, columns))
    return scores
