"""Share a pipeline's score of one item among its signals, their topics and the items of the history."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from neuralcf.pipeline.signal import Block, Signal
from neuralcf.ranking.protocols import Attribution, AttributionMethod, Topic

BLENDED = AttributionMethod(
    False, "A lift is the item's share of the item-to-item signals, plus about what it adds in the network."
)
_MOST_COMPARED = 2**15
_OF_POPULARITY: tuple[Topic, ...] = ("popularity", "trend")


def attribute(
    block: Block, item: int, columns: Mapping[Signal, slice], weights: np.ndarray, seen_weights: np.ndarray
) -> Attribution:
    """Attribute an item's score for a block of one request.

    A signal's part is what it gives this item, less what it gives the average item that the history lacks.

    Args:
        block: The request.
        item: The item's index.
        columns: Each signal's range among the features.
        weights: The request's weight for each feature.
        seen_weights: The further weight of each feature for an item of the history.
    """
    seen = block.histories.seen_items
    own, others = _features(block, item, columns)
    average = others.mean(axis=1, dtype=float)
    excess, terms = (own - average) * weights, own * weights
    topics = np.array([topic for signal in columns for topic in signal.topics(item)])

    parts, inputs = defaultdict[str, float](float), dict[str, float]()
    lifts, of_text = np.zeros((2, block.histories.catalog_size))
    for signal, span in columns.items():
        if signal.name != "repeats":
            parts[signal.name] += float(excess[span].sum())
        credit = signal.credit(block, item, weights[span], terms[span])
        np.add.at(lifts, credit.items, credit.amounts)
        if "text" in topics[span]:
            np.add.at(of_text, credit.items, credit.amounts)
        inputs |= credit.inputs
    if item in seen and seen_weights.any():
        parts["repeats"] = float(own @ seen_weights)
        lifts[item] += parts["repeats"]

    by_topic = {topic: float(excess[topics == topic].sum()) for topic in set(topics.tolist())}
    scores = weights[topics == "model"] @ others[topics == "model"]
    for topic, amount in _following_popularity(scores, own - average, others, topics).items():
        by_topic[topic] += amount
        by_topic["model"] -= amount
    ranked = dict(sorted(parts.items(), key=lambda pair: -pair[1]))
    higher = frozenset(topic for topic in by_topic if (own - average)[topics == topic].sum() > 0)
    return Attribution(
        seen,
        lifts[seen],
        BLENDED,
        inputs,
        signals=ranked,
        topics=by_topic,
        above_average=higher,
        text_lifts=of_text[seen],
    )


def _features(block: Block, item: int, columns: Mapping[Signal, slice]) -> tuple[np.ndarray, np.ndarray]:
    """Return an item's features [F], and those [F, K] of the items that the history lacks.

    In a large catalogue, evenly spaced items stand for all of them.
    """
    size, seen = block.histories.catalog_size, block.histories.seen_items
    compared = np.arange(0, size, -(-size // _MOST_COMPARED))
    asked = None if len(compared) == size else np.append(compared, item)[None]
    features = np.concatenate([signal.values(block, asked)[0] for signal in columns])
    unseen = np.flatnonzero(~np.isin(compared, seen))
    return features[:, item if asked is None else -1], features[:, unseen] if len(unseen) else features


def _following_popularity(
    scores: np.ndarray, excess: np.ndarray, others: np.ndarray, topics: np.ndarray
) -> dict[Topic, float]:
    """Return how much of the models' part of an item's score just follows its popularity, and its trend.

    A network learns popularity for itself, and the ranker often corrects that with a negative weight for the
    signal of popularity. Only the sum of the two says what popularity does for an item. The network's part is
    found by a linear regression of its `scores` of the other items on their popularity and their trend.
    """
    masks = {topic: topics == topic for topic in _OF_POPULARITY if topic in topics}
    if not masks or not scores.any():
        return {}
    measures = np.column_stack([others[mask].mean(axis=0, dtype=float) for mask in masks.values()])
    slopes = np.linalg.lstsq(measures - measures.mean(axis=0), scores - scores.mean(), rcond=1e-3)[0]
    return {
        topic: float(slope * excess[mask].mean())
        for (topic, mask), slope in zip(masks.items(), slopes, strict=True)
    }
