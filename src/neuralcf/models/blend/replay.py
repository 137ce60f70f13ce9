"""Fit a live blend's weights by replaying rows that it has not learned."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neuralcf.core.run import Run
from neuralcf.core.threads import limit_threads
from neuralcf.data.entries import contains, entries
from neuralcf.data.feedback import Kind
from neuralcf.data.interactions import Interactions
from neuralcf.evaluation.replay import Replay, asked_rows, by_request
from neuralcf.evaluation.targets import Targets
from neuralcf.live.state import LiveState
from neuralcf.models.blend.regression import Examples, fit_weights
from neuralcf.models.blend.signals.repeats import Repeats
from neuralcf.pipeline.constants import TARGET_PRIOR_SHARE
from neuralcf.pipeline.pipeline import Pipeline
from neuralcf.pipeline.ranker import Ranker

_CANDIDATES = 100
_MOST_REQUESTS, _FEWEST_REQUESTS, _MOST_SCORES = 2000, 600, 4e7
_STREAM = 111


class Replayed(NamedTuple):
    """The outcome of a replay."""

    ranker: Ranker
    requests: int
    metrics: dict[str, float]
    """Each half of the users is ranked, among its candidates, by weights fitted to the other half."""


def fit_by_replay(
    replay: Replay,
    live_pipeline: Callable[[LiveState, Interactions], Pipeline],
    run: Run,
    k: int,
    width: float,
) -> Replayed | None:
    """Return the weights that best predict each instant from all before it, or None if no row is a target.

    Args:
        replay: The blend's log, and the rows after it.
        live_pipeline: Gives the blend's pipeline for a live state and its log. Its weights are the prior's
            mean.
        run: The seed, and the callback.
        k: The length of the lists that are scored.
        width: A factor on the prior's standard deviations.
    """
    state, rng = LiveState(replay.log.with_neutral), run.generator(_STREAM)
    state.grow(len(replay.data.items))
    pipeline = live_pipeline(state, replay.data).without(Repeats.name)
    of_interest, of_likes = replay.targets(Kind.NEUTRAL), replay.targets(Kind.POSITIVE)
    most = int(np.clip(_MOST_SCORES / state.size, _FEWEST_REQUESTS, _MOST_REQUESTS))
    asked = asked_rows(of_likes, most, rng)
    stages = [of_likes]
    if of_interest.items.nnz != of_likes.items.nnz:  # likes may be few, so all interest is fitted first
        asked, stages = (
            np.union1d(asked[::2] if len(asked) == most else asked, asked_rows(of_interest, most // 2, rng)),
            [of_interest, of_likes],
        )
    if not len(asked):
        return None

    with limit_threads(1):
        candidates, examples = _collect(replay, state, pipeline, of_likes, asked, run)
    in_first_half = (rng.random(len(asked)) < 0.5)[np.unique(of_likes.ids[asked], return_inverse=True)[1]]
    fixed = [name for signal in pipeline.signals for name in signal.fixed]
    halves, ranker = [pipeline.ranker] * 2, pipeline.ranker
    for number, stage in enumerate(stages):
        labels = contains(stage.items, asked[:, None], candidates).astype(np.float32)
        examples = examples._replace(targets=labels / np.maximum(labels.sum(axis=1, keepdims=True), 1))
        is_useful, own_width = labels.any(axis=1), width * (TARGET_PRIOR_SHARE if number else 1)
        halves = [
            fit_weights(examples.where(is_useful & (in_first_half == side)), prior, prior, fixed, own_width)
            for side, prior in enumerate(halves)
        ]
        ranker = fit_weights(examples.where(is_useful), ranker, halves[0], fixed, own_width)

    scored = np.flatnonzero(of_likes.counts[asked])
    weights = np.where(in_first_half[:, None], *(examples.set_shares @ half.weights for half in halves))
    scores = (examples.features @ weights[..., None])[..., 0] + examples.offsets
    lists = np.take_along_axis(candidates, np.argsort(-scores, axis=1, kind="stable")[:, :k], axis=1)
    metrics = by_request(of_likes[asked[scored]]).score_lists(lists[scored], [k]).means if len(scored) else {}
    return Replayed(ranker, len(scored), metrics)


def _collect(
    replay: Replay, state: LiveState, pipeline: Pipeline, targets: Targets, asked: np.ndarray, run: Run
) -> tuple[np.ndarray, Examples]:
    """Return each request's candidates, and examples with their features and no targets yet."""
    candidates = np.empty((len(asked), _CANDIDATES), np.int32)
    features = np.empty((len(asked), _CANDIDATES, len(pipeline.ranker.features)), np.float32)
    shares = np.empty((len(asked), len(pipeline.ranker.weights)), np.float32)
    for number, query, is_listed in replay.moments(state, targets, asked):
        run.callback(None)
        block = pipeline.block(query)
        seen = np.append(entries(replay.data.seen, query.users)[1], block.histories.seen_items)
        best = pipeline.candidates(block, _CANDIDATES, (np.zeros_like(seen), seen)).items
        best[~is_listed[best]] = -1
        candidates[number], features[number] = best[0], pipeline.features(block, best)[0]
        shares[number] = pipeline.set_shares(block)[0]
    offsets = np.where(candidates < 0, -np.inf, 0).astype(np.float32)
    return candidates, Examples(features, offsets, np.zeros_like(offsets), shares, asked)
