"""Which of the blend's members carried an item, and which items of the history."""

from collections import defaultdict

import numpy as np

from neuralcf.data.query import Query
from neuralcf.models.blend.fusion import Fusion
from neuralcf.models.blend.signals import SignalBlock, Signals
from neuralcf.models.blend.weights import BlendWeights
from neuralcf.ranking.protocols import Attributable, Attribution, AttributionMethod

BLENDED = AttributionMethod(
    False, "A lift is the item's share of the item-to-item signals, plus about what it adds in the network."
)
_NO_AFFINITY = 1e-9


def attribute(fusion: Fusion, weights: BlendWeights, query: Query, item: int) -> Attribution:
    """Attribute an item's score for a query of one row.

    A member's part is exact: what it gives this item, less what it gives the average unseen item.
    """
    signals, networks = fusion.signals, len(fusion.networks)
    block, every_item = signals(query), np.arange(len(signals.data.items))
    by_column = (fusion.gates(query, block) @ weights.by_gate)[0]
    logits = np.column_stack([network(query)[0] for network in fusion.networks.values()])
    terms = np.hstack([logits, block.features(np.zeros_like(every_item), every_item)]) * by_column
    unseen = np.setdiff1d(every_item, block.histories.seen_items)
    members: dict[str, float] = defaultdict(float)
    for column, excess in zip(
        fusion.columns, terms[item] - terms[unseen if len(unseen) else every_item].mean(axis=0), strict=True
    ):
        members[column.member] += float(excess)

    lifts = np.zeros(len(every_item))
    inputs: dict[str, float] = {}
    if "repeats" in signals.members and item in (seen := block.histories.seen_items):
        members["repeats"] = lifts[item] = float(fusion.repeat_terms(weights, block)[seen == item][0])
    in_history = np.isin(every_item, block.histories.seen_items)
    for network, weight in zip(fusion.networks.values(), by_column, strict=False):
        if not isinstance(network, Attributable):
            continue
        found = network.attribute(query.on(network.data), item)
        lifts[found.items] += weight * found.lifts
        inputs |= {name: float(weight * lift) for name, lift in found.inputs.items()}
    by_affinity = _affinity_terms(signals, terms[item, networks + len(signals.priors.columns) :])
    for shares, term in zip(_affinity_shares(signals, block, query, item), by_affinity, strict=True):
        if abs(shares.sum()) > _NO_AFFINITY:
            lifts += term * shares / shares.sum()
    ranked = dict(sorted(members.items(), key=lambda pair: -pair[1]))
    return Attribution(every_item[in_history], lifts[in_history], BLENDED, inputs, signals=ranked)


def _affinity_terms(signals: Signals, terms: np.ndarray) -> np.ndarray:
    """Return what each affinity adds to a score, given the terms of the columns after the priors."""
    count = len(signals.affinity_columns)
    totals = terms[:count] + terms[count : 2 * count]
    if new := signals.new_items:
        totals[new.text_affinities] += terms[-1] / len(new.text_affinities)
    return totals


def _affinity_shares(signals: Signals, block: SignalBlock, query: Query, item: int) -> list[np.ndarray]:
    """Return, for each affinity, what each item of the catalogue gives to `item` by being in the history."""
    towards_item = [table[:, [item]].toarray()[:, 0] for table in signals.tables.values()]
    shares = [way * column for way in block.histories.weights.toarray() for column in towards_item]
    for scorer in signals.scorers.values():
        assert isinstance(scorer, Attributable)
        found = scorer.attribute(query.on(scorer.data), item)
        shares.append(np.bincount(found.items, found.lifts, len(signals.data.items)))
    return shares
