"""Repeats: how often and how lately a request's user took an item before."""

import numpy as np

from neuralcf.kernels.histories import STATISTICS
from neuralcf.models.blend.signals.base import BlendLog, LogSignal
from neuralcf.pipeline.signal import Block
from neuralcf.pipeline.weighted_histories import Sums, WeightedHistories
from neuralcf.ranking.top_k import Cells

SLOW_COUNT = "repeat slow count"


class Repeats(LogSignal):
    """Statistics of the items in a request's history. They are 0 for others, so only seen weights apply."""

    name = "repeats"
    needs = "times"

    def __init__(self, log: BlendLog) -> None:
        super().__init__(log)
        self.features = tuple(f"repeat {name}" for name in (*STATISTICS, *log.grades))

    def of_seen(self, histories: WeightedHistories) -> np.ndarray:
        """Return the features [F, seen items] of every request's seen items."""
        assert histories.repeats is not None
        return histories.repeats

    def values(self, block: Block, items: np.ndarray | None) -> np.ndarray:
        histories, rows = block.histories, np.arange(len(block))[:, None]
        items = np.arange(histories.catalog_size) if items is None else items
        numbered = histories.seen_starts, histories.seen_items, np.arange(1, len(histories.seen_items) + 1)
        places = _looked_up(numbered, rows, items, histories.catalog_size)
        return np.pad(self.of_seen(histories), [(0, 0), (1, 0)])[:, places].transpose(1, 0, 2)

    def add_scores(
        self, block: Block, weights: np.ndarray, seen_weights: np.ndarray, scores: np.ndarray
    ) -> None:
        histories = block.histories
        scores[histories.seen_rows, histories.seen_items] += np.dot(seen_weights, self.of_seen(histories))

    def sparse_scores(self, block: Block, weights: np.ndarray, seen_weights: np.ndarray) -> list[Sums]:
        histories = block.histories
        return [(histories.seen_starts, histories.seen_items, np.dot(seen_weights, self.of_seen(histories)))]

    def item_vectors(self) -> np.ndarray:
        return np.empty((len(self.log.data.items), 0))

    def retrieve(self, block: Block, count: int, excluded: Cells) -> np.ndarray:
        return np.empty((len(block), 0, count), np.int32)


def _looked_up(matrix: Sums, rows: np.ndarray, items: np.ndarray, catalog_size: int) -> np.ndarray:
    """Return a sparse matrix's values at some rows and items, which are broadcast together."""
    starts, columns, values = matrix
    cells = np.append(np.repeat(np.arange(len(starts) - 1), np.diff(starts)) * catalog_size + columns, 2**62)
    wanted = rows * catalog_size + items
    places = np.searchsorted(cells, wanted)
    return np.where(cells[places] == wanted, np.append(values, 0)[places], 0)
