"""History, trend and repeats look only backwards."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from logs import crowded, log_of
from networks import learner_of

import neuralcf
from neuralcf import ContextNCF
from neuralcf.data.query import Query
from neuralcf.data.splits import held_out
from neuralcf.models.context.inputs import Inputs, repeat_codes
from neuralcf.nn.sparse import Bags

SMALL = {"factors": 8, "hidden": 8, "epochs": 2, "batch_size": 512}
tasks = pytest.mark.parametrize("task", ["ranking", "ratings"])


def told(data, query):
    """All that the network is told of the past, for some requests and every item."""
    inputs = Inputs(data, {}, (0.5, 3, 20), 6, True)
    items = np.tile(np.arange(len(data.items)), (len(query), 1))
    recent = inputs.recent(query)
    return {
        "history": (Bags(*recent[:3]) @ torch.eye(len(data.items))).numpy(),
        "numbers": recent.numbers,
        "trend": inputs.trend.of_pairs(query.time, items),
        "repeats": repeat_codes(inputs.likes(query), items),
    }


def scrambled(data, rows):
    """The log with other items and ratings in some rows. The same rows are likes."""
    item = np.where(rows, (data.item + 1) % len(data.items), data.item)
    return replace(data, item=item, rating=np.where(rows & (data.rating > 1), 7 - data.rating, data.rating))


@pytest.fixture(scope="module")
def log():
    rng, rows = np.random.default_rng(0), 1600
    frame = pd.DataFrame(
        {
            "user": rng.integers(150, size=rows),
            "item": rng.integers(90, size=rows),
            "time": 1_700_000_000 + 50_000 * rng.integers(20, size=rows),
            "rating": rng.integers(1, 6, size=rows),
            "sky": rng.choice(["sun", "fog"], rows),
        }
    )
    return pd.concat([frame, frame[:50].assign(sky="hail", rating=3)])


def test_a_training_row_is_told_nothing_of_its_own_instant_or_later():
    data = crowded(2)
    model = ContextNCF(**SMALL).fit(data, validation=False)
    examples = learner_of(model).make_examples(data, model.settings)
    rng = np.random.default_rng(0)
    (batch,) = examples.batches(examples.epoch(rng), rng)
    rows = zip(batch.query.users, batch.items[:, 0], batch.query.time, strict=True)
    liked = data.take(data.liked)
    assert sorted(rows) == sorted(zip(liked.user, liked.item, liked.time, strict=True))
    data = liked  # a later dislike would take back a like, on purpose
    for now in np.unique(data.time)[3:]:
        query = batch.query[batch.query.time == now]
        future, past = (told(scrambled(data, rows), query) for rows in (data.time >= now, data.time < now))
        for name, values in told(data, query).items():
            np.testing.assert_array_equal(future[name], values, err_msg=name)
            assert not np.array_equal(past[name], values), name


def test_later_events_weigh_more_and_those_of_one_instant_the_same():
    rows = [("u", "a", 1, 3), ("u", "b", 2, 3), ("u", "c", 2, 3), ("u", "d", 3, 3)]
    for a, b, c, d in told(log_of(rows, ("time", "rating")), Query(np.array([0])))["history"][:, 0]:
        assert 0 < a < b == c < d


@tasks
@pytest.mark.parametrize("by", ["time", "last"])
def test_held_out_rows_inform_no_training_row(log, task, by):
    data = neuralcf.read(log, all_likes=True)
    first, second = (
        ContextNCF(task=task, **SMALL).fit(one, validate_by=by).info()["epochs"]
        for one in (data, scrambled(data, held_out(data, by)))
    )
    assert [(e["stage"], e["loss"]) for e in first[:2]] == [("train", e["loss"]) for e in second[:2]]
    assert first[0]["validation"] != second[0]["validation"]
    assert first[-1]["loss"] != second[-1]["loss"]


def test_no_test_row_informs_the_score_of_another(log):
    train, test = neuralcf.split(neuralcf.read(log), by="time", test_size=0.3)
    model = ContextNCF(**SMALL).fit(train, validation=False)
    everyone = neuralcf.evaluate(model, test).per_user
    some = neuralcf.evaluate(model, test.take(test.user < 20)).per_user
    pd.testing.assert_frame_equal(everyone.loc[some.index], some)
    scores, last = model.predict(test)["score"], test.time == test.time.max()
    np.testing.assert_allclose(model.predict(test.take(last))["score"], scores[last], atol=1e-5)


@tasks
def test_the_order_of_rows_changes_nothing(log, task):
    first, second = (
        ContextNCF(task=task, **SMALL).fit(neuralcf.read(rows, context_col="sky")).recommend()
        for rows in (log.sort_values("time"), log.sample(frac=1, random_state=0))
    )
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_slices_taken_side_by_side_give_the_gradients_of_one_thread():
    def trained(threads):
        model = neuralcf.ContextNCF(epochs=1, batch_size=4096, optimizer="sgd", learning_rate=1.0)
        return model.fit(rows, validation=False, threads=threads).fitted.algorithm.state()

    rows = neuralcf.read("demo").take(np.arange(4096))
    one, two = trained(1), trained(2)
    assert np.abs(one["trend"]).min() > 0
    for name, values in one.items():
        np.testing.assert_allclose(two[name], values, rtol=1e-4, atol=1e-5)
