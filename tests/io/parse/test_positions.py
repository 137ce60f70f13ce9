"""Logs that have an order and no dates."""

import numpy as np
import pandas as pd
import pytest
from reading_aids import pairs, saved

import neuralcf
from neuralcf.core.errors import NeuralCFError, NeuralCFWarning
from neuralcf.data.merging import extended
from neuralcf.data.splits import split
from neuralcf.evaluation.targets import query_of
from neuralcf.io.read import read, read_for_model, read_pairs

pytestmark = pytest.mark.filterwarnings("error")

LOG = pd.DataFrame({"user": [*"uuuvv"], "item": [*"cabab"], "position": [3, 1, 2, 1, 2]})
ROWS = LOG[["user", "item"]]


def sequences(data):
    frame = data.to_frame()
    assert not frame.duplicated(["user", "time"]).any()
    return frame.sort_values("time").groupby("user")["item"].agg("".join).to_dict()


def test_positions_have_no_calendar():
    data = read(LOG, time_format="ORDER")
    assert data.schema.is_order and data.schema.time_col == "position"
    assert data.week_hour is None and not data.has_dates
    assert data.to_frame()["time"].tolist() == [3, 1, 2, 1, 2]
    assert read(data.to_frame(), time_format="order").digest == data.digest
    assert read(LOG, time_col="position", time_format="us").digest != data.digest
    assert not read(LOG).schema.is_order and read(LOG).time is None


@pytest.mark.parametrize("source, options", [(ROWS, {}), (LOG, {"time_col": "none"})])
def test_the_rows_give_the_order_where_no_column_does(source, options):
    assert sequences(read(source, time_format="order", **options)) == {"u": "cab", "v": "ab"}


@pytest.mark.parametrize("cell", ["1.5", "2024-03-09", "inf", "1e30", "first"])
def test_a_cell_that_is_no_position_is_named(tmp_path, cell):
    with pytest.raises(NeuralCFError, match=r"(?s)line 3.*time_col"):
        read(saved(tmp_path, f"user,item,step\nu,a,1\nu,b,{cell}\n"), time_format="order")


def test_a_row_with_no_position_is_dropped_aloud():
    with pytest.warns(NeuralCFWarning, match="1 row with no position"):
        assert len(read(LOG.assign(position=[3, None, 2, 1, 2]), time_format="order")) == 4


def test_options_that_contradict_the_order_are_refused():
    ordered, dated = read(LOG, time_format="order"), read(LOG, time_col="position")
    with pytest.raises(NeuralCFError, match="no effect on an order"):
        read(LOG, time_format="order", timezone="Asia/Seoul")
    with pytest.raises(NeuralCFError, match="an order with no dates"):
        read_for_model(LOG, ordered.schema, time_format="s")
    with pytest.raises(NeuralCFError, match="not only an order"):
        read_for_model(LOG, dated.schema, time_format="order")
    with pytest.raises(NeuralCFError, match="only an order"):
        extended(ordered, dated)


def test_the_default_split_takes_each_users_last():
    train, test = split(read(LOG, time_format="order"))
    assert pairs(test) == [("u", "c"), ("v", "b")] and train.schema.is_order


def test_only_an_order_across_users_can_be_split_by_time():
    for source in (LOG, ROWS):
        with pytest.raises(NeuralCFError, match="says nothing of which user"):
            split(read(source, time_format="order"), "time")
    interleaved = read(ROWS.iloc[[0, 3, 1, 4, 2]], time_format="order")
    assert pairs(split(interleaved, "time", 0.2)[1]) == [("u", "b")]


@pytest.mark.parametrize("positions", [[4, 5, 1], [1, 2, 1], None])
def test_new_rows_follow_their_users_old_ones(positions):
    old = read(LOG, time_format="order")
    new = pd.DataFrame({"user": [*"uuw"], "item": [*"xyx"]} | ({"position": positions} if positions else {}))
    merged = extended(old, read_for_model(new, old.schema))
    assert sequences(merged) == {"u": "abcxy", "v": "ab", "w": "x"}


@pytest.mark.parametrize("source", [LOG, ROWS])
def test_a_file_that_has_grown_adds_only_its_new_rows(source):
    old = read(source.iloc[:4], time_format="order")
    assert (
        extended(old, read_for_model(source, old.schema)).digest == read(source, time_format="order").digest
    )


def test_a_test_file_that_numbers_its_own_rows_is_asked_after_the_whole_history():
    train = read(ROWS, time_format="order")
    query = query_of(read_for_model(ROWS, train.schema), np.arange(2), train)
    assert query.time is None and query.week_hour is None


def test_pairs_have_positions_and_no_hours():
    found = read_pairs(LOG, read(LOG, time_format="order").schema)
    assert found.time.tolist() == [3, 1, 2, 1, 2] and (found.week_hour == -1).all()


def test_a_model_of_an_order_uses_history_and_no_clock_or_trend(tmp_path):
    log = pd.DataFrame(
        [(user, (user + step) % 12, step) for user in range(120) for step in range(5)],
        columns=["user", "item", "position"],
    )
    fitted = neuralcf.train(
        log, model="context-ncf", time_format="order", settings={"epochs": 1}, threads=1, validation=False
    )
    fitted.save(tmp_path / "m.ncf")
    model = neuralcf.load(tmp_path / "m.ncf")
    settings = model.settings
    assert settings.history and not (settings.trend or settings.weekday or settings.hour)
    at_end = model.recommend("0")["score"].tolist()
    assert model.recommend("0", at=5)["score"].tolist() == pytest.approx(at_end, abs=1e-4)
    assert model.recommend("0", at=1)["score"].tolist() != pytest.approx(at_end, abs=1e-4)
    with pytest.raises(NeuralCFError, match="Give a position"):
        model.recommend("0", at="2024-03-09")
    with pytest.raises(NeuralCFError, match="trending needs dates"):
        neuralcf.train(log, model="trending", time_format="order")


@pytest.mark.parametrize(
    "users, items, expected",
    [
        ("uuuuvvvw", "cabxabya", {"u": "cabx", "v": "aby", "w": "a"}),
        ("uvv", "cab", {"u": "cabc", "v": "abab"}),
    ],
)
def test_rows_with_no_positions_are_skipped_only_if_they_retell_whole_histories(users, items, expected):
    old = read(ROWS, time_format="order")
    new = read_for_model(pd.DataFrame({"user": [*users], "item": [*items]}), old.schema)
    assert sequences(extended(old, new)) == expected
