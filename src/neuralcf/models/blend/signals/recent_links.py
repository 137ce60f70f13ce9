"""The signals that only a live blend has: links among recorded events, and the items it has not learned."""

from functools import cached_property

import numpy as np

from neuralcf.live.recorded import Table
from neuralcf.live.state import LiveState
from neuralcf.models.blend.signals.affinity import SummedTables
from neuralcf.models.blend.signals.base import BlendLog, ItemSignal
from neuralcf.pipeline.signal import Block


class RecentLinks(SummedTables):
    """What the latest visitors of the history's items took around them, and after them."""

    name = "live"

    def __init__(self, log: BlendLog) -> None:
        super().__init__(log, ("live cooccurrence", "live after"))

    def rows_for(self, block: Block) -> list[Table]:
        assert self.log.live is not None
        recorded = self.log.live.recorded
        return block.once(self, lambda: list(recorded.tables(block.histories.arrays[1])))


class Unlearned(ItemSignal):
    """Marks the items that had no likes in the model's log, of which its other members can say little."""

    name = "unlearned"
    topic = "age"
    features = unordered = ("unlearned item",)

    def snapshots(self, block: Block) -> tuple[np.ndarray, None]:
        return self.latest, None

    def live_values(self, live: LiveState, items: np.ndarray | slice) -> np.ndarray:
        return self.latest[0][:, items]

    def query_vectors(self, block: Block, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Return nothing, as the index was built before any item was unlearned."""
        return {}

    @cached_property
    def latest(self) -> np.ndarray:
        return (self.log.data.popularity == 0).astype(np.float32)[None, None]
