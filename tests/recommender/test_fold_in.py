"""Lists for histories that the model has not learned."""

import numpy as np
import pandas as pd
import pytest
from fitted import ALL, DEFAULTS, Case, able, each, fitted, scores, usual
from logs import log_s
from models_by_name import abilities_of

import neuralcf
from neuralcf import NeuralCFWarning
from neuralcf.data.new_events import NewEvents
from neuralcf.data.query import Query


def items_of(model, user):
    data = model.data
    return data.items.ids[data.matrix[data.users.indices([user])].indices].tolist()


@each(DEFAULTS)
def test_the_history_ability_is_true_and_a_stranger_gets_their_group(case):
    for group in "xz":
        history = [f"{group}-{item}" for item in range(4)]
        table = fitted(case).recommend(history=history, k=4, threads=1)
        assert not set(table["item"]) & set(history)
        if "history" in abilities_of(case.name):
            assert set(table["source"]) == {"history"}
            assert (table["item"].str[0] == group).sum() >= 3
        else:
            assert set(table["source"]) == {"popular"}


@each(able("history", ALL))
def test_a_fold_in_changes_nothing_and_repeats(case, tmp_path):
    model = fitted(case)
    model.save(tmp_path / "before")
    known, first = scores(model, "y1"), scores(model, history=["x-1", "x-2"])
    assert not scores(model, "y1", history=["z-0", "z-1"]).equals(known)
    assert scores(model, history=["x-1", "x-2"]).equals(first)
    assert scores(model, "y1").equals(known)
    model.save(tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()
    loaded = scores(neuralcf.load(tmp_path / "after"), history=["x-1", "x-2"])
    np.testing.assert_allclose(loaded, first, atol=1e-4)


@each(able("history", DEFAULTS))
def test_fresh_events_move_a_known_user_towards_them(case):
    model = fitted(case)
    before, after = scores(model, "y1"), scores(model, "y1", history=["z-0", "z-1", "z-2", "z-3"])
    gains = after - before
    assert gains["z-4":].mean() > gains[:"x-7"].mean()


@each([usual(name) for name in ("itemknn", "ease", "graph-filter", "itemrank", "fism")])
def test_a_trained_users_row_gives_their_scores(case):
    model = fitted(case)
    np.testing.assert_allclose(scores(model, history=items_of(model, "y1")), scores(model, "y1"), atol=1e-5)


@each([Case("ials", "plain", "factors=4 steps=8"), Case("eals", "plain", "factors=3 epochs=100")])
def test_least_squares_gives_a_trained_user_their_vector(case):
    model = fitted(case)
    np.testing.assert_allclose(scores(model, history=items_of(model, "y1")), scores(model, "y1"), atol=2e-3)


@each([Case("neumf"), Case("lightgcn"), Case("ials"), Case("context-ncf", "rich")])
def test_fallback_known_and_fresh_rows_keep_their_places_in_a_batch(case):
    model = fitted(case)
    first, last = (model.data.matrix[[user]].indices for user in (5, 9))
    history = NewEvents.of([first, first[:0], first[:0], last])
    query = Query(np.array([-1, 3, -1, 20]), new_events=history)
    alone = [model.fitted.scores(query[row : row + 1], None)[0] for row in range(4)]
    assert model.fitted.scores.sources(query).tolist() == [2, 1, 0, 2]
    np.testing.assert_allclose(model.fitted.scores(query, None), alone, atol=1e-4)


@each([Case("neumf"), Case("ngcf"), Case("ials"), Case("ease"), Case("context-ncf", "rich")])
def test_an_unknown_item_in_a_history_is_skipped(case):
    model = fitted(case)
    with pytest.warns(NeuralCFWarning, match="ghost"):
        assert scores(model, history=["x-1", "ghost"]).equals(scores(model, history=["x-1"]))


def test_a_history_of_unknown_items_gets_the_fallback():
    model = neuralcf.NeuMF(epochs=2).fit(log_s(), threads=1)
    with pytest.warns(NeuralCFWarning, match="ghost"):
        some, none = model.recommend(history=["a", "ghost"]), model.recommend(history=["ghost"], k=2)
    assert sorted(some["item"]) == ["b", "c", "d"]
    assert none[["item", "source"]].to_numpy().tolist() == [["a", "popular"], ["b", "popular"]]
    with pytest.warns(NeuralCFWarning, match="ghost"):
        pd.testing.assert_frame_equal(model.recommend("u1", history=["ghost"]), model.recommend("u1"))


def test_the_order_of_a_history_counts_where_the_model_reads_histories():
    model = fitted(Case("context-ncf", "rich"))
    gains = scores(model, history=["x-1", "x-2", "z-1", "z-2"]) - scores(
        model, history=["z-1", "z-2", "x-1", "x-2"]
    )
    assert gains["z-3":].mean() > gains["x-3":"x-7"].mean()
