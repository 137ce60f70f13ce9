"""The signals that only a live blend has: links among recorded events, and the items it has not learned."""

from functools import cached_property

import numpy as np

from neuralcf.live.recorded import Table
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
        return self._mask, None

    @cached_property
    def _mask(self) -> np.ndarray:
        return (self.log.data.popularity == 0).astype(np.float32)[None, None]
