"""The pipeline that says what goes with a basket."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from neuralcf.core.run import Run
from neuralcf.core.settings import Settings
from neuralcf.data.query import Query
from neuralcf.models.blend.signals.base import LogSignal
from neuralcf.models.blend.signals.baskets import BasketTables
from neuralcf.pipeline.constants import DEFAULT_BASKET_WEIGHTS
from neuralcf.pipeline.model_signal import ModelSignal
from neuralcf.pipeline.pipeline import Pipeline
from neuralcf.pipeline.search import BlockSearch
from neuralcf.pipeline.signal import Block
from neuralcf.pipeline.weighted_histories import BasketWeigher
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.top_k import Cells


class _Personal(Scorer[Settings]):
    """The score that the pipeline for users gives a request, whatever its basket."""

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__(Settings())
        self.pipeline, self.data = pipeline, pipeline.weigher.data

    def fit(self, data: object, run: Run, validation: object) -> None:
        """Do nothing, as that pipeline has been fitted."""

    def fold_in(self, query: Query) -> Query:
        return query

    def score(self, encoded: Query, items: np.ndarray | None) -> np.ndarray:
        return self.pipeline(replace(encoded, basket=None), items, approximate=True)


class _PersonalSignal(ModelSignal):
    """That score as a signal. In a search it stands for all the columns of the index, which it shares."""

    scorer: _Personal

    def encode(self, query: Query) -> tuple[np.ndarray, BlockSearch]:
        return self._answers(query)[:, None], self.scorer.pipeline.block_search(replace(query, basket=None))

    @cached_property
    def scores_every_item(self) -> bool:
        return self.scorer.pipeline.scores_every_item

    def retrieve(self, block: Block, count: int, excluded: Cells) -> np.ndarray:
        """In a large catalogue, list the candidates of the pipeline for users."""
        if self.scores_every_item:
            return super().retrieve(block, count, excluded)
        answers, for_users = self.encoded(block)[0][:, 0], self.scorer.pipeline
        lists, is_own = np.full((len(block), 1, count), -1, np.int32), answers[excluded[0]]
        if answers.any():
            own = (np.cumsum(answers) - 1)[excluded[0][is_own]], excluded[1][is_own]
            users = for_users.block(replace(block.query, basket=None)[answers])
            lists[answers, 0] = for_users.candidates(users, count, own).items
        return lists

    def query_vectors(self, block: Block, weights: np.ndarray) -> dict[str, np.ndarray]:
        answers, search = self.encoded(block)
        return {name: weights * answers * vectors for name, vectors in search.vectors.items()}

    def scores_at(self, encoded: tuple[np.ndarray, BlockSearch], items: np.ndarray) -> np.ndarray:
        answers, search = encoded
        return answers * search.scores(items) if answers.any() else np.zeros(items.shape, np.float32)


def basket_pipeline(for_users: Pipeline, members: dict[str, LogSignal]) -> Pipeline:
    """Return the pipeline for baskets under its default weights, given a blend's signals."""
    baskets = members[BasketTables.name]
    assert isinstance(baskets, BasketTables)
    signals = [signal for member in members.values() if (signal := member.for_baskets()) is not None]
    personal, nearest = _PersonalSignal("personal", _Personal(for_users)), baskets.nearest()
    weigher = BasketWeigher(for_users.weigher.data)
    pipeline = Pipeline.with_defaults(weigher, (personal, *signals, nearest), DEFAULT_BASKET_WEIGHTS)
    return replace(pipeline, fresh_items=for_users.fresh_items)
