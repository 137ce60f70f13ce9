"""Lists through a vector index, against those that score every item. Here 1,500 items count as many."""

import logging
import tracemalloc
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import neuralcf
from neuralcf.data.query import Query
from neuralcf.models.blend.signals.tables import vector_cosines
from neuralcf.ranking import index as index_module
from neuralcf.ranking import lists
from neuralcf.ranking.index import VectorIndex
from neuralcf.recommender.executor import Executor
from neuralcf.recommender.request import Request
from neuralcf.recommender.storage import file
from neuralcf.serving.sharing import shared

pytestmark = pytest.mark.filterwarnings("ignore::neuralcf.NeuralCFWarning")
ITEMS, USERS, GROUPS, START = 6000, 600, 30, 1_700_000_000
SOME_USERS = [f"u{user}" for user in range(0, USERS, 20)]


@pytest.fixture(autouse=True, scope="module")
def _few_items_are_many():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index_module, "LARGE_CATALOG", 1500)
        patch.setattr("neuralcf.models.blend.signals.neighbours.MOST_EASE_ITEMS", 1500)
        yield


@cache
def log(timed=True):
    """Each user buys and views baskets from one group of items. Every item is taken at least once."""
    rng, rows = np.random.default_rng(0), 4 * ITEMS
    items = np.append(np.arange(ITEMS), (ITEMS * rng.random(rows - ITEMS) ** 4).astype(int))
    users = items % GROUPS + GROUPS * rng.integers(USERS // GROUPS, size=rows)
    events = pd.DataFrame({"user": [f"u{user}" for user in users], "item": [f"i{item}" for item in items]})
    if timed:
        events["time"] = START + 86_400 * rng.integers(14, size=rows) + 60 * users
        events["event"] = np.where(
            np.arange(rows) < ITEMS, "purchase", rng.choice(["purchase", "view"], rows)
        )
    numbers = np.arange(ITEMS)
    table = pd.DataFrame({"item": [f"i{item}" for item in numbers], "price": numbers % 101 + 0.5})
    table["title"] = [f"kind{item % 500} make{item % 77}" for item in numbers]
    return (
        neuralcf.read(events, item_features=table, threads=1) if timed else neuralcf.read(events, threads=1)
    )


MODELS = {
    "blend": ("blend", True, {"epochs": 2, "factors": 16}),
    "untimed blend": ("blend", False, {"epochs": 2, "shortlist": 200}),
    "context-ncf": ("context-ncf", True, {"epochs": 2, "factors": 16}),
    "neumf": ("neumf", False, {"epochs": 2, "shortlist": 200}),
    "ials": ("ials", False, {"factors": 16}),
}


@cache
def model(name="blend"):
    kind, timed, settings = MODELS[name]
    return neuralcf.train(log(timed), kind, settings=settings, validation=False, threads=1)


def ask(fitted, **request):
    (ranked,) = Executor(fitted, 1).recommend(Request(**request))
    return ranked


def assert_close_to_whole(found, whole):
    """Nearly all of the best items are found, with their own scores, and no list is short."""
    assert np.array_equal(found.indices < 0, whole.indices < 0)
    assert (
        np.mean([np.isin(best, own) for best, own in zip(whole.indices, found.indices, strict=True)]) >= 0.95
    )
    is_same = (found.indices == whole.indices) & (whole.indices >= 0)
    np.testing.assert_allclose(found.scores[is_same], whole.scores[is_same], rtol=1e-4, atol=1e-4)


@pytest.fixture
def never_whole(monkeypatch):
    """Gives a function, after a call to which ranking a whole catalogue is an error."""

    def forbid(*_):
        raise AssertionError("every item was scored")

    return lambda: monkeypatch.setattr(lists._Block, "_candidate_scores", forbid)


@pytest.mark.parametrize("name", MODELS)
def test_each_model_finds_its_best_items_without_scoring_all(name, never_whole):
    fitted = model(name).fitted
    requests = {"user": SOME_USERS}, {"history": ["i3", "i33", "i63"]}, {"user": "a stranger"}
    wholes = [ask(replace(fitted, indexes={}), **request) for request in requests]
    never_whole()
    for request, whole in zip(requests, wholes, strict=True):
        assert_close_to_whole(ask(fitted, **request), whole)


SEARCHED = {
    "seen too": {"seen": "include"},
    "seen only": {"seen": "only", "k": 60},
    "a wide filter": {"filter": "price>10"},
    "exclusions": {"exclude": [f"i{item}" for item in range(150)]},
    "a mild boost": {"boost": "price>50:1.1"},
    "a basket": {"user": "u4", "basket": ["i4", "i34"]},
    "a visitor's basket": {"user": None, "basket": ["i5"]},
    "a later time": {"at": "2031-01-01 12:00"},
}
OTHERS = {
    "a narrow filter": {"filter": "price<1"},
    "a filter that few pass": {"filter": "title=kind7 make7"},
    "a strong boost": {"boost": "price<1:1e6"},
    "pins": {"pin": ["i5999"], "exclude": ["i0"]},
    "a past time": {"at": "2023-11-20"},
    "a long list": {"k": 4000, "user": SOME_USERS[:2]},
}


@pytest.mark.parametrize("case", [*SEARCHED, *OTHERS])
def test_rules_give_the_lists_that_they_give_when_every_item_is_scored(case, never_whole):
    fitted, request = model().fitted, {"user": SOME_USERS} | (SEARCHED | OTHERS)[case]
    whole = ask(replace(fitted, indexes={}), **request)
    assert (whole.indices >= 0).any()
    if case in SEARCHED:
        never_whole()
    assert_close_to_whole(ask(fitted, **request), whole)


def test_a_filter_against_a_users_taste_still_gives_their_best_allowed_items():
    fitted = model().fitted
    worst = ask(replace(fitted, indexes={}), user="u1", k=ITEMS).indices[0, 300:]
    request = {"user": "u1", "only": list(fitted.data.items.ids[worst[worst >= 0]])}
    assert ask(fitted, **request).indices[0].tolist() == worst[:10].tolist()


def test_given_items_get_the_scores_that_they_have_in_the_whole_catalogue():
    fitted, rng = model().fitted, np.random.default_rng(0)
    users = np.array([5, 9, 5, 2, 5])
    items = np.array(
        [[*fitted.learned.matrix[[user]].indices[:4], *rng.integers(200, size=8)] for user in users]
    )
    whole = fitted.scores(Query(users), None)
    np.testing.assert_allclose(
        fitted.scores(Query(users), items), np.take_along_axis(whole, items, 1), atol=1e-4
    )
    np.testing.assert_allclose(fitted.scores(Query(users), items[0]), whole[:, items[0]], atol=1e-4)


def test_a_request_is_answered_in_a_batch_as_it_is_alone():
    executor = Executor(model().fitted, 1)
    requests = [Request(user=user, k=3 + number % 9) for number, user in enumerate([*SOME_USERS, "nobody"])]
    for request, answer in zip(requests, executor.recommend_each(requests), strict=True):
        assert answer.lists.indices.tolist() == next(executor.recommend(request)).indices.tolist()


def test_memory_for_a_request_does_not_grow_with_the_catalogue():
    """The same log, with 200,000 more items that one user alone has."""
    extra = 200_000
    rare = pd.DataFrame({"user": "hoarder", "item": [f"r{item}" for item in range(extra)], "time": START})
    events = pd.concat([log().to_frame().assign(time=log().time // 10**6)[["user", "item", "time"]], rare])
    settings = {
        "epochs": 1,
        "factors": 4,
        "hidden": 4,
        "negatives": 8,
        "members": "popular,trend,age,next,repeats",
    }
    executor = Executor(neuralcf.train(events, settings=settings, validation=False, threads=1).fitted, 1)
    for request in (Request(user="u7", exclude=["i7"]), Request(history=["i8"]), Request(user="nobody")):
        next(executor.recommend(request)).columns()
        tracemalloc.start()
        next(executor.recommend(request)).columns()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < extra


@pytest.mark.parametrize("name", ["blend", "ials"])
def test_similar_items_come_from_an_index(name, never_whole):
    fitted, items = model(name).fitted, [f"i{item}" for item in range(0, 900, 31)]
    (whole,) = Executor(replace(fitted, indexes={}), 1).similar("item", items, Request())
    never_whole()
    assert_close_to_whole(next(Executor(fitted, 1).similar("item", items, Request())), whole)


def test_a_live_model_lists_what_is_new_and_hot_without_scoring_all(never_whole):
    live, later = neuralcf.Live(model()), START + 15 * 86_400
    clicks = [
        {"user": f"v{n}", "item": item, "time": later + n} for n in range(80) for item in ("new", "i5001")
    ]
    live.record(clicks)
    everything = [*log().items.ids, "new"]
    exact = {user: live.recommend(user, k=ITEMS, only=everything) for user in ("u3", "a stranger")}
    never_whole()
    for user, whole in exact.items():
        found = live.recommend(user)
        assert len(set(found["item"]) & set(whole["item"][:10])) >= 9
        np.testing.assert_allclose(found["score"], whole.set_index("item")["score"][found["item"]], atol=1e-3)
    assert {"new", "i5001"} <= set(found["item"])


def test_the_index_is_saved_and_a_damaged_one_is_refused(tmp_path):
    model().save(path := tmp_path / "m.ncf")
    loaded = neuralcf.load(path)
    assert loaded.info()["has_index"] and loaded.recommend(SOME_USERS).equals(model().recommend(SOME_USERS))
    stored = file.read(path)
    stored.indexes["lists"]["items"] = stored.indexes["lists"]["items"] + 1
    file.write(path, stored)
    with pytest.raises(neuralcf.NeuralCFError, match="not a valid model file"):
        neuralcf.load(path)


def test_workers_can_share_an_index(tmp_path):
    expected = ask(model().fitted, user=SOME_USERS)
    copy = shared("index", lambda: model().fitted, str(tmp_path / "lock"))
    np.testing.assert_array_equal(ask(copy, user=SOME_USERS).indices, expected.indices)


def test_an_update_indexes_its_new_items():
    rows = pd.DataFrame({"user": [f"u{user}" for user in range(0, USERS, GROUPS)], "item": "fresh"})
    updated = neuralcf.train(log(False), "ials", settings={"factors": 4}, validation=False).update(rows)
    assert len(updated.fitted.indexes["lists"].items) == ITEMS + 1


def test_without_faiss_every_item_is_scored_and_that_is_said_once(monkeypatch, caplog):
    fitted = replace(model().fitted)
    index_module.has_faiss.cache_clear()
    monkeypatch.setattr(index_module, "find_spec", lambda name: None)
    monkeypatch.delattr(VectorIndex, "search")
    try:
        with caplog.at_level(logging.INFO, "neuralcf"):
            assert all(ask(fitted, user=user).indices.min() >= 0 for user in SOME_USERS[:2])
    finally:
        index_module.has_faiss.cache_clear()
    assert caplog.text.count('pip install ".[index]"') == 1


def test_the_neighbours_of_vectors_come_from_an_index():
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(16, 24)).repeat(125, axis=0) + rng.normal(size=(2000, 24)) / 2).astype(
        np.float32
    )
    vectors[7] = 0
    found = vector_cosines(vectors, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index_module, "LARGE_CATALOG", 2000)
        exact = vector_cosines(vectors, 1)
    shared = found.multiply(exact > 0)
    assert shared.nnz >= 0.95 * exact.nnz and not found[[7]].nnz and not found.diagonal().any()
    assert abs(shared - exact.multiply(found > 0)).max() < 2e-3
