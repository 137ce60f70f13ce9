"""Fit the weights for fresh counts, by replaying rows that a blend has not learned."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neuralcf.core.run import Run
from neuralcf.core.threads import limit_threads
from neuralcf.data.entries import contains
from neuralcf.data.feedback import Kind
from neuralcf.data.histories import NO_TIME
from neuralcf.data.interactions import Interactions
from neuralcf.evaluation.replay import Replay, asked_rows, by_request
from neuralcf.evaluation.targets import Targets
from neuralcf.live.state import LiveState
from neuralcf.models.blend.examples import cells_of, is_among, seen_cells
from neuralcf.models.blend.regression import Examples, fit_weights
from neuralcf.models.blend.signals.base import ItemSignal
from neuralcf.models.blend.signals.recent_links import RecentLinks
from neuralcf.models.blend.signals.repeats import Repeats
from neuralcf.pipeline.constants import REPLAY_PRIOR_SHARE, TARGET_PRIOR_SHARE
from neuralcf.pipeline.pipeline import Pipeline
from neuralcf.pipeline.ranker import FRESH_COUNTS, WEIGHT_SETS, Ranker
from neuralcf.pipeline.signal import Block, Signal

LivePipeline = Callable[[LiveState, Interactions], Pipeline]
"""Gives a blend's pipeline for a live state, and for its log with that state's catalogue."""

_CANDIDATES, _RANDOM_CANDIDATES = 100, 40
_MOST_REQUESTS, _FEWEST_REQUESTS, _MOST_SCORES = 2000, 600, 4e7
_REFIT_REQUESTS = 400
_STREAM = 111


class Replayed(NamedTuple):
    """The outcome of a replay."""

    ranker: Ranker
    requests: Targets
    """Those that were scored."""
    metrics: dict[str, float]
    """Each half of the users is ranked, among its candidates, by weights fitted to the other half."""


def fit_by_replay(
    replay: Replay,
    live_pipeline: LivePipeline,
    run: Run,
    k: int,
    width: float,
    is_refit: bool = False,
) -> Replayed | None:
    """Return the weights that best predict each instant from all before it, or None if no row is a target.

    Args:
        replay: The blend's log, and the rows after it.
        live_pipeline: Its weights are the prior's mean.
        run: The seed, and the callback.
        k: The length of the lists that are scored.
        width: A factor on the prior's standard deviations.
        is_refit: Whether the prior was itself fitted. Few requests are then asked, and only about likes.
    """
    state, rng = replay.new_state(), run.generator(_STREAM)
    pipeline = live_pipeline(state, replay.data).without(Repeats.name)
    of_interest, of_likes = replay.targets(Kind.NEUTRAL), replay.targets(Kind.POSITIVE)
    most = int(np.clip(_MOST_SCORES / state.size, _FEWEST_REQUESTS, _MOST_REQUESTS))
    asked = asked_rows(of_likes, _REFIT_REQUESTS if is_refit else most, rng)
    stages = [of_likes]
    # Likes may be few, so all interest is fitted first.
    if of_interest.items.nnz != of_likes.items.nnz and not is_refit:
        asked, stages = (
            np.union1d(asked[::2] if len(asked) == most else asked, asked_rows(of_interest, most // 2, rng)),
            [of_interest, of_likes],
        )
    if not len(asked):
        return None

    with limit_threads(1):
        candidates, examples = _collect(replay, state, of_likes, asked, pipeline, run)
    in_first_half = (rng.random(len(asked)) < 0.5)[np.unique(of_likes.ids[asked], return_inverse=True)[1]]
    fixed = [name for signal in pipeline.signals for name in signal.fixed]
    halves, ranker = [pipeline.ranker] * 2, pipeline.ranker
    for number, stage in enumerate(stages):
        labels = contains(stage.items, asked[:, None], candidates)
        examples, is_useful = _labelled(examples, labels), labels.any(axis=1)
        own_width = width * REPLAY_PRIOR_SHARE * (TARGET_PRIOR_SHARE if number else 1)
        halves = [
            fit_weights(examples.where(is_useful & (in_first_half == side)), prior, prior, fixed, own_width)
            for side, prior in enumerate(halves)
        ]
        ranker = fit_weights(examples.where(is_useful), ranker, halves[0], fixed, own_width)

    scored = np.flatnonzero(of_likes.counts[asked])
    weights = np.where(in_first_half[:, None], *(examples.set_shares @ half.weights for half in halves))
    scores = (examples.features @ weights[..., None])[..., 0] + examples.offsets
    lists = np.take_along_axis(candidates, np.argsort(-scores, axis=1, kind="stable")[:, :k], axis=1)
    requests = by_request(of_likes[asked[scored]])
    return Replayed(ranker, requests, requests.score_lists(lists[scored], [k]).means if len(scored) else {})


def fit_to_last_night(
    replay: Replay, live_pipeline: LivePipeline, frozen: Ranker, run: Run, width: float
) -> Ranker:
    """Return a frozen blend's ranker with weights for the requests that come within a day of its log's end.

    They are fitted to each day of a replay, from the counts as they stood when that day began.
    """
    state, rng = replay.new_state(), run.generator(_STREAM)
    pipeline = live_pipeline(state, replay.data).without(Repeats.name).without(RecentLinks.name)
    pipeline, targets = pipeline.with_ranker(frozen), replay.targets(Kind.NEUTRAL)
    if not len(asked := asked_rows(targets, _FEWEST_REQUESTS, rng)):
        return frozen
    with limit_threads(1):
        candidates, examples = _collect(replay, state, targets, asked, pipeline, run, is_nightly=True)
    labels, fresh = contains(targets.items, asked[:, None], candidates), WEIGHT_SETS.index(FRESH_COUNTS)
    examples.set_shares[:, fresh] = 0
    scores = (examples.features @ (examples.set_shares @ pipeline.ranker.weights)[..., None])[..., 0]
    only_fresh = np.zeros_like(examples.set_shares)
    only_fresh[:, fresh] = 1
    examples = _labelled(examples, labels)._replace(offsets=examples.offsets + scores, set_shares=only_fresh)
    prior, fixed = pipeline.ranker, [name for signal in pipeline.signals for name in signal.fixed]
    fitted = fit_weights(examples.where(labels.any(axis=1)), prior, prior, fixed, width * REPLAY_PRIOR_SHARE)
    changes = fitted.weights[fresh] - prior.weights[fresh]
    return frozen.plus(FRESH_COUNTS, dict(zip(prior.features, changes.tolist(), strict=True)))


def _labelled(examples: Examples, labels: np.ndarray) -> Examples:
    return examples._replace(
        targets=(labels / np.maximum(labels.sum(axis=1, keepdims=True), 1)).astype(np.float32)
    )


def _collect(
    replay: Replay,
    state: LiveState,
    targets: Targets,
    asked: np.ndarray,
    pipeline: Pipeline,
    run: Run,
    is_nightly: bool = False,
) -> tuple[np.ndarray, Examples]:
    """Return each request's candidates, and examples with their features and no targets yet.

    The signals that read the live state are asked as it stands just before each request or, if `is_nightly`,
    as it stood when the request's day began. The others depend on the request's history alone, and so are
    asked about many requests at once.

    Some candidates are drawn at random. Without them, the weights would know nothing of the unlikely items,
    and a few of those would outscore the likely ones.
    """
    parts, rng, recorded, times = [], run.generator(_STREAM + 1), NO_TIME, targets.query[asked].time
    assert times is not None
    times = replay.day_starts(times) if is_nightly else times
    live: list[Signal] = [
        signal for signal in pipeline.signals if isinstance(signal, ItemSignal | RecentLinks)
    ]
    others = [signal for signal in pipeline.signals if signal not in live]
    draws = min(_RANDOM_CANDIDATES, state.size)
    for rows, query in replay.queries(targets, asked, pipeline.candidate_rows):
        block = pipeline.block(query)
        seen = seen_cells(replay.data, block)
        lists = {signal: signal.retrieve(block, _CANDIDATES, seen) for signal in others}
        items = np.empty((len(block), _CANDIDATES + draws), np.int32)
        features = np.empty((*items.shape, len(pipeline.ranker.features)), np.float32)
        moments, firsts = np.unique(times[rows], return_index=True)
        for time, own in zip(moments.tolist(), map(slice, firsts, [*firsts[1:], len(block)]), strict=True):
            run.callback(None)
            recorded = replay.record(state, recorded, time)
            part = Block(query[own], block.histories.part(own))
            cells = slice(*np.searchsorted(seen[0], [own.start, own.stop]))
            excluded = seen[0][cells] - own.start, seen[1][cells]
            best = pipeline.fused(
                {
                    one: lists[one][own] if one in lists else one.retrieve(part, _CANDIDATES, excluded)
                    for one in pipeline.signals
                }
            )
            drawn = np.tile(rng.choice(state.size, draws, replace=False), (len(part), 1))
            drawn[is_among(tuple(map(np.append, excluded, cells_of(best))), drawn)] = -1
            chosen = np.hstack([best, drawn])
            items[own] = np.where(replay.is_listed(state, chosen), chosen, -1)
            for signal in live:
                features[own, :, pipeline.columns[signal]] = signal.values(
                    part, np.maximum(items[own], 0)
                ).swapaxes(1, 2)
        for signal in others:
            features[..., pipeline.columns[signal]] = signal.values(block, np.maximum(items, 0)).swapaxes(
                1, 2
            )
        parts.append((items, features, pipeline.set_shares(block)))
    candidates, features, shares = map(np.concatenate, zip(*parts, strict=True))
    offsets = np.where(candidates < 0, -np.inf, 0).astype(np.float32)
    return candidates, Examples(features, offsets, np.zeros_like(offsets), shares, np.arange(len(offsets)))
