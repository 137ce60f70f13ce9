import copy

import numpy as np
import pandas as pd
import pytest
from nights import days

import neuralcf
from neuralcf.data.features.trend import DAY
from neuralcf.data.stray_times import usual_span


def with_row(log, time):
    return pd.concat([log, pd.DataFrame({"user": ["u1"], "item": ["i239"], "time": [pd.Timestamp(time)]})])


def lists(model):
    return model.recommend(["u2", "u3"])["item"].tolist()


def test_a_row_from_2099_in_an_update_is_named_and_moves_no_list():
    model = neuralcf.train(days(0, 40), "trending", validation=False)
    clean = copy.copy(model).update(days(40, 41))
    with pytest.warns(neuralcf.NeuralCFWarning, match="1 row far outside.*'u1', item 'i239', 2099-01-01"):
        model.update(with_row(days(40, 41), "2099-01-01"))
    assert lists(model) == lists(clean)
    assert model.info()["last_event"] == clean.info()["last_event"]


def test_a_row_from_1970_stretches_no_half_life():
    def half_lives(log):
        return neuralcf.train(log, "context-ncf", validation=False, settings={"epochs": 1}).info()["settings"]

    with pytest.warns(neuralcf.NeuralCFWarning, match="1970-01-01"):
        assert half_lives(with_row(days(0, 10), "1970-01-01")) == half_lives(
            with_row(days(0, 10), "2026-03-01")
        )


@pytest.mark.parametrize(
    ("more", "span"),
    [
        ([], (0, 99)),
        ([105], (0, 105)),
        ([-50], (-50, 99)),
        ([400] * 1000, (0, 400)),
        ([400, 9000, -20_000], (0, 99)),
    ],
    ids=["plain", "a quiet week", "a slow start", "a second season", "both ends"],
)
def test_only_a_few_rows_beyond_a_long_gap_are_stray(more, span):
    time = np.concatenate([np.repeat(np.arange(100), 30), more]).astype(np.int64) * int(DAY)
    assert usual_span(time) == (span[0] * DAY, span[1] * DAY)
