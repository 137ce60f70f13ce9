"""The candidates that the weights are fitted on: from a scan, a replay, and tables that workers share."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from threading import Barrier

import numpy as np
import pandas as pd
import pytest

import neuralcf
from neuralcf.core.run import Run
from neuralcf.data.feedback import Kind
from neuralcf.evaluation.replay import Replay
from neuralcf.evaluation.targets import Targets
from neuralcf.evaluation.validation import hold_out
from neuralcf.models.blend import replay as replay_module
from neuralcf.models.blend.examples import repeat_examples, seen_cells
from neuralcf.models.blend.signals import tables
from neuralcf.models.blend.signals.base import ItemSignal
from neuralcf.models.registry import resolved_scorer
from neuralcf.ranking.scan import largest_products

SETTINGS = {"epochs": 2, "factors": 8, "members": "popular,trend,age,cooccurrence,next,repeats,baskets"}


@cache
def log():
    """Users take baskets from one of ten groups of items, of which some arrive late."""
    rng, rows = np.random.default_rng(0), 6000
    users, days = rng.integers(200, size=rows), rng.integers(12, size=rows)
    items = users % 10 + 10 * ((60 + 3 * days) * rng.random(rows) ** 3).astype(int)
    return neuralcf.read(
        pd.DataFrame({"user": users, "item": items, "time": 1_700_000_000 + 86_400 * days + 400 * users})
    )


@cache
def fitted(is_large):
    """Return a blend that has not learned its validation rows, and those rows."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("neuralcf.ranking.index.LARGE_CATALOG", 100 if is_large else 10**6)
        patch.setattr(replay_module, "_MOST_REQUESTS", 60)
        scorer, validation = resolved_scorer("blend", SETTINGS, log()), hold_out(log(), "time", Run())
        scorer.fit(validation.train, Run(), validation)
        assert scorer.pipeline.scores_every_item != is_large
    return scorer, validation


@pytest.mark.parametrize("count", [1, 7, 500])
def test_a_scan_finds_the_largest_products_of_either_sign(count, monkeypatch):
    monkeypatch.setattr("neuralcf.ranking.scan._CHUNK_SCORES", 400)
    queries, items = np.split(np.random.default_rng(0).normal(size=(305, 4)).astype(np.float32), [5])
    queries[0], items[:, 0] = [1, 0, 0, 0], -np.abs(items[:, 0])
    expected = np.argsort(-queries @ items.T)[:, :count]
    assert np.sort(largest_products(queries, items, count)).tolist() == np.sort(expected).tolist()


def test_a_catalogue_that_is_scanned_gets_the_scores_of_one_that_is_scored_whole():
    whole, scanned = (fitted(is_large)[0] for is_large in (False, True))
    assert scanned.member_scores.members == whole.member_scores.members
    for name in ("whole", "live"):
        found, expected = (getattr(one.member_scores, name)["ndcg@10"] for one in (scanned, whole))
        assert found == pytest.approx(expected, rel=0.05)
    assert np.corrcoef(scanned.basket_ranker.weights[0], whole.basket_ranker.weights[0])[0, 1] > 0.98


def test_a_sample_of_the_unseen_items_weighs_as_much_as_all_of_them():
    (whole, validation), scanned = fitted(False), fitted(True)[0]
    targets = Targets.of(validation.train, validation.test, "include")
    expected, found = (
        repeat_examples(one.pipeline.with_ranker(whole.ranker), targets, validation)
        for one in (whole, scanned)
    )
    np.testing.assert_allclose(found.offsets, expected.offsets, atol=0.1)
    np.testing.assert_allclose(found.targets, expected.targets)


@pytest.mark.parametrize("is_live", [False, True])
def test_the_kept_lists_of_an_item_signal_are_its_best_allowed_items(is_live, monkeypatch):
    monkeypatch.setattr("neuralcf.models.blend.signals.base._FEW_ITEMS", 0)
    monkeypatch.setattr("neuralcf.models.blend.signals.base._LEAST_DEPTH", 0)
    scorer, validation = fitted(False)
    pipeline, query = scorer.pipeline, validation.targets.query[:6]
    if is_live:
        replay = Replay(validation.train, validation.test)
        replay.record(state := replay.new_state(), 0, 2**62)
        pipeline = scorer.live(state, replay.data).pipeline
    else:
        query = replace(query, time=query.time - np.arange(6) * 86_400 * 10**6)
    block = pipeline.block(query)
    seen = seen_cells(validation.train, block)
    for signal in (one for one in pipeline.signals if isinstance(one, ItemSignal)):
        measures = signal.values(block, None)[:, [name not in signal.unordered for name in signal.features]]
        measures[seen[0], :, seen[1]] = 0
        found = np.take_along_axis(measures, signal.retrieve(block, 5, seen), axis=2)
        np.testing.assert_allclose(found, -np.sort(-measures)[..., :5], rtol=1e-4)


def test_a_replay_in_blocks_has_the_features_of_one_request_at_a_time():
    scorer, validation = fitted(False)
    replay = Replay(validation.train, validation.test)
    targets = replay.targets(Kind.POSITIVE)
    asked, state = np.flatnonzero(targets.counts)[::9], replay.new_state()
    pipeline = scorer.live(state, replay.data).pipeline
    items, examples = replay_module._collect(replay, state, targets, asked, pipeline, Run())
    pipeline = scorer.live(state := replay.new_state(), replay.data).pipeline
    for number, query, is_listed in replay.moments(state, targets, asked):
        block, own = pipeline.block(query), items[number]
        assert is_listed[own[own >= 0]].all()
        np.testing.assert_allclose(
            examples.features[number], pipeline.features(block, own[None])[0], atol=1e-4
        )
        np.testing.assert_allclose(examples.set_shares[number], pipeline.set_shares(block)[0])


@dataclass
class ThreadGroup:
    """One of some threads that stand in for the workers of a `ProcessGroup`."""

    rank: int
    size: int
    parts: list
    barrier: Barrier

    def concatenate(self, values):
        self.parts[self.rank] = values
        self.barrier.wait(30)
        joined = np.concatenate(self.parts)
        self.barrier.wait(30)
        return joined


def test_workers_that_share_a_table_each_get_the_table_of_one_process():
    def count(group):
        return tables.cooccurrence(log(), 1, group), tables.transitions(log(), 1, 1, group)

    expected, shared = count(None), ([None] * 3, Barrier(3))
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(count, [ThreadGroup(rank, 3, *shared) for rank in range(3)]):
            assert all(one.nnz and not (one != other).nnz for one, other in zip(found, expected, strict=True))
