"""The signals that link two items by the users who took both: co-occurrence, transitions and EASE."""

from typing import Any, Self

from neuralcf.core.run import Run
from neuralcf.data.interactions import Interactions
from neuralcf.data.tensors import Tensors
from neuralcf.models.blend.signals import tables
from neuralcf.models.blend.signals.affinity import ModelAffinity, Tables, TableSignal
from neuralcf.models.blend.signals.base import BlendLog, LogSignal
from neuralcf.pipeline.constants import MOST_EASE_ITEMS, MOST_GRAPH_FILTER_PAIRS
from neuralcf.ranking.index import is_large
from neuralcf.ranking.scorer import Scorer


class Cooccurrence(TableSignal):
    """How often an item shares a user with the items of the history."""

    name = "cooccurrence"
    table_names = ("cooccurrence",)

    @classmethod
    def suits(cls, data: Interactions) -> bool:
        return data.time is not None or not (EASE.suits(data) or GraphFilter.suits(data))

    @classmethod
    def count(cls, log: BlendLog, run: Run, earlier: dict[str, LogSignal]) -> Tables:
        return {"cooccurrence": tables.cooccurrence(log.data, run.threads, run.group)}

    def for_baskets(self) -> Self:
        return self.over_baskets()


class Transitions(TableSignal):
    """How often an item came soon after the items of the history, and soon before them."""

    name = "next"
    needs = "times"
    table_names = ("after", "before")

    @classmethod
    def count(cls, log: BlendLog, run: Run, earlier: dict[str, LogSignal]) -> Tables:
        directions = zip(cls.table_names, (1, -1), strict=True)
        return {
            name: tables.transitions(log.data, direction, run.threads, run.group)
            for name, direction in directions
        }


class _SolvedEASE(ModelAffinity):
    name = "ease"


class EASE(TableSignal):
    """EASE's score. With times its weights are pruned to a table, which is summed under each weighting."""

    name = "ease"
    table_names = ("ease",)

    @classmethod
    def suits(cls, data: Interactions) -> bool:
        return len(data.items) <= MOST_EASE_ITEMS

    @classmethod
    def count(cls, log: BlendLog, run: Run, earlier: dict[str, LogSignal]) -> Tables:
        return {"ease": tables.pruned_ease(log.data, run)}

    @classmethod
    def fit(cls, log: BlendLog, run: Run, earlier: dict[str, LogSignal]) -> LogSignal:
        return _SolvedEASE.fit(log, run, earlier) if log.data.time is None else super().fit(log, run, earlier)

    @classmethod
    def load(cls, log: BlendLog, state: Tensors, scorers: dict[str, Scorer[Any]]) -> LogSignal:
        return (
            _SolvedEASE.load(log, state, scorers)
            if log.data.time is None
            else super().load(log, state, scorers)
        )


class GraphFilter(ModelAffinity):
    """The score of graph-filter, which takes EASE's place in a catalogue of middling size with no times."""

    name = "graph-filter"

    @classmethod
    def suits(cls, data: Interactions) -> bool:
        is_quick = data.matrix.nnz <= MOST_GRAPH_FILTER_PAIRS and not is_large(len(data.items))
        return data.time is None and not EASE.suits(data) and is_quick


class IALS(ModelAffinity):
    """The score of iALS. Its scale needs every item's score, so a large catalogue does without it."""

    name = "ials"

    @classmethod
    def suits(cls, data: Interactions) -> bool:
        return data.time is None and not is_large(len(data.items))
