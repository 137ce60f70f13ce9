"""Share a pipeline's score of one item among its signals and the items of the history."""

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from neuralcf.data.query import Query
from neuralcf.ranking.protocols import Attribution, AttributionMethod

if TYPE_CHECKING:
    from neuralcf.pipeline.pipeline import Pipeline

BLENDED = AttributionMethod(
    False, "A lift is the item's share of the item-to-item signals, plus about what it adds in the network."
)


def attribute(pipeline: "Pipeline", query: Query, item: int) -> Attribution:
    """Attribute an item's score for a query of one row.

    A signal's part is exact: what it gives this item, less what it gives the average unseen item.
    """
    block = pipeline.block(query)
    weights, features = (
        (pipeline.set_shares(block) @ pipeline.ranker.weights)[0],
        pipeline.features(block, None)[0],
    )
    seen = block.histories.seen_items
    unseen = np.delete(features, seen, axis=0) if len(seen) < len(features) else features
    excess, terms = (features[item] - unseen.mean(axis=0)) * weights, features[item] * weights
    parts, lifts, inputs = defaultdict[str, float](float), np.zeros(len(features)), dict[str, float]()
    for signal, columns in pipeline.columns.items():
        if signal.name != "repeats":
            parts[signal.name] += float(excess[columns].sum())
        credit = signal.credit(block, item, weights[columns], terms[columns])
        np.add.at(lifts, credit.items, credit.amounts)
        inputs |= credit.inputs
    if item in seen and pipeline.ranker.seen_weights.any():
        parts["repeats"] = float(features[item] @ pipeline.ranker.seen_weights)
        lifts[item] += parts["repeats"]
    ranked = dict(sorted(parts.items(), key=lambda pair: -pair[1]))
    return Attribution(seen, lifts[seen], BLENDED, inputs, signals=ranked)
