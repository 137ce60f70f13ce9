"""A slow model scores only the best few by a rough score, and says so."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import all_scores, of_table, scattered
from networks import shaken
from scipy import sparse

import neuralcf
from neuralcf import CMN, ConvNCF, NeuralCFError
from neuralcf.data.query import Query
from neuralcf.experiments.evaluate import protocol_of
from neuralcf.ranking.item_filter import SEEN_MODES, ItemFilter
from neuralcf.ranking.lists import best_items
from neuralcf.ranking.scores import Reranked

R = scattered(8, 20)
both = pytest.mark.parametrize("kind", [ConvNCF, CMN])


def scorer(table):
    def score(query, items):
        rows = table[query.users]
        if items is None or items.ndim == 1:
            return rows if items is None else rows[:, items]
        return np.take_along_axis(rows, items, axis=1)

    return score


@given(
    seed=st.integers(0, 999),
    shortlist=st.integers(1, 25),
    k=st.integers(1, 25),
    seen=st.sampled_from(SEEN_MODES),
    share=st.sampled_from([None, 0.2, 0.8]),
)
def test_filters_come_before_the_shortlist_and_losers_lose_ties_at_both_cuts(seed, shortlist, k, seen, share):
    rng = np.random.default_rng(seed)
    exact, rough = rng.integers(-2, 2, (2, 6, 20)).astype(np.float32)
    history, losers = rng.random((2, 6, 20)) < 0.35
    candidates = None if share is None else np.flatnonzero(rng.random(20) < share)
    lists = best_items(
        Reranked(scorer(exact), scorer(rough), shortlist),
        Query(np.arange(6)),
        k,
        ItemFilter(sparse.csr_array(history), seen, candidates),
        tie_losers=sparse.csr_array(losers),
    )
    for user, (items, scores) in enumerate(zip(*lists, strict=True)):
        left = np.arange(20) if candidates is None else candidates
        left = left if seen == "include" else left[history[user, left] == (seen == "only")]
        for table, count in ((rough, max(shortlist, k)), (exact, k)):
            left = left[np.lexsort((left, losers[user, left], -table[user, left]))][:count]
        assert items.tolist() == left.tolist() + [-1] * (len(items) - len(left))
        assert scores[: len(left)].tolist() == exact[user, left].tolist()


@cache
def model_of(kind, shortlist):
    return shaken(kind(factors=4, shortlist=shortlist, pretrain=False, init="product"), of_table(R))


def lists_of(model, k):
    return model.recommend(k=k)["item"].astype(int).to_numpy().reshape(len(R), k)


def best(scores, k):
    return np.argsort(np.where(R, np.inf, -scores), axis=1, kind="stable")[:, :k]


@both
def test_a_list_is_the_best_of_the_unseen_items_with_the_highest_product(kind):
    model = model_of(kind, 4)
    network, exact = model.fitted.algorithm.network, all_scores(model)
    for k in (2, 6):
        kept = np.full(R.shape, -np.inf)
        np.put_along_axis(kept, best(network.users @ network.items.T, max(k, 4)), 0, axis=1)
        assert lists_of(model, k).tolist() == best(exact + kept, k).tolist() != best(exact, k).tolist()


@both
@pytest.mark.parametrize("shortlist", [0, 19, 20])
def test_a_shortlist_that_holds_all_unseen_items_is_full_ranking(kind, shortlist):
    model = model_of(kind, shortlist)
    assert lists_of(model, 3).tolist() == best(all_scores(model), 3).tolist()
    assert model.info()["shortlist"] == (19 if shortlist == 19 else None)


def test_an_evaluation_says_how_many_items_were_reranked():
    model, test = model_of(CMN, 4), of_table((1 - R) * (np.arange(20) < 4))
    result = neuralcf.evaluate(model, test, k=2)
    assert protocol_of(result.to_dict()).startswith("Full ranking (the model re-ranks a shortlist of 4): ")
    assert neuralcf.evaluate(model, test, k=[2, 6]).shortlist == 6
    sampled, whole = (neuralcf.evaluate(one, test, k=2, sampled=8) for one in (model, model_of(CMN, 0)))
    assert (sampled.shortlist, sampled.metrics) == (None, whole.metrics)


def test_an_unknown_user_gets_the_most_popular_items_beside_a_known_one():
    with pytest.warns(neuralcf.NeuralCFWarning, match="zed"):
        table = model_of(CMN, 4).recommend(["zed", "0000"], k=2)
    popular = np.argsort(-R.sum(axis=0), kind="stable")[:2]
    assert table["item"].astype(int).tolist() == [*popular, *lists_of(model_of(CMN, 4), 2)[0]]


def test_a_product_that_was_never_trained_draws_up_no_shortlist():
    blind = {"init": "normal", "pretrain": False, "factors": 2}
    assert shaken(ConvNCF(**blind), of_table(scattered(2, 1200))).info()["shortlist"] is None
    with pytest.raises(NeuralCFError, match="shortlist would have no effect"):
        ConvNCF(shortlist=7, **blind)
