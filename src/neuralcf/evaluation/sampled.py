"""The sampled protocol: each target is ranked against a few negatives, not the whole catalogue.

Negatives are drawn without repeats, from the items that the user has in neither the training rows nor the
targets. If there are too few, all are used. An item that only the item table has is never drawn.

A file of negatives has a line for each target: `(user,item)` and then its negatives, separated by white
space. Repeats, copies of the target and unknown items are dropped.

Each target is ranked alone, and a user's targets are averaged, so `hr@k` equals `recall@k`. There is no
coverage.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.resources import require_memory
from neuralcf.data.interactions import Interactions
from neuralcf.evaluation.metrics import list_metrics
from neuralcf.evaluation.targets import ListMetrics, Targets
from neuralcf.ranking.lists import in_blocks
from neuralcf.ranking.scores import ScoreFunction, not_finite

PAIR_COST = 128  # scoring a pair gathers a vector, so it counts as this many cells of a score matrix


@dataclass(frozen=True)
class SampledCases:
    """Test cases, one for each target that the model knows: the target, its negatives, then -1s."""

    targets: Targets
    owner: np.ndarray
    items: np.ndarray

    @classmethod
    def _empty(cls, targets: Targets, negatives: int) -> Self:
        pairs = targets.items.tocoo()
        require_memory(pairs.nnz * (1 + negatives) * 4, "Sampled evaluation", "Ask for fewer negatives.")
        items = np.full((pairs.nnz, 1 + negatives), -1, dtype=np.int32)
        items[:, 0] = pairs.col
        return cls(targets, pairs.row, items)

    @classmethod
    def drawn(cls, targets: Targets, train: Interactions, count: int, rng: np.random.Generator) -> Self:
        """Draw `count` distinct items per target from those that its user has in neither part.

        An item that only the item table has is never drawn. It is an easy negative, and would flatter the
        models that know it beside those that do not.
        """
        in_log = np.bincount(train.item, minlength=len(train.items)) > 0
        pool = np.flatnonzero(in_log) if train.describes_items else np.arange(len(train.items))
        position = np.full(len(train.items), -1)
        position[pool] = np.arange(len(pool))
        count = min(count, len(pool))
        cases = cls._empty(targets, count)
        seen, own = train.seen, targets.items
        for row, user in enumerate(targets.query.users):
            own_cases = range(own.indptr[row], own.indptr[row + 1])
            history = seen.indices[slice(*seen.indptr[user : user + 2]) if user >= 0 else slice(0)]
            taken = position[np.union1d(history, own.indices[own_cases])]
            taken = taken[taken >= 0]
            free, gaps = len(pool) - len(taken), taken - np.arange(len(taken))
            for case in own_cases:
                picks = rng.choice(free, min(count, free), replace=False)
                cases.items[case, 1 : 1 + len(picks)] = pool[picks + np.searchsorted(gaps, picks, "right")]
        return cases

    @classmethod
    def given(
        cls, targets: Targets, train: Interactions, negatives: Mapping[tuple[str, str], list[str]]
    ) -> Self:
        """Use fixed negatives. Repeats, and copies of the target among them, count once."""
        cases = cls._empty(targets, max(map(len, negatives.values()), default=0))
        ids = np.full(cases.items[:, 1:].shape, "", dtype=object)
        for case, pair in enumerate(
            zip(targets.ids[cases.owner], train.items.ids[cases.items[:, 0]], strict=True)
        ):
            if pair not in negatives:
                raise NeuralCFError(
                    f"The file of negatives has no line for user {pair[0]!r} and item {pair[1]!r}. "
                    "Give the file that belongs to this test set, or a number of negatives to draw."
                )
            others = [item for item in dict.fromkeys(negatives[pair]) if item != pair[1]]
            ids[case, : len(others)] = others
        cases.items[:, 1:] = train.items.indices(ids.ravel()).reshape(ids.shape)
        return cases

    def evaluate(self, score: ScoreFunction, ks: list[int], threads: int | None) -> ListMetrics:
        """Return the metrics at each k. A target loses ties, and an unknown one counts as a miss."""

        def negatives_ahead(block: slice) -> np.ndarray:
            items = self.items[block]
            scores = score(self.targets.query[self.owner[block]], np.maximum(items, 0))
            if np.isnan(scores).any():
                raise not_finite()
            return ((scores[:, 1:] >= scores[:, :1]) & (items[:, 1:] >= 0)).sum(axis=1)

        width = self.items.shape[1]
        ahead = np.concatenate(in_blocks(negatives_ahead, len(self.items), width * PAIR_COST, threads))
        hits = ahead[:, None] == np.arange(min(max(ks), width))
        per_row = {
            name: np.bincount(self.owner, values, len(self.targets)) / self.targets.counts
            for k in ks
            for name, values in list_metrics(hits, np.ones(len(hits), dtype=int), k).items()
        }
        return ListMetrics(self.targets.by_user(per_row), {})
