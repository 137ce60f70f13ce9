"""Late fusion: the weighted sum of the networks' logits and the other signals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from neuralcf.data.query import Query
from neuralcf.models.blend.priors import Column
from neuralcf.models.blend.signals import SignalBlock, Signals
from neuralcf.models.blend.weights import BlendWeights, gates
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.scores import Reranked, ScoreFunction, item_rows

_BLOCK_NUMBERS = 2**22


@dataclass(frozen=True)
class Fusion:
    """The fitted members of a blend, which give a score under any weights."""

    networks: dict[str, Scorer[Any]]
    signals: Signals

    @property
    def columns(self) -> list[Column]:
        """What each of the weights is for."""
        return [*(Column(name, name) for name in self.networks), *self.signals.columns]

    @property
    def default_weights(self) -> BlendWeights:
        return BlendWeights.defaults(self.columns, self.signals.read_histories.repeat_features)

    @property
    def block_rows(self) -> int:
        """How many requests' signals are held at once."""
        numbers = len(self.signals.data.items) * (1 + len(self.signals.affinity_columns))
        return max(_BLOCK_NUMBERS // numbers, 4)

    def gates(self, query: Query, block: SignalBlock) -> np.ndarray:
        """Return how much each set of weights counts for each row."""
        is_cold = (query.users < 0) | (self.signals.data.activity[query.users] == 0)
        return gates(block.histories, is_cold)

    def score(
        self,
        weights: BlendWeights,
        query: Query,
        items: np.ndarray | None,
        logits_of: Callable[[Scorer[Any]], ScoreFunction] = lambda network: network,
    ) -> np.ndarray:
        """Return the blend's scores, as a `ScoreFunction` does. `logits_of` gives each network's function."""
        catalog_size = len(self.signals.data.items)
        scores = np.empty((len(query), catalog_size if items is None else items.shape[-1]), np.float32)
        network_weights = np.empty((len(query), len(self.networks)), np.float32)
        distinct, copies = _distinct_rows(query) if items is not None and items.ndim == 2 else (query, None)
        for start in range(0, len(distinct), self.block_rows):
            part = slice(start, start + self.block_rows)
            of_networks, sums = self._score_signals(weights, distinct[part])
            if copies is None:
                network_weights[part] = of_networks
                scores[part] = sums if items is None else sums[:, items]
            else:
                rows = np.flatnonzero((copies >= part.start) & (copies < part.stop))
                network_weights[rows] = of_networks[copies[rows] - start]
                scores[rows] = sums[copies[rows, None] - start, item_rows(items, rows)]
        for column, network in enumerate(self.networks.values() if len(query) else ()):
            logits = logits_of(network)(query, items)
            logits *= network_weights[:, column, None]
            scores += logits
        return scores

    def _score_signals(self, weights: BlendWeights, query: Query) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's weights for the networks, and the weighted sum of all else for every item."""
        block, networks = self.signals(query), len(self.networks)
        by_row = self.gates(query, block) @ weights.by_gate
        sums = block.weighted_sum(by_row[:, networks:])
        if "repeats" in self.signals.members:
            sums[block.histories.seen_rows, block.histories.seen_items] += self.repeat_terms(weights, block)
        return by_row[:, :networks], sums

    def repeat_terms(self, weights: BlendWeights, block: SignalBlock) -> np.ndarray:
        """Return what each item that a request has seen gets for that, in the order of `seen_items`."""
        histories = block.histories
        features = np.hstack([block.features(histories.seen_rows, histories.seen_items), histories.repeats])
        return features @ weights.for_seen[0, len(self.networks) :]

    def for_lists(self, weights: BlendWeights) -> ScoreFunction:
        """Return the function that lists are made from. It has a shortlist if a network has one."""
        exact = partial(self.score, weights)
        stages = (network.for_lists() for network in self.networks.values())
        shortlist = max((stage.shortlist for stage in stages if isinstance(stage, Reranked)), default=0)
        return Reranked(exact, partial(exact, logits_of=_approximate), shortlist) if shortlist else exact


def _approximate(network: Scorer[Any]) -> ScoreFunction:
    score = network.for_lists()
    return score.approximate if isinstance(score, Reranked) else network


def _distinct_rows(query: Query) -> tuple[Query, np.ndarray]:
    """Return a query with each user and time once, as pairs repeat them, and each row's position in it."""
    if any(part is not None for part in (query.new_events, query.target, query.basket)):
        return query, np.arange(len(query))
    keys = np.column_stack([query.users] if query.time is None else [query.users, query.time])
    _, firsts, copies = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return query[firsts], copies.ravel()
